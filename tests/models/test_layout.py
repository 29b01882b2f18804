"""Who owns what: worked examples, properties, and what mlir-opt's own distribution folds to."""

import random
import re
import subprocess
from collections import Counter
from itertools import product
from math import prod

import pytest
from pydantic import ValidationError

from benchmarks.lane_pairs import lanes, owned, pairs
from tests.support import needs
from xeplan.models.layout import Layout, Slice, dimensions


def subgroups(grid, data, order=None):
    return Layout(sg_layout=grid, sg_data=data, order=order)


@pytest.mark.parametrize(
    ("layout", "shape", "owner", "position", "starts"),
    [
        (subgroups((2, 4), (16, 16)), (32, 64), 6, (1, 2), [(16, 32)]),
        (subgroups((2, 4), (16, 16), (0, 1)), (32, 64), 6, (0, 3), [(0, 48)]),
        (subgroups((4, 2), (16, 32)), (128, 128), 5, (2, 1), list(product((32, 96), (32, 96)))),
        *((subgroups((8, 4), (32, 32)), (256, 32), 12 + n, (3, n), [(96, 0)]) for n in range(4)),
        (subgroups((2, 4, 4), (4, 2, 8), (1, 0, 2)), (8, 8, 32), 22, (1, 2, 2), [(4, 4, 16)]),
        (subgroups((2, 4, 4), (4, 2, 8)), (8, 8, 32), 22, (1, 1, 2), [(4, 2, 16)]),
    ],
)
def test_subgroup_blocks(layout, shape, owner, position, starts):
    assert layout.position("sg", owner) == position
    assert layout.block_starts("sg", owner, shape) == starts


def test_the_three_shapes_of_round_robin():
    layout = subgroups((4, 2), (16, 32))
    assert layout.rounds("sg", (128, 128)) == (2, 2)
    assert layout.distribution_unit("sg", (128, 128)) == (64, 64)
    assert layout.distributed_shape("sg", (128, 128)) == (32, 64)


HALVES = Slice(parent=lanes(8, 1, 2, data=(4, 1, 1), order=(0, 2, 1)), dims=(0,))
MIDDLE = Slice(parent=lanes(2, 4, 2, data=(1, 2, 1)), dims=(0, 2))


@pytest.mark.parametrize(
    ("layout", "shape", "owners", "along"),
    [
        (lanes(1, 16, data=(2, 1)), (4, 32), [3], [range(4), (3, 19)]),
        (lanes(1, 16, data=(1, 2)), (2, 64), [5], [range(2), (10, 11, 42, 43)]),
        (lanes(8, 1), (8, 2), [3, 11], [(3,), range(2)]),
        (HALVES, (8, 2), range(8), [range(8), (0,)]),
        (HALVES, (8, 2), range(8, 16), [range(8), (1,)]),
        (lanes(1, 2), (8, 2), range(1, 16, 2), [range(8), (1,)]),
        (MIDDLE, (16,), [0], [(0, 1, 8, 9)]),
        (MIDDLE, (16,), [4, 5, 12, 13], [(4, 5, 12, 13)]),
        (lanes(1, 16), (4, 1), range(16), [range(4), (0,)]),
    ],
)
def test_lane_fragments(layout, shape, owners, along):
    assert layout.distributed_shape("lane", shape) == tuple(map(len, along))
    for lane in owners:
        assert layout.elements("lane", lane, shape) == list(product(*along))


def test_effective_fields_lose_the_lane_stride():
    for field in ("lane_layout", "lane_data", "order"):
        assert HALVES.effective(field) == lanes(1, 2).effective(field)
    assert HALVES.effective("order") == (1, 0)
    assert HALVES.effective("sg_layout") is None
    assert (HALVES.strides("lane")[1], lanes(1, 2).strides("lane")[1]) == (8, 1)
    assert (HALVES.owners("lane"), lanes(1, 2).owners("lane")) == (16, 2)


def test_an_outer_slice_counts_in_the_dimensions_that_are_left():
    root = lanes(2, 2, 2, 2)
    nested = Slice(parent=Slice(parent=root, dims=(1,)), dims=(1,))
    assert (nested.flatten(), nested.rank) == ((root, (1, 2)), 2)
    assert Slice(parent=nested, dims=(0, 1)).elements("lane", 9, ()) == [()]


def test_spelling_is_kept():
    assert lanes(1, 16) != lanes(1, 16, order=(1, 0))
    assert str(MIDDLE) == (
        "#xegpu.slice<#xegpu.layout<lane_layout = [2, 4, 2], lane_data = [1, 2, 1]>, dims = [0, 2]>"
    )


@pytest.mark.parametrize(
    ("layout", "grid", "shape", "message"),
    [
        (lanes(1, 16), "lane", (4, 8), "8 is neither"),
        (lanes(1, 16, data=(1, 2)), "lane", (8, 16), "16 is neither"),
        (subgroups((4,), (32,)), "sg", (64,), "64 is neither"),
        (lanes(16), "lane", (4, 16), "rank 1 does not fit 4x16"),
        (Layout(lane_layout=(16,)), "lane", (16,), "needs both"),
    ],
)
def test_shapes_that_do_not_distribute(layout, grid, shape, message):
    with pytest.raises(ValueError, match=message):
        layout.rounds(grid, shape)


def test_the_distributed_shape_can_exceed_the_block_that_inst_data_must_divide():
    layout = Layout(sg_layout=(2,), sg_data=(8,), inst_data=(16,))
    assert layout.distributed_shape("sg", (32,)) == (16,)
    assert layout.block_starts("sg", 1, (32,)) == [(8,), (24,)]


@pytest.mark.parametrize(
    ("model", "fields", "message"),
    [
        (Layout, {"sg_layout": (2, 2), "sg_data": (8,)}, "same length"),
        (Layout, {"lane_layout": (1, 16), "order": (0,)}, "same length"),
        (Layout, {"lane_layout": (1, 16), "order": (1, 1)}, "not a permutation"),
        (Layout, {"lane_layout": (1, 16), "order": (1, 2)}, "not a permutation"),
        (Layout, {"lane_layout": (0, 16)}, "greater than 0"),
        (Layout, {"inst_data": (2**31,)}, "less than"),
        (Layout, {"inst_data": ()}, "at least 1"),
        (Layout, {"lanes": (16,)}, "Extra inputs"),
        (Slice, {"parent": lanes(1, 16), "dims": (2,)}, "below the rank"),
        (Slice, {"parent": lanes(1, 16), "dims": (-1,)}, "below the rank"),
        (Slice, {"parent": lanes(1, 16), "dims": (0, 0)}, "distinct"),
        (Slice, {"parent": MIDDLE, "dims": (1,)}, "below the rank, 1"),
    ],
)
def test_malformed_layouts_are_refused(model, fields, message):
    with pytest.raises(ValidationError, match=message):
        model(**fields)


def test_fragments_follow_the_definition_and_cover_the_tile_evenly():
    for tile, layout, _ in pairs(seed=7, count=400):
        count = layout.owners("lane")
        held = [layout.elements("lane", lane, tile.shape) for lane in range(16)]
        assert held == [owned(layout, tile.shape, lane) for lane in range(16)]
        assert held[count:] == held[: 16 - count]
        assert {len(each) for each in held} == {prod(layout.distributed_shape("lane", tile.shape))}
        copies = Counter(element for fragment in held[:count] for element in fragment)
        assert (len(copies), len(set(copies.values()))) == (tile.size, 1)


def random_subgroups(rng, rank):
    """A layout and its shape. Some dimensions wrap around, or else some take several rounds."""
    grid = tuple(rng.choice([1, 2, 3, 4, 5]) for _ in range(rank))
    data = tuple(rng.choice([2, 3, 6, 8]) for _ in range(rank))
    # LLVM 22 takes wrap-around only without round-robin, and if the count divides the extent.
    wraps = rng.random() < 0.4
    if wraps:
        data = tuple(size * count for size, count in zip(data, grid, strict=True))
    blocks = [rng.choice([1, n] if wraps else [n, 2 * n, 3 * n]) for n in grid]
    shape = tuple(size * count for size, count in zip(data, blocks, strict=True))
    order = rng.choice([None, tuple(rng.sample(range(rank), rank))])
    return subgroups(grid, data, order), shape


def fold(distribute, kernels, owners):
    """Distribute each kernel, put its owner in place of the subgroup id, and fold."""

    def run(flag, modules):
        done = subprocess.run(
            [needs.mlir_opt(), "--split-input-file", flag],
            input="\n// -----\n".join(modules),
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr[:2000]
        return done.stdout.split("// -----")

    fixed = (
        re.sub(r"gpu\.subgroup_id.*", f"arith.constant {owner} : index", text)
        for text, owner in zip(run(distribute, kernels), owners, strict=True)
    )
    return run("--canonicalize", fixed)


def test_subgroup_blocks_are_those_of_mlir_opt():
    rng = random.Random(11)
    cases = [random_subgroups(rng, rng.choice([1, 2, 2, 3])) for _ in range(200)]
    owners = [rng.randrange(layout.owners("sg")) for layout, _ in cases]
    kernels = []
    for layout, shape in cases:
        memref = f"memref<{dimensions(shape)}xf32>"
        descriptor = f"!xegpu.tensor_desc<{dimensions(shape)}xf32, {layout}>"
        kernels.append(f"""gpu.module @m {{ gpu.func @f(%x: {memref}) kernel {{
          %t = xegpu.create_nd_tdesc %x : {memref} -> {descriptor}
          xegpu.prefetch_nd %t{[0] * len(shape)} {{layout = {layout}}} : {descriptor}
          gpu.return }} }}""")
    folded = fold("--xegpu-wg-to-sg-distribute", kernels, owners)
    for (layout, shape), owner, text in zip(cases, owners, folded, strict=True):
        offsets = re.findall(r"prefetch_nd %\w+\[(.*?)\]", text)
        starts = [tuple(map(int, re.findall(r"%c(\d+)", each))) for each in offsets]
        assert starts == layout.block_starts("sg", owner, shape), (str(layout), shape, owner)


def test_sliced_subgroup_blocks_are_those_of_mlir_opt():
    rng = random.Random(12)
    cases = []
    for _ in range(150):
        layout, shape = random_subgroups(rng, rng.choice([2, 3]))
        while len(shape) > 1:
            dims = sorted(rng.sample(range(len(shape)), rng.randrange(1, len(shape))))
            layout = Slice(parent=layout, dims=dims)
            shape = tuple(extent for d, extent in enumerate(shape) if d not in dims)
        cases.append((layout, shape))
    owners = [rng.randrange(layout.owners("sg")) for layout, _ in cases]
    kernels = [
        f"""gpu.module @m {{ gpu.func @f() -> vector<{extent}xindex> {{
          %s = vector.step {{layout_result_0 = {layout}}} : vector<{extent}xindex>
          gpu.return %s : vector<{extent}xindex> }} }}"""
        for layout, (extent,) in cases
    ]
    folded = fold("--test-xegpu-layout-interface", kernels, owners)
    for (layout, shape), owner, text in zip(cases, owners, folded, strict=True):
        # Each block is a step plus its start. The cast joins the blocks in round order.
        splats = dict(re.findall(r"(%\w+) = arith.constant dense<(\d+)>", text))
        sums = dict(re.findall(r"(%\w+) = arith.addi %\w+, (%\w+)", text))
        blocks = re.search(r"(?:conversion_cast|return) (.*?) :", text)[1].split(", ")
        starts = [(int(splats[sums[block]]) if block in sums else 0,) for block in blocks]
        assert starts == layout.block_starts("sg", owner, shape), (str(layout), shape, owner)
