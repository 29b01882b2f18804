"""Casts that fold a row of 16 lanes into short rows, as upsampling and pixel shuffles do."""

import pytest

from tests.planner.transforms.accesses.kernels import messages, right
from tests.support.tile_kernels import around


@pytest.mark.parametrize("short", [2, 4, 8])
def test_the_lanes_stay_with_their_elements(short):
    folded = f"vector<8x{64 // short}x{short}xf32>"
    body = f"""%s = vector.shape_cast %a : vector<8x64xf32> to {folded}
        %scales = vector.broadcast %w : vector<{short}xf32> to {folded}
        %p = arith.mulf %s, %scales : {folded}
        %y = vector.shape_cast %p : {folded} to vector<8x64xf32>"""
    result = right(around(body, {"a": "8x64xf32", "w": f"{short}xf32"}, {"y": "8x64xf32"}))
    sent = messages(result)
    assert (sent.block_load, sent.block_store, sent.scatter) == (2, 2, 0)
    assert sent.slm_store <= 1  # of the scales


def test_a_split_that_is_transposed_is_held_once():
    body = """%s = vector.shape_cast %a : vector<4x128xf16> to vector<4x16x8xf16>
        %t = vector.transpose %s, [2, 0, 1] : vector<4x16x8xf16> to vector<8x4x16xf16>
        %y = vector.shape_cast %t : vector<8x4x16xf16> to vector<8x64xf16>"""
    right(around(body, {"a": "4x128xf16"}, {"y": "8x64xf16"}))
