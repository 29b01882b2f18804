"""Sizes and strides that a memref's type gives, read with `memref.extract_strided_metadata`."""

import pytest

from tests.support import verifying
from tests.support.tile_kernels import around
from xeplan.planner import plan

V, MEMREF = "vector<16x32xf32>", "memref<3x2xf32>"
METADATA = f"""%c1 = arith.constant 1 : index
    %own = memref.alloca() : {MEMREF}
    %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %own
        : {MEMREF} -> memref<f32>, index, index, index, index, index
"""
WORK = f"%e = math.absf %a : {V}\n%f = arith.addf %e, %v : {V}\nscf.yield %f : {V}"
REGIONS = {
    "loop": f"""%end = arith.addi %sizes#0, %offset : index
        %y = scf.for %i = %c0 to %end step %c1 iter_args(%v = %a) -> ({V}) {{\n{WORK}\n}}""",
    "branch": f"""%id = gpu.block_id x
        %early = arith.cmpi ult, %id, %strides#0 : index
        %v = arith.negf %a : {V}
        %y = scf.if %early -> ({V}) {{\n{WORK}\n}} else {{\nscf.yield %v : {V}\n}}""",
}


@pytest.mark.parametrize("subgroups", [1, 2])
@pytest.mark.parametrize("region", REGIONS)
def test_a_region_that_depends_on_them_gets_its_layouts(region, subgroups):
    text = around(METADATA + REGIONS[region], {"a": "16x32xf32"}, {"y": "16x32xf32"}, subgroups)
    result = verifying.planned_right(text)
    assert plan(result.text).text == result.text
