import math
import operator
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support import needs, verifying
from xeplan.planner import InputError, KernelBuilder
from xeplan.planner.builder.arithmetic import ELEMENTWISE

gemm_relu = runpy.run_path(str(Path(__file__).parents[3] / "examples/build_gemm.py"))["gemm_relu"]


def parses(text):
    done = subprocess.run([needs.mlir_opt()], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_built_gemm_plans_lowers_and_computes_the_product():
    k = gemm_relu()
    # The simulator runs workgroup (1, 1).
    a, b, c = (buffer.astype("f4") for buffer in verifying.run(k.mlir())[1])
    assert np.allclose(c[128:, 128:], np.maximum(a[128:] @ b[:, 128:], 0), atol=0.02)
    assert "sg_layout = [4, 2]" in verifying.planned_right(k.mlir(), llvm="22").text
    assert "xegpu.dpas" in {op.name for op in k.program().kernels[0].graph}


@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64", "i8", "i32"])
def test_mlir_opt_parses_every_op_with_a_pin(element):
    k = KernelBuilder('a "name"\\ }\n// é', subgroups=4)
    x = k.buffer("X", (64, 64), element)
    at = ((3 + k.block_id("z") * 2 - 1) // 2 % 5, 7 - k.subgroup_id())
    tile = k.load(x, at, (32, 32))
    made = [tile, k.transpose(tile), k.reshape(tile, (16, 64)), k.cast(tile, "i16")]
    made += [k.prefetch(x, at, (32, 32)), k.store(tile, x, (0, -1))]
    made += [k.bitcast(tile, "u4"), k.interleave(tile, tile), *k.deinterleave(tile), tile[:8, 8:]]
    made += [k.insert(tile[:8], tile, (8, 0)), k.mask((32, 32), at), k.select(tile > 0, tile, 1)]
    flat, indices = k.buffer("Flat", (None,), element), k.broadcast(k.step(32), (32, 32))
    made += [indices, k.gather(flat, indices), k.scatter(tile, flat, indices)]
    with k.branch(at[0] < 2, carry=tile) as branch:
        k.barrier()
        branch.next(0)
    made += branch.results
    made += [k.constant(1e-5 if "f" in element else -3, (32, 32), element)]
    made += [k.broadcast(k.reduce(op, tile, 0), (32, 32)) for op in ("add", "mul", "max", "min")]
    for op, (arity, *spellings) in ELEMENTWISE.items():
        made += [k.apply(op, *[tile] * arity)] if spellings["f" not in element] is not None else []
    with k.loop(0, 4, carry=[tile, tile]) as loop:
        with k.loop(loop.index, 8):
            k.prefetch(x, at, (32, 32))
        loop.next(*loop.carried[::-1])
    for target in [*made, *loop.results]:
        k.pin(target, "sg_layout = [2, 2]")
    k.pin(k.reduce("add", tile, 1), "slice<layout<sg_layout = [2, 2]>, dims = [1]>")
    parses(k.mlir())
    assert sum(len(op.layouts()) for op in k.program().kernels[0].ops) == len(made) + 3


@pytest.mark.parametrize("place", ["load", "exp", "carried", "store"])
def test_pins_reach_the_plan(place):
    k = KernelBuilder("k", subgroups=4)
    x, y = k.buffer("X", (64, 64), "f32"), k.buffer("Y", (64, 64), "f32")
    load = k.load(x, (0, 0), (64, 64))
    with k.loop(0, 4, carry=[load]) as loop:
        loop.next(exp := k.apply("exp", loop.carried[0]))
    store = k.store(loop.results[0], y, (0, 0))
    assert "sg_data = [8, 32]" not in k.plan().mlir()
    targets = {"load": load, "exp": exp, "carried": loop.carried[0], "store": store}
    k.pin(targets[place], "sg_layout = [2, 2], sg_data = [8, 32]")
    assert "sg_data = [8, 32]" in k.plan().report.kernels[0].anchors[-1].layouts["layout"]


def iterated(k):
    for _ in k.loop(0, 4):
        pass


def entered(body):
    with body:
        pass


# `x` is a 64x64 buffer of f16, and `t` an 8x16 tile of it.
MISUSES = {
    "already taken": lambda k, x, t: k.buffer("X", (8,), "f32"),
    "cannot name": lambda k, x, t: k.load(x, (0, 5), (8, 32), name="a = b"),
    "not an element type": lambda k, x, t: k.cast(t, "f32>"),
    "write one of": lambda k, x, t: t.astype(np.float32),
    "None if it is known only at run time": lambda k, x, t: k.buffer("Y", ("?", 8), "f32"),
    "needs 2 strides": lambda k, x, t: k.buffer("Y", (8, 8), "f32", strides=(1,)),
    "holds no masks": lambda k, x, t: k.buffer("Y", (8,), "i1"),
    "holds no `index`": lambda k, x, t: k.buffer("Y", (8,), "index"),
    "has rank 2": lambda k, x, t: k.load(x, (0,), (8, 16)),
    "lies outside axis 0": lambda k, x, t: k.load(x, (64, 0), (16,)),
    "so no index 64": lambda k, x, t: x[64],
    "expected Index": lambda k, x, t: k.load(x, (0, 1.5), (8, 16)),
    "write `gather` or `scatter`": lambda k, x, t: k.load(x, (t, 0), (8, 16)),
    "a tuple of Python's integers": lambda k, x, t: k.load(x, (0, 0), (8, None)),
    "expected Tile": lambda k, x, t: k.transpose(x),
    "take a tile from it": lambda k, x, t: x + t,
    "with `load": lambda k, x, t: t * x[:8, :16],
    "with `constant": lambda k, x, t: np.ones(16) * t,
    "the value comes first": lambda k, x, t: k.store(x, t, (0, 0)),
    "is written with `store": lambda k, x, t: operator.setitem(x, 0, t),
    "cannot change": lambda k, x, t: operator.setitem(t, 0, 1),
    "another kernel": lambda k, x, t: KernelBuilder("other", subgroups=1).transpose(t),
    "MxK by KxN": lambda k, x, t: t @ t,
    "takes 2 operands": lambda k, x, t: k.apply("add", t),
    "does not apply": lambda k, x, t: t ^ t,
    "or write `//`": lambda k, x, t: k.cast(x[0, 0], "i32") / 2,
    "for storage": lambda k, x, t: t.astype("f8E5M2") + 1,
    'with `.astype."f16".`': lambda k, x, t: t + t.astype("f32"),
    'write `.astype."f16".`': lambda k, x, t: k.store(t.astype("f32"), x, (0, 0)),
    "does not mix a mask": lambda k, x, t: t * (t > 0),
    "such as `x != 0`": lambda k, x, t: k.select(t, t, 0),
    "type of plain numbers": lambda k, x, t: k.select(t > 0, 1, 0),
    "write an integer": lambda k, x, t: k.step(16) * 0.5,
    "runs from -128 to 127": lambda k, x, t: t.astype("i8") & 255,
    "shifted by 0 to 7 bits": lambda k, x, t: t.astype("u8") >> 8,
    "divided by zero": lambda k, x, t: t.astype("i32") % 0,
    "only by a positive number": lambda k, x, t: k.block_id("x") // -1,
    "cannot be broadcast": lambda k, x, t: k.broadcast(t, (16, 16)),
    "keepdims=True": lambda k, x, t: t - t.max(1),
    "cannot be reduced": lambda k, x, t: k.reduce("add", t, 2),
    "combined by add, mul, max or min": lambda k, x, t: k.reduce("sum", t),
    "can hold": lambda k, x, t: k.constant(1e9, (8,), "f16"),
    "array cannot be broadcast": lambda k, x, t: k.constant([1, 2], (8,), "f16"),
    "is not a number": lambda k, x, t: k.constant("1", (8,), "f16"),
    "does not have the elements": lambda k, x, t: t.reshape(3, -1),
    "each of 0 to 1 once": lambda k, x, t: k.transpose(t, (0, 0)),
    "has step 1": lambda k, x, t: t[::2],
    "takes none": lambda k, x, t: t[8],
    "at most so many indices": lambda k, x, t: t[0, 0, 0],
    "write `load`, `gather` or `select`": lambda k, x, t: t[k.block_id("x")],
    "even last extent": lambda k, x, t: k.deinterleave(t[:, :3]),
    "does not fit": lambda k, x, t: k.insert(t, t, (1, 0)),
    "multiple of 64 bits": lambda k, x, t: k.bitcast(t[:, :2], "f64"),
    "one bound for each": lambda k, x, t: k.mask((8, 16), (3,)),
    "needs a tile of indices": lambda k, x, t: k.gather(x, (0, 0)),
    "adjacent columns": lambda k, x, t: x[:, ::2][k.step(8)],
    "put the access in a `branch`": lambda k, x, t: k.load(x, (0, 0), mask=t > 0),
    "aligned=True": lambda k, x, t: k.prefetch(x, (0, x[0, 0].astype("i32")), (8, 16)),
    "no dpas of f32": lambda k, x, t: t.astype("f32") @ t.astype("f16").T,
    "for `if`, write `branch`": lambda k, x, t: max(t, t),
    "for `range`, write `loop`": lambda k, x, t: range(k.block_id("x")),
    "write `k.exp": lambda k, x, t: math.exp(t),
    "cannot be unpacked": lambda k, x, t: sum(t),
    "write `with k.loop": lambda k, x, t: iterated(k),
    "to count down": lambda k, x, t: k.loop(4, 0, -1),
    "needs a type": lambda k, x, t: k.loop(0, 4, carry=[0.0]),
    "a condition is a scalar": lambda k, x, t: k.branch(t > 0),
    "must end with `next`": lambda k, x, t: entered(k.repeat()),
    "only after its `with` block": lambda k, x, t: k.loop(0, 4).results,
    "write `store.tile, buffer, offsets, ., mask=None.`": lambda k, x, t: k.store(t, x),
    "write `k.select.mask, a, b.`": lambda k, x, t: k.where(t > 0, t, 0),
    'write `k.apply."floor"': lambda k, x, t: k.floor(t),
    "write `k.broadcast": lambda k, x, t: k.broadcast_to(t, (8, 16)),
    "numpy on tiles has no `where`": lambda k, x, t: np.where(t > 0, t, 0),
    "with operands only": lambda k, x, t: np.add.reduce(t),
    "write `tile.sum": lambda k, x, t: t.mean(1),
    "write `k.exp.....`": lambda k, x, t: t.exp(),
    "only a dpas": lambda k, x, t: k.pin(t, "sg_layout = [1, 1]", operand="a"),
    "unlike": lambda k, x, t: k.pin(t, "sg_layout = [1]"),
    "takes no layout": lambda k, x, t: k.pin(k.load(x, (0, 0), 16), "sg_layout = [1]"),
}


@pytest.mark.parametrize("said", MISUSES)
def test_misuse_says_what_to_write_and_leaves_valid_code(said):
    k = KernelBuilder("k", subgroups=1)
    x = k.buffer("X", (64, 64), "f16")
    with pytest.raises(InputError, match=said):
        MISUSES[said](k, x, k.load(x, (0, 0), (8, 16)))
    assert k.program().kernels


def test_a_call_that_fails_late_takes_back_its_ops_and_names():
    k = KernelBuilder("k", subgroups=1)
    x = k.buffer("X", (64, 64), "f16")
    tile, before = k.load(x, (0, 0), (8, 16), name="taken"), k.mlir()
    with pytest.raises(InputError, match="already taken"):
        k.load(x, (3, 5), (8, 32), mask=True, name="taken")
    with pytest.raises(InputError, match="already taken"):
        k.apply("mod", tile, 3, name="taken")
    assert k.mlir() == before and not hasattr(k, "nothing")


def test_only_a_promise_makes_a_block_of_what_the_call_aligns():
    for aligned in (False, True):
        k = KernelBuilder("k", subgroups=1)
        pitched = k.buffer("X", (64, None), "f16", aligned=aligned)
        fixed, column = k.buffer("Y", (64, 64), "f16", aligned=aligned), k.scalar("n", "i32")
        k.store(k.load(pitched, (0, 0), (8, 16)), fixed, (0, column + 16))
        text = k.mlir()
        assert ("load_nd" in text) == ("store_nd" in text) == aligned


def test_a_scaled_product_is_planned_for_cri():
    k = KernelBuilder("k", subgroups=4, chip="cri")
    shapes = {"A": (64, 1024), "B": (1024, 64), "P": (64, 32), "Q": (32, 64)}
    a, b, p, q = (
        k.load(k.buffer(name, shape, "f8E5M2" if name < "P" else "f8E8M0FNU"), (0, 0), shape)
        for name, shape in shapes.items()
    )
    with pytest.raises(InputError, match="need `scales`"):
        a @ b
    with pytest.raises(InputError, match="a pair of vector<64x32xf8E8M0FNU>"):
        k.dpas(a, b, scales=(q, p))
    product = k.dpas(a, b, k.constant(0, (64, 64), "f32"), scales=(p, q))
    k.store(product, k.buffer("C", (64, 64), "f32"), (0, 0))
    assert k.plan(llvm="main").text  # LLVM 24 cannot load these operands
    (a, b, p, q, _), (*_, c) = ([x.astype("f8") for x in run] for run in verifying.run(k.mlir()))
    assert np.allclose(c, (a * p.repeat(32, 1)) @ (b * q.repeat(32, 0)), atol=1e-3)


def test_loops_are_held_to_their_shape():
    k = KernelBuilder("k", subgroups=1)
    zero = k.constant(0, (8, 16), "f32")
    with pytest.raises(InputError, match="must end with `next`"), k.loop(0, 2, carry=[zero]):
        pass
    with k.loop(0, 2, carry=[zero]) as loop:
        with pytest.raises(InputError, match="the loop carries"):
            loop.next()
        loop.next(zero)
        with pytest.raises(InputError, match="last call"):
            k.transpose(zero)
    with pytest.raises(InputError, match="after its loop"):
        k.transpose(loop.carried[0])
    parses(k.mlir())


def test_branches_are_held_to_their_shape():
    k = KernelBuilder("k", subgroups=1)
    zero, first = k.constant(0, (8, 16), "f32"), k.block_id("x") == 0
    with k.branch(first, carry=[zero]) as branch:
        branch.next(inner := zero + 1)
    before = k.mlir()
    for said, misuse in {
        "after its branch": lambda: branch.next(inner),
        "both of its arms": lambda: branch.next(branch.results[0]),
        "must end with `next`": lambda: zero + 2,
    }.items():
        with pytest.raises(InputError, match=said), branch.otherwise():
            misuse()
        assert k.mlir() == before
    with pytest.raises(InputError, match="entered once"):
        entered(branch)
    with k.repeat() as loop:
        loop.next(again=~first)
    with pytest.raises(InputError, match="directly after"):
        entered(branch.otherwise())
    parses(k.mlir())


def test_a_descriptor_never_has_the_name_of_a_constant():
    k = KernelBuilder("shift", subgroups=1)
    c = k.buffer("c", (64,), "f32")
    k.store(k.load(c, 16, (16,)), c, 0)
    parses(k.mlir())
    assert k.plan().report.kernels[0].status == "optimal"
