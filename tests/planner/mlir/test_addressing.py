"""The reader keeps what addresses are made of, alike in custom and generic form."""

import pytest

from tests.support.respelling import reprinted
from xeplan.models.kernel import Affine, Operand, Value
from xeplan.models.types import DYNAMIC
from xeplan.planner import InputError, parse

CUBE = "memref<8x64x64xf32>"
ARGUMENTS = f"%A: {CUBE}, %D: memref<?x?xf32>, %p: i64, %n: index"
TEXT = f"""#m = affine_map<(d0)[s0] -> (d0 * 4 + s0 floordiv 2 - 3, s0 mod 8)>
module attributes {{gpu.container_module}} {{
gpu.module @m {{
  gpu.func @k({ARGUMENTS}) kernel {{
    %y = gpu.block_id y upper_bound 8
    %a = affine.min #m(%y)[%n]
    %s = memref.subview %A[%n, 0, 16] [1, 32, 32] [1, 2, 1]
        : {CUBE} to memref<32x32xf32, strided<[128, 1], offset: ?>>
    %r = memref.reinterpret_cast %A to offset: [5], sizes: [4, %n], strides: [%n, 1]
        : {CUBE} to memref<4x?xf32, strided<[?, 1], offset: 5>>
    %c = memref.collapse_shape %A [[0, 1], [2]] : {CUBE} into memref<512x64xf32>
    %e = memref.expand_shape %D [[0], [1, 2]] output_shape [%n, %n, 4]
        : memref<?x?xf32> into memref<?x?x4xf32>
    %t = memref.transpose %A (i, j, k) -> (j, i, k)
        : {CUBE} to memref<64x8x64xf32, strided<[64, 4096, 1]>>
    %al = memref.assume_alignment %A, 128 : {CUBE}
    %l = memref.alloca() {{alignment = 16}} : memref<64xf32, 3>
    %q = arith.cmpi ult, %y, %n : index
    %i = index.cmp sge(%y, %n)
    %d = xegpu.create_nd_tdesc %p, shape: [64, %n], strides: [%n, 1]
        : i64 -> !xegpu.tensor_desc<32x32xf16>
    %mask = vector.constant_mask [3] : vector<16xi1>
    %three = arith.constant dense<3> : vector<16xindex>
    gpu.return
  }}
}}
func.func @host({ARGUMENTS}) {{
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  gpu.launch_func @m::@k blocks in (%c16, %n, %c1) threads in (%c16, %c1, %c1) args({ARGUMENTS})
  return
}}
}}
"""
SUM = Affine("+", Affine("*", Operand(0), 4), Affine("floordiv", Operand(1), 2))
# "n" stands for the kernel's last argument.
EXPECTED = {
    "gpu.block_id": {"dimension": 1, "upper_bound": 8},
    "affine.min": {"map": (Affine("+", SUM, Affine("*", 3, -1)), Affine("mod", Operand(1), 8))},
    "memref.subview": {"offsets": ("n", 0, 16), "sizes": (1, 32, 32), "strides": (1, 2, 1)},
    "memref.reinterpret_cast": {"offsets": (5,), "sizes": (4, "n"), "strides": ("n", 1)},
    "memref.collapse_shape": {"reassociation": ((0, 1), (2,))},
    "memref.expand_shape": {"reassociation": ((0,), (1, 2)), "sizes": ("n", "n", 4)},
    "memref.transpose": {"permutation": (1, 0, 2)},
    "memref.assume_alignment": {"alignment": 128},
    "memref.alloca": {"alignment": 16},
    "arith.cmpi": {"predicate": "ult"},
    "index.cmp": {"predicate": "sge"},
    "xegpu.create_nd_tdesc": {"offsets": (), "sizes": (64, "n"), "strides": ("n", 1)},
    "vector.constant_mask": {"mask_dim_sizes": (3,)},
    "arith.constant": {"splat_value": 3},
}


def named(kernel, attribute):
    if not isinstance(attribute, tuple):
        return attribute
    last = kernel.body.arguments[-1]
    return tuple("n" if isinstance(x, Value) and x is last else x for x in attribute)


@pytest.mark.parametrize("generic", [False, True])
def test_attributes(generic):
    (kernel,) = parse(reprinted(TEXT, "--mlir-print-op-generic") if generic else TEXT).kernels
    ops = {op.name: op for op in kernel.ops}
    for name, expected in EXPECTED.items():
        assert {key: named(kernel, ops[name].attrs[key]) for key in expected} == expected
    assert (kernel.grid, kernel.threads, kernel.module) == ((16, None, 1), 16, "m")
    assert ops["memref.subview"].results[0].type.offset is None
    assert ops["memref.reinterpret_cast"].results[0].type.offset == 5


def test_a_known_grid_comes_before_the_launch():
    text = TEXT.replace("kernel {", "kernel attributes {known_grid_size = array<i32: 4, 2, 1>} {")
    assert parse(text).kernels[0].grid == (4, 2, 1)


@pytest.mark.parametrize(
    ("layout", "strides", "offset"),
    [
        ("(i, j) -> (i, j)", None, 0),
        ("(i, j) -> (i * 128 + 2 * j + 3)", (128, 2), 3),
        ("(i, j)[s, t] -> (i * s + j + t)", (DYNAMIC, 1), None),
    ],
)
def test_a_map_as_a_memrefs_layout(layout, strides, offset):
    text = TEXT.replace(") kernel {", f", %x: memref<8x8xf32, affine_map<{layout}>>) kernel {{")
    kind = parse(text).kernels[0].body.arguments[-1].type
    assert (kind.strides, kind.offset) == (strides, offset)


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("#m(%y)[%n]", "#m(%y)", "its map takes 2 operand"),
        ("[%n, 0, 16]", "[%n, zero, 16]", "its offsets must be integers or values"),
        ("-> (j, i, k)", "-> (j, j, k)", "expected a permutation"),
        ("cmpi ult", "cmpi less", "expected a predicate"),
    ],
)
def test_bad_input_names_its_cause(right, wrong, cause):
    with pytest.raises(InputError, match=cause):
        _ = parse(TEXT.replace(right, wrong)).kernels
