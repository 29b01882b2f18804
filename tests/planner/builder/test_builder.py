import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support import needs, verifying
from xeplan.planner import InputError, KernelBuilder
from xeplan.planner.builder.arithmetic import ELEMENTWISE, REDUCTIONS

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
    made += [k.constant(1e-5 if "f" in element else -3, (32, 32), element)]
    made += [k.broadcast(k.reduce(op, tile, 0), (32, 32)) for op in REDUCTIONS]
    for op, (arity, *spellings) in ELEMENTWISE.items():
        made += [k.apply(op, *[tile] * arity)] if spellings["f" not in element] else []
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


MISUSES = {
    "already taken": lambda k, x, t: k.buffer("X", (8,), "f32"),
    "cannot name": lambda k, x, t: k.load(x, (0, 0), (8, 16), name="a = b"),
    "not an element type": lambda k, x, t: k.cast(t, "f32>"),
    "has rank 2": lambda k, x, t: k.load(x, (0,), (8, 16)),
    "expected Index": lambda k, x, t: k.load(x, (0, 1.5), (8, 16)),
    "expected Tile": lambda k, x, t: k.transpose(x),
    "another kernel": lambda k, x, t: KernelBuilder("other", subgroups=1).transpose(t),
    "MxK by KxN": lambda k, x, t: k.dpas(t, t),
    "takes 2 operands": lambda k, x, t: k.apply("add", t),
    "does not apply": lambda k, x, t: k.apply("xor", t, t),
    "cannot be broadcast": lambda k, x, t: k.broadcast(t, (16, 16)),
    "cannot be reduced": lambda k, x, t: k.reduce("add", t, 2),
    "can hold": lambda k, x, t: k.constant(1e9, (8,), "f16"),
    "only a dpas": lambda k, x, t: k.pin(t, "sg_layout = [1, 1]", operand="a"),
    "unlike": lambda k, x, t: k.pin(t, "sg_layout = [1]"),
}


@pytest.mark.parametrize("said", MISUSES)
def test_misuse_is_refused_at_the_call_and_adds_nothing(said):
    k = KernelBuilder("k", subgroups=1)
    x = k.buffer("X", (64, 64), "f16")
    tile, before = k.load(x, (0, 0), (8, 16)), k.mlir()
    with pytest.raises(InputError, match=said):
        MISUSES[said](k, x, tile)
    assert k.mlir() == before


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
