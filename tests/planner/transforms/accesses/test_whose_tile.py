"""Accesses that only some lanes or subgroups make, and memory that they do not share."""

import pytest

from tests.planner.transforms.accesses.kernels import kernel, load, reading, right, store
from tests.support.verifying import verdict
from xeplan.planner import check, plan

MATRIX, LINE, TILE = "memref<96x32xf32>", "memref<4096xf32>", "32x32xf32"
FIRST = "%id = gpu.subgroup_id : index\n%first = arith.cmpi eq, %id, %c0 : index\n"


def causes(text):
    [report] = plan(text).report.kernels
    assert report.status == "unsatisfiable"
    return {cause.rule for cause in report.conflict}


def through(allocation, space):
    kind = f"memref<{TILE}{space}>"
    body = f"""%S = {allocation} : {kind}
        %v = vector.load %X[%b32, %c0] : {MATRIX}, vector<{TILE}>
        vector.store %v, %S[%c0, %c0] : {kind}, vector<{TILE}>
        %x = vector.load %S[%c0, %c0] : {kind}, vector<{TILE}>"""
    return reading(MATRIX, TILE, body)


@pytest.mark.parametrize(
    ("allocation", "space", "rule"),
    [
        ("memref.alloca()", "", "surface.private"),
        ("memref.alloc()", "", "surface.private"),
        ("memref.alloca()", ", #gpu.address_space<private>", "target.address_space"),
    ],
)
def test_a_temporary_that_lanes_cannot_share_is_refused(allocation, space, rule):
    assert rule in causes(through(allocation, space))


def test_it_can_be_put_in_slm():
    right(through("memref.alloca()", ", 3"))


def beside_a_tile(head, tail=""):
    """`head` makes `%n`, the number of the 16 elements that are copied from `%Z`."""
    body = f"""{load(TILE, MATRIX, "%b32, %c0")}{store(TILE, MATRIX, "%b32, %c0")}
        {head}
        %i = arith.muli %n, %c16 : index
        %v = vector.load %Z[%i] : {LINE}, vector<16xf32>
        vector.store %v, %W[%i] : {LINE}, vector<16xf32>
        {tail}"""
    return kernel(f"%X: {MATRIX}, %Y: {MATRIX}, %Z: {LINE}, %W: {LINE}, %I: memref<32xindex>", body)


LOOKED_UP = "%n = memref.load %I[%t] : memref<32xindex>"
BY_LANE = {
    "thread": beside_a_tile("%n = gpu.thread_id x"),
    "global": beside_a_tile("%n = gpu.global_id x"),
    "table": beside_a_tile(f"%t = gpu.thread_id x\n{LOOKED_UP}"),
    "short rows": beside_a_tile("%n = gpu.thread_id y").replace("32, 1, 1", "4, 8, 1"),
    "branch": beside_a_tile(
        "%n = gpu.block_id x\n%t = gpu.lane_id\n%f = arith.cmpi eq, %t, %c0 : index\nscf.if %f {",
        "}",
    ),
}


@pytest.mark.parametrize("name", BY_LANE)
def test_a_vector_of_each_lane_is_not_taken_for_a_tile(name):
    assert causes(BY_LANE[name]) == {"target.no_pattern"}


@pytest.mark.parametrize(
    "head",
    [
        "%g = gpu.global_id x\n%n = arith.divui %g, %c16 : index",
        f"%g = gpu.thread_id x\n%t = arith.divui %g, %c16 : index\n{LOOKED_UP}",
    ],
    ids=["global", "table"],
)
def test_an_id_over_16_is_the_subgroups(head):
    right(beside_a_tile(head))


def test_a_subgroup_that_stores_alone_stores_the_whole_tile():
    body = f"""{FIRST}{load(TILE, MATRIX, "%b32, %c0")}
        scf.if %first {{{store(TILE, MATRIX, "%b32, %c0")}
        }}"""
    right(kernel(f"%X: {MATRIX}, %Y: {MATRIX}", body))


def test_a_mask_by_id_makes_a_subgroups_kernel():
    body = f"""{FIRST}%n = arith.muli %id, %c32 : index
        %m = vector.create_mask %n : vector<32xi1>
        %v = vector.load %X[%b32] : {LINE}, vector<32xf32>
        vector.maskedstore %Y[%b32], %m, %v : {LINE}, vector<32xi1>, vector<32xf32>"""
    assert right(kernel(f"%X: {LINE}, %Y: {LINE}", body)).report.kernels[0].level == "subgroup"


@pytest.mark.parametrize(
    "pointer",
    [
        "%p = arith.ori %P, %n : i64",
        "%lines = arith.divui %P, %n : i64\n%p = arith.muli %lines, %n : i64",
    ],
    ids=["or", "rounded"],
)
def test_a_transpose_in_place_waits_however_its_pointer_is_computed(pointer):
    shape = ", shape: [32, 32], strides: [32, 1]"
    body = f"""%n = arith.constant 64 : i64
        {pointer}{load(TILE, "i64", "0, 0", source="%p", shape=shape)}
        %y = vector.transpose %x, [1, 0] : vector<{TILE}> to vector<{TILE}>
        {store(TILE, "i64", "0, 0", "%y", "%p" + shape)}"""
    text = right(kernel("%P: i64", body, grid=1)).text
    hasty = text.replace("gpu.barrier", "")
    assert "a race" in verdict(hasty).detail
    assert "race on" in check(hasty).summary


def test_such_a_pointer_may_meet_the_one_that_it_is_computed_from():
    shape = ", shape: [32, 32], strides: [32, 1]"
    body = f"""%n = arith.constant 0 : i64
        %p = arith.xori %P, %n : i64{load(TILE, "i64", "0, 0", source="%p", shape=shape)}
        %y = vector.transpose %x, [1, 0] : vector<{TILE}> to vector<{TILE}>
        {store(TILE, "i64", "0, 0", "%y", "%P" + shape)}"""
    hasty = right(kernel("%P: i64", body, grid=1)).text.replace("gpu.barrier", "")
    assert "race on" in check(hasty).summary


@pytest.mark.parametrize(("end", "status"), [(100, "optimal"), (200, "error"), (-56, "error")])
def test_an_unsigned_loop_is_not_taken_for_one_that_never_runs(end, status):
    body = f"""%one = arith.constant 1 : i8
        %end = arith.constant {end} : i8
        scf.for unsigned %i = %one to %end step %one : i8 {{{load(TILE, MATRIX, "0, 0")}
        {store(TILE, MATRIX, "0, 0")}
        }}"""
    assert plan(kernel(f"%X: {MATRIX}, %Y: {MATRIX}", body)).report.kernels[0].status == status


def test_the_barrier_of_an_exchange_orders_a_transpose_in_place():
    body = f"""{load(TILE, MATRIX, "0, 0")}
        %y = vector.transpose %x, [1, 0] : vector<{TILE}> to vector<{TILE}>
        {store(TILE, MATRIX, "0, 0", "%y", "%X")}"""
    pins = dict.fromkeys(("%x", "%y"), "sg_layout = [1, 2], sg_data = [32, 16]")
    hasty = plan(kernel(f"%X: {MATRIX}", body, grid=1), pins=pins).text.replace("gpu.barrier", "")
    found = verdict(hasty)
    assert (found.verdict, found.messages.barrier) == ("right", 1)


@pytest.mark.parametrize(
    ("head", "row", "tail"),
    [
        ("%t = gpu.thread_id x", "%t", ""),
        ("%t = gpu.thread_id x\n%f = arith.cmpi ult, %t, %c8 : index\nscf.if %f {", "%c0", "}"),
    ],
    ids=["address", "branch"],
)
def test_a_block_access_needs_all_lanes_to_agree(head, row, tail):
    body = head + load("8x16xf32", MATRIX, f"{row}, %c0") + store("8x16xf32", MATRIX, f"{row}, %c0")
    text = kernel(f"%X: {MATRIX}, %Y: {MATRIX}", f"{body}\n{tail}", subgroups=1)
    assert "lanes" in verdict(text).detail
    assert causes(text) == {"race.lanes"}
    assert check(text).report.exit_status == 1


def test_two_short_rows_of_work_items_are_a_subgroup():
    head = "%y = gpu.thread_id y\n%n = arith.divui %y, %c2 : index"
    right(beside_a_tile(head).replace("32, 1, 1", "8, 4, 1"))


def masked_read(memref, source, at):
    return f"""%left = arith.subi %c64, %b32 : index
        %m = vector.create_mask %left, %c32 : vector<32x32xi1>
        %zero = arith.constant 0.0 : f32
        %x = vector.transfer_read {source}[{at}], %zero, %m {{in_bounds = [true, true]}}
          : {memref}, vector<{TILE}>"""


def test_a_masked_read_stays_out_of_a_plane_that_is_not_there():
    planes = "memref<2x32x32xf32>"
    right(reading(planes, TILE, masked_read(planes, "%X", "%b, %c0, %c0")))


@pytest.mark.parametrize(("length", "blocks"), [(2048, False), (3072, True)])
def test_and_out_of_a_view_that_passes_the_end_of_its_buffer(length, blocks):
    flat, view = f"memref<{length}xf32>", f"memref<{TILE}, strided<[32, 1], offset: ?>>"
    body = f"""%start = arith.muli %b32, %c32 : index
        %V = memref.reinterpret_cast %X to offset: [%start], sizes: [32, 32], strides: [32, 1]
          : {flat} to {view}
        {masked_read(view, "%V", "%c0, %c0")}"""
    assert ("load_nd" in right(reading(flat, TILE, body)).text) == blocks


def test_a_buffer_that_the_host_passes_twice_is_one():
    body = load(TILE, MATRIX, "%c8, %c0") + store(TILE, MATRIX, "%c0, %c0")
    text = f"""module attributes {{gpu.container_module}} {{
        {kernel(f"%X: {MATRIX}, %Y: {MATRIX}", body, grid=1)}
        func.func @main(%A: {MATRIX}, %B: {MATRIX}) {{
          %c1 = arith.constant 1 : index
          %c32 = arith.constant 32 : index
          gpu.launch_func @m::@k blocks in (%c1, %c1, %c1) threads in (%c32, %c1, %c1)
            args(%A : {MATRIX}, %B : {MATRIX})
          return
        }}
        }}"""
    assert "gpu.barrier" not in plan(text).text
    pins = {"%x": "sg_layout = [2, 1]"}
    hasty = right(text.replace(", %B : ", ", %A : "), pins=pins).text.replace("gpu.barrier", "")
    assert "a race" in verdict(hasty).detail
    assert "race on" in check(hasty).summary
