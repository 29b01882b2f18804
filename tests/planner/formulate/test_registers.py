"""The peak of live registers: its size, its price in the search, its warning and its advice.

Sizes follow from the shapes. Whether a GEMM spills is what IGC 1.0.17537 made of it.
"""

import re
import shlex

import pytest

from benchmarks.tuned_gemms import Variant, gemm
from tests.planner.rules.sketch import Sketch
from tests.planner.transforms.accesses import kernels as tiles
from tests.support import needs
from tests.support.tile_kernels import around
from xeplan.planner import Weights, plan

REGISTER = 64
TILE = "vector<32x32xf32>"


def report_of(text, **options):
    [report] = plan(text, **options).report.kernels
    assert report.planned
    return report


def warnings(report):
    return [found for found in report.diagnostics if "expect spills" in found.message]


def spill_cost(report):
    return sum(entry.cost for entry in report.costs if entry.value == "spill")


def pinned_gemm(rows, columns, step, grf, **options):
    """Each of four subgroups has `rows` by `columns` of the result."""
    text = gemm(1024, 1024, 512, Variant(2 * rows, 2 * columns, step, 4))
    return report_of(text, grf=grf, pins={"%next": f"sg_data = [{rows}, {columns}]"}, **options)


def registers(body, inputs, outputs):
    return report_of(around(body, inputs, outputs, subgroups=1)).register_bytes // REGISTER


@pytest.mark.parametrize(
    ("rows", "columns", "step", "grf", "held", "spills"),
    [
        (16, 48, 32, 128, 48 + 16 + 48, False),
        (32, 32, 32, 128, 64 + 32 + 32, True),
        (48, 48, 32, 256, 144 + 32 + 48, False),
        (32, 48, 64, 256, 96 + 64 + 96, True),
        # Only two messages of A are held at once, but all of B.
        (128, 16, 32, 256, 128 + 64 + 16, False),
        (56, 16, 64, 128, 56 + 2 * 8 + 32, False),
        (80, 16, 32, 128, 80 + 2 * 16 + 16, True),
        (16, 128, 32, 256, 128 + 16 + 128, True),
    ],
)
def test_a_gemm_is_warned_of_and_charged_where_it_spills(rows, columns, step, grf, held, spills):
    report = pinned_gemm(rows, columns, step, grf)
    assert report.register_bytes == held * REGISTER
    assert bool(warnings(report)) == spills
    trips, too_many = 512 // step, max(held - (grf - 9), 0)
    assert spill_cost(report) == trips * too_many * Weights().spill


def test_the_warning_names_the_live_values_at_the_op():
    report = pinned_gemm(16, 128, 32, 256)
    [warning] = warnings(report)
    [product] = [anchor for anchor in report.anchors if "dpas" in anchor.op]
    assert warning.line == product.line
    sizes = dict(re.findall(r"`(%\w+)` (\d+,\d+)", warning.message))
    assert sizes == {"%acc": "8,192", "%b": "8,192", "%a": "1,024"}


def test_a_free_spill_is_still_warned_of():
    report = pinned_gemm(32, 32, 32, 128, weights=Weights(spill=0))
    assert warnings(report)
    assert spill_cost(report) == 0


@pytest.mark.parametrize(
    ("tile", "grf", "flags"), [(128, 128, "--grf 256"), (256, 256, "--subgroups 32")]
)
def test_the_advice_gives_a_plan_that_fits(tile, grf, flags):
    text = gemm(1024, 1024, 512, Variant(tile, tile, 32, 8))
    [warning] = warnings(report_of(text, grf=grf))
    advice = re.search(r"use `(.*)`, for which .* holds ([\d,]+)", warning.message)
    assert advice[1] == flags
    flag, number = shlex.split(flags)
    advised = report_of(text, **{"grf": grf, flag.removeprefix("--"): int(number)})
    assert not warnings(advised)
    assert f"{advised.register_bytes:,}" == advice[2]


def test_no_advice_is_given_where_nothing_fits():
    [warning] = warnings(report_of(gemm(1024, 1024, 512, Variant(512, 512, 32, 32))))
    assert warning.message.endswith("expect spills")


def test_the_search_pays_more_for_a_grid_that_fits():
    """A part of 24x32 loads fewer bytes than one of 48x16, but holds twice as much of B."""
    text = gemm(1024, 1024, 512, Variant(48, 32, 64, 2))
    free, priced = (report_of(text, grf=128, weights=Weights(spill=n)) for n in (0, 8))
    assert priced.status == "optimal"
    assert priced.cost > free.cost
    assert warnings(free)
    assert not warnings(priced)


def test_a_broadcast_takes_the_registers_of_its_source():
    body = f"""%rows = vector.broadcast %bias : vector<32xf32> to {TILE}
    %sum = arith.addf %x, %rows : {TILE}
    %y = arith.mulf %sum, %rows : {TILE}
    %z = arith.mulf %y, %x : {TILE}"""
    held = registers(body, {"x": "32x32xf32", "bias": "32xf32"}, {"z": "32x32xf32"})
    assert held == 64 + 2  # `%x`, and one row


def test_a_value_from_outside_a_loop_is_held_to_the_end_of_it():
    body = f"""%c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %y = scf.for %i = %c0 to %c4 step %c1 iter_args(%last = %x) -> {TILE} {{
    %p = arith.addf %last, %x : {TILE}
    %q = arith.mulf %p, %p : {TILE}
    %r = arith.subf %q, %p : {TILE}
    scf.yield %r : {TILE}
    }}"""
    assert registers(body, {"x": "32x32xf32"}, {"y": "32x32xf32"}) == 64 + 64 + 16


def sketched(k):
    return report_of(k.text, rewrite=False).register_bytes // REGISTER


def test_loads_wait_for_the_first_store_as_they_were_loaded():
    k = Sketch(1)
    halves = k.load("32x64xf16")
    k.store(k.cast("arith.extf", halves, "32x64xf32"))
    assert sketched(k) == 64


def test_two_loads_that_go_into_one_store_overlap_a_little():
    inputs = {"a": "32x32xf32", "b": "32x32xf32"}
    assert registers(f"%y = arith.addf %a, %b : {TILE}", inputs, {"y": "32x32xf32"}) == 2 * 56


def test_a_load_that_is_used_up_in_its_loop_holds_two_messages():
    k = Sketch(1)
    with k.loop(4, k.splat("96x16xf32")) as total:
        k.give(k.map("arith.addf", total, k.load("96x16xf32", at="%i, 0")))
    k.store("%result")
    assert sketched(k) == 96 + 2 * 32


def test_a_carried_half_takes_a_word():
    k = Sketch(1)
    with k.loop(4, k.splat("32x32xf16")) as last:
        k.give(k.map("arith.mulf", last, last))
    k.store("%result")
    assert sketched(k) == 64


def test_a_value_with_two_users_adds_a_quarter():
    k = Sketch(1)
    shared = k.map("math.exp", k.load("32x32xf32"))
    k.store(k.map("arith.addf", k.map("arith.negf", shared), shared))
    assert sketched(k) == 64 + 16


def test_a_computed_factor_is_packed():
    k = Sketch(1)
    weights = k.load("32x64xf16")
    k.store(k.dpas(k.load("8x32xf16"), k.map("arith.negf", weights)))
    assert sketched(k) == 64 + 8  # B, and the one message of A


def test_a_factor_that_is_loaded_for_the_next_trip_is_held_twice():
    k = Sketch(1)
    with k.loop(4, k.load("32x64xf16")) as weights:
        k.store(k.dpas(k.load("8x32xf16"), weights))
        k.give(k.load("32x64xf16", at="%i, 0"))
    assert sketched(k) == 2 * 64


@pytest.mark.parametrize(("dim", "quarters"), [(1, 1), (0, 2)])
def test_a_reduction_within_lanes_holds_more_of_a_shared_value(dim, quarters):
    k = Sketch(1)
    x = k.map("math.exp", k.load("32x32xf32", pin="lane_layout = [1, 16]"))
    sums = k.cast("vector.shape_cast", k.reduce(x, [dim]), "32x1xf32" if dim else "1x32xf32")
    k.store(k.map("arith.divf", x, k.cast("vector.broadcast", sums, "32x32xf32")))
    assert sketched(k) == 64 + 16 * quarters


@pytest.mark.parametrize(("op", "held"), [("math.exp", 64 + 16), ("math.log", 2 * 64)])
def test_a_routine_with_branches_ends_before_its_user_starts(op, held):
    k = Sketch(1)
    x = k.load("32x32xf32")
    y = k.map(op, x)
    k.store(k.map("arith.addf", k.map("arith.mulf", x, y), y))
    assert sketched(k) == held


def test_one_product_ends_before_the_next_starts():
    k = Sketch(1)
    first = k.dpas(k.load("48x16xf16"), k.load("16x32xf16"))
    second = k.dpas(k.cast("arith.truncf", first, "48x32xf16"), k.load("32x16xf16"))
    k.store(second)
    assert sketched(k) == 96 + 16  # the first result, and the second B


def test_the_sums_of_rows_are_scalars():
    k = Sketch(1)
    x = k.load("32x16xf32", pin="lane_layout = [1, 16]")
    column = k.cast("vector.shape_cast", k.reduce(x, [1]), "32x1xf32")
    k.store(k.cast("vector.broadcast", column, "32x16xf32"))
    sums = k.cast("vector.broadcast", column, "32x64xf32")
    k.store(k.map("arith.subf", k.load("32x64xf32"), sums))
    assert sketched(k) == 128 + 32 // 16


@pytest.mark.parametrize(("grid", "addresses"), [("[4, 1]", []), ("[1, 4]", ["12,288"])])
def test_scores_that_are_split_by_columns_keep_the_addresses_of_their_exchange(grid, addresses):
    """With [1, 4], 32 rows of 16 scores, and addresses to store those and to load 32 of 64."""
    k = Sketch(4)
    queries = k.load("32x256xf16")
    with k.loop(4, k.splat("32x256xf32")) as total:
        scores = k.dpas(queries, k.load("256x64xf16"), name="%scores")
        k.give(k.dpas(k.cast("arith.truncf", scores, "32x64xf16"), k.load("64x256xf16"), total))
    k.store("%result")
    [warning] = warnings(report_of(k.text, pins={"%scores": f"sg_layout = {grid}"}))
    assert re.findall(r"`%scores` (\d\d,\d+)", warning.message) == addresses


def test_what_the_second_arm_hands_on_is_held_beside_the_result_of_the_first():
    body = f"""%first = gpu.block_id x
    %taken = arith.cmpi eq, %first, %c0 : index
    %y = scf.if %taken -> {TILE} {{
    %p = arith.mulf %x, %x : {TILE}
    scf.yield %p : {TILE}
    }} else {{
    scf.yield %x : {TILE}
    }}"""
    assert registers(body, {"x": "32x32xf32"}, {"y": "32x32xf32"}) == 2 * 64


def test_a_gather_in_a_loop_keeps_its_addresses():
    k = Sketch(1)
    with k.loop(4):
        k.store(k.gather("16x16xf32"))
    assert sketched(k) == 16 + 16


@pytest.mark.parametrize("form", ["bare", "wg"])
def test_lighthouses_gemm_with_a_bias_gets_no_warning(form):
    path = needs.shared() / f"corpus/lighthouse/matmul_bias_relu.{form}.mlir"
    assert not warnings(report_of(path.read_text()))


def test_a_tile_that_spills_does_not_win_by_saving_traffic():
    """The larger one reads half as much from memory, but holds five times the register file."""
    variants = (Variant(256, 256, 32, 32), Variant(512, 512, 64, 16))
    fits, spills = (report_of(gemm(8192, 8192, 8192, one), prefetch=1) for one in variants)
    assert warnings(spills)
    assert fits.launch_cost < spills.launch_cost


def test_a_barrier_that_the_plan_adds_counts_as_one_that_is_written():
    memory, tile = "memref<128x64xf32>", "32x64xf32"
    loads = (tiles.load(tile, memory, f"%c{n}, %c0", f"%x{n}") for n in (1, 2, 3))
    body = f"""{"".join(loads)}
        %x = math.fma %x1, %x2, %x3 : vector<{tile}>
        {tiles.store(tile, memory, "%c0, %c0", "%x", "%X")}"""
    first = plan(tiles.kernel(f"%X: {memory}", body, grid=1))
    assert first.text.count("gpu.barrier") == 1
    [before], [after] = first.report.kernels, plan(first.text).report.kernels
    assert before.register_bytes == after.register_bytes
