"""Kernels that LLVM 24 fails on unless the plan is written with care."""

import re

import pytest

from tests.planner.rules.sketch import Sketch, kind_of, refused
from tests.planner.targets.limit_cases import gathered, grid, lanes
from tests.support import verifying
from tests.support.tile_kernels import around
from xeplan.planner import KernelBuilder, check, plan
from xeplan.planner.transforms import prepare


def rewrites(result):
    return [rewrite.kind for rewrite in result.report.kernels[0].rewrites]


@pytest.mark.parametrize("shape", [[4, 32], [2, 2, 16]])
@pytest.mark.parametrize("inserts", [False, True])
def test_a_row_of_several_tiles_becomes_a_slice(shape, inserts):
    k, whole, row = Sketch(1), kind_of(shape, "f32"), kind_of(shape[1:], "f32")
    tile = k.map("math.absf", gathered(k, whole))
    if inserts:
        k.scatter(
            k.op(whole, f"vector.insert {gathered(k, row)}, {tile}[1] : vector<{row}> into $")
        )
    else:
        k.scatter(k.op(row, f"vector.extract {tile}[1] : $ from vector<{whole}>"))
    assert "slice" in rewrites(verifying.planned_right(k.text))


def with_a_dead_chain(subgroups, length):
    k = Sketch(subgroups)
    k.store(value := k.load("32x32xf32"))
    value = k.transpose(value)
    for _ in range(length - 1):
        value = k.map("math.exp", value)
    return k


@pytest.mark.parametrize(("subgroups", "length"), [(2, 2), (1, 1)])
def test_dead_ops_that_the_compiler_stops_at_are_removed(subgroups, length):
    result = verifying.planned_right(with_a_dead_chain(subgroups, length).text)
    assert "unused" in rewrites(result) and "vector.transpose" not in result.text


def test_dead_ops_that_the_compiler_drops_stay():
    assert "vector.transpose" in verifying.planned_right(with_a_dead_chain(2, 1).text).text


def test_a_carried_value_that_nothing_reads():
    k = Sketch(2)
    with k.loop(4, k.splat("16x32xf32")) as carried:
        k.store(tile := k.load("16x32xf32"))
        k.give(k.map("arith.addf", carried, k.transpose(k.transpose(tile))))
    text = verifying.planned_right(k.text).text
    assert plan(text).text == text


def test_one_row_reduction_across_lanes_feeds_another():
    k = Sketch(2)
    tile = k.load("32x8xf32", "%x")
    column = k.cast("vector.shape_cast", k.reduce(tile, [1]), "32x1xf32")
    centred = k.map("arith.subf", tile, k.cast("vector.broadcast", column, "32x8xf32"))
    k.scatter(k.reduce(centred, [1]))
    result = verifying.planned_right(k.text, pins={"%x": lanes([16, 1])})
    assert result.report.kernels[0].verification.messages.shuffle == 0
    assert plan(result.text).text == result.text


def test_a_wide_load_in_column_order_goes_through_slm():
    k = Sketch(4)
    k.store(k.map("math.absf", k.load("32x64xf16", "%x")), grid([4, 1], [8, 64]))
    pin = f"{grid([2, 2], [16, 32])}, inst_data = [16, 32], order = [0, 1]"
    [report] = verifying.planned_right(k.text, pins={"%x": pin}).report.kernels
    assert report.verification.messages.block_load == 1


@pytest.mark.parametrize(
    ("kind", "dims", "subgroups"),
    [("2x3x16xf32", [0, 1, 2], 8), ("24xf32", [0], 6), ("12x32xi32", [0, 1], 8)],
)
def test_a_reduction_that_the_compiler_cannot_lay_out_is_done_in_steps(kind, dims, subgroups):
    k = Sketch(subgroups)
    total = k.reduce(gathered(k, kind), dims)
    k.scatter(k.cast("vector.broadcast", total, f"16x{k.element(total)}"))
    assert "reduction" in rewrites(verifying.planned_right(k.text))


@pytest.mark.parametrize(("stride", "barriers"), [(3, 0), (1, 1)])
def test_only_equal_offsets_are_taken_for_a_call_in_place(stride, barriers):
    k = Sketch(2)
    step, mask = k.offsets([32])
    apart = k.map("arith.muli", step, k.op("32xindex", f"arith.constant dense<{stride}> : $"))
    k.scatter(k.gather("32xf32", at=(apart, mask), pin=grid([1], [32])), pin=grid([1], [32]))
    [report] = verifying.planned_right(k.text).report.kernels
    assert report.messages.barrier == barriers


def test_the_blocks_of_an_array_are_not_joined_again():
    k = Sketch(1)
    k.store(k.map("math.absf", k.load("16x32xf16", "%x"), name="%y"))
    pins = {"%x": "inst_data = [16, 32]", "%y": "inst_data = [4, 32]"}
    assert "conversion.lowers" in refused(k, pins=pins)
    verifying.planned_right(k.text, pins=pins | {"%y": "inst_data = [4, 16]"})


@pytest.mark.parametrize("widens", [True, False])
def test_a_scaling_cast_of_eight_bit_floats_lowers(widens):
    k, (source, result) = Sketch(1, "cri"), ("f8E5M2", "bf16") if widens else ("bf16", "f8E5M2")
    tile, scales = gathered(k, f"16x16x{source}"), gathered(k, "16x16xf8E8M0FNU")
    operands = f"{tile}, {scales} : {k.type(tile)}, {k.type(scales)} to $"
    k.store(k.op(f"16x16x{result}", f"arith.scaling_{'ext' if widens else 'trunc'}f {operands}"))
    assert verifying.counted(plan(k.text).mlir()).block_store == 2


def test_a_split_into_pairs_keeps_its_lanes_before_a_reduction():
    k = Sketch(4)
    windows = k.cast("vector.shape_cast", k.load("32x64xf32"), "16x2x32x2xf32")
    k.store(k.reduce(k.reduce(windows, [3]), [1]))
    verifying.planned_right(k.text)


def test_row_sums_keep_their_lanes_when_they_are_reduced_again():
    k = Sketch(32)
    k.store(tile := k.load("32x32xf32", "%x"))
    total = k.reduce(k.map("math.absf", k.reduce(tile, [1])), [0])
    k.scatter(k.cast("vector.broadcast", total, "512xf32"))
    verifying.planned_right(k.text, pins={"%x": grid([32, 1], [1, 32])})


@pytest.mark.parametrize("width", [4, 16])
def test_a_column_that_is_sliced_out_can_be_broadcast(width):
    k = Sketch(1)
    weights = k.map("math.absf", gathered(k, f"8x{width}xf32"))
    column = k.map("arith.negf", k.slice(weights, [0, 1], [8, 1]))
    k.store(k.map("arith.mulf", k.load("8x32xf32"), k.cast("vector.broadcast", column, "8x32xf32")))
    verifying.planned_right(k.text)


def test_a_column_goes_through_slm_straight_into_a_broadcast():
    """Layer norm's backward pass, on 6 subgroups: too odd a count to sum a row across."""
    k = KernelBuilder("layer_norm_backward", subgroups=6)
    x, dy, dx = (k.buffer(name, (64, 384), "f32") for name in ("X", "DY", "DX"))
    w, dw, db = (k.buffer(name, (384,), "f32") for name in ("W", "DW", "DB"))
    means, scales = (k.buffer(name, (64,), "f32") for name in ("M", "S"))
    weight, zero = k.load(w, (0,), (384,)), k.constant(0, (384,), "f32")
    with k.loop(0, 64, 16, carry=[zero, zero]) as loop:
        row, at = loop.index, (loop.index, 0)
        scale = k.load(scales, (row,), (16,))[:, None]
        normal = (k.load(x, at, (16, 384)) - k.load(means, (row,), (16,))[:, None]) * scale
        slope = k.load(dy, at, (16, 384))
        g = slope * weight
        sums = normal * (normal * g).sum(1, keepdims=True) + g.sum(1, keepdims=True)
        k.store((g - sums / 384) * scale, dx, at)
        loop.next(loop.carried[0] + (slope * normal).sum(0), loop.carried[1] + slope.sum(0))
    k.store(loop.results[0], dw, (0,))
    k.store(loop.results[1], db, (0,))
    verifying.planned_right(k.mlir())


def sum_of_a_carried_vector(subgroups, element, inside=False):
    k = KernelBuilder("norm", subgroups=subgroups)
    x, y = k.buffer("X", (1024,), element), k.buffer("Y", (1024,), element)
    with k.loop(0, 1024, 256, carry=[k.constant(0, (256,), element)]) as loop:
        if inside:
            k.store(loop.carried[0].sum(), y, (loop.index,))
        loop.next(loop.carried[0] + k.load(x, (loop.index,), (256,)))
    k.store(loop.results[0].sum(), y, (1,))
    return k.mlir()


@pytest.mark.parametrize("case", [(4, "f32"), (4, "f32", True), (1, "i32")])
def test_a_vector_from_a_loop_is_reduced_as_a_row(case):
    result = verifying.planned_right(sum_of_a_carried_vector(*case))
    assert "reduction" in rewrites(result)
    assert plan(result.text).text == result.text


def test_a_vector_from_a_loop_is_not_reduced_as_it_stands():
    text = sum_of_a_carried_vector(4, "f32")
    planned = plan(text).mlir()
    row, source = re.search(r"(%\w+) = vector.shape_cast (%\w+).*", planned).groups()
    direct = re.sub(rf"{row} = .*", "", planned).replace(row, source)
    direct = direct.replace("[0, 1] : vector<1x256x", "[0] : vector<256x")
    assert verifying.verdict(direct).verdict == "not_lowered"
    assert "straight from a loop" in check(direct).summary
    assert "target.carried_reduction" in plan(direct, rewrite=False).summary


@pytest.mark.parametrize("subgroups", [1, 4])
@pytest.mark.parametrize("half", [0, 1])
def test_one_half_of_a_deinterleave_is_enough(subgroups, half):
    k = KernelBuilder("half", subgroups=subgroups)
    halves = k.deinterleave(k.load(k.buffer("X", (16, 32), "f32"), (0, 0), (16, 32)))
    k.store(halves[half], k.buffer("Y", (16, 16), "f32"), (0, 0))
    result = verifying.planned_right(k.mlir())
    assert ("deinterleave" in rewrites(result)) == bool(half)
    assert plan(result.text).text == result.text


def test_a_table_that_is_cast_to_a_column_keeps_its_layout():
    kind, table = "vector<32x32xi32>", list(range(0, 1024, 32))
    body = f"""%t = arith.constant dense<{table}> : vector<32xindex>
        %c = vector.shape_cast %t : vector<32xindex> to vector<32x1xindex>
        %b = vector.broadcast %c : vector<32x1xindex> to vector<32x32xindex>
        %i = arith.index_cast %b : vector<32x32xindex> to {kind}
        %y = arith.addi %a, %i : {kind}"""
    text = around(body, {"a": "32x32xi32"}, {"y": "32x32xi32"})
    verifying.planned_right(text, pins={"%y": "sg_layout = [2, 1], sg_data = [16, 32]"})


def column_sums_in_a_loop(subgroups, shape, element, from_carried=False):
    k = KernelBuilder("sums", subgroups=subgroups)
    x, length = k.buffer("X", (64, 32), element), shape[1:]
    starts = [k.constant(1, shape, element), k.constant(1, length, element)]
    with k.loop(0, 32, 8, carry=starts) as loop:
        tile, total = loop.carried
        loop.next(tile + k.load(x, (loop.index, 0), shape), tile.sum(0) + total)
    k.store(loop.results[1], k.buffer("Y", (64,), element), (0,))
    text = k.mlir()
    if from_carried:
        start = re.findall(r"(%\w+) = %", text)[-1]
        text = re.sub(r"(multi_reduction <add>, %\w+, )%\w+", rf"\1{start}", text)
    return text


@pytest.mark.parametrize(
    "case",
    [(1, (1, 16), "i32"), (1, (1, 16), "f32"), (2, (1, 32), "i32"), (1, (2, 32), "f32", True)],
)
def test_a_reduction_reads_a_copy_of_a_loops_argument(case, monkeypatch):
    text = column_sums_in_a_loop(*case)
    pins = {re.search(r"(%\w+) = vector.multi_reduction", text)[1]: "lane_data = [1]"}
    planned = verifying.planned_right(text, pins=pins).text
    assert plan(planned).text == planned
    monkeypatch.setattr(prepare, "with_copied_arguments", lambda kernel, setting: kernel)
    assert "crashes the compiler" in plan(text, pins=pins).summary


@pytest.mark.parametrize(("rows", "loads"), [(1, 32), (8, 1)])
def test_a_slice_frees_the_other_tiles_unless_it_is_joined_from_several(rows, loads):
    where = "{offsets = [8, 0], sizes = [8, 16], strides = [1, 1]}"
    body = f"%y = vector.extract_strided_slice %a {where} : vector<16x32xf32> to vector<8x16xf32>"
    text = around(body, {"a": "16x32xf32"}, {"y": "8x16xf32"}, subgroups=1)
    result = verifying.planned_right(text, pins={"%a": f"inst_data = [{rows}, 16]"})
    [report] = result.report.kernels
    assert report.messages.block_load == report.verification.messages.block_load == loads


def test_a_step_that_is_written_as_a_table_costs_the_same():
    def cost(rows):
        k = Sketch(1)
        rows = k.op("32xindex", rows)
        column = k.op("32x1xindex", f"vector.shape_cast {rows} : vector<32xindex> to $")
        k.scatter(k.op("32x16xindex", f"vector.broadcast {column} : vector<32x1xindex> to $"))
        return plan(k.text).report.kernels[0].cost

    assert cost(f"arith.constant dense<{[*range(32)]}> : $") == cost("vector.step : $")
