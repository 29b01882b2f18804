"""Plans for LLVM 22, judged by the real compiler and the lane simulator."""

import re

import pytest

from tests.support import kernels_products, kernels_tiles
from tests.support.kernels import gemm, generate
from tests.support.kernels_builder import Builder
from tests.support.lowering import lower
from tests.support.simulator import mismatch
from tests.support.simulator_verdict import judge
from xeplan.planner import check, plan

LANES = "lane_layout = [1, 16], lane_data = [1, 1]"


def judged(kernel, **options):
    verdict = judge(kernel.text, kernel.text, level=kernel.level, **options)
    assert verdict.outcome == "planned", verdict.detail
    return verdict


def notes(kernel, **options):
    report = plan(kernel.text, llvm="22", level=kernel.level, **options).report.kernels[0]
    return [note.message for note in report.diagnostics]


@pytest.mark.parametrize(
    ("kernel", "long_vectors"),
    [
        (gemm(48, 32, 32, 6, steps=2, epilogue=("bias", "relu")), True),
        (gemm(48, 64, 16, 12, steps=2, transpose_b=True), False),
        (gemm(96, 64, 32, 24, steps=2, prefetch=True, accumulator="in_place"), False),
        (kernels_tiles.softmax(48, 48, 6), False),
        (kernels_tiles.slm_exchange(64, 32, 4), True),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_plans_lower_and_are_right(kernel, long_vectors):
    assert judged(kernel, long_vectors=long_vectors).detail == ""


@pytest.mark.parametrize(
    ("family", "seed"),
    [
        ("online_softmax", 2),  # statistics of rows, carried by a loop
        ("online_softmax", 5),  # of columns
        ("one_dimensional", 4),  # a reduction into a scatter
        ("product_then", 4),  # an accumulator into SLM
        ("narrow_product", 1),  # an f16 result needs written lanes
        ("redundant", 4),  # loads that CSE merges
        ("redundant", 6),  # a product that an earlier one dominates
        ("subgroup_graph", 305),  # a regroup into a reduction, at subgroup level
        ("random_graph", 304),  # a loop that hands its argument on unchanged
        ("random_graph", 306),  # a loop's argument inside a branch
        ("redundant", 403),  # a dead product gets no regroup
        ("sliced_tile", 3),  # blocks that no slice reads
        ("sliced_tile", 7),  # a slice across blocks keeps them all
    ],
)
def test_corners(family, seed):
    judged(generate(family, seed))


def test_nested_loops_get_a_fence_that_they_need():
    kernel = kernels_products.nested_loops(16, 32, 16, 2, carried=True)
    text = judged(kernel).text
    assert text.count("math.copysign") == 1
    assert any("exact copy" in note for note in notes(kernel))
    [line] = [line for line in text.splitlines(keepends=True) if "math.copysign" in line]
    held, source = line.split()[0], line.split()[3].rstrip(",")
    assert lower(text.replace(line, "").replace(held, source), "workgroup").error


def test_an_integer_fence_changes_no_value():
    k = Builder("twice", 2)
    tile = k.input((16, 16), "i32", 0, 0)
    for _ in range(2):
        [tile] = k.loop(2, 1, [tile], lambda _, x: [k.apply("arith.muli", x, x)])
    k.output(tile, 0, 0)
    assert "arith.minsi" in judged(k.finish()).text


def test_a_tile_times_its_own_transpose_is_loaded_twice():
    k = Builder("gram", 1, "subgroup")
    x = k.input((16, 16), "f16", 0, 0)
    k.output(k.dpas(x, k.transpose(x)), 0, 0)
    assert judged(k.finish()).text.count("xegpu.load_nd") == 2


def test_a_prefetch_does_not_take_over_the_descriptor_of_a_transposed_load():
    kernel = gemm(16, 32, 32, 4, steps=2, prefetch=True, transpose_b=True)
    lines = [line for line in kernel.text.splitlines() if "xegpu.prefetch_nd" in line]
    pins = {lines[1].split()[1].partition("[")[0]: "#xegpu.layout<inst_data = [16, 16]>"}
    text = judged(kernel, pins=pins).text
    without_lanes = re.sub(r", lane_layout = [^]]*], lane_data = [^]]*]", "", text)
    assert mismatch(kernel.text, without_lanes, "workgroup")
    [report] = check(without_lanes, llvm="22").report.kernels
    assert any("has the same blocks" in fault.message for fault in report.diagnostics)


def test_products_of_a_splat_are_counted_once():
    k = Builder("ones", 2)
    k.output(k.dpas(k.splat(1, (32, 16), "f16"), k.input((16, 16), "f16", 0, 0)), 0, 0)
    judged(k.finish())


def test_dead_arithmetic_on_a_live_constant_gets_a_layout():
    k = Builder("dead", 2)
    zero = k.splat(0, (16, 16), "f32")
    k.apply("arith.addf", zero, zero)
    k.output(zero, 0, 0)
    judged(k.finish())


def _named(kernel, op):
    return next(line.split()[0] for line in kernel.text.splitlines() if op in line)


def test_lanes_pinned_on_a_carried_accumulator_are_left_out_with_a_note():
    kernel = gemm(16, 32, 16, 2, steps=2)
    pins = {_named(kernel, "xegpu.dpas"): f"#xegpu.layout<{LANES}>"}
    assert "lane_layout" not in judged(kernel, pins=pins).text
    assert any("same owners" in note for note in notes(kernel, pins=pins))


def test_lanes_pinned_on_a_load_are_written():
    kernel = gemm(32, 16, 16, 2, steps=2)
    pins = {_named(kernel, "xegpu.load_nd"): f"#xegpu.layout<inst_data = [16, 16], {LANES}>"}
    assert LANES in judged(kernel, pins=pins).text
    assert not any("same owners" in note for note in notes(kernel, pins=pins))


def test_what_only_spirv_lacks_is_a_warning_that_long_vectors_lifts():
    kernel = kernels_tiles.elementwise(16, 16, 2, element="bf16")
    verdict = judged(kernel)
    assert verdict.detail == "beyond SPIR-V"
    assert "bfloat" in lower(verdict.text, "workgroup", spirv=True).error
    assert not any("SPIR-V" in note for note in notes(kernel, long_vectors=True))


def _widened_row(k):
    row = k.cast(k.input((1, 32), "f16", 0, 0), "f32")
    k.output(k.broadcast(row, (16, 32)), 0, 0)


def _broadcast_of_1d_load(k):
    k.output(k.broadcast(k.input((64,), "f32", 0), (16, 64)), 0, 0)


def _row_accumulator(k):
    x = k.input((16, 16), "f32", 0, 0)
    text = f"vector.multi_reduction <add>, {x}, {k.reduce('add', x, 1)} [1] : {x.type} to"
    k.output(k.transpose(k.broadcast(k.value(text, (16,), "f32"), (16, 16))), 0, 0)


def _reduced_carrier(k):
    a, b = k.input((16, 16), "f16", 0, 0), k.input((16, 16), "f16", 0, 0)
    [total] = k.loop(2, 1, [k.splat(0, (16, 16), "f32")], lambda _, c: [k.dpas(a, b, c)])
    k.output(k.statistic("add", total, 1), 0, 0)


def _unused_carrier(k):
    x = k.input((16, 16), "f32", 0, 0)
    k.loop(2, 1, [x], lambda _, c: [k.apply("arith.addf", c, c)])
    k.output(x, 0, 0)


def _fma(k):
    x = k.input((16, 16), "f32", 0, 0)
    k.output(k.apply("vector.fma", x, x, x), 0, 0)


@pytest.mark.parametrize(
    ("build", "rule"),
    [
        (_widened_row, "one_row"),
        (_broadcast_of_1d_load, "broadcast_of_1d_load"),
        (_row_accumulator, "row_accumulator"),
        (_reduced_carrier, "reduced_carrier"),
        (_unused_carrier, "unused_carrier"),
        (_fma, "no_pattern"),
    ],
)
def test_refusals_name_their_rule(build, rule):
    build(k := Builder("refused", 2))
    verdict = judge(k.finish().text)
    assert (verdict.outcome, verdict.detail) == ("refused", f"llvm22.{rule}")
