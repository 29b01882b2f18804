"""The vector dialect's loads and stores, on global memory and on SLM."""

import pytest

from tests.planner.transforms.accesses.kernels import (
    kinds,
    load,
    messages,
    reading,
    right,
    writing,
)
from xeplan.planner import plan

ALIGNED, RAGGED = "memref<40x56xf32>", "memref<41x57xf32>"
INSIDE = "in_bounds = [true, true]"
PADDINGS = """%zero = arith.constant 0.0 : f32
    %low = arith.constant -7.5 : f32
    %poison = ub.poison : f32
    %left = arith.addi %b, %c8 : index
    """


def mapped(dims, results):
    return f"permutation_map = affine_map<({dims}) -> ({results})>"


def read(memref, tile, rest, mask=None):
    body = PADDINGS
    if mask:
        body += f"%m = vector.create_mask {mask}\n"
    return reading(
        memref, tile, f"{body}%x = vector.transfer_read %X{rest} : {memref}, vector<{tile}>"
    )


MASK = "%left, %c16 : vector<16x32xi1>"
TURNED = mapped("i, j", "j, i")
READS = {
    "padded": ("16x64xf32", "[%b16, %c0], %low", None),
    "before the start": ("16x32xf32", "[%minus, %b8], %low", None),
    "masked": ("16x32xf32", f"[%b8, %c16], %low, %m {{{INSIDE}}}", MASK),
    "masked and padded with zero": ("16x32xf32", "[%b16, %c32], %zero, %m", MASK),
    "transposed": ("32x16xf32", f"[%b16, %c32], %low {{{TURNED}}}", None),
    "transposed and masked": ("32x16xf32", f"[%b8, %c0], %low, %m {{{TURNED}}}", MASK),
    "a row": ("64xf32", "[%b, %c0], %low", None),
    "a column": ("32xf32", f"[%b8, %c3], %low {{{mapped('i, j', 'i')}}}", None),
    "a row for all rows": (
        "16x64xf32",
        f"[%b, %c0], %low {{in_bounds = [true, false], {mapped('i, j', '0, j')}}}",
        None,
    ),
    "a column for all columns": (
        "16x32xf32",
        f"[%b16, %c1], %low, %m {{in_bounds = [false, true], {mapped('i, j', 'i, 0')}}}",
        "%left : vector<16xi1>",
    ),
    "one element for all": (
        "16x32xf32",
        f"[%b, %c3], %low {{{INSIDE}, {mapped('i, j', '0, 0')}}}",
        None,
    ),
    "one element for all, masked": (
        "16x32xf32",
        f"[%b, %c3], %low, %m {{{INSIDE}, {mapped('i, j', '0, 0')}}}",
        "%b : vector<1xi1>",
    ),
    "a broadcast in the middle": (
        "8x2x32xf32",
        f"[%b8, %c0], %poison {{in_bounds = [true, true, true], {mapped('i, j', 'i, 0, j')}}}",
        None,
    ),
}


@pytest.mark.parametrize("memref", [ALIGNED, RAGGED])
@pytest.mark.parametrize("name", READS)
def test_a_transfer_read(name, memref):
    right(read(memref, *READS[name]))


@pytest.mark.parametrize(
    ("memref", "gathers"),
    [
        ("memref<?x64xf32>", False),
        ("memref<48x64xf32, strided<[64, 1], offset: ?>>", False),
        ("memref<64x48xf32, strided<[1, 64]>>", False),
        ("memref<?x?xf32>", True),
        ("memref<48x64xf32, strided<[?, 1]>>", True),
    ],
)
def test_a_transfer_is_a_block_load_only_with_a_proof(memref, gathers):
    result = right(read(memref, "16x32xf32", "[%b16, %c0], %low {in_bounds = [false, true]}"))
    assert ("gather" in kinds(result)) == gathers


def test_a_column_known_at_run_time_is_gathered():
    memref = "memref<48x1024xf16>"
    body = f"""%p = ub.poison : f16
        %x = vector.transfer_read %X[%b16, %j], %p {{{INSIDE}}} : {memref}, vector<16x32xf16>"""
    assert kinds(right(reading(memref, "16x32xf16", body, ", %j: index")))[0] == "gather"


WRITES = {
    "clipped": ("16x64xf32", "[%b16, %c0]"),
    "masked": ("16x32xf32", "[%b16, %c32], %m"),
    "transposed": ("32x16xf32", f"[%b16, %c32] {{{TURNED}}}"),
    "transposed and masked": ("32x16xf32", f"[%b16, %c0], %m {{{TURNED}}}"),
    "a column": ("16xf32", f"[%b16, %c3] {{{mapped('i, j', 'i')}}}"),
}


@pytest.mark.parametrize("memref", [ALIGNED, RAGGED])
@pytest.mark.parametrize("name", WRITES)
def test_a_transfer_write(name, memref):
    tile, rest = WRITES[name]
    body = f"""{PADDINGS}%m = vector.create_mask {MASK}
        vector.transfer_write %x, %Y{rest} : vector<{tile}>, {memref}"""
    right(writing(memref, tile, body))


def test_a_mask_may_stand_around_a_transfer():
    inner = f"vector.transfer_read %X[%b8, %c0], %low : {ALIGNED}, vector<16x32xf32>"
    head = f"{PADDINGS}%m = vector.create_mask {MASK}\n%x = "
    around = f"{head}vector.mask %m {{ {inner} }} : vector<16x32xi1> -> vector<16x32xf32>"
    within = head + inner.replace("%low", "%low, %m")
    sent = [messages(right(reading(ALIGNED, "16x32xf32", body))) for body in (around, within)]
    assert sent[0] == sent[1]


LINE = """%n = arith.addi %b8, %c3 : index
    %m = vector.create_mask %n : vector<32xi1>
    %all = vector.constant_mask [32] : vector<32xi1>
    %other = arith.constant dense<2.5> : vector<32xf32>
    %any = ub.poison : vector<32xf32>
    %s = vector.step : vector<32xindex>
    %t = arith.index_cast %s : vector<32xindex> to vector<32xi32>
    %three = arith.constant dense<19> : vector<32xi32>
    %i = arith.xori %t, %three : vector<32xi32>
    """
TYPES = "vector<32xi1>, vector<32xf32>"


@pytest.mark.parametrize(
    "op",
    [
        f"vector.load %X[%b, %c3] : {RAGGED}, vector<32xf32>",
        f"vector.maskedload %X[%b, %c32], %m, %other : {RAGGED}, {TYPES} into vector<32xf32>",
        f"vector.gather %X[%b, %c3] [%i], %m, %other : {RAGGED}, vector<32xi32>, {TYPES} "
        "into vector<32xf32>",
        f"vector.gather %X[%b, %c3] [%t], %all, %any : {RAGGED}, vector<32xi32>, {TYPES} "
        "into vector<32xf32>",
    ],
)
def test_the_other_loads(op):
    right(reading(RAGGED, "32xf32", f"{LINE}%x = {op}"))


@pytest.mark.parametrize(
    "op",
    [
        f"vector.store %x, %Y[%b, %c3] : {RAGGED}, vector<32xf32>",
        f"vector.maskedstore %Y[%b, %c32], %m, %x : {RAGGED}, {TYPES}",
        f"vector.scatter %Y[%b, %c3] [%i], %m, %x : {RAGGED}, vector<32xi32>, {TYPES}",
    ],
)
def test_the_other_stores(op):
    right(writing(RAGGED, "32xf32", LINE + op))


@pytest.mark.parametrize(
    ("buffer", "at", "reread", "kind"),
    [
        ("32x32", "%c0, %c0", f"{{{INSIDE}, {TURNED}}}", "matrix"),
        ("2x32x32", "%c1, %c0, %c0", f"{{{INSIDE}}}", "matrix"),
        ("24x20", "%c0, %c0", "", "gather"),
    ],
)
def test_a_tile_goes_through_slm(buffer, at, reread, kind):
    slm, tile = f"memref<{buffer}xf32, 3>", "vector<32x32xf32>"
    body = f"""{PADDINGS}%S = memref.alloca() : {slm}
        %v = vector.transfer_read %X[%b2, %c0], %zero : {ALIGNED}, {tile}
        vector.transfer_write %v, %S[{at}] : {tile}, {slm}
        gpu.barrier
        %x = vector.transfer_read %S[{at}], %low {reread} : {slm}, {tile}"""
    assert kind in kinds(right(reading(ALIGNED, "32x32xf32", body)))


def test_each_subgroup_may_have_its_own_tile():
    memref = "memref<96x32xf32>"
    body = f"""%id = gpu.subgroup_id : index
        %part = arith.muli %id, %c16 : index
        %row = arith.addi %b32, %part : index
        vector.transfer_write %x, %Y[%row, %c0] : vector<16x32xf32>, {memref}"""
    result = right(writing(memref, "16x32xf32", body))
    assert (result.report.kernels[0].level, messages(result).block_store) == ("subgroup", 4)


def test_a_gather_for_want_of_a_proof_says_how_to_get_blocks():
    memref = "memref<?x?xf16>"
    body = f"""%pad = arith.constant 0.0 : f16
        %x = vector.transfer_read %X[%b16, %c0], %pad : {memref}, vector<16x32xf16>"""
    result = plan(reading(memref, "16x32xf16", body))
    assert "its pitch is known only at run time" in result.summary
    assert "write `xegpu.load_nd`" in result.summary
    promised = plan(reading(memref, "16x32xf16", load("16x32xf16", memref, "%b16, %c0")))
    assert messages(result).gather and not messages(promised).gather
