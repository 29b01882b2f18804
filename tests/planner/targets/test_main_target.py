"""The lane conversions that LLVM main lowers, and the lowerings that are wrong there too."""

from functools import partial

import pytest

from tests.planner.rules import sketch
from tests.planner.rules.sketch import Sketch, field, layout, moves, warnings
from xeplan.planner import Weights, plan

SHUFFLE = Weights().shuffle
planned = partial(sketch.planned, llvm="main", rewrite=False)
refused = partial(sketch.refused, llvm="main")


def lanes(counts, data=(1, 1)):
    return f"lane_layout = {counts}, lane_data = {list(data)}"


ALL = f"#xegpu.slice<{layout(lanes([1, 1, 16], (1, 1, 1)))}, dims = [2]>"
HALVES = f"#xegpu.slice<{layout(lanes([8, 1, 2], (1, 1, 1)) + ', order = [0, 2, 1]')}, dims = [0]>"


def converting(kind, source, target):
    k = Sketch(1)
    k.kinds["%x"] = kind
    k.convert(k.argument(f"vector<{kind}>", "%x"), target, source)
    return k


def price(report):
    return sum(conversion.cost for conversion in report.conversions)


@pytest.mark.parametrize(
    ("kind", "source", "target", "shuffles", "extracts"),
    [
        ("8x32xf16", lanes([1, 16]), lanes([1, 16], (1, 2)), 8, 0),
        ("8x32xf16", lanes([1, 16], (1, 2)), lanes([1, 16]), 8, 0),
        ("8x1xf32", ALL, lanes([8, 1]), 0, 1),
        ("8x2xbf16", HALVES, lanes([8, 1]), 2, 1),
        ("8x2xbf16", ALL, HALVES, 0, 8),
    ],
    ids=["pack", "unpack", "extract", "extract and shuffle", "deinterleave"],
)
def test_each_lane_pattern_is_priced(kind, source, target, shuffles, extracts):
    report, _ = planned(converting(kind, source, target))
    assert (moves(report), warnings(report)) == ([("%x", "lane", 1)], [])
    assert (report.messages.shuffle, price(report)) == (shuffles, shuffles * SHUFFLE + extracts)


def test_a_fold_moves_nothing_between_lanes():
    report, _ = planned(converting("16x16xf16", lanes([1, 16]), lanes([1, 16], (2, 1))))
    assert (moves(report), report.messages.shuffle) == ([], 0)


def test_halving_the_lanes_is_refused():
    assert "conversion.lowers" in refused(converting("16x1xf32", lanes([16, 1]), lanes([8, 1])))


def test_lanes_cannot_turn_from_columns_to_rows():
    assert "conversion.lowers" in refused(converting("16x16xf32", lanes([1, 16]), lanes([16, 1])))


def test_the_donor_scheme_is_opt_in():
    k = converting("8x2xbf16", lanes([8, 1]), lanes([2, 1]))
    assert "conversion.lowers" in refused(k)
    report, _ = planned(k, donor_scheme=True)
    assert (report.messages.shuffle, price(report)) == (6, 6 * SHUFFLE + 2)


ROUNDS = "sg_layout = [2, 2], sg_data = [16, 16]"


def transposed():
    k = Sketch(4)
    k.store(k.transpose(k.load("64x64xf32", "%x"), name="%y"), ROUNDS)
    return k


def broadcast():
    k = Sketch(4)
    k.store(k.cast("vector.broadcast", k.gather("64x1xf32", "%x"), "64x64xf32", "%y"), ROUNDS)
    return k


def accumulated():
    k = Sketch(4)
    k.scatter(k.reduce(k.load("8x128xf32", "%x"), [0], k.gather("128xf32"), "%y"))
    return k


@pytest.mark.parametrize("kernel", [transposed, broadcast])
def test_round_robin_is_kept_away_from_ops_that_mix_up_its_blocks(kernel):
    report, _ = planned(kernel())
    assert (moves(report), warnings(report)) == ([("%y", "slm", 1)], [])
    assert field(report, "%y", "sg_data") != (16, 16)


@pytest.mark.parametrize(
    ("kernel", "pin"),
    [(transposed, ROUNDS), (broadcast, ROUNDS), (accumulated, "sg_layout = [4], sg_data = [16]")],
)
def test_round_robin_that_is_pinned_there_is_refused(kernel, pin):
    k = kernel()
    conflict = refused(k, pins={"%y": pin})
    rule = "target.accumulator_rounds" if kernel is accumulated else "target.round_robin"
    assert conflict[rule] == k.line_of("%y =")


@pytest.mark.parametrize("other", ["16x16xf32", "16xf32"])
def test_slices_that_only_look_alike_are_never_converted(other):
    def by(grid, dim):
        return f"#xegpu.slice<{layout(f'sg_layout = {grid}, sg_data = [16, 16]')}, dims = [{dim}]>"

    k = Sketch(16)
    k.scatter(k.gather(other))
    k.scatter(k.gather("64xf32", "%x", by([4, 4], 0)), by([4, 4], 1))
    assert "conversion.lowers" in refused(k)


def test_a_wide_load_is_cut_up_where_propagation_cannot_undo_it():
    k = Sketch(2)
    k.store(k.map("math.exp", k.load("64x32xf16", "%x")))
    report, _ = planned(k)
    cut, held = [c for c in report.conversions if c.value == "%x"][:2]
    assert (report.anchors[0].array_length, warnings(report)) == (2, [])
    assert cut.input_layout != cut.target_layout == held.input_layout == held.target_layout


STRETCHED = """
gpu.module @m [#xevm.target<chip = "bmg">] {
  gpu.func @k(%t: !xegpu.tensor_desc<128x48xf32>, %u: !xegpu.tensor_desc<128x48xf32>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %v = xegpu.load_nd %t[0, 0] : !xegpu.tensor_desc<128x48xf32> -> vector<128x48xf32>
    %z = arith.constant dense<0.0> : vector<128xf32>
    %r = vector.multi_reduction <add>, %v, %z [1] : vector<128x48xf32> to vector<128xf32>
    %c = vector.shape_cast %r {layout_result_0 = PIN} : vector<128xf32> to vector<128x1xf32>
    %w = vector.broadcast %c {layout_result_0 = #xegpu.layout<sg_layout = [8, 1],
        sg_data = [16, 48], inst_data = [8, 16]>} : vector<128x1xf32> to vector<128x48xf32>
    xegpu.store_nd %w, %u[0, 0] : vector<128x48xf32>, !xegpu.tensor_desc<128x48xf32>
    gpu.return
  }
}
"""


@pytest.mark.parametrize(("subgroups", "rows"), [(1, 16), (4, 32), (8, 16)])
def test_sg_data_beyond_a_unit_dimension_changes_no_cost(subgroups, rows):
    costs = []
    for columns in (1, 48):
        pin = layout(f"sg_layout = [{subgroups}, 1], sg_data = [{rows}, {columns}]")
        (report,) = plan(STRETCHED.replace("PIN", pin), llvm="main").report.kernels
        assert report.status == "optimal"
        costs.append(report.cost)
    assert costs[0] == costs[1]
