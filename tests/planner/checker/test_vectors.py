"""Owners through the ops that carry no layout on LLVM main."""

import pytest

from tests.planner.checker.kernels import Kernel, layout, sliced

MISSING = "error...needs a convert_layout"


@pytest.mark.parametrize(
    ("data", "order", "outcome"),
    [(32, [0, 1], None), (32, None, MISSING), (16, [0, 1], "error...several rounds")],
)
def test_transpose(data, order, outcome):
    k = Kernel(4)
    x = k.load("64x64xf32", layout([2, 2], [data, data], [16, 8], [16, 1], order=order))
    y = k.unary("transpose", x, "64x64xf32", ", [1, 0]")
    k.store(y, layout([2, 2], [data, data], [8, 16]))
    k.expect(outcome)


@pytest.mark.parametrize(
    ("tile", "how", "data", "outcome"),
    [
        ("64", layout([2], [32], [16]), [32, 32], None),
        ("64", layout([4], [16], [16]), [32, 32], MISSING),
        ("64x1", layout([2, 2], [32, 1], [8, 1], [1, 1]), [32, 32], None),
        ("64x1", layout([2, 1], [32, 1], [8, 1], [1, 1]), [32, 32], MISSING),
        ("64x1", layout([2, 2], [32, 1], [8, 1], [8, 1]), [32, 32], f"{MISSING}...lanes 0 to 15"),
        ("64x1", layout([2, 2], [16, 1], [8, 1]), [16, 16], "error...several rounds"),
    ],
)
def test_broadcast(tile, how, data, outcome):
    k = Kernel(4)
    y = k.unary("broadcast", k.source(f"{tile}xf32", how), "64x64xf32")
    k.store(y, layout([2, 2], data, [8, 16]))
    k.expect(outcome)


@pytest.mark.parametrize(
    ("source", "one", "result", "other", "outcome"),
    [
        ("256", layout([4], [64], [16]), "8x32", layout([4, 1], [2, 32], [1, 16]), None),
        ("8x32", layout([4, 1], [2, 32], [1, 16]), "256", layout([4], [64], [16]), None),
        ("8x32", layout([2, 2], [4, 16], [1, 16]), "256", layout([4], [64], [16]), MISSING),
        (
            "256",
            layout([4], [64], [16]),
            "8x32",
            layout([2, 2], [4, 16], [1, 16]),
            "error...no layout",
        ),
        ("64x1", layout([4, 1], [16, 1], [16, 1], [16, 1]), "64", layout([4], [16], [16]), None),
        ("64", layout([4], [16], [16]), "1x64", layout([1, 4], [1, 16], [1, 16]), None),
        ("4x48", layout([4, 1], [1, 48], [1, 16]), "12x16", layout([4, 1], [3, 16], [1, 16]), None),
    ],
)
def test_shape_cast(source, one, result, other, outcome):
    k = Kernel(4)
    k.sink(k.unary("shape_cast", k.source(f"{source}xf32", one), f"{result}xf32"), other)
    k.expect(outcome)


@pytest.mark.parametrize(
    ("per", "wanted", "outcome"), [(1, 2, None), (2, 2, MISSING), (1, 1, "error...no layout")]
)
def test_bitcast(per, wanted, outcome):
    k = Kernel()
    x = k.source("8x32xf32", layout(inst=[8, 32], per=[1, per]))
    k.sink(k.unary("bitcast", x, "8x64xf16"), layout(inst=[8, 64], per=[1, wanted]))
    k.expect(outcome)


@pytest.mark.parametrize(("per", "outcome"), [(2, None), (1, MISSING)])
def test_deinterleave_and_back(per, outcome):
    k, whole, half = Kernel(), "vector<8x32xf16>", "vector<8x16xf16>"
    x = k.source("8x32xf16", layout(inst=[8, 32], per=[1, per]))
    k.add(f"%even, %odd = vector.deinterleave {x} : {whole} -> {half}")
    y = k.op(f"vector.interleave %odd, %even : {half} -> {whole}", "8x32xf16")
    k.sink(y, layout(inst=[8, 32], per=[1, 2]))
    k.expect(outcome)


@pytest.mark.parametrize(
    ("column", "per", "outcome"),
    [(32, 1, None), (8, 1, "error...is in lane 0...is in lane 8"), (32, 2, "error...lane_data")],
)
@pytest.mark.parametrize("insert", [False, True])
def test_strided_slices(column, per, outcome, insert):
    k, how = Kernel(), layout(lanes=[1, 16], per=[1, per])
    whole, place = k.source("8x64xf16", how), f" offsets = [0, {column}], strides = [1, 1]"
    if insert:
        kinds = "vector<8x32xf16> into vector<8x64xf16>"
        text = f"vector.insert_strided_slice {k.source('8x32xf16', how)}, {whole}{place} : {kinds}"
        k.sink(k.op(text, "8x64xf16"), how)
    else:
        k.sink(
            k.unary("extract_strided_slice", whole, "8x32xf16", f"{place}, sizes = [8, 32]"), how
        )
    k.expect(outcome)


@pytest.mark.parametrize(
    ("subgroups", "how", "outcome"),
    [
        (1, layout(lanes=[1, 16]), None),
        (1, layout(lanes=[16, 1]), MISSING),
        (2, layout([1, 2], [16, 16], [1, 16]), "error...over subgroups"),
    ],
)
def test_extract(subgroups, how, outcome):
    k = Kernel(subgroups)
    x = k.source("16x32xf32", how)
    row = k.op(f"vector.extract {x}[3] : vector<32xf32> from vector<16x32xf32>", "32xf32")
    k.sink(row, layout([2], [16], [16]) if subgroups > 1 else layout(lanes=[16]))
    k.expect(outcome)


GRID = layout([8, 4], [32, 32], [1, 16])


@pytest.mark.parametrize(
    ("held", "asked", "budget", "outcome"),
    [
        (GRID, GRID, 4096, None),
        (GRID, GRID, 4095, "error...4096 bytes of SLM"),
        (layout([32, 1], [8, 128], [8, 16]), layout([32, 1], [8, 1], [8, 1]), 0, None),
        (layout([32, 1], [8, 128], [8, 16]), GRID, 4096, MISSING),
        (*[layout([8, 4], [32, 32], [1, 16], order=[0, 1])] * 2, 4096, "error...row-major"),
    ],
)
def test_reductions_take_the_parent_of_their_slice(held, asked, budget, outcome):
    k = Kernel(32, slm_bytes=budget)
    k.sink(k.reduce(k.source("256x128xf32", held), [1], "256xf32"), sliced(asked, 1))
    k.expect(outcome)


def test_a_reduction_leaves_its_result_in_every_lane():
    k = Kernel(4)
    rows = k.reduce(k.load("64x32xf32", layout([4, 1], [16, 32], [8, 16])), [1], "64xf32")
    k.scatter(rows, layout([4], [16], [16]))
    k.expect(f"{MISSING} on `{rows}`...lanes 0 to 15")


@pytest.mark.parametrize(
    ("how", "outcome"),
    [(layout([2, 2], [1, 32], [1, 16]), None), (layout([1, 4], [2, 16], [1, 16]), MISSING)],
)
def test_a_scalar_reduction_gets_the_default_grid(how, outcome):
    k = Kernel(4)
    x = k.load("2x64xf32", how)
    k.add("%z = arith.constant 0.0 : f32")
    k.add(f"%s = vector.multi_reduction <add>, {x}, %z [0, 1] : vector<2x64xf32> to f32")
    k.expect(outcome)


@pytest.mark.parametrize(("inst", "outcome"), [(None, None), ([16], "error...only unblocked")])
def test_vector_reduction(inst, outcome):
    k = Kernel()
    x = k.source("32xf32", layout(inst=inst, lanes=[16]))
    k.add(f"%s = vector.reduction <add>, {x} : vector<32xf32> into f32")
    k.expect(outcome)


@pytest.mark.parametrize(("last", "outcome"), [(9, None), (10, "error...constant strides")])
def test_constants_split_only_with_constant_strides(last, outcome):
    k = Kernel(2)
    x = k.op(f"arith.constant dense<[0, 3, 6, {last}]> : vector<4xindex>", "4xindex")
    k.sink(x, layout([2], [2], [2], [2]))
    k.expect(outcome)
