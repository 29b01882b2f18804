"""Block loads, stores and prefetches, and the descriptors that they go through."""

import pytest

from tests.planner.rules.sketch import Sketch, as_written, counts, field, moves, planned, refused
from xeplan.models.chips import CHIPS


def copy(kind, subgroups=1, **load):
    k = Sketch(subgroups)
    k.store(k.load(kind, "%x", **load))
    return k


@pytest.mark.parametrize(
    ("kind", "subgroups", "loads", "stores"),
    [
        ("64x64xf32", 4, 2, 8),  # 32x16 a load, 8x16 a store
        ("64x64xf16", 4, 1, 8),  # two blocks of 32x16 side by side
        ("24x48xf32", 3, 3, 3),  # 8 rows: 24 is no height
        ("8x16xf32", 32, 1, 1),  # more subgroups than rows
        ("512xf32", 2, 2, 2),  # 8 elements a lane
        ("256xi8", 1, 1, 1),  # 16 bytes a lane
    ],
)
def test_a_copy_takes_the_fewest_messages(kind, subgroups, loads, stores):
    report, _ = as_written(copy(kind, subgroups))
    assert (report.messages.block_load, report.messages.block_store) == (loads, stores)
    # Subgroups that repeat a load must finish it before a store in place.
    assert report.messages.barrier == (subgroups == 32)


def test_each_subgroup_takes_one_plane_where_the_compiler_keeps_the_leading_offsets():
    report, _ = as_written(copy("4x32x32xf32", 4), llvm="main")
    assert counts(report) == {"block_load": 2, "block_store": 8}


@pytest.mark.parametrize("kind", ["8x64xi8", "32x16xi8", "32x32xi8", "32x64xi8"])
def test_bytes_are_loaded_and_prefetched_in_blocks_that_are_16_wide(kind):
    k = copy(kind)
    k.prefetch(kind)
    report, _ = as_written(k)
    assert report.messages.prefetch == 1
    assert field(report, "%x", "lane_data")[-1] == 1


@pytest.mark.parametrize(
    ("kind", "rule"),
    [
        ("8x24xf16", "block.width"),
        ("8x16xf64", "block.element"),
        ("16xf32", "block.width"),
    ],
)
def test_a_tile_that_no_message_fits_is_refused(kind, rule):
    assert rule in refused(copy(kind))


def test_batches_of_four_bit_elements_are_refused():
    k = Sketch(2, "cri")
    k.store(k.cast("vector.bitcast", k.load("2x8x64xf4E2M1FN"), "2x8x32xi8"))
    assert refused(k) == {"target.batch_element": k.line_of("load_nd")}


def test_a_plain_byte_load_is_32_wide_and_its_nibbles_come_in_fours():
    k = Sketch(1, "cri")
    nibbles = k.cast("vector.bitcast", k.load("8x32xui8", "%bytes"), "8x64xf4E2M1FN", "%nibbles")
    k.convert(nibbles, "inst_data = [8, 64]")
    report, _ = as_written(k, llvm="main")
    assert field(report, "%bytes", "inst_data") == (8, 32)
    assert field(report, "%bytes", "lane_data") == (1, 2)
    assert field(report, "%nibbles", "lane_data") == (1, 4)


def test_a_prefetch_is_spread_over_all_subgroups():
    k = Sketch(8)
    k.prefetch("256x32xf16")
    assert counts(as_written(k)[0]) == {"prefetch": 1}


def test_a_descriptor_from_a_pointer():
    k, tile = Sketch(4), "!xegpu.tensor_desc<32x64xf32>"
    pointer = k.argument("i64")
    k.lines.append(
        f"%d = xegpu.create_nd_tdesc {pointer}, shape: [64, 64], strides: [64, 1] : i64 -> {tile}"
    )
    k.store(k.load("32x64xf32", through=("%d", tile)))
    assert counts(as_written(k)[0]) == {"block_load": 1, "block_store": 4}


def load_and_prefetch(k, descriptor, **options):
    k.prefetch("64x32xf16", through=descriptor)
    k.store(k.dpas(k.load("64x32xf16", "%a", through=descriptor), k.load("32x128xf16")))
    report, text = as_written(k, **options)
    return {anchor.op: anchor.layouts for anchor in report.anchors[:2]}, text


def test_a_shared_descriptor_serves_two_layouts():
    k = Sketch(4)
    layouts, _ = load_and_prefetch(k, k.descriptor("64x32xf16"))
    assert layouts["xegpu.load_nd"] != layouts["xegpu.prefetch_nd"]


def test_a_descriptor_argument_has_one_layout():
    k, tile = Sketch(4), "!xegpu.tensor_desc<64x32xf16>"
    layouts, _ = load_and_prefetch(k, (k.argument(tile), tile), llvm="main")
    assert layouts["xegpu.load_nd"] == layouts["xegpu.prefetch_nd"]


def test_a_descriptor_carried_by_a_loop():
    k = Sketch(4)
    first, tile = k.descriptor("32x64xf32")
    bounds = f"{k.index(0)} to {k.index(3)} step {k.index(1)}"
    k.lines.append(f"%last = scf.for %i = {bounds} iter_args(%d = {first}) -> ({tile}) {{")
    k.store(k.load("32x64xf32", through=("%d", tile)))
    k.lines += [f"scf.yield %d : {tile}", "}"]
    assert counts(planned(k)[0]) == {"block_load": 3, "block_store": 12}


def test_a_subgroup_kernel_gets_its_array_length_written_out():
    k = Sketch(1)
    tile = k.load("8x32xf16")
    for column in (0, 16):
        k.store(k.slice(tile, [0, column], [8, 16]))
    report, text = as_written(k)
    assert [anchor.array_length for anchor in report.anchors] == [2, 1, 1]
    assert "-> vector<16x16xf16>" in text
    assert "offsets = [8, 0]" in text


@pytest.mark.parametrize("held", ["2x8x16xf16", "16x16xf16"])
def test_an_array_length_in_the_file_is_read_in_both_forms(held):
    k = Sketch(1)
    both = k.load(held, through=k.descriptor("8x16xf16", array_length=2), at="0, 0")
    if held.startswith("2x"):
        k.store(k.op("8x16xf16", f"vector.extract {both}[1] : $ from vector<{held}>"))
    else:
        k.store(k.slice(both, [8, 0], [8, 16]))
    report, text = as_written(k)
    assert (counts(report), moves(report)) == ({"block_load": 1, "block_store": 1}, [])
    assert "-> vector<16x16xf16>" in text
    assert "offsets = [8, 0]" in text


def test_an_array_length_that_the_hardware_lacks_is_refused():
    k = Sketch(1)
    both = k.load("16x16xf32", through=k.descriptor("8x16xf32", array_length=2), at="0, 0")
    k.store(k.slice(both, [8, 0], [8, 16]))
    assert refused(k) == {"block.array_length": k.line_of("load_nd")}


def test_a_store_is_one_block_wide_whatever_the_chip_offers():
    chip = CHIPS["bmg"]
    stores = tuple(row.model_copy(update={"counts": (1, 2)}) for row in chip.stores)
    report, _ = as_written(copy("8x32xf32"), chip=chip.model_copy(update={"stores": stores}))
    assert report.messages.block_store == 2
