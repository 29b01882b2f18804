"""`convert`: the donor table, the kinds, and what each compiler lowers."""

import json
from collections import Counter
from itertools import product

import pytest

from benchmarks.coverage import delivers, measure
from benchmarks.lane_pairs import ALL, HALVES, lanes, owned, pairs
from tests.planner.checker.kernels import Kernel
from tests.support.settings import setting_for
from xeplan.models.chips import CHIPS
from xeplan.models.layout import Slice
from xeplan.models.request import Weights
from xeplan.models.types import vector
from xeplan.planner import cli
from xeplan.planner.converting.lowerings import planned_steps
from xeplan.planner.converting.transfer import convert

EVERYONE = "slice<[1, 1, 16], dims = [2]>"
TWO_HALVES = "slice<[8, 1, 2], order = [0, 2, 1], dims = [0]>"
NESTED = (
    "#xegpu.slice<#xegpu.slice<#xegpu.layout<lane_layout = [8, 1, 1, 2], "
    "lane_data = [1, 1, 1, 1], order = [0, 3, 2, 1]>, dims = [2]>, dims = [0]>"
)
ROWS = "sg_layout = [8, 1], inst_data = [8, 16], lane_layout = [1, 16]"
BLOCKS = "sg_layout = [2, 4], inst_data = [8, 16], lane_layout = [1, 16]"


@pytest.fixture
def xeplan(capsys):
    def run(tile, source, target, *flags):
        status = cli.run(["convert", "--type", tile, "--from", source, "--to", target, *flags])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("tile", "source", "target", "expected"),
    [
        ("8x2xbf16", EVERYONE, "[4, 1]", (4, 0)),
        ("8x2xbf16", EVERYONE, "[8, 1]", (2, 0)),
        ("8x2xbf16", TWO_HALVES, "[8, 1]", (1, 1)),
        ("8x2xbf16", EVERYONE, TWO_HALVES, (8, 0)),
        ("8x2xbf16", "[8, 1]", "[2, 1]", (2, 6)),
        ("8x2xbf16", "[8, 1]", TWO_HALVES, "NoDonorDelta"),
        ("4x4xbf16", EVERYONE, "[4, 4], order = [0, 1]", "IndexNotLaneAffine"),
        ("8x2xf8E8M0FNU", NESTED, "[8, 1]", (1, 1)),
        (
            "8x2xbf16",
            "slice<slice<[8,1,1,2], order=[0,3,2,1], dims=[2]>, dims=[0]>",
            "[8,1]",
            (1, 1),
        ),
        ("8x2xi4", EVERYONE, "[8, 1]", "SubByteElement"),
        ("6x2xf32", EVERYONE, "[3, 1]", "LanePeriodNotDivisor"),
        ("8x32xf16", "[1, 16]", "[1, 16], lane_data = [1, 2]", "LaneDataDiffers"),
        ("8x16xf16", "[1, 16], lane_data=[2,1]", "[2, 8], lane_data=[2,1]", "LaneDataNotUnit"),
    ],
)
def test_the_donor_table(xeplan, tile, source, target, expected):
    status, out, _ = xeplan(tile, source, target, "--json")
    donor = json.loads(out)["donor"]
    assert (status, donor["declined"] or (donor["extracts"], donor["shuffles"])) == (0, expected)
    status, out, _ = xeplan(tile, source, target)
    words = expected if donor["declined"] else "extracts {}, shuffles {}".format(*expected)
    assert status == 0
    assert words in next(line for line in out.splitlines() if line.startswith("donor scheme"))


def test_the_text_gives_each_element_and_each_compiler(xeplan):
    out = xeplan("8x2xbf16", TWO_HALVES, "[8, 1]")[1]
    assert "element 1: lane slot + 8, index slot mod 8" in out
    assert "LLVM 24: does not lower" in out
    assert "LLVM main: lowers as one convert_layout; a plan pays 5 (2 shuffle" in out
    assert "LLVM 22: does not lower\n  LLVM 22 moves no data between lanes" in out


def test_the_requests_own_compiler_is_listed_too():
    known = convert("8x2xbf16", "[8, 1]", "[2, 1]").targets
    patched = convert("8x2xbf16", "[8, 1]", "[2, 1]", donor_scheme=True).targets
    assert list(known) == ["24", "22", "main", "main+donor"]
    assert list(patched) == [*known, "24+donor"]
    assert (patched["24"].lowers, patched["24+donor"].lowers) == ("no", "one op")


def test_emit_prints_only_code_that_delivers(xeplan):
    status, out, err = xeplan("8x2xbf16", "[8, 1]", TWO_HALVES, "--emit")
    assert (status, err) == (0, "")
    assert delivers(vector((8, 2), "bf16"), lanes(8, 1), HALVES, out)
    assert not delivers(vector((8, 2), "bf16"), lanes(8, 1), lanes(1, 2), out)
    assert (
        json.loads(xeplan("8x2xbf16", "[8, 1]", TWO_HALVES, "--emit", "--json")[1])["mlir"] == out
    )


def test_slm_has_no_lane_code(xeplan):
    status, out, err = xeplan("128x64xf16", ROWS, BLOCKS, "--emit")
    assert (status, out) == (0, "")
    assert "no lane-level code" in err


@pytest.mark.parametrize(
    ("tile", "source", "target", "fault"),
    [
        ("8x2xbf16", "[16]", "[8, 1]", "the source layout has rank 1, but the value is 8x2"),
        ("8x2xbf16", "[8, 1]", "[16, 1]", "the target layout does not distribute 8x2"),
        ("32x32xf16", "[8, 4]", "[8, 1]", "has 32 lanes, but a subgroup has 16"),
        ("32x32xf16", "slice<[4, 8, 1], dims = [0]>", "[8, 1]", "has 32 lanes"),
        ("32x32xf16", "inst_data = [12, 16]", "[8, 1]", "does not divide a subgroup's 32x32"),
        ("32x32xf16", "sg_layout = [3, 1]", "sg_layout = [1, 1]", "does not distribute 32x32"),
        ("32x32xf16", "sg_layout = [16, 8]", "sg_layout = [1, 1]", "at most 64"),
        ("32x32xf16", "sg_layout = [2, 2]", "[1, 16]", "both or neither"),
        ("32x32xf16", "lane_data = [1, 1]", "[1, 16]", "lane_data but no lane_layout"),
        ("32x32xf16", "[0, 16]", "[1, 16]", "in the source layout"),
        ("32x32xf16", "[1, 16]", "", "in the target layout"),
        ("32x32", "[1, 16]", "[1, 16]", "in the type `32x32`"),
    ],
)
def test_bad_input_is_refused_with_its_cause(xeplan, tile, source, target, fault):
    status, out, err = xeplan(tile, source, target)
    assert (status, out) == (2, "")
    assert fault in err


@pytest.mark.parametrize(
    ("tile", "source", "target", "kind", "verdicts"),
    [
        ("32x32xf16", "inst_data = [32, 16]", "inst_data = [8, 16]", "regroup", "1111"),
        ("16x16xf16", "[1, 16]", "[1, 16], order = [0, 1]", "regroup", "1111"),
        ("16x16xf16", "[1, 16]", "[16, 1]", "lane", "0000"),
        ("8x2xf16", EVERYONE, "[4, 1]", "lane", "0010"),
        # The same owners as the slice that the extract pattern wants, but not its spelling.
        ("8x1xf16", "[1, 1]", "[8, 1]", "lane", "0c10"),
        ("128x64xf16", ROWS, BLOCKS, "slm", "ccc0"),
        ("128x64xf32", "sg_layout = [8, 1]", "sg_layout = [2, 4]", "slm", "1110"),
        ("128x64xi1", "sg_layout = [8, 1]", "sg_layout = [2, 4]", "slm", "0000"),
        ("512x512xf32", "sg_layout = [8, 1]", "sg_layout = [2, 4]", "slm", "0000"),
        ("64x64xf32", "sg_layout = [4, 1]", "sg_layout=[4,1], sg_data=[16,32]", "regroup", "1110"),
    ],
)
def test_kind_and_verdicts(tile, source, target, kind, verdicts):
    found = convert(tile, source, target)
    letters = {"one op": "1", "chain": "c", "no": "0"}
    builds = [found.targets[name] for name in ("24", "main", "main+donor", "22")]
    assert found.kind == kind
    assert "".join(letters[one.lowers] for one in builds) == verdicts
    assert all(bool(one.reason) == (one.lowers != "one op") for one in found.targets.values())


def test_a_dpas_layout_is_reached_through_slm_and_a_regroup():
    found = convert("128x64xf16", ROWS, BLOCKS, weights=Weights(barrier=1000))
    first, second = found.targets["main"].chain
    assert (first.kind, second.kind) == ("slm", "regroup")
    assert "inst_data = [1, 16]" in first.target_layout
    # A subgroup stores and loads 1,024 elements of 2 bytes, 16 at a time.
    # Its rows are its own and wide on one side only, where each address takes two more.
    addresses = 2 * 64 + 2 + 4
    assert found.cost == 64 * 4 + 64 * 4 + 2 * 32 + addresses + 1000
    assert found.work["slm_bytes"] == 128 * 64 * 2


def test_what_would_be_miscompiled_does_not_lower():
    halved = convert("16x2xf16", "[16, 1]", "[8, 1]").targets["main"]
    assert halved.lowers == "no" and "own data back" in halved.reason
    sides = (
        f"slice<layout<sg_layout = {grid}, sg_data = [32, 32]>, dims = [{dim}]>"
        for grid, dim in (([8, 4], 0), ([4, 8], 1))
    )
    found = convert("128xf32", *sides)
    assert found.kind == "slm"
    for name in ("24", "main"):
        dropped = found.targets[name]
        assert dropped.lowers == "no" and "as free" in dropped.reason and "%" not in dropped.reason


def test_a_lane_conversion_is_priced_in_words_for_every_tile():
    sides = (f"sg_layout=[2,1], inst_data=[16,16], lane_layout={x}" for x in ([1, 16], [16, 1]))
    found = convert("64x32xf64", *sides)
    # In a transpose, each lane takes one element from each of the other 15.
    assert (found.tiles, found.schedule.shuffles, found.work["shuffle"]) == (4, 15, 4 * 15 * 2)


def test_lanes_that_wrap_around_keep_their_meaning_on_a_larger_tile():
    source = "inst_data = [1, 16], lane_layout = [2, 8]"
    found = convert("8x16xf32", source, "inst_data = [8, 16], lane_layout = [1, 16]", emit=True)
    assert delivers(vector((8, 16), "f32"), lanes(1, 8), lanes(1, 16), found.mlir)


def upstream_lowers(tile, source, target):
    """Main's sound lane patterns, from their conditions on the spelling alone."""
    (a, run_a, order_a), (b, run_b, order_b) = (
        [side.effective(field) for field in ("lane_layout", "lane_data", "order")]
        for side in (source, target)
    )
    shape, widths = tile.shape, (8, 16, 32, 64)

    def listed(side, lane):
        offsets = list(product(*map(range, side.effective("lane_data"))))
        starts = side.block_starts("lane", lane, shape)
        return [tuple(map(sum, zip(s, o, strict=True))) for s in starts for o in offsets]

    if (a, run_a, order_a) == (b, run_b, order_b) or all(
        listed(source, lane) == listed(target, lane) for lane in range(source.owners("lane"))
    ):
        return True
    changed = [d for d in range(len(shape)) if run_a[d] != run_b[d]]
    if (a, order_a) == (b, order_b) and len(changed) == 1:
        d, run = changed[0], shape[changed[0]] // a[changed[0]]
        alone = [e for e in range(len(shape))[-2:] if a[e] > 1] == [d]
        fits = tile.bits in widths and run * tile.bits in widths
        return alone and fits and {run_a[d], run_b[d]} == {1, run}
    if len(shape) != 2 or (run_a, order_a) != (run_b, order_b):
        return False
    if not isinstance(source, Slice) or (run_a, order_a) != ((1, 1), (1, 0)):
        return False
    halved = [
        s.effective("lane_layout") == (1, 2) and s.strides("lane")[1] == 8 for s in (source, target)
    ]
    if isinstance(target, Slice):
        return a == (1, 1) and halved[1] and shape[1] == 2
    if b != (shape[0], 1) or shape[0] == 1:
        return False
    if shape[1] == 1:
        return a == (1, 1)
    return halved[0] and shape[1] == 2 and 8 % shape[0] == 0 and tile.bits in widths


@pytest.fixture(scope="module")
def converted():
    """Seeded pairs, and every pair of the layouts that main's patterns name."""
    named = [ALL, HALVES, lanes(1, 1), lanes(8, 1), lanes(4, 1), lanes(4, 1, data=(2, 1))]
    tiles = [vector((8, 2), "f16"), vector((8, 1), "f32"), vector((16, 2), "f32")]
    cases = [*pairs(seed=5, count=80), *product(tiles, named, named)]
    return [(*case, convert(*case)) for case in cases]


def test_the_kind_follows_real_ownership(converted):
    for tile, source, target, found in converted:
        stays = all(owned(source, tile.shape, n) == owned(target, tile.shape, n) for n in range(16))
        assert found.kind == ("regroup" if stays else "lane"), found
        assert (found.cost == 0) == stays


def test_one_op_on_main_is_what_the_patterns_match(converted):
    seen = Counter()
    for tile, source, target, found in converted:
        one_op = found.targets["main"].lowers == "one op"
        assert one_op == upstream_lowers(tile, source, target), found
        seen[found.kind, one_op] += 1
    assert min(seen["lane", True], seen["lane", False], seen["regroup", True]) >= 8


def test_every_chain_passes_the_checker_as_a_kernel(converted):
    chains = [(tile, found.targets["main"]) for tile, _, _, found in converted]
    chains = [(tile, main.chain) for tile, main in chains if main.chain]
    assert len(chains) >= 5
    for tile, chain in chains:
        k = Kernel()
        value = k.source(str(tile)[len("vector<") : -1], chain[0].input_layout)
        for hop in chain:
            value = k.convert(value, hop.input_layout, hop.target_layout)
        k.expect(None)


def test_every_route_of_the_planner_can_be_written(converted):
    setting = setting_for(chip=CHIPS["bmg"], level="subgroup", subgroups=1)
    routed = [
        found
        for tile, source, target, found in converted
        if 16 % source.owners("lane") == 16 % target.owners("lane") == 0
        and planned_steps(tile, source, target, setting)
    ]
    assert len(routed) >= 30
    assert [found for found in routed if found.targets["main"].lowers == "no"] == []


def test_the_coverage_benchmark_runs_the_code_it_counts():
    moving = measure(seed=2, count=20)["lane"]
    assert moving["main"] <= moving["chain"] < moving["all"] == moving["schedule"]
