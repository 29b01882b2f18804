"""A kernel plans alike however it was saved, wrapped or printed."""

import random
import re

import pytest

from benchmarks.generators.llvm22 import generate
from benchmarks.mutations import PIECE
from tests.support.respelling import complaint, for_llvm22, reprinted
from xeplan.planner import plan, read

FAMILIES = ["gemm", "subgroup_slices", "softmax", "branch"]
TARGETS = ["24", "22"]


def outcome(result):
    assert result.text, result.summary
    return [(k.status, k.cost, k.messages, k.level, k.subgroups) for k in result.report.kernels]


def tokens(text):
    pieces = PIECE.findall(text.lstrip("\ufeff"))
    return [piece for piece in pieces if not piece.isspace() and not piece.startswith("//")]


def wrapped(text, gap):
    """With `gap()` between all tokens, except where MLIR allows no blank."""
    out, rng = [], random.Random(0)
    text = re.sub(r"//[^\n]*", "", text)
    for piece in re.findall(r"[#!][\w.]+<|\d\.\d+e[-+]\d+|" + PIECE.pattern, text, re.DOTALL):
        out += [] if piece.isspace() else [piece, gap(rng)]
    return "".join(out)


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace("  ", "\t"),
    "comments": lambda text: text.replace("\n", ' // caf\u00e9 \u2028 \udcff "{ %v\n'),
    "one line": lambda text: wrapped(text, lambda rng: " "),
    "wrapped": lambda text: wrapped(text, lambda rng: f" // {rng.random()}\n"),
}


@pytest.fixture(scope="module", params=[(f, t) for f in FAMILIES for t in TARGETS], ids=str)
def case(request):
    family, llvm = request.param
    text = generate(family, 0).text
    return text, llvm, plan(text, llvm=llvm)


@pytest.mark.parametrize("variant", SAVED)
def test_saved_another_way(case, variant, tmp_path):
    text, llvm, clean = case
    # A planned file has more to take out, and so more comments to lose.
    source = SAVED[variant](clean.text if variant == "wrapped" else text)
    (path := tmp_path / "k.mlir").write_bytes(source.encode(errors="surrogateescape"))
    result = plan(read(path), llvm=llvm, replan=True)
    assert outcome(result) == outcome(clean)
    assert tokens(result.text) == tokens(clean.text)
    ends = set(re.findall(r"\r\n?|\n", source)) or {"\n"}  # aliases get lines of their own
    assert set(re.findall(r"\r\n?|\n", result.text)) == ends
    assert set(re.findall(r"//[^\n]*", source)) <= set(re.findall(r"//[^\n]*", result.text))
    assert result.text.rfind("\ufeff") == source.rfind("\ufeff")


@pytest.mark.parametrize(
    "flags",
    [
        ["--mlir-print-debuginfo"],
        ["--mlir-print-op-generic", "--mlir-print-debuginfo", "--mlir-print-local-scope"],
    ],
    ids=["located", "generic"],
)
def test_printed_another_way(case, flags):
    text, llvm, clean = case
    result = plan(reprinted(text, *flags), llvm=llvm)
    assert outcome(result) == outcome(clean)
    assert plan(result.text, llvm=llvm).text == result.text
    if llvm == "22" or "array_length" not in result.text:
        assert not complaint(for_llvm22(result.text))
