"""Layouts, block messages, gathers, SLM accesses and DPAS on LLVM main."""

import pytest

from tests.planner.checker.kernels import Kernel, layout, sliced

DOWN = {"lanes": [16, 1], "order": [0, 1]}


@pytest.mark.parametrize(
    ("how", "outcome"),
    [
        (layout([2, 2], [32, 32], [8, 16]), None),
        (layout([2, 2], [16, 16], [8, 16]), None),
        (layout([2, 1], [32, 64], [8, 16]), None),
        (layout([4, 2], [16, 32], [8, 16]), "error...needs 8 subgroups...[32, 0] has no owner"),
        (layout([4, 1], [32, 64], [8, 16]), "error...does not distribute"),
        (layout([2, 2], [8, 32], [16, 16]), "error...does not divide a subgroup's 8x32"),
        (layout([2, 2], [32, 32], [8, 16], [2, 16]), "error...needs 32 lanes"),
        (layout([4], [16], [16]), "error...rank 1"),
        (sliced(layout([1, 2, 2], [1, 32, 32], [1, 8, 16]), 0), "error...is a slice"),
    ],
)
def test_a_layout_gives_every_element_an_owner(how, outcome):
    k = Kernel(4)
    k.store(k.load("64x64xf32", how), how)
    k.expect(outcome)


@pytest.mark.parametrize(
    ("element", "inst", "fields", "outcome"),
    [
        ("f16", [32, 16], {}, None),
        ("f16", [64, 16], {}, "error...1, 2, 4, 8, 16 or 32 high"),
        ("f16", [16, 16], {"per": [2, 1]}, None),
        ("f16", [8, 16], {"per": [2, 1]}, "error...16 or 32 high"),
        ("f16", [16, 16], {**DOWN, "per": [1, 2]}, None),
        ("f16", [16, 16], DOWN, None),
        ("f16", [32, 16], {**DOWN, "per": [1, 2]}, "error...are 16 high"),
        ("f16", [8, 32], {"per": [1, 2]}, "error...no 16-bit block is held as"),
        ("f32", [16, 8], DOWN, None),
        ("f32", [16, 16], DOWN, "error...8 wide"),
        ("f32", [8, 32], {}, "error...16 wide"),
        ("i8", [8, 32], {"per": [1, 2]}, None),
        ("i8", [32, 16], {}, None),
        ("i8", [16, 16], {}, "error...32 high"),
        ("i8", [16, 32], DOWN, None),
        ("f64", [8, 16], {}, "error...64-bit"),
    ],
)
def test_loads_are_in_the_table(element, inst, fields, outcome):
    k = Kernel()
    k.load(f"64x64x{element}", layout(inst=inst, **fields))
    k.expect(outcome)


@pytest.mark.parametrize(
    ("tile", "inst", "outcome"),
    [
        ("16x32xf16", [8, 16], None),
        ("16x32xf16", [16, 16], "error...1, 2, 4 or 8 high"),
        ("16x32xf16", [8, 32], "error...16 wide"),
        ("2x16x32xf16", [1, 8, 16], None),
        ("2x16x32xf16", [2, 8, 16], "error...batch"),
        ("64xf32", [32], None),
        ("64xf32", [16], "error...32, 64 or 128"),
    ],
)
def test_stores_are_in_the_table(tile, inst, outcome):
    k = Kernel()
    k.store(k.splat(tile), layout(inst=inst))
    k.expect(outcome)


@pytest.mark.parametrize(
    ("width", "user", "outcome"),
    [(32, 16, None), (64, 16, "error...array of 4"), (32, 32, "error...does not take the array")],
)
def test_wide_loads_become_arrays(width, user, outcome):
    k, wide = Kernel(2), layout([2, 1], [32, 64], [32, width])
    k.convert(k.load("64x64xf16", wide), wide, layout([2, 1], [32, 64], [8, user]))
    k.expect(outcome)


@pytest.mark.parametrize(("width", "outcome"), [(32, None), (64, "error...array of 4")])
def test_wide_prefetches_need_no_user(width, outcome):
    k = Kernel()
    k.prefetch("32x64xf16", layout(inst=[32, width]))
    k.expect(outcome)


@pytest.mark.parametrize(("inst", "outcome"), [(None, None), ([8, 16], "error...array_length")])
def test_a_written_array_is_stacked_and_never_blocked(inst, outcome):
    k, how = Kernel(), layout(inst=inst, lanes=[1, 16])
    pair = k.load("8x16xf16", how, count=2, result="16x16xf16")
    cut = " offsets = [8, 0], sizes = [8, 16], strides = [1, 1]"
    k.store(k.unary("extract_strided_slice", pair, "8x16xf16", cut), how)
    k.expect(outcome)


@pytest.mark.parametrize(
    ("inst", "lanes", "outcome"),
    [
        ([1, 16], [1, 16], None),
        ([1, 8], [1, 8], None),
        ([1, 32], [1, 16], "error...one element a lane"),
        ([16, 1], [16, 1], "error...one row"),
    ],
)
def test_gathers(inst, lanes, outcome):
    k = Kernel()
    k.gather("16x32xf32", layout(inst=inst, lanes=lanes))
    k.expect(outcome)


@pytest.mark.parametrize(
    ("inst", "per", "memory", "outcome"),
    [
        ([1, 16], [1, 1], "", None),
        ([1, 64], [1, 4], "", None),
        ([1, 128], [1, 8], "", "error...32 bytes"),
        ([8, 16], [1, 1], "", "error...make one of 1x16"),
        ([2, 16], [2, 1], "", "error...not adjacent"),
        ([2, 16], [2, 1], ", #xegpu.mem_layout<stride = [1, 8]>", None),
    ],
)
def test_slm_accesses(inst, per, memory, outcome):
    k, kind = Kernel(), f"!xegpu.mem_desc<8x128xf32{memory}>"
    k.arguments["%s"] = kind
    how = layout(inst=inst, per=per)
    k.add(f"%x = xegpu.load_matrix %s[0, 0] <{{layout = {how}}}> : {kind} -> vector<8x128xf32>")
    k.expect(outcome)


def test_atomics_are_not_distributed():
    k, kinds = Kernel(), "!xegpu.tensor_desc<16xf32>, vector<16xi1>, vector<16xf32>"
    k.arguments |= dict(zip(("%t", "%k", "%x"), kinds.split(", "), strict=True))
    how = layout(inst=[16])
    k.add(f"%r = xegpu.atomic_rmw addf %t, %k, %x <{{layout = {how}}}> : {kinds} -> vector<16xf32>")
    k.expect("error...cannot distribute")


GEMM = {
    "a": layout([2, 2], [32, 32], [8, 16]),
    "b": layout([2, 2], [32, 32], [16, 16], per=[2, 1]),
    "c": layout([2, 2], [32, 32], [8, 16]),
}


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        ({}, None),
        ({"b": layout([1, 2], [32, 32], [16, 16], per=[2, 1])}, None),
        ({"a": layout([2, 1], [32, 32], [8, 16])}, "error...layout_a that does not fit"),
        ({"a": layout([2, 2], [32, 16], [8, 16])}, "error...layout_a that does not fit"),
        ({"a": layout([2, 2], [32, 32], [8, 16], order=[0, 1])}, "error...subgroups 0, 2"),
        ({"a": layout([2, 2], [32, 32], [8, 32])}, "error...tiles of 8x16, not 8x32"),
        ({"b": layout([2, 2], [32, 32], [16, 16])}, "error...lane_data [2, 1]"),
        ({"c": layout([2, 2], [32, 32], [16, 16])}, "error...16 rows"),
    ],
)
def test_dpas(change, outcome):
    k = Kernel(4)
    k.dpas(k.splat("64x32xf16"), k.splat("32x64xf16"), "64x64xf32", (GEMM | change).values())
    k.expect(outcome)


@pytest.mark.parametrize(
    ("chip", "scale", "outcome"),
    [
        ("cri", layout(inst=[8, 1], lanes=[8, 1]), None),
        ("cri", layout(inst=[8, 2], lanes=[8, 1]), "error...tiles of 8x1"),
        ("bmg", layout(inst=[8, 1], lanes=[8, 1]), "error...bmg has no xegpu.dpas_mx"),
    ],
)
def test_dpas_mx(chip, scale, outcome):
    k = Kernel(chip=chip)
    tiles = ("8x64xf8E5M2", "64x16xf8E5M2", "8x16xf32", "8x2xf8E8M0FNU", "2x16xf8E8M0FNU")
    a, b, c, p, q = map(k.splat, tiles)
    k.add(
        f"%d = xegpu.dpas_mx {a}, {b}, {c} scale_a = {p} scale_b = {q} <{{"
        f"layout_a = {layout(inst=[8, 32], per=[1, 2])}, layout_a_scale = {scale}, "
        f"layout_b = {layout(inst=[32, 16], per=[4, 1])}, layout_b_scale = {layout(inst=[1, 16])}, "
        f"layout_cd = {layout(inst=[8, 16])}}}> "
        f": ({', '.join(f'vector<{tile}>' for tile in tiles)}) -> vector<8x16xf32>"
    )
    k.expect(outcome)


@pytest.mark.parametrize(
    ("subgroups", "tile", "how", "complete"),
    [
        (2, "16x16xf32", layout([2, 1], [8, 16], [8, 16]), True),
        (2, "16x16xf32", layout([2, 1], [8, 16]), False),
        (2, "16x16xf32", layout(inst=[8, 16]), False),
        (1, "8x16xf32", layout(lanes=[1, 16]), True),
        (1, "16x16xf32", layout(lanes=[1, 16]), False),
        (1, "8x16xf32", "#xegpu.layout<inst_data = [8, 16]>", False),
    ],
)
def test_complete_means_nothing_is_left_to_choose(subgroups, tile, how, complete):
    k = Kernel(subgroups)
    k.store(k.splat(tile), how)
    assert k.complete() is complete
