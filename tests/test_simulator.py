"""The simulator accepts right plans, rejects wrong ones, and gives ops their defined meaning."""

import numpy as np
import pytest

from tests.support import needs
from tests.support.lowering import lower
from tests.support.simulator import mismatch, run, start

REFERENCES = [
    ("branch", "workgroup"),
    ("gather_scatter", "workgroup"),
    ("gemm_i8", "workgroup"),
    ("slm_exchange", "workgroup"),
    ("softmax", "workgroup"),
    ("transpose_f32", "workgroup"),
    ("sg_sliced", "subgroup"),
]


def reference(name):
    folder = needs.shared() / "kernels"
    return (folder / f"{name}.mlir").read_text(), (folder / f"{name}.ref.mlir").read_text()


def kernel(arguments, body, subgroups=1):
    return f"""
gpu.module @m [#xevm.target<chip = "bmg">] {{
  gpu.func @f({arguments}) kernel
      attributes {{known_block_size = array<i32: {16 * subgroups}, 1, 1>}} {{
    %c0 = arith.constant 0 : index
    {body}
    gpu.return
  }}
}}"""


def copy(shape, load=None, store=None, subgroups=4):
    """Copy a tile between two layouts with no conversion, which is right only if they agree."""
    tile = "x".join(map(str, shape)) + "xf32"
    at = ", ".join(["%c0"] * len(shape))

    def spelled(fields):
        layout = f"#xegpu.layout<{fields}>"
        if fields is None:
            return f"!xegpu.tensor_desc<{tile}>", ""
        return f"!xegpu.tensor_desc<{tile}, {layout}>", f"{{layout = {layout}}}"

    (source, loaded), (target, stored) = spelled(load), spelled(store)
    body = f"""
    %s = xegpu.create_nd_tdesc %x : memref<{tile}> -> {source}
    %v = xegpu.load_nd %s[{at}] {loaded} : {source} -> vector<{tile}>
    %t = xegpu.create_nd_tdesc %y : memref<{tile}> -> {target}
    xegpu.store_nd %v, %t[{at}] {stored} : vector<{tile}>, {target}"""
    return kernel(f"%x: memref<{tile}>, %y: memref<{tile}>", body, subgroups)


def per_lane(body, element="i32"):
    """Run `body`, which turns the lane's %x into %y, on two subgroups. Returns both buffers."""
    memref = f"memref<32x{element}>"
    body = f"""
    %id = gpu.thread_id x
    %x = memref.load %in[%id] : {memref}
    {body}
    memref.store %y, %out[%id] : {memref}"""
    return run(kernel(f"%in: {memref}, %out: {memref}", body, 2), "lane")


GRID = "sg_layout = [2, 2], sg_data = [16, 16], inst_data = [8, 16]"


@pytest.mark.parametrize(("name", "level"), REFERENCES)
def test_references_match(name, level):
    assert mismatch(*reference(name), level) == 0


def test_subgroups_in_another_order_swap_half_of_the_tile():
    assert mismatch(copy((32, 32)), copy((32, 32), GRID, GRID), "workgroup") == 0
    wrong = copy((32, 32), GRID, f"{GRID}, order = [0, 1]")
    assert mismatch(copy((32, 32)), wrong, "workgroup") == pytest.approx(0.5, abs=0.01)


def test_a_grid_larger_than_the_workgroup_leaves_elements_unwritten():
    wrong = copy((32, 32), GRID, GRID, subgroups=3)
    assert mismatch(copy((32, 32)), wrong, "workgroup") == pytest.approx(0.25, abs=0.01)


def test_llvm_22_miscompiles_row_major_slm():
    column_major = ", #xegpu.mem_layout<stride = [1, 32]>"
    bare, planned = (text.replace(column_major, "") for text in reference("slm_exchange"))
    assert mismatch(bare, planned, "workgroup") > 0


def test_one_dimensional_blocks():
    fields = "sg_layout = [4], sg_data = [32], inst_data = [32]"
    assert mismatch(copy((128,)), copy((128,), fields, fields), "workgroup") == 0


def test_a_kernel_that_writes_nothing_proves_nothing():
    bare = copy((32, 32)).replace("create_nd_tdesc %y", "create_nd_tdesc %x")
    with pytest.raises(ValueError, match="wrote nothing"):
        mismatch(bare, copy((32, 32), GRID, GRID), "workgroup")


def test_messages_are_weighted_by_trip_count():
    lowered = lower(reference("gemm_prefetch")[1], "workgroup")
    assert lowered.exact
    assert lowered.messages == {"block_load": 208, "block_store": 16, "prefetch": 64, "mma": 1024}


def test_long_vectors_reach_llvm_ir_but_not_spirv():
    assert lower(reference("branch")[1], "workgroup", spirv=True).error is None
    assert lower(reference("add_f16")[1], "workgroup").error is None
    assert lower(reference("add_f16")[1], "workgroup", spirv=True).error


def test_shuffles_stay_in_their_subgroup():
    x, y = per_lane("""
    %five = arith.constant 5 : i32
    %width = arith.constant 16 : i32
    %y, %valid = gpu.shuffle idx %x, %five, %width : i32""")
    assert y.tolist() == [x[5]] * 16 + [x[21]] * 16


def test_lanes_leave_a_while_loop_one_by_one():
    x, y = per_lane("""
    %seven = arith.constant 7 : i32
    %y = scf.while (%left = %x) : (i32) -> i32 {
      %more = arith.cmpi sge, %left, %seven : i32
      scf.condition(%more) %left : i32
    } do {
    ^bb0(%left: i32):
      %less = arith.subi %left, %seven : i32
      scf.yield %less : i32
    }""")
    np.testing.assert_array_equal(y, x % 7)


def test_masks_affine_maps_and_scalar_reductions():
    _, y = per_lane("""
    %bound = affine.apply affine_map<(d0) -> (d0 floordiv 3)>(%id)
    %mask = vector.create_mask %bound : vector<8xi1>
    %ones = arith.extui %mask : vector<8xi1> to vector<8xi32>
    %zero = arith.constant 0 : i32
    %y = vector.multi_reduction <add>, %ones, %zero [0] : vector<8xi32> to i32""")
    assert y.tolist() == [min(lane // 3, 8) for lane in range(32)]


@pytest.mark.parametrize(("op", "expected"), [("divsi", -3), ("floordivsi", -4), ("maxui", -7)])
def test_integer_ops_mind_the_sign(op, expected):
    _, y = per_lane(f"""
    %a = arith.constant -7 : i32
    %b = arith.constant 2 : i32
    %y = arith.{op} %a, %b : i32""")
    assert set(y) == {expected}


@pytest.mark.parametrize(("predicate", "if_nan"), [("olt", False), ("ult", True)])
def test_cmpf_tells_ordered_from_unordered(predicate, if_nan):
    body = f"""
    %root = math.sqrt %x : f32
    %half = arith.constant 0.5 : f32
    %less = arith.cmpf {predicate}, %root, %half : f32
    %y = arith.uitofp %less : i1 to f32"""
    x, y = per_lane(body, "f32")
    np.testing.assert_array_equal(y, np.where(x < 0, if_nan, x < 0.25))


def test_a_tile_reads_zeros_past_the_edge():
    text = copy((32, 32)).replace("%s[%c0, %c0]", "%s[8, 0]")
    np.testing.assert_array_equal(run(text)[1], np.pad(start(text)[0][8:], ((0, 8), (0, 0))))


def test_an_unknown_op_is_never_skipped():
    with pytest.raises(NotImplementedError, match=r"math\.ctpop"):
        per_lane("%y = math.ctpop %x : i32")
