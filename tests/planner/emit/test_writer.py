"""The output is the input with layouts added. Regular expressions and LLVM 22 are the judges."""

import re

import pytest

from benchmarks.extremes import DESC, LOAD, MEMORY, STORE, TILE, kernel
from benchmarks.generators.llvm22 import generate
from tests.support import needs
from tests.support.respelling import complaint, for_llvm22, reprinted
from xeplan.planner import plan

TARGETS = ["24", "22"]
HINT = "l1_hint = #xegpu.cache_hint<cached>"
PIN = "#xegpu.layout<sg_layout = [4, 1], sg_data = [8, 32]>"


def planned(text, llvm, **options):
    """The output, which LLVM 22 must verify and planning again must leave alone."""
    result = plan(text, llvm=llvm, **options)
    assert result.text, result.summary
    if llvm == "22" or "array_length" not in result.text:  # 24 stacks arrays another way
        assert not complaint(result.text if llvm == "22" else for_llvm22(result.text))
    assert plan(result.text, llvm=llvm).text == result.text
    return result.text


def undone(text):
    """A plan taken out again by deleting text only, so that any other change is left to see."""
    text = re.sub(r"(?m)^#\w+_layout\d* = .*\n", "", text)
    for new, old in reversed(re.findall(r"(%\S+) = xegpu.convert_layout (%\S+)", text)):
        text = re.sub(rf"(?m)^ *{new} = .*\n", "", text)
        text = re.sub(rf"{new}\b", old, text)
    text = re.sub(r'"(xegpu.dpas)"\((.*?)\)(.*): \((.*)\) ->', r"\1 \2\3: \4 ->", text)
    text = re.sub(r"(, )?layout\w* = #\w+|, #\w+(?=>)", "", text)
    return re.sub(r" <\{\}>| (attributes )?\{\}", "", text)


@pytest.mark.parametrize("llvm", TARGETS)
@pytest.mark.parametrize(
    "family", ["gemm", "softmax", "branch", "transpose", "gather_scatter", "running_sum"]
)
def test_only_layouts_are_added(family, llvm):
    text = "// RUN: a \\\n// RUN: | b\n" + generate(family, 0).text.replace("\n", "  // note\n")
    out = planned(text, llvm)
    assert out != text
    assert undone(out) == text
    assert out.startswith("// RUN: a \\\n// RUN: | b\n")
    assert plan(out, llvm=llvm, replan=True).text == out


@pytest.mark.parametrize("name", ["WG/simple_gemm", "WG/softmax_intra_sg_cross_lane"])
def test_host_code_and_comments_of_other_authors_stay(name):
    text = (needs.shared() / "corpus" / "imex" / f"{name}.mlir").read_text()
    out = planned(text, "24", replan=True)
    untouched = [line for line in text.splitlines() if not re.search("xegpu|layout|vector", line)]
    remaining = iter(re.sub(r"(%\w+)_(tiles|lanes|moved)\d*\b", r"\1", out).splitlines())
    assert all(line in remaining for line in untouched)
    assert re.findall("//.*", out) == re.findall("//.*", text)
    assert plan(out, replan=True).text == out


def test_hints_and_pins_move_into_properties_for_24():
    text = kernel().replace("%t[0, 0]", f"%t[0, 0] {{{HINT}, // why\n layout = {PIN}, mine}}")
    out = planned(text, "24")
    assert re.search(rf"%t\[0, 0\] <\{{{HINT}, layout = #\w+\}}> \{{ // why\n *mine\}}", out)


def test_aliases_join_those_of_the_file_and_are_unique_across_sections():
    text = f"#mine = {PIN} // kept\n\n// About k.\n{kernel()}// -----\n{kernel(name='other')}"
    out = planned(text, "24")
    assert re.match(r"#mine = .* // kept\n(#v_layout.*\n)+\n// About k.\ngpu.module", out)
    assert not complaint(out.replace("// -----", ""))


def product(attributes=""):
    a, b, c = "vector<32x16xf16>", "vector<16x32xf16>", TILE
    return kernel(
        f"%a = arith.constant dense<1.0> : {a}\n%b = arith.constant dense<2.0> : {b}\n"
        f"%v = xegpu.dpas %a, %b {attributes} : {a}, {b} -> {c}\n{STORE}"
    )


@pytest.mark.parametrize("llvm", TARGETS)
@pytest.mark.parametrize("attributes", ["", f"{{layout_cd = {PIN}}}", f"<{{layout_cd = {PIN}}}>"])
def test_dpas_layouts_are_in_order(attributes, llvm):
    out = planned(product(attributes), llvm)
    assert re.findall(r"layout_(a|b|cd) =", out) == ["a", "b", "cd"]
    assert bool(re.search(r"xegpu.dpas[^{]*<\{", out)) == (llvm == "24")


@pytest.mark.parametrize("flags", [[], ["--mlir-print-op-generic"]])
def test_24_gets_a_zero_accumulator(flags):
    out = reprinted(for_llvm22(planned(reprinted(product(), *flags), "24")))
    accumulator = re.search(r"xegpu.dpas %\w+, %\w+, (%\w+)", out)[1]
    assert f"{accumulator} = arith.constant dense<0.000000e+00> : {TILE}" in out


DESCRIPTORS = {
    "argument": kernel(f"{LOAD.replace('%t', '%d')}\n{STORE}").replace(
        "%flag: i1) kernel", f"%d: {DESC})"
    ),
    "alias": f"!tile = {DESC}\n" + kernel().replace(DESC, "!tile"),
    "shared": kernel(f"{LOAD}\n{STORE.replace('%u[0', '%t[64')}"),
    "pointer": kernel().replace(
        f"%t = xegpu.create_nd_tdesc %in : {MEMORY}",
        "%p = arith.constant 64 : i64\n"
        "%t = xegpu.create_nd_tdesc %p, shape: [256, 256], strides: [256, 1] : i64",
    ),
    "for": kernel(
        f"%last = scf.for %i = %c0 to %c1 step %c1 iter_args(%d = %t) -> {DESC} {{\n"
        f"{LOAD.replace('%t', '%d')}\n{STORE}\nscf.yield %d : {DESC}\n}}"
    ),
    "while": kernel(
        f"{LOAD}\n%r:2 = scf.while (%d = %u, %x = %v) : ({DESC}, {TILE}) -> ({DESC}, {TILE}) {{\n"
        f"scf.condition(%flag) %d, %x : {DESC}, {TILE}\n}} do {{\n^bb0(%d: {DESC}, %x: {TILE}):\n"
        f"%y = math.exp %x : {TILE}\nscf.yield %d, %y : {DESC}, {TILE}\n}}\n"
        f"xegpu.store_nd %r#1, %r#0[0, 0] : {TILE}, {DESC}"
    ),
    "returned": kernel()
    .replace(") kernel", f") -> {DESC}")
    .replace("gpu.return", f"gpu.return %t : {DESC}"),
}


@pytest.mark.parametrize("flags", [None, ["--mlir-print-op-generic"]])
@pytest.mark.parametrize("llvm", TARGETS)
@pytest.mark.parametrize("case", DESCRIPTORS)
def test_descriptors_keep_one_type(case, llvm, flags):
    text = reprinted(DESCRIPTORS[case], *flags) if flags else DESCRIPTORS[case]
    if llvm == "22" and case in ("argument", "for", "while"):
        (report,) = plan(text, llvm=llvm).report.kernels
        assert [cause.rule.partition(".")[0] for cause in report.conflict] == ["llvm22"]
        return
    out = planned(text, llvm)
    assert plan(out, llvm=llvm, replan=True).text == out
