"""Memrefs whose type asks for more than a pointer and strides."""

import pytest

from tests.planner.transforms.accesses.kernels import kernel, kinds, load, reading, right, store
from tests.support.verifying import judge, verdict
from xeplan.planner import check, plan
from xeplan.planner.toolchain.errors import NotLowered

MATRIX, TILE, NAMED = "memref<96x32xf32>", "32x32xf32", "#gpu.address_space<workgroup>"
# One message, which the compiler lowers with no plan.
BLOCK = "8x16xf32"


def read(memref, source="%X", name="%x"):
    return f"\n{name} = vector.load {source}[%b32, %c0] : {memref}, vector<{TILE}>"


def staged(slm):
    """From `%X` through `%S`, whose rows a loop and a view hand on."""
    return f"""{read(MATRIX, name="%v")}
        %T = scf.for %i = %c0 to %c2 step %c1 iter_args(%R = %S) -> ({slm}) {{
          vector.store %v, %R[%b32, %c0] : {slm}, vector<{TILE}>
          scf.yield %R : {slm}
        }}
        %one = memref.load %T[%b32, %c3] : {slm}
        %x = vector.broadcast %one : f32 to vector<{TILE}>"""


@pytest.mark.parametrize(
    ("aliases", "slm"),
    [
        ("", f"memref<96x32xf32, {NAMED}>"),
        (f"#slm = {NAMED}\n", "memref<96x32xf32, #slm>"),
        (f"!slm = memref<96x32xf32, {NAMED}>\n", "!slm"),
    ],
    ids=["plain", "space alias", "type alias"],
)
def test_slm_gets_its_number(aliases, slm):
    text = aliases + reading(MATRIX, TILE, f"%S = memref.alloca() : {slm}{staged(slm)}")
    assert "memory_space" in kinds(right(text))
    assert "target.address_space" in plan(text, rewrite=False).summary


def test_so_does_an_attribution():
    slm = f"memref<96x32xf32, {NAMED}>"
    right(reading(MATRIX, TILE, staged(slm)).replace(") kernel", f") workgroup(%S: {slm}) kernel"))


@pytest.mark.parametrize("space", ["#gpu.address_space<global>", "#xevm.addr_space<global>"])
def test_an_argument_keeps_its_type_and_so_has_no_plan(space):
    memref = f"memref<96x32xf32, {space}>"
    body = f"""%one = memref.load %X[%b32, %c3] : {memref}
        %x = vector.broadcast %one : f32 to vector<{BLOCK}>{store(BLOCK, MATRIX, "%b32, %c0")}"""
    text = kernel(f"%X: {memref}, %Y: {MATRIX}", body, subgroups=1)
    assert verdict(text.replace(space, "1")).verdict == "right"
    assert verdict(text).verdict == "not_lowered"
    assert "target.address_space" in plan(text).summary


def test_a_block_of_the_global_space_goes_by_its_address():
    memref = "memref<96x32xf32, 1>"
    assert right(reading(memref, TILE, read(memref))).report.kernels[0].messages.block_load


@pytest.mark.parametrize("memref", ["memref<96x32xf32, 1>", "memref<96x128xi8>"])
def test_a_descriptor_that_does_not_fit_its_memref(memref):
    text = reading(memref, TILE, load(TILE, memref, "%b32, %c0"))
    assert "target.source" in plan(text).summary
    with pytest.raises(NotLowered):
        judge().kernels(text)


def test_slm_is_not_reached_through_a_global_pointer():
    slm = "memref<96x32xf32, 3>"
    body = f"""%S = memref.alloca() : {slm}
        %G = memref.memory_space_cast %S : {slm} to {MATRIX}
        {load(BLOCK, MATRIX, "0, 0", source="%G")}{store(BLOCK, MATRIX, "%b32, %c0")}"""
    text = kernel(f"%Y: {MATRIX}", body, subgroups=1)
    assert "which is in SLM" in verdict(text).detail
    assert "surface.space" in plan(text).summary


@pytest.mark.parametrize("layout", ["(j, i)", "(i floordiv 8, j, i mod 8)", "(i mod 2 + j * 2)"])
@pytest.mark.parametrize("command", [plan, check])
def test_a_layout_without_strides_is_refused_where_it_stands(layout, command):
    memref = f"memref<96x32xf32, affine_map<(i, j) -> {layout}>>"
    [report] = command(reading(memref, TILE, read(memref))).report.kernels
    assert (report.status, report.diagnostics[0].line) == ("error", 2)
    assert "no sum of strides" in report.diagnostics[0].message


@pytest.mark.parametrize("length", [32, 40])
def test_indices_move_as_integers(length):
    line, tile = "memref<100xindex>", f"vector<{length}xindex>"
    body = f"""%length = arith.constant {length} : index
        %at = arith.muli %b, %length : index
        %x = vector.transfer_read %X[%at], %c3 : {line}, {tile}
        vector.store %x, %Y[%at] : memref<128xindex>, {tile}"""
    right(kernel(f"%X: {line}, %Y: memref<128xindex>", body))


def test_slm_does_not_come_from_the_heap():
    slm = "memref<96x32xf32, 3>"
    body = f"%S = memref.alloc() : {slm}{staged(slm)}\nmemref.dealloc %S : {slm}"
    assert "memref.alloc(" not in right(reading(MATRIX, TILE, body)).text
    assert check(reading(MATRIX, TILE, body)).report.exit_status == 1


GAPS, SCALAR = "memref<96x32xf32, strided<[64, 1]>>", "%one = memref.load %X[%c0, %c0] : " + MATRIX
KEEP = "\nmemref.store %kept, %X[%c1, %c0] : " + MATRIX
UNLOWERED = {
    "assert": '%ok = arith.cmpi ult, %b, %c2 : index\ncf.assert %ok, "no"',
    "all": "%kept = gpu.all_reduce add %one uniform {} : (f32) -> f32" + KEEP,
    "reduce": "%kept = gpu.subgroup_reduce add %one : (f32) -> f32" + KEEP,
    "broadcast": "%kept = gpu.subgroup_broadcast %one, first_active_lane : f32" + KEEP,
    "copy": f"memref.copy %X, %Z : {MATRIX} to {GAPS}",
    "size": "%S = memref.alloca(%b8) : memref<?xf32, 3>\n"
    f"%kept = memref.load %S[%b] : memref<?xf32, 3>{KEEP}",
}


@pytest.mark.parametrize("name", UNLOWERED)
def test_a_scalar_op_that_does_not_lower_is_refused(name):
    def around(ops):
        body = f"""{SCALAR}{load(BLOCK, MATRIX, "%b32, %c0")}{store(BLOCK, MATRIX, "%b32, %c0")}"""
        return kernel(f"%X: {MATRIX}, %Y: {MATRIX}, %Z: {GAPS}", f"{body}\n{ops}", subgroups=1)

    assert verdict(around("")).verdict == "right"
    assert verdict(around(UNLOWERED[name])).verdict == "not_lowered"
    assert "target.no_pattern" in plan(around(UNLOWERED[name])).summary


@pytest.mark.parametrize("element", ["i24", "i128", "tf32"])
def test_an_element_that_no_message_moves(element):
    memref, tile = f"memref<96x{element}>", f"vector<32x{element}>"
    body = f"""%x = vector.load %X[%b32] : {memref}, {tile}
        vector.store %x, %Y[%b32] : {memref}, {tile}"""
    assert "target.operand" in plan(kernel(f"%X: {memref}, %Y: {memref}", body)).summary


def test_a_global_is_only_as_aligned_as_its_elements():
    body = f"%G = memref.get_global @g : {MATRIX}{read(MATRIX, '%G')}"
    table = f'memref.global "private" constant @g : {MATRIX} = dense<1.0>\n  gpu.func'
    result = right(reading(MATRIX, TILE, body).replace("gpu.func", table))
    assert "create_nd_tdesc %G" not in result.text


def test_the_advice_for_dynamic_shared_memory_gives_a_plan():
    def through(allocation, size, space):
        slm = f"memref<96x32xf32, {space}>"
        body = f"""%bytes = {allocation} : memref<{size}xi8, {space}>
            %S = memref.view %bytes[%c0][] : memref<{size}xi8, {space}> to {slm}{staged(slm)}"""
        return reading(MATRIX, TILE, body)

    refused = plan(through("gpu.dynamic_shared_memory", "?", "#gpu.address_space<workgroup>"))
    assert "`memref.alloca` in space 3" in refused.summary
    right(through("memref.alloca()", 12288, 3))
