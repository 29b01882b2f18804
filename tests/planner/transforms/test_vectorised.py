"""What linalg's vectoriser and the vector dialect's own patterns leave in a kernel."""

import pytest

from tests.planner.transforms.accesses.kernels import computing, kernel, kinds, reading, right
from tests.support.verifying import planned_right
from xeplan.planner import check, plan

TOTAL = kernel(
    "%X: memref<64xf32>, %S: memref<f32>",
    """%pad = ub.poison : f32
    %x = vector.transfer_read %X[%c0], %pad : memref<64xf32>, vector<64xf32>
    %old = vector.transfer_read %S[], %pad : memref<f32>, vector<f32>
    %start = vector.extract %old[] : f32 from vector<f32>
    %sum = vector.multi_reduction <add>, %x, %start [0] : vector<64xf32> to f32
    %new = vector.broadcast %sum : f32 to vector<f32>
    vector.transfer_write %new, %S[] : vector<f32>, memref<f32>""",
    grid=1,
)


def test_a_full_reduction_is_added_to_a_0d_buffer():
    assert "scalar" in kinds(right(TOTAL))


def test_the_checker_reads_0d_vectors():
    assert "vector.transfer_read" in check(TOTAL).summary


def test_0d_vectors_are_computed_on_and_carried():
    body = """%p = vector.load %S[] : memref<f32>, vector<f32>
        %two = arith.constant dense<2.0> : vector<f32>
        %r:2 = scf.while (%i = %c0, %q = %p) : (index, vector<f32>) -> (index, vector<f32>) {
          %go = arith.cmpi slt, %i, %c2 : index
          scf.condition(%go) %i, %q : index, vector<f32>
        } do {
        ^bb0(%j: index, %s: vector<f32>):
          %k = arith.addi %j, %c1 : index
          %t = vector.fma %s, %two, %p : vector<f32>
          scf.yield %k, %t : index, vector<f32>
        }
        %less = arith.cmpf olt, %r#1, %two : vector<f32>
        %least = arith.select %less, %r#1, %two : vector<i1>, vector<f32>
        %each = vector.broadcast %least : vector<f32> to vector<32xf32>
        %x = arith.mulf %a, %each : vector<32xf32>"""
    result = right(computing({"%a": "32xf32"}, body, "32xf32", ["%S: memref<f32>"]))
    assert "vector<f32>" not in result.text


@pytest.mark.parametrize(
    ("more", "body"),
    [
        ("", "%m = vector.constant_mask [1] : vector<i1>"),
        (", %p: vector<f32>", "%x = vector.broadcast %p : vector<f32> to vector<16xf32>"),
    ],
)
def test_a_0d_vector_for_which_no_scalar_stands_is_refused(more, body):
    assert "0-D vector has no layout" in plan(reading("memref<f32>", "16xf32", body, more)).summary


def test_a_buffer_of_bits_is_refused_with_its_cause():
    body = "%x = vector.load %X[%c0] : memref<32xi1>, vector<32xi1>"
    assert "needs whole bytes" in plan(reading("memref<32xi1>", "32xi1", body)).summary


@pytest.mark.parametrize(
    ("tile", "mask"),
    [("4x16xf32", [5, 6, 0, 2]), ("8xf16", [7, 6, 8, 0, 0, 15, 3, 4]), ("3xi32", [5, 0, 1])],
)
def test_a_shuffle(tile, mask):
    body = f"%x = vector.shuffle %a, %w {mask} : vector<{tile}>, vector<{tile}>"
    assert "slice" in kinds(right(computing({"%a": tile, "%w": tile}, body, tile)))


def test_a_shuffle_past_its_operands_is_refused():
    body = "%x = vector.shuffle %a, %a [0, 4] : vector<2xf32>, vector<2xf32>"
    assert "do not fit" in plan(computing({"%a": "2xf32"}, body, "2xf32")).summary


def test_a_vector_is_taken_apart():
    body = """%e:2 = vector.to_elements %a : vector<2xf32>
        %x = vector.broadcast %e#1 : f32 to vector<32xf32>"""
    right(computing({"%a": "2xf32"}, body, "32xf32"))


def test_a_reduction_over_no_dimension():
    body = "%x = vector.multi_reduction <maximumf>, %a, %w [] : vector<32xf32> to vector<32xf32>"
    right(computing({"%a": "32xf32", "%w": "32xf32"}, body, "32xf32"))


def test_a_masked_outer_product_keeps_its_start():
    body = """%m = vector.create_mask %c3, %b8 : vector<4x16xi1>
        %x = vector.mask %m { vector.outerproduct %a, %w, %s : vector<4xf32>, vector<16xf32> }
          : vector<4x16xi1> -> vector<4x16xf32>"""
    right(computing({"%a": "4xf32", "%w": "16xf32", "%s": "4x16xf32"}, body, "4x16xf32"))


def test_a_masked_gather_reads_only_under_its_mask():
    body = """%m = vector.create_mask %b8 : vector<32xi1>
        %all = arith.constant dense<true> : vector<32xi1>
        %at = vector.step : vector<32xindex>
        %zero = arith.constant dense<0.0> : vector<32xf32>
        %g = vector.mask %m { vector.gather %T[%c0][%at], %all, %zero
          : memref<16xf32>, vector<32xindex>, vector<32xi1>, vector<32xf32> into vector<32xf32>
        } : vector<32xi1> -> vector<32xf32>
        %x = arith.select %m, %g, %a : vector<32xi1>, vector<32xf32>"""
    right(computing({"%a": "32xf32"}, body, "32xf32", ["%T: memref<16xf32>"]))


def test_a_pinned_cast_to_the_same_shape():
    pin = "layout_result_0 = #xegpu.layout<sg_layout = [2], sg_data = [16]>"
    body = f"""%y = vector.broadcast %a : vector<1xf32> to vector<32xf32>
        %x = vector.shape_cast %y {{{pin}}} : vector<32xf32> to vector<32xf32>"""
    assert "shape_cast" in kinds(right(computing({"%a": "1xf32"}, body, "32xf32")))


def test_a_product_of_broadcast_transfers():
    body = """%pad = ub.poison : f32
        %l = vector.transfer_read %A[%c0, %c0], %pad
          {permutation_map = affine_map<(m, k) -> (m, 0, k)>} : memref<8x4xf32>, vector<8x32x4xf32>
        %r = vector.transfer_read %B[%c0, %c0], %pad
          {permutation_map = affine_map<(k, n) -> (0, n, k)>} : memref<4x32xf32>, vector<8x32x4xf32>
        %p = arith.mulf %l, %r : vector<8x32x4xf32>
        %x = vector.multi_reduction <add>, %p, %s [2] : vector<8x32x4xf32> to vector<8x32xf32>"""
    more = ["%A: memref<8x4xf32>", "%B: memref<4x32xf32>"]
    right(computing({"%s": "8x32xf32"}, body, "8x32xf32", more, subgroups=4))


def through_slm(run):
    """LLVM puts dimension 0 of this matrix innermost, so a run along the last is not adjacent."""
    tile, matrix = "vector<16x1x16xf16>", "!xegpu.mem_desc<16x1x16xf16>"
    fields = f"inst_data = [16, 1, {run}], lane_layout = [16, 1, 1], lane_data = [1, 1, {run}]"
    pin = f"<{{layout = #xegpu.layout<{fields}>}}>" if run else ""
    body = f"""%slm = memref.alloca() : memref<512xi8, 3>
        %m = xegpu.create_mem_desc %slm : memref<512xi8, 3> -> {matrix}
        xegpu.store_matrix %a, %m[0, 0, 0] : {tile}, {matrix}
        gpu.barrier
        %x = xegpu.load_matrix %m[0, 0, 0] {pin} : {matrix} -> {tile}"""
    return computing({"%a": "16x1x16xf16"}, body, "16x1x16xf16", subgroups=1)


def test_no_run_is_moved_past_a_unit_dimension_of_a_matrix():
    single = right(through_slm(1), level="subgroup").text
    assert plan(through_slm(8), level="subgroup").text is None
    runs = single.replace("[16, 1, 1], lane_layout", "[16, 1, 8], lane_layout").replace(
        "[16, 1, 1], lane_data = [1, 1, 1]", "[16, 1, 1], lane_data = [1, 1, 8]"
    )
    assert "not adjacent in memory" in check(runs, level="subgroup").summary


def test_the_checker_rejects_a_reduction_over_no_dimension():
    body = "%x = arith.maximumf %a, %w : vector<32xf32>"
    text = plan(computing({"%a": "32xf32", "%w": "32xf32"}, body, "32xf32")).text
    reduced = "%x = vector.multi_reduction <add>, %a, %w [] : vector<32xf32> to vector<32xf32>"
    assert "over no dimension" in check(text.replace(body, reduced)).summary


def test_a_batch_of_products_of_broadcast_transfers():
    tile, wide, out = "vector<2x16x32x16xbf16>", "vector<2x16x32x16xf32>", "2x16x32xf32"
    body = f"""%pad = ub.poison : bf16
        %l = vector.transfer_read %A[%c0, %c0, %c0], %pad
          {{permutation_map = affine_map<(b, m, k) -> (b, m, 0, k)>}} : memref<2x16x16xbf16>, {tile}
        %r = vector.transfer_read %B[%c0, %c0, %c0], %pad
          {{permutation_map = affine_map<(b, k, n) -> (b, 0, n, k)>}} : memref<2x16x32xbf16>, {tile}
        %lw = arith.extf %l : {tile} to {wide}
        %rw = arith.extf %r : {tile} to {wide}
        %p = arith.mulf %lw, %rw : {wide}
        %x = vector.multi_reduction <add>, %p, %s [3] : {wide} to vector<{out}>"""
    more = ["%A: memref<2x16x16xbf16>", "%B: memref<2x16x32xbf16>"]
    right(computing({"%s": out}, body, out, more, subgroups=4))


def test_a_kernel_with_only_0d_vectors_is_verified():
    body = """%p = vector.load %S[] : memref<f32>, vector<f32>
        vector.store %p, %T[] : memref<f32>, vector<f32>"""
    text = kernel("%S: memref<f32>, %T: memref<f32>", body, grid=1)
    assert "vector." not in planned_right(text).text
