"""The chip tables against limits that hold for every entry."""

from math import prod

import pytest
from pydantic import ValidationError

from xeplan.models.chips import CHIPS, Chip

pytestmark = pytest.mark.parametrize("chip", CHIPS.values(), ids=CHIPS)


def test_sixteen_lanes_fill_each_block_and_a_row_is_at_most_64_bytes(chip):
    for block in (*chip.loads, *chip.stores, *chip.prefetches):
        assert prod(block.lane_layout) == 16
        assert block.width * max(block.counts) * block.bits <= 64 * 8, block
        for height in block.heights:
            units = zip((height, block.width), block.lane_layout, block.lane_data, strict=True)
            assert all(extent % (lanes * run) == 0 for extent, lanes, run in units), block


def test_transposed_loads_are_sixteen_high(chip):
    assert {block.heights for block in chip.loads if block.variant == "transpose"} == {(16,)}


def test_both_operands_of_every_product_can_be_loaded_as_it_wants_them(chip):
    loaded = {(block.bits, block.lane_layout, block.lane_data) for block in chip.loads}
    for dpas in (*chip.dpas, *chip.dpas_mx):
        assert {(dpas.bits, (1, 16), run) for run in (dpas.a_lane_data, dpas.b_lane_data)} <= loaded


def test_a_table_survives_json_and_is_validated(chip):
    assert Chip.model_validate_json(chip.model_dump_json()) == chip
    with pytest.raises(ValidationError):
        Chip.model_validate(
            {**chip.model_dump(), "loads": [{"bits": 16, "width": 16, "heights": []}]}
        )
