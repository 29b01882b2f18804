"""A block access that the hardware leaves undefined has no plan, on any target."""

import pytest

from tests.planner.analysis.programs import kernel_of, named, read
from tests.planner.rules.sketch import field, planned
from tests.support.files import kernel
from xeplan.models.chips import CHIPS
from xeplan.planner import plan
from xeplan.planner.analysis.addresses import Addresses, MemoryTile
from xeplan.planner.analysis.surfaces import Quantity, block_faults
from xeplan.planner.rules.surfaces import surface_constraints

BMG = CHIPS["bmg"]
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 3, 8, 32, 64, 128))


@pytest.mark.parametrize("llvm", ["24", "22", "main"])
@pytest.mark.parametrize(
    ("name", "rule", "words"),
    [
        ("rewrite/base_offset", "base", "starts 16 bytes past a multiple of 64 bytes"),
        ("rewrite/inner_stride", "stride", "lie 2 elements apart"),
        ("rewrite/odd_column_in_loop", "column", "at column 1, starts 2 bytes past"),
        ("rewrite/odd_pitch", "pitch", "is 100,514 bytes"),
        ("rewrite/odd_start_1d", "address", "starts 2 bytes past a multiple of 4 bytes"),
        ("rewrite/row_repeated_by_zero_stride", "pitch", "lie 0 bytes apart and are 256 bytes"),
        ("other/pointer_with_odd_pitch", "pitch", "is 200 bytes"),
        ("other/surface_too_wide", "width", "is 33,554,432 bytes"),
    ],
)
def test_an_illegal_access_is_refused_with_its_numbers(name, rule, words, llvm):
    [report] = plan(kernel(name), llvm=llvm, rewrite=False).report.kernels
    [cause] = report.conflict
    assert (report.status, cause.rule) == ("unsatisfiable", f"surface.{rule}")
    assert llvm == "22" or [fix.kind for fix in report.fixes] == ["rewrite"]
    assert words in cause.message and words in report.diagnostics[-1].message and cause.advice


def fault(source, at="0, 0", before="", after="", arguments="", tile="8x32xf16", **options):
    """The sentence with which the one block access is refused, or None."""
    kind = f"!xegpu.tensor_desc<{tile}>"
    access = f"%x = xegpu.load_nd %t[{at}] : {kind} -> vector<{tile}>"
    if options.get("writes"):
        access = f"xegpu.store_nd %value, %t[{at}] : vector<{tile}>, {kind}"
    name, _, rest = source.partition(" :")
    text = f"{CONSTANTS}%bx = gpu.block_id x\n{before}\n"
    text += f"%t = xegpu.create_nd_tdesc {source} -> {kind}\n{access}\n{after}"
    arguments = arguments or f"{name}:{rest}"
    arguments += f", %n: index, %flag: i1, %value: vector<{tile}>"
    found = read(kernel_of(arguments, text, options.get("grid")))
    [op] = [op for op in found.ops if op.name.endswith("_nd")]
    constraints = surface_constraints(op, Addresses(found, 4), CHIPS[options.get("chip", "bmg")])
    return constraints[0].message if constraints else None


MATRIX = "%A : memref<64x256xf16>"
LOOP = "scf.for %k = %c0 to {} step {} {{\n"
CARRYING = "%r = scf.for %k = %c0 to %c8 step %c1 iter_args(%j = {}) -> (index) {{\n"
YIELD = "%next = arith.{} %j, {} : index\nscf.yield %next : index\n}}"
EVEN = "%odd = arith.remui %j, %c2 : index\n%even = arith.cmpi eq, %odd, %c0 : index\n"


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("%j = arith.muli %bx, %c3 : index", "", "at column 3, starts 2 bytes past"),
        ("%j = arith.muli %bx, %c2 : index", "", None),
        ("%j = arith.addi %n, %c1 : index", "", None),
        ("%j = affine.apply affine_map<(i) -> (2 * i + 1)>(%n)", "", "2 bytes past"),
        ("%j = arith.addi %n, %bx : index", "", "in workgroup x = 0, or else in workgroup x = 1"),
        ("%j = arith.divui %bx, %c64 : index", "", "in workgroup x = 64"),
        ("%j = gpu.subgroup_id : index", "", "subgroup_id 1"),
        ("%j = arith.select %flag, %c2, %c3 : index", "", "at column 3"),
        ("%j = arith.minsi %n, %c3 : index", "", None),
        (LOOP.format("%c8", "%c3") + "%j = arith.addi %k, %c0 : index", "}", "trip 2 of the loop"),
        (LOOP.format("%c3", "%c3") + "%j = arith.addi %k, %c0 : index", "}", None),
        (LOOP.format("%n", "%c3") + "%j = arith.addi %k, %c0 : index", "}", "at column 3"),
        (LOOP.format("%c0", "%c1") + "%j = arith.addi %k, %c1 : index", "}", None),
        (CARRYING.format("%c0"), YIELD.format("addi", "%c3"), "trip 2"),
        (CARRYING.format("%c2"), YIELD.format("muli", "%c3"), None),
        (CARRYING.format("%c32"), YIELD.format("shrui", "%c1"), "in trip 6"),
        (f"%j = arith.addi %bx, %c0 : index\n{EVEN}scf.if %even {{", "}", None),
        (f"%j = arith.addi %bx, %n : index\n{EVEN}scf.if %even {{", "}", None),
        (f"%j = arith.addi %bx, %c0 : index\n{EVEN}scf.if %even {{\n}} else {{", "}", "column 1"),
        (
            "%r = scf.while (%i = %c0) : (index) -> index {\n"
            "%more = arith.cmpi slt, %i, %n : index\nscf.condition(%more) %i : index\n"
            "} do {\n^bb0(%j: index):",
            YIELD.format("addi", "%c3"),
            "at column 3",
        ),
    ],
)
def test_a_column_is_followed_through_ids_loops_and_branches(before, after, words):
    message = fault(MATRIX, "0, %j", before, after)
    assert message is None if words is None else words in message


def test_only_workgroups_of_the_grid_count():
    column = "%j = arith.divui %bx, %c8 : index"
    assert fault(MATRIX, "0, %j", column, grid=(8, 1)) is None
    assert "workgroup x = 8" in fault(MATRIX, "0, %j", column, grid=(9, 1))


VIEW = "memref<8x?xf16, strided<[256, 1], offset: ?>>"


def through_view(start, width="%c64", before="", **options):
    view = f"%v = memref.subview %A[{start}] [8, {width}] [1, 1] : memref<64x256xf16> to {VIEW}"
    return fault(f"%v : {VIEW}", before=f"{before}\n{view}", arguments=MATRIX, **options)


def test_a_view_moves_the_base_and_sets_the_width():
    assert through_view("%bx, %c32") is None
    assert "16 bytes past a multiple of 64" in through_view("%bx, %c8")
    assert through_view("%bx, %c8", chip="cri") is None
    assert through_view("0, %n") is None
    last = "%w = affine.min affine_map<(i) -> (64, {} - 64 * i)>(%bx)"
    assert "is 16 bytes in workgroup x = 3" in through_view("0, 0", "%w", last.format(200))
    assert through_view("0, 0", "%w", last.format(224)) is None


@pytest.mark.parametrize(("shift", "words"), [("%c128", None), ("%c32", "32 bytes past")])
@pytest.mark.parametrize("argument", ["%p: i64", "%A: memref<?xf16>"])
def test_a_pointer_is_followed_from_its_argument(argument, shift, words):
    before = f"%s = arith.index_cast {shift} : index to i64\n%q = arith.addi %s, %p : i64"
    if "memref" in argument:
        taken = "%a = memref.extract_aligned_pointer_as_index %A : memref<?xf16> -> index"
        before = f"{taken}\n%p = arith.index_cast %a : index to i64\n{before}"
    source = "%q, shape: [64, %n], strides: [%n, 1] : i64"
    message = fault(source, before=before, arguments=argument)
    assert message is None if words is None else words in message


@pytest.mark.parametrize(
    ("memref", "tile", "at", "words"),
    [
        ("?x?xf16", "8x32xf16", "0, 0", None),
        ("64x8xf16", "8x32xf16", "0, 0", "width of `%t` is 16 bytes"),
        ("64x33xf16, strided<[64, 1]>", "8x32xf16", "0, 0", "66 bytes"),
        ("64x256xi8", "8x32xi8", "0, 2", "2 bytes past"),
        ("64x256xi4", "8x64xi4", "0, 1", "4 bits past"),
        ("64x256xf32", "8x32xf32", "0, 1", None),
        ("20000000x64xf16", "8x32xf16", "0, 0", "20,000,000 rows"),
        ("4x3x24xf16", "2x8x32xf16", "0, 0, 0", "a plane of `%t` starts 16 bytes past"),
        ("4x4x24xf16", "2x8x32xf16", "%bx, 0, 0", None),
        ("100xf32", "64xf32", "64", "passes the end of `%t` by 28"),
        ("128xf32", "64xf32", "-4", "passes the start of `%t` by 4"),
        ("128xf32", "64xf32", "%m", None),
        ("160xf32", "64xf32", "%m", "by 32 element(s) in workgroup x = 2"),
    ],
)
def test_each_limit_is_held(memref, tile, at, words):
    message = fault(f"%A : memref<{memref}>", at, "%m = arith.muli %bx, %c64 : index", tile=tile)
    assert message is None if words is None else words in message


def test_a_1d_write_needs_more_alignment_than_a_read():
    line = {"source": "%A : memref<256xf32>", "at": "2", "tile": "64xf32"}
    assert fault(**line) is None
    assert "8 bytes past a multiple of 16" in fault(**line, writes=True)


def test_the_faults_of_another_access_say_which_limit_and_by_how_much():
    found = read(kernel_of("%A: memref<64x?xf16, strided<[1, 64], offset: 8>>", CONSTANTS))
    addresses, at = Addresses(found, 4), found.ops[0]
    tile = addresses.tile(named(found, "%A"), (2, 0), (32, 32))
    assert block_faults(addresses, tile, BMG.surface, at)[0].quantity is Quantity.STRIDE
    turned = MemoryTile(tile.view.permuted((1, 0)), tile.offsets[::-1], tile.shape)
    faults = block_faults(addresses, turned, BMG.surface, at)
    found = [(x.quantity, x.illegal, x.index.known.remainder(x.limit.multiple)) for x in faults]
    assert found == [(Quantity.HEIGHT, False, 0), (Quantity.BASE, True, 16 * 8)]


def test_later_messages_keep_a_stricter_alignment_of_columns():
    lines = [
        "%t = xegpu.create_nd_tdesc %A : memref<64x256xf16> -> !xegpu.tensor_desc<8x64xf16>",
        "%x = xegpu.load_nd %t[0, 0] : !xegpu.tensor_desc<8x64xf16> -> vector<8x64xf16>",
    ]
    strict = BMG.model_copy(
        update={"surface": BMG.surface.model_copy(update={"column_alignment": 64})}
    )
    text, pins = kernel_of(MATRIX, lines), {"%x": "sg_layout = [1, 4], sg_data = [8, 16]"}
    assert field(planned(text, pins=pins)[0], "%x", "inst_data")[-1] == 16
    [report] = plan(text, pins=pins, chip=strict).report.kernels
    assert "surface.column" in [cause.rule for cause in report.conflict]
