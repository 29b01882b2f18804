"""Change one layout of a right plan, and compare what `check` says with what `verify` finds.

    python -m benchmarks.edits [--seeds 0 60] [--edits 8] [--refused] [--keep DIR]

Each seed plans one generated kernel, and makes several edits of it, each by itself. An edit that
`check` passes is verified, and with `--refused` every edit. Prints a line for each on which the two
differ, then totals, and exits 1 if `check` passes an edit that the compiler does not get right.
"""

import argparse
import random
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from math import prod
from pathlib import Path
from typing import Any, get_args

from benchmarks.campaign import FAMILIES, generated
from xeplan.models.errors import InputError
from xeplan.models.layout import AnyLayout, Layout, Shape, Slice
from xeplan.models.report import Verdict
from xeplan.planner import check, plan, verify
from xeplan.planner.mlir.attributes import parse_layout
from xeplan.planner.toolchain.errors import ToolError

_UNVERIFIED = "not verified"
_ALIAS = re.compile(r"^(#\w+) = (#xegpu\.(?:layout|slice)<.*>)$", re.MULTILINE)
_CONVERSION = re.compile(r"^ *(%\w+) = xegpu\.convert_layout (%[\w#]+) .*\n", re.MULTILINE)


def _scaled(rng: random.Random, sizes: Shape) -> Shape:
    d = rng.randrange(len(sizes))
    size = sizes[d] // 2 if sizes[d] % 2 == 0 and rng.random() < 0.6 else sizes[d] * 2
    return (*sizes[:d], size, *sizes[d + 1 :])


def _one_size(rng: random.Random, root: Layout) -> Layout:
    fields = root.written()
    name = rng.choice([name for name in fields if name != "order"])
    return root.with_fields(**{name: _scaled(rng, fields[name])})


def _other_tile(rng: random.Random, root: Layout) -> Layout:
    return root.with_fields(inst_data=root.inst_data and _scaled(rng, root.inst_data))


def _other_grid(rng: random.Random, root: Layout) -> Layout:
    """A factor of two moves between dimensions, so that the subgroups still cover the tile."""
    counts, data = list(root.sg_layout or ()), list(root.sg_data or ())
    if len(counts) < 2 or len(data) < 2:
        return root
    fewer, more = rng.sample(range(len(counts)), 2)
    if counts[fewer] % 2 or data[more] % 2:
        return root
    counts[fewer], data[fewer] = counts[fewer] // 2, data[fewer] * 2
    counts[more], data[more] = counts[more] * 2, data[more] // 2
    return root.with_fields(sg_layout=tuple(counts), sg_data=tuple(data))


def _other_lanes(rng: random.Random, root: Layout) -> Layout:
    counts, data = [1] * root.root_rank, [1] * root.root_rank
    counts[rng.randrange(len(counts))] = rng.choice((16, 16, 16, 8, 1))
    data[rng.randrange(len(data))] = rng.choice((1, 1, 2, 4))
    unit = [prod(pair) for pair in zip(counts, data, strict=True)]
    tile = root.inst_data and tuple(rng.choice((unit, [*map(max, unit, root.inst_data)])))
    return root.with_fields(lane_layout=tuple(counts), lane_data=tuple(data), inst_data=tile)


def _other_order(rng: random.Random, root: Layout) -> Layout:
    order = tuple(rng.sample(range(root.root_rank), root.root_rank))
    return root.with_fields(order=None if order == root.order else order)


_CHANGES: tuple[Callable[[random.Random, Layout], Layout], ...] = (
    *(_one_size, _one_size, _other_tile, _other_grid, _other_lanes, _other_order),
)


def _changed(rng: random.Random, layout: AnyLayout, others: list[AnyLayout]) -> AnyLayout:
    root, dims = layout.flatten()
    if rng.random() < 0.15:
        return rng.choice([other for other in others if other.rank == layout.rank])
    if dims and layout.rank and rng.random() < 0.15:
        plain = {name: layout.effective(name) for name in root.written() if name != "order"}
        return Layout(**plain)
    root = rng.choice(_CHANGES)(rng, root)
    return Slice(parent=root, dims=dims) if dims else root


def edited(text: str, rng: random.Random) -> str:
    """A plan with one layout changed, at one place or at all, or with one conversion less."""
    conversions = list(_CONVERSION.finditer(text))
    if conversions and rng.random() < 0.1:
        found = rng.choice(conversions)
        return re.sub(rf"{found[1]}\b", found[2], text.replace(found[0], ""))
    aliases = list(_ALIAS.finditer(text))
    layouts = [parse_layout(alias[2]) for alias in aliases]
    while True:
        alias, old = rng.choice(list(zip(aliases, layouts, strict=True)))
        if (new := _changed(rng, old, layouts)) != old:
            break
    uses = list(re.compile(rf"{alias[1]}\b").finditer(text, alias.end()))
    start, end = rng.choice(uses).span() if uses and rng.random() < 0.4 else alias.span(2)
    return f"{text[:start]}{new}{text[end:]}"


@dataclass(frozen=True)
class Trial:
    name: str
    text: str
    # The first error of `check`; empty if it passes the edit.
    refusal: str
    verdict: str = _UNVERIFIED
    detail: str = ""

    @property
    def missed(self) -> bool:
        return not self.refusal and self.verdict != "right"

    @property
    def needless(self) -> bool:
        return bool(self.refusal) and self.verdict == "right"


def refusal_of(text: str, **options: Any) -> str:
    try:
        (report,) = check(text, **options).report.kernels
    except InputError as error:
        return str(error)
    errors = (found.message for found in report.diagnostics if found.severity == "error")
    return "" if report.planned else next(errors, report.status)


def verdict_of(text: str, **options: Any) -> tuple[str, str]:
    try:
        (report,) = verify(text, **options).report.kernels
    except ToolError:
        raise
    except InputError as error:  # neither the compiler nor xeplan reads it
        return "not_lowered", str(error)
    assert report.verification
    return report.verification.verdict, report.verification.detail


def trials(seed: int, edits: int, llvm: str = "24", refused: bool = False) -> Iterator[Trial]:
    """With `refused`, what `check` refuses is verified."""
    case = generated(llvm, FAMILIES[llvm][seed % len(FAMILIES[llvm])], seed)
    result, rng = plan(case.text, **case.options), random.Random(seed)
    if not (planned := result.text):
        print(f"{case.name}: no plan: {result.summary.splitlines()[0]}", flush=True)
    texts = dict.fromkeys(edited(planned, rng) for _ in range(edits)) if planned else {}
    for number, text in enumerate(texts):
        refusal = refusal_of(text, **case.options)
        verdict = verdict_of(text, **case.options) if refused or not refusal else ()
        yield Trial(f"{case.name}.{number}", text, refusal, *verdict)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--llvm", choices=FAMILIES, default="24")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 60), metavar=("FIRST", "END"))
    parser.add_argument("--edits", type=int, default=8, help="of each plan")
    parser.add_argument("--refused", action="store_true", help="verify what `check` refuses too")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="for the edits on which they differ"
    )
    args = parser.parse_args()
    passed, refused = Counter[str](), Counter[str]()
    each = (trials(seed, args.edits, args.llvm, args.refused) for seed in range(*args.seeds))
    for found in chain.from_iterable(each):
        (refused if found.refusal else passed)[found.verdict] += 1
        if found.missed:
            print(f"{found.name}: passed, but {found.verdict}: {found.detail}", flush=True)
        elif found.needless:
            print(f"{found.name}: right, but refused: {found.refusal}", flush=True)
        if args.keep and (found.missed or found.needless):
            args.keep.mkdir(parents=True, exist_ok=True)
            (args.keep / f"{found.name}.{found.verdict}.mlir").write_text(found.text, "utf-8")
    print("| `verify` | `check` passes | `check` refuses |\n|---|---:|---:|")
    for verdict in (*get_args(Verdict), _UNVERIFIED):
        print(f"| {verdict} | {passed[verdict]} | {refused[verdict]} |")
    return int(passed.total() > passed["right"])


if __name__ == "__main__":
    sys.exit(main())
