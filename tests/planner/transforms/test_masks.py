"""Ops under `vector.mask`."""

import pytest

from tests.planner.transforms.accesses.kernels import computing, kinds, messages, right
from tests.planner.transforms.test_contractions import contract

LEFT = "%left = arith.addi %b8, %c3 : index\n"


def masked(inner, mask, result):
    return f"%x = vector.mask %m {{ {inner} }} : vector<{mask}xi1> -> vector<{result}>"


@pytest.mark.parametrize(
    ("kind", "element"), [("add", "f32"), ("maximumf", "f32"), ("minnumf", "f16"), ("maxsi", "i32")]
)
def test_a_reduction_leaves_out_what_is_masked_off(kind, element):
    tile, row = f"8x32x{element}", f"8x{element}"
    inner = f"vector.multi_reduction <{kind}>, %a, %s [1] : vector<{tile}> to vector<{row}>"
    body = f"{LEFT}%m = vector.create_mask %c8, %left : vector<8x32xi1>\n"
    result = right(computing({"%a": tile, "%s": row}, body + masked(inner, "8x32", row), row))
    assert "mask" in kinds(result)


def test_a_product_under_a_box_is_still_a_dpas():
    inner, tiles = contract("mk,kn->mn", {"m": 16, "n": 32, "k": 32}, "f16 f16 f32")
    body = f"{LEFT}%m = vector.create_mask %left, %left, %c16 : vector<16x32x32xi1>\n"
    result = right(computing(tiles, body + masked(inner, "16x32x32", tiles["%s"]), tiles["%s"]))
    assert messages(result).mma > 0


def test_a_product_under_any_other_mask():
    inner, tiles = contract("mk,k->m", {"m": 8, "k": 32}, "f32 f32 f32")
    body = "%m = arith.cmpf ogt, %a, %limit : vector<8x32xf32>\n" + masked(inner, "8x32", "8xf32")
    assert "mask" in kinds(right(computing(tiles | {"%limit": "8x32xf32"}, body, "8xf32")))
