"""Gathers, scatters and SLM matrices."""

import pytest

from tests.planner.rules.sketch import Sketch, as_written, counts, field, moves, refused


@pytest.mark.parametrize(
    ("kind", "subgroups", "messages"),
    [
        ("256xf32", 4, 4),
        ("8x64xf64", 8, 4),
        ("2x2x6x32xf16", 48, 1),
        ("24xf32", 1, 3),  # eight lanes at a time
        ("3x20xf32", 3, 5),
        ("7xf32", 16, 1),
    ],
)
def test_a_lane_moves_one_element_a_message(kind, subgroups, messages):
    k = Sketch(subgroups)
    k.scatter(k.gather(kind))
    report, _ = as_written(k)
    assert (report.messages.gather, report.messages.scatter) == (messages, messages)
    assert not moves(report)


@pytest.mark.parametrize(
    "mask", ["vector.create_mask %n, %n : $", "vector.constant_mask [3, 9] : $"]
)
def test_a_mask_is_computed_where_it_is_used(mask):
    k = Sketch(4)
    k.argument("index", "%n")
    at = (k.offsets((4, 32))[0], k.op("4x32xi1", mask, "%mask"))
    k.scatter(k.gather("4x32xf32", "%x", at=at), at=at)
    report, _ = as_written(k)
    assert field(report, "%mask", "sg_data") == field(report, "%x", "sg_data")
    assert (counts(report), moves(report)) == ({"gather": 2, "scatter": 2}, [])


def test_contiguity_does_not_widen_a_gather():
    k = Sketch(1)
    k.scatter(k.gather("64xf32", "%x", attribute="contiguity = 4 : i64"))
    report, text = as_written(k)
    assert report.messages.gather == 4
    assert "contiguity = 4" in text
    assert "target.gather" in refused(k, pins={"%x": "lane_data = [4]"})


def test_the_tiles_of_a_gather_from_one_address_are_one_message():
    k = Sketch(2)
    k.store(k.gather("8x32xf32", at=(k.splat("8x32xindex"), k.splat("8x32xi1"))))
    assert as_written(k)[0].messages.gather == 1


def test_a_gather_takes_one_row_at_a_time():
    k = Sketch(1)
    k.scatter(k.gather("8x16xf32", pin="inst_data = [8, 16]"))
    assert refused(k).keys() == {"gather.one_row", "pin"}


def test_a_gather_moves_whole_bytes():
    k = Sketch(1)
    k.gather("16xi4")
    assert refused(k) == {"access.whole_bytes": k.line_of("xegpu.load")}


def test_a_lane_moves_16_bytes_to_and_from_slm():
    k = Sketch(4)
    k.store_slm(k.load_slm("4x128xf32", k.slm("4x128xf32")), k.slm("4x128xf32"))
    report, _ = as_written(k)
    assert (counts(report), report.slm_bytes) == ({"slm_load": 2, "slm_store": 2}, 4096)


def test_a_scattered_prefetch_is_refused_at_its_line():
    k = Sketch(2)
    offsets, _ = k.offsets((32,))
    memory = k.argument("memref<?xf32>")
    k.lines.append(f"xegpu.prefetch {memory}[{offsets}] : memref<?xf32>, vector<32xindex>")
    assert refused(k) == {"target.no_pattern": k.line_of("xegpu.prefetch")}


def test_an_atomic_is_refused_at_its_line():
    k = Sketch(2)
    (target, tile), mask, addend = k.descriptor("32xf32"), k.splat("32xi1"), k.splat("32xf32")
    types = f"{tile}, vector<32xi1>, $ -> $"
    k.op("32xf32", f"xegpu.atomic_rmw addf {target}, {mask}, {addend} : {types}")
    assert refused(k) == {"target.no_pattern": k.line_of("atomic_rmw")}
