"""Two stores to one place in SLM, of a tile so small that several subgroups hold all of it."""

from tests.support import verifying
from tests.support.tile_kernels import around
from xeplan.planner import plan

TILE, MATRIX = "vector<2x16xf32>", "!xegpu.mem_desc<2x16xf32>"


def kernel(size):
    body = f"""%slm = memref.alloca() : memref<{size}xi8, 3>
        %m = xegpu.create_mem_desc %slm : memref<{size}xi8, 3> -> {MATRIX}
        xegpu.store_matrix %a, %m[0, 0] : {TILE}, {MATRIX}
        xegpu.store_matrix %b, %m[0, 0] : {TILE}, {MATRIX}
        gpu.barrier
        %y = xegpu.load_matrix %m[0, 0] : {MATRIX} -> {TILE}"""
    return around(body, dict.fromkeys("ab", "2x16xf32"), {"y": "2x16xf32"}, 4)


def test_the_cheapest_plan_keeps_the_later_store_last():
    [report] = verifying.planned_right(kernel(128)).report.kernels
    assert report.status == "optimal"


def test_a_matrix_needs_a_buffer_of_its_own_size():
    assert "of just the descriptor's size" in plan(kernel(4096)).summary
