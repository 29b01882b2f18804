"""The wording of conflicts and reasons. Refresh with `XEPLAN_RECORD=1 pytest`, then read them."""

import os
import re
from pathlib import Path

import pytest

from tests.support import files
from xeplan.planner import explain, explore, parse

GOLDEN = Path(__file__).with_name("golden")


def kernel(arguments, body, subgroups=8, chip="bmg"):
    lines = "".join(f"    {line.strip()}\n" for line in body.strip().splitlines())
    return (
        f'gpu.module @m [#xevm.target<chip = "{chip}">] {{\n'
        f"  gpu.func @k({arguments}) kernel\n"
        f"      attributes {{known_block_size = array<i32: {16 * subgroups}, 1, 1>}} {{\n"
        f"{lines}    gpu.return\n  }}\n}}\n"
    )


def load(name, buffer, tile, layout=""):
    element = tile.rpartition("x")[2]
    return f"""
        %{name}_tile = xegpu.create_nd_tdesc %{buffer} : memref<512x512x{element}> -> !xegpu.tensor_desc<{tile}>
        %{name} = xegpu.load_nd %{name}_tile[0, 0] {layout} : !xegpu.tensor_desc<{tile}> -> vector<{tile}>"""  # noqa: E501


def store(value, buffer, tile, layout=""):
    element = tile.rpartition("x")[2]
    return f"""
        %{buffer}_out = xegpu.create_nd_tdesc %{buffer} : memref<512x512x{element}> -> !xegpu.tensor_desc<{tile}>
        xegpu.store_nd %{value}, %{buffer}_out[0, 0] {layout} : vector<{tile}>, !xegpu.tensor_desc<{tile}>"""  # noqa: E501


def buffers(**elements):
    return ", ".join(f"%{name}: memref<512x512x{element}>" for name, element in elements.items())


def negate(tile, subgroups=8, first="", second=""):
    element = tile.rpartition("x")[2]
    body = load("x", "X", tile, first) + f"\n%y = arith.negf %x : vector<{tile}>"
    return kernel(buffers(X=element, Y=element), body + store("y", "Y", tile, second), subgroups)


def product(m=128, n=128, k=32, element="f16", op="dpas", subgroups=8):
    a, b, c = f"{m}x{k}x{element}", f"{k}x{n}x{element}", f"{m}x{n}xf32"
    types = f"vector<{a}>, vector<{b}>"
    types = f"({types})" if op == "dpas_mx" else types
    body = load("a", "A", a) + load("b", "B", b)
    body += f"\n%c = xegpu.{op} %a, %b : {types} -> vector<{c}>" + store("c", "C", c)
    return kernel(buffers(A=element, B=element, C="f32"), body, subgroups)


def grid(rows, columns, size=64):
    fields = f"sg_layout = [{rows}, {columns}], sg_data = [{size // rows}, {size // columns}]"
    return f"<{{layout = #xegpu.layout<{fields}>}}>"


def in_branch(body, count=4):
    """Only some subgroups enter it, so no barrier can stand there."""
    return (
        f"%id = gpu.subgroup_id : index\n%end = arith.constant {count} : index\n"
        f"%low = arith.cmpi ult, %id, %end : index\nscf.if %low {{{body}\n}}"
    )


TURNED = kernel(
    buffers(X="f32", Y="f32"),
    load("x", "X", "16x16xf32")
    + "\n%t = vector.transpose %x, [1, 0] : vector<16x16xf32> to vector<16x16xf32>"
    + "\n%e = math.exp %x : vector<16x16xf32>\n%u = vector.transpose %e, [1, 0] : "
    + "vector<16x16xf32> to vector<16x16xf32>\n%y = arith.addf %e, %u : vector<16x16xf32>"
    + store("y", "Y", "16x16xf32"),
    subgroups=1,
)
IN_PLACE = kernel(
    buffers(X="f32"),
    in_branch(
        load("x", "X", "64x64xf32")
        + "\n%y = arith.negf %x : vector<64x64xf32>"
        + store("y", "X", "64x64xf32"),
        count=6,
    ),
)
RELOADED = kernel(
    buffers(T="f32", Y="f16"),
    in_branch(
        "\n%x = arith.constant dense<1.0> : vector<64x64xf32>"
        + store("x", "T", "64x64xf32", grid(4, 1))
        + load("back", "T", "64x64xf32", grid(2, 2))
        + "\n%y = arith.truncf %back : vector<64x64xf32> to vector<64x64xf16>"
        + store("y", "Y", "64x64xf16")
    ),
)
# The buffers differ in type, so they cannot be one.
DIVERGENT = kernel(
    buffers(X="f32", Y="i32"),
    in_branch(
        load("x", "X", "64x64xf32", grid(4, 1))
        + "\n%y = arith.fptosi %x : vector<64x64xf32> to vector<64x64xi32>"
        + store("y", "Y", "64x64xi32", grid(2, 2))
    ),
)
PREFETCH = kernel(
    "%X: memref<4096xf32>",
    "%at = vector.step : vector<128xindex>\n"
    "xegpu.prefetch %X[%at] : memref<4096xf32>, vector<128xindex>",
)
GATHER = kernel(
    "%X: memref<4096xf32>, %Y: memref<4096xf32>",
    """%at = vector.step : vector<512xindex>
    %all = arith.constant dense<true> : vector<512xi1>
    %x = xegpu.load %X[%at], %all : memref<4096xf32>, vector<512xindex>, vector<512xi1> -> vector<512xf32>
    xegpu.store %x, %Y[%at], %all : vector<512xf32>, memref<4096xf32>, vector<512xindex>, vector<512xi1>""",  # noqa: E501
)
REGRIDDED = negate("64x64xf32", first=grid(8, 1), second=grid(2, 4))

# The kernel, the request, and a rule that the conflict must name.
CONFLICTS = {
    "block_height": (product(), {"pins": {"%a": "inst_data = [64, 16]"}}, "block.height"),
    "block_width": (negate("24x40xf16", subgroups=1), {}, "block.width"),
    "block_element": (negate("64x64xf64"), {}, "block.element"),
    "transposed_load_32_high": (
        negate("64x64xf32"),
        {"pins": {"%x": "inst_data = [32, 8], lane_layout = [16, 1]"}},
        "block.variant",
    ),
    "dpas_depth": (product(k=40), {}, "layout.tile_divides"),
    "dpas_rows": (product(), {"pins": {"%c": "inst_data = [16, 16]"}}, "dpas.rows"),
    "dpas_types": (product(element="f32"), {}, "dpas.types"),
    "dpas_operand_grid": (
        product(),
        {"pins": {"%c": "sg_layout = [2, 4]", "%c.a": "sg_layout = [4, 1], sg_data = [32, 32]"}},
        "dpas.a_follows_result",
    ),
    "too_many_subgroups": (negate("64x64xf32", first=grid(8, 2)), {}, "pin"),
    "uneven_grid": (
        negate("64x64xf32"),
        {"pins": {"%y": "sg_layout = [3, 1], sg_data = [24, 64]"}},
        "layout.subgroups_divide",
    ),
    "forbidden_slm": (REGRIDDED, {"forbid": ["slm"]}, "forbid.slm"),
    "no_slm_on_llvm22": (REGRIDDED, {"llvm": "22"}, "conversion.lowers"),
    "slm_budget": (REGRIDDED, {"slm_bytes": 8192}, "budget.slm"),
    "lanes_cannot_turn": (TURNED, {"llvm": "main"}, "conversion.lowers"),
    "registers": (negate("256x256xf32", 64), {"grf": 256}, "launch.registers"),
    "replicated_store": (IN_PLACE, {}, "race.replicated_store"),
    "reloaded_elsewhere": (RELOADED, {}, "race.same_subgroup"),
    "divergent_exchange": (DIVERGENT, {}, "race.divergent"),
    "gather_tile": (GATHER, {"pins": {"%x": "inst_data = [64]"}}, "gather.one_address"),
    "scattered_prefetch": (PREFETCH, {}, "target.no_pattern"),
}
# These have a plan once their ops are rewritten.
REWRITTEN = (
    *("block_element", "block_width", "lanes_cannot_turn"),
    *("replicated_store", "scattered_prefetch", "slm_budget"),
)


def compare(name, text):
    path = GOLDEN / f"{name}.txt"
    if os.environ.get("XEPLAN_RECORD"):
        path.write_text(text)
    assert text == path.read_text()


@pytest.mark.parametrize("name", CONFLICTS)
def test_a_conflict_names_the_line_the_rule_and_the_next_step(name):
    text, options, rule = CONFLICTS[name]
    result = explain(parse(text, "kernel.mlir"), rewrite=name not in REWRITTEN, **options)
    (report,) = result.report.kernels
    assert report.status == "unsatisfiable"
    assert rule in {cause.rule for cause in report.conflict}
    assert re.search(r"^kernel.mlir:\d+:\d+: error: ", result.summary, re.MULTILINE)
    assert "= help: " in result.summary
    assert not re.search(r"sg_count|sg_stride|lane_count|\{\d\}|\{op\}", result.summary)
    compare(name, result.summary)


def test_a_rule_gives_its_own_advice_in_the_report_and_the_summary():
    atomic = explain(files.kernel("llm/splitk_atomic"))
    (cause,) = atomic.report.kernels[0].conflict
    (prefetch,) = explain(PREFETCH, rewrite=False).report.kernels[0].conflict
    assert cause.rule == prefetch.rule
    assert "scratch buffer" in cause.advice
    assert "remove the prefetch" in prefetch.advice
    assert cause.advice in atomic.summary


def test_why_a_conversion_is_there():
    compare("why_conversion", explain(parse(REGRIDDED, "kernel.mlir"), llvm="24").summary)


def test_why_a_value_has_its_layout_and_what_another_costs_or_breaks():
    why = ["%c", "%c=sg_layout = [8, 1], sg_data = [16, 128]", "%b=inst_data = [64, 16]"]
    compare("why_layout", explain(parse(product(), "kernel.mlir"), llvm="24", why=why).summary)


def test_alternatives_are_shown_as_differences_from_the_best():
    compare("explore", explore(parse(product(), "kernel.mlir"), llvm="24", top=3).summary)


def test_a_sweep_marks_the_plans_that_no_other_beats():
    result = explore(parse(product(), "kernel.mlir"), llvm="24", sweep=[2, 8, 64])
    found = result.report.kernels[0].alternatives
    assert {(a.subgroups, a.grf) for a in found} == {
        (2, 128),
        (2, 256),
        (8, 128),
        (8, 256),
        (64, 128),
    }
    scores = [(a.launch_cost, a.register_bytes * a.subgroups, a.slm_bytes) for a in found]
    assert [score[0] for score in scores] == sorted(score[0] for score in scores)
    for score, alternative in zip(scores, found, strict=True):
        beaten = any(
            o != score and all(x <= y for x, y in zip(o, score, strict=True)) for o in scores
        )
        assert alternative.pareto != beaten
    for alternative, text in zip(found, result.alternatives, strict=True):
        assert f"array<i32: {16 * alternative.subgroups}, 1, 1>" in text
    compare("sweep", result.summary)
