"""The vector dialect's accesses are read in either form, and only where they move whole tiles."""

import pytest

from tests.planner.transforms.accesses.kernels import kernel
from tests.support.respelling import reprinted
from xeplan.planner import InputError, parse, plan

MEMORY = "memref<64x64xf32>"
TYPES = "vector<32xi1>, vector<32xf32>"
ALL = kernel(
    f"%X: {MEMORY}, %Y: {MEMORY}, %Z: {MEMORY}",
    f"""%p = arith.constant 1.0 : f32
    %m = vector.create_mask %b8 : vector<32xi1>
    %i = vector.step : vector<32xindex>
    %t = vector.transfer_read %X[%b, %c0], %p, %m
        {{in_bounds = [true, false], permutation_map = affine_map<(i, j) -> (0, i)>}}
        : {MEMORY}, vector<8x32xf32>
    vector.transfer_write %t, %Z[%b8, %c0] : vector<8x32xf32>, {MEMORY}
    %l = vector.load %X[%b, %c0] : {MEMORY}, vector<32xf32>
    %k = vector.maskedload %X[%b, %c1], %m, %l : {MEMORY}, {TYPES} into vector<32xf32>
    %g = vector.gather %X[%b, %c2] [%i], %m, %k
      : {MEMORY}, vector<32xindex>, {TYPES} into vector<32xf32>
    vector.store %l, %Y[%b8, %c0] : {MEMORY}, vector<32xf32>
    vector.maskedstore %Y[%b8, %c32], %m, %k : {MEMORY}, {TYPES}
    vector.scatter %Z[%b8, %c32] [%i], %m, %g : {MEMORY}, vector<32xindex>, {TYPES}""",
)
HOST = f"""func.func @host(%X: {MEMORY}, %i: index) {{
  %v = vector.load %X[%i, %i] : {MEMORY}, vector<4xf32>
  return
}}
"""
LANES = kernel(
    f"%X: {MEMORY}",
    f"%t = gpu.thread_id x\n%v = vector.load %X[%t, %c0] : {MEMORY}, vector<32xf32>",
).replace("@m", "@lanes")


def test_the_generic_form_gives_the_same_plan():
    [custom], [generic] = (
        plan(text).report.kernels for text in (ALL, reprinted(ALL, "--mlir-print-op-generic"))
    )
    assert custom.status == "optimal"
    assert (custom.cost, custom.messages) == (generic.cost, generic.messages)


@pytest.mark.parametrize("other", [HOST, LANES])
def test_host_code_and_code_for_lanes_stay_as_they_are(other):
    result = plan(ALL + other)
    assert len(result.report.kernels) == 1
    assert result.text.endswith(other)
    with pytest.raises(InputError, match="no kernel here"):
        parse(other)


def test_a_vector_for_each_lane_among_xegpu_ops_is_refused():
    descriptor = f"%d = xegpu.create_nd_tdesc %X : {MEMORY} -> !xegpu.tensor_desc<8x16xf32>\n%t ="
    [report] = plan(LANES.replace("%t =", descriptor)).report.kernels
    assert report.status == "unsatisfiable"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("(0, i)", "(i, i)", "permutation_map"),
        ("(0, i)", "(0, i + 1)", "permutation_map"),
        ("(i, j) ->", "(i) ->", "permutation_map"),
        ("[true, false]", "[true]", "in_bounds"),
        ("%X[%b, %c0], %p, %m", "%X[%b], %p, %m", "do not fit"),
        ("%X[%b, %c0], %p, %m", "%X[%b, %c0], %p, %i", "do not fit"),
        ("%X[%b, %c0] :", "%X[%b, %c0, %c0] :", "do not fit"),
        ("%Z[%b8, %c0]", "%Z[%b8, %p]", "do not fit"),
        ("[%i], %m, %k", "[%k], %m, %k", "do not fit"),
    ],
)
def test_a_malformed_access_is_named(old, new, cause):
    assert old in ALL
    with pytest.raises(InputError, match=cause):
        _ = parse(ALL.replace(old, new)).kernels
