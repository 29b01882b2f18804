"""The kernels that the cost model was fitted to, and those that it is judged on."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.generators import FAMILIES, generate
from benchmarks.measure import ROOT

_LIGHTHOUSE = ROOT.parent / "shared/corpus/lighthouse"
# IGC knows no 8-bit floats, and in subgroup kernels the author has chosen the tiles.
_FAMILIES = [name for name in FAMILIES if not name.startswith(("fp8", "subgroup"))]
# No kernel from this seed on was used for fitting the prices of instructions.
FRESH = 3000


@dataclass(frozen=True)
class Source:
    name: str
    text: str
    subgroups: int | None = None


def _files(paths: list[Path]) -> Iterator[Source]:
    for path in sorted(paths):
        text = path.read_text()
        if text.count("gpu.func") == 1 and not path.name.endswith(".ref.mlir"):
            yield Source(f"{path.parent.name}/{path.name.partition('.')[0]}", text)


def generated(seed: int) -> Iterator[Source]:
    for family in _FAMILIES:
        made = generate(family, seed)
        yield Source(made.name, made.text, made.subgroups)


def reference() -> Iterator[Source]:
    yield from _files(list((ROOT / "tests/kernels/reference").glob("*.mlir")))


def language_models() -> Iterator[Source]:
    yield from _files(list((ROOT / "tests/kernels/llm").glob("*.mlir")))
    yield from _files(list(_LIGHTHOUSE.glob("*.bare.mlir")))


def fitted() -> Iterator[Source]:
    yield from reference()
    yield from generated(0)


def unseen() -> Iterator[Source]:
    yield from language_models()
    yield from generated(FRESH)
