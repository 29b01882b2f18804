"""`dpas` and `dpas_mx`."""

import pytest

from tests.planner.rules.sketch import Sketch, field, moves, planned, refused
from xeplan.planner.mlir.attributes import parse_layout


def product(a, b, subgroups, into="f32"):
    k = Sketch(subgroups)
    k.store(k.dpas(k.load(a, "%a"), k.load(b, "%b"), into=into, name="%d"))
    return k


@pytest.mark.parametrize(
    ("a", "b", "into", "subgroups", "mma", "a_data", "b_data"),
    [
        ("64x32xf16", "32x64xf16", "f32", 4, 16, (1, 1), (2, 1)),
        ("64x32xbf16", "32x64xbf16", "bf16", 4, 16, (1, 1), (2, 1)),
        ("64x64xi8", "64x64xi8", "i32", 4, 16, (1, 2), (4, 1)),
        ("4x32x32xf16", "4x32x32xf16", "f32", 4, 16, (1, 1, 1), (1, 2, 1)),
        ("1x64xf16", "64x64xf16", "f32", 4, 4, (1, 1), (2, 1)),
    ],
)
def test_a_product_is_shared_out_and_loaded_as_it_is_used(
    a, b, into, subgroups, mma, a_data, b_data
):
    # LLVM 24 has no integer products, and splits no batch over subgroups.
    llvm = {"i32": "22"}.get(into, "main" if len(a_data) > 2 else "24")
    report, _ = planned(product(a, b, subgroups, into), llvm=llvm, long_vectors=True)
    assert (report.messages.mma, moves(report)) == (mma, [])
    assert (field(report, "%a", "lane_data"), field(report, "%b", "lane_data")) == (a_data, b_data)


def test_a_product_without_an_accumulator_gets_zeros():
    _, text = planned(product("8x16xf16", "16x16xf16", 1))
    assert "dense<0.0> : vector<8x16xf32>" in text


def test_a_transposed_operand_is_loaded_transposed():
    k = Sketch(4)
    k.store(k.dpas(k.load("64x32xf16"), k.transpose(k.load("64x32xf16", "%b"))))
    report, _ = planned(k)
    assert (field(report, "%b", "lane_layout"), moves(report)) == ((16, 1), [])


def test_types_that_the_chip_lacks_are_refused():
    assert list(refused(product("8x16xf32", "16x16xf32", 1))) == ["dpas.types"]


def test_operands_must_be_held_by_the_subgroups_that_use_them():
    """Subgroup 1 would hold the second rows of A, and the first rows of the result."""
    pins = {"%d.a": "sg_layout = [2, 1], sg_data = [32, 32]", "%d": "sg_layout = [2, 2]"}
    assert "dpas.a_follows_result" in refused(product("64x32xf16", "32x64xf16", 4), pins=pins)


def scaled(element, chip="cri"):
    k = Sketch(4, chip)
    a, b = k.splat(f"32x1024x{element}"), k.splat(f"1024x32x{element}")
    scales = k.splat("32x32xf8E8M0FNU"), k.load("32x32xf8E8M0FNU", "%scale_b")
    k.store(k.dpas_mx(a, b, k.splat("32x32xf32"), *scales, name="%d"))
    return k


@pytest.mark.parametrize(("element", "depth"), [("f8E5M2", 32), ("f4E2M1FN", 64)])
def test_scales_reach_the_instruction_one_to_a_row_or_column(element, depth):
    report, _ = planned(scaled(element), pins={"%d": "sg_layout = [2, 2]"})
    (written,) = (anchor.layouts for anchor in report.anchors if anchor.op == "xegpu.dpas_mx")
    layouts = {name: parse_layout(text, "report", None) for name, text in written.items()}
    assert report.messages.mma == 2 * 1024 // depth
    assert {name: (x.inst_data, x.lane_layout) for name, x in layouts.items()} == {
        "layout_a": ((8, depth), (1, 16)),
        "layout_b": ((depth, 16), (1, 16)),
        "layout_cd": ((8, 16), (1, 16)),
        "layout_a_scale": ((8, depth // 32), (8, 1)),
        "layout_b_scale": ((depth // 32, 16), (1, 16)),
    }


def test_the_scales_of_b_take_one_transformed_load():
    report, _ = planned(scaled("f8E5M2"), pins={"%d": "sg_layout = [2, 2]"})
    assert (report.messages.block_load, moves(report)) == (1, [])
    assert field(report, "%scale_b", "inst_data") == (32, 16)


def test_dpas_mx_needs_cri():
    k = scaled("f8E5M2", "bmg")
    assert refused(k) == {"dpas.chip": k.line_of("dpas_mx")}
