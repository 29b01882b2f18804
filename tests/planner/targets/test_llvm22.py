"""Plans for LLVM 22, judged by the real compiler and the lane simulator."""

import re

import pytest

from benchmarks.generators.builder import Builder
from benchmarks.generators.llvm22 import gemm, generate
from benchmarks.generators.llvm22 import products as kernels_products
from benchmarks.generators.llvm22 import tiles as kernels_tiles
from tests.support import verifying
from tests.support.lowering import judge, lower
from xeplan.planner import check, plan

LANES = "lane_layout = [1, 16], lane_data = [1, 1]"


def judged(kernel, **options):
    verdict = judge(kernel.text, level=kernel.level, **options)
    assert verdict.outcome == "right", verdict.detail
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
        ("mixed_graph", 55),  # a transpose of a branch's result
        ("mixed_graph", 93),  # products whose rows are all equal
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
    assert verifying.verdict(without_lanes, kernel.text, llvm="22").verdict == "wrong"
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


_TILE = (16, 32)
_FOLDING = {
    "scalar": lambda k: k.value(
        f"vector.broadcast {k.scalar('arith.constant 0.5 : f32')} : f32 to", _TILE, "f32"
    ),
    "cast": lambda k: k.cast(k.splat(3, _TILE, "i32"), "f32"),
    "blob": lambda k: k.apply("arith.negf", k.splat('"0x0000C03F"', _TILE, "f32")),
    "difference": lambda k: k.cast(
        k.apply("arith.subi", *[k.input(_TILE, "i32", 0, 0)] * 2), "f32"
    ),
}


@pytest.mark.parametrize("name", _FOLDING)
def test_an_op_that_would_fold_to_a_constant_gets_a_fence(name):
    k = Builder("folding", 2)
    k.output(k.apply("arith.addf", k.input(_TILE, "f32", 0, 0), _FOLDING[name](k)), 0, 0)
    judged(kernel := k.finish())
    assert any("would fold" in note for note in notes(kernel))


def test_a_full_mask_becomes_a_constant():
    k = Builder("masked", 2)
    at, mask = (
        k.value("vector.step :", (32,), "index"),
        k.value("vector.constant_mask [32] :", (32,), "i1"),
    )
    k.scatter(k.gather(k.buffer((32,), "f32"), at, mask), k.buffer((32,), "f32"), at, mask)
    assert "dense<true>" in judged(k.finish()).text


def test_rounds_on_the_dimension_that_a_broadcast_stretches_lose_blocks_and_are_refused():
    k = Builder("rounds", 2)
    k.output(tile := k.broadcast(k.input((1, 16), "f32", 0, 0), (32, 16)), 0, 0)
    kernel = k.finish()
    verdict = judge(kernel.text, pins={str(tile): "sg_layout = [2, 1], sg_data = [8, 16]"})
    assert (verdict.outcome, verdict.detail) == ("refused", "llvm22.round_robin")
    right = judged(kernel, pins={str(tile): "sg_layout = [2, 1], sg_data = [16, 16]"}).text
    wrong = right.replace("sg_data = [16, 16]", "sg_data = [8, 16]")
    assert verifying.verdict(wrong, kernel.text, llvm="22").verdict == "wrong"
    [report] = check(wrong, llvm="22").report.kernels
    assert any("makes only the first" in fault.message for fault in report.diagnostics)


def test_a_product_that_only_a_reduction_reads_gets_lanes_on_its_factors():
    k = Builder("scores", 2)
    scores = k.dpas(k.input((16, 16), "f16", 0, 0), k.input((16, 32), "f16", 0, 0))
    k.output(k.statistic("maximumf", scores, 1), 0, 0)
    assert "lane_data = [2, 1]" in judged(k.finish()).text


def test_a_product_of_one_row_lowers_between_loads_and_a_store():
    k = Builder("gemv", 4)
    k.output(k.dpas(k.input((1, 32), "f16", 0, 0), k.input((32, 64), "f16", 0, 0)), 0, 0)
    judged(k.finish())


def test_the_source_of_a_reduction_may_wrap_around():
    kernel = kernels_tiles.softmax(16, 16, 4)
    pins = {_named(kernel, "xegpu.load_nd"): "sg_layout = [2, 2]"}
    assert "sg_layout = [2, 2]" in judged(kernel, pins=pins).text


def test_a_wrap_around_beside_rounds_is_respelled_or_refused():
    k = Builder("product", 4)
    tiles = (k.load(k.tiles(shape, "f16"), 0, 0) for shape in ((16, 32), (32, 64)))
    k.output(k.dpas(*tiles), 0, 0)
    kernel = k.finish()
    b = [line.split()[0] for line in kernel.text.splitlines() if "xegpu.load_nd" in line][1]
    pins = {b: "sg_layout = [2, 1], sg_data = [32, 16]"}
    judged(kernel, pins=pins)
    assert any("same owners" in note for note in notes(kernel, pins=pins))
    verdict = judge(kernel.text, pins={b: "sg_layout = [2, 2], sg_data = [32, 16], order = [0, 1]"})
    assert (verdict.outcome, verdict.detail) == ("refused", "llvm22.wrap_around")


def test_a_carried_statistic_may_be_spread_through_a_transpose():
    k = Builder("running_max", 2)
    tiles, results = k.tiles((32, 16), "f32"), k.tiles((32, 16), "f32")

    def centred(tile, largest):
        return k.apply("arith.subf", tile, k.transpose(k.broadcast(largest, (16, 32))))

    def trip(column, largest, total):
        tile = k.load(tiles, 0, column)
        largest = k.apply("arith.maximumf", largest, k.reduce("maximumf", tile, 1))
        return [largest, k.apply("arith.addf", total, centred(tile, largest))]

    start = [k.splat(0, (32,), "f32"), k.splat(0, (32, 16), "f32")]
    largest, total = k.loop(32, 16, start, trip)
    k.store(centred(total, largest), results, 0, 0)
    judged(k.finish())


def test_shifted_loads_share_their_common_blocks():
    k = Builder("stencil", 2)
    tiles = k.tiles((32, 64), "f32")
    k.output(k.apply("arith.addf", k.load(tiles, 0, 0), k.load(tiles, 0, 16)), 0, 0)
    judged(k.finish(), pins={_named(k.finish(), "xegpu.load_nd"): "sg_layout = [1, 2]"})


def test_a_widened_tile_that_is_only_reduced_warns_of_the_back_end():
    k = Builder("sums", 2)
    k.output(k.statistic("add", k.cast(k.input((32, 32), "f16", 0, 0), "f32"), 1), 0, 0)
    verdict = judged(k.finish())
    assert verdict.detail == "beyond SPIR-V"
    assert "G_FPEXT" in lower(verdict.text, "workgroup", spirv=True).error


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


def _scaled_b(k):
    scale = k.broadcast(k.input((1, 16), "f16", 0, 0), (16, 16))
    b = k.apply("arith.mulf", k.input((16, 16), "f16", 0, 0), scale)
    k.output(k.dpas(k.input((16, 16), "f16", 0, 0), b), 0, 0)


def _quantised(k):
    a, b = k.input((16, 32), "i8", 0, 0), k.input((32, 16), "i8", 0, 0)
    [total] = k.loop(2, 1, [k.splat(0, (16, 16), "i32")], lambda _, c: [k.dpas(a, b, c)])
    k.output(k.cast(total, "i8"), 0, 0)


def _reduced_scores(k, accumulator=None):
    a, b = k.input((16, 16), "f16", 0, 0), k.input((16, 16), "f16", 0, 0)
    k.output(k.statistic("add", k.dpas(a, k.transpose(b), accumulator), 1), 0, 0)


def test_an_accumulator_of_zeros_lets_a_reduced_product_lower():
    k = Builder("scores", 2)
    _reduced_scores(k, k.splat(0, (16, 16), "f32"))
    judged(k.finish())


def test_a_loop_accumulates_onto_a_tile_that_is_reduced_outside_it():
    k = Builder("residual", 2)
    x = k.input((32, 32), "f32", 0, 0)

    def trip(_, state):
        return [k.dpas(k.cast(state, "f16"), k.input((32, 32), "f16", 0, 0), x)]

    centred = k.apply("arith.subf", x, k.statistic("maximumf", x, 1))
    k.output(k.loop(2, 1, [k.statistic("maximumf", centred, 1)], trip)[0], 0, 0)
    kernel = k.finish()
    judged(kernel)
    assert any("reduced outside" in note for note in notes(kernel))


def _yielded_scores(k):
    a, b = k.input((16, 16), "f16", 0, 0), k.input((16, 16), "f16", 0, 0)
    c = k.input((16, 16), "f32", 0, 0)
    [scores] = k.branch(True, lambda: [k.dpas(a, b, c)], lambda: [c])
    centred = k.apply("arith.subf", scores, k.statistic("add", scores, 1))
    k.output(k.statistic("maximumf", centred, 1), 0, 0)


def _turned_carrier(k):
    def trip(_, x):
        return [k.transpose(k.apply("math.absf", k.transpose(x)))]

    k.output(k.loop(2, 1, [k.input((16, 16), "f32", 0, 0)], trip)[0], 0, 0)


@pytest.mark.parametrize(
    ("build", "rule"),
    [
        (_widened_row, "one_row"),
        (_broadcast_of_1d_load, "broadcast_of_1d_load"),
        (_row_accumulator, "row_accumulator"),
        (_reduced_carrier, "reduced_carrier"),
        (_yielded_scores, "reduced_carrier"),
        (_unused_carrier, "unused_carrier"),
        (_fma, "no_pattern"),
        (_scaled_b, "packed_broadcast"),
        (_quantised, "byte_carrier"),
        (_reduced_scores, "reduced_product"),
        (_turned_carrier, "turned_carrier"),
    ],
)
def test_refusals_name_their_rule(build, rule):
    build(k := Builder("refused", 2))
    verdict = judge(k.finish().text)
    assert (verdict.outcome, verdict.detail) == ("refused", f"llvm22.{rule}")
