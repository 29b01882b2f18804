"""Build relu(A @ B) without MLIR text, plan it, and print the planned kernel."""

import sys

from xeplan.planner import KernelBuilder


def gemm_relu(size: int = 256, tile: int = 128, step: int = 32) -> KernelBuilder:
    k = KernelBuilder("gemm_relu", subgroups=8)
    a = k.buffer("A", (size, size), "f16")
    b = k.buffer("B", (size, size), "f16")
    c = k.buffer("C", (size, size), "f16")
    row, column = k.block_id("x") * tile, k.block_id("y") * tile
    zero = k.constant(0, (tile, tile), "f32", name="zero")
    with k.loop(0, size, step, carry=[zero]) as loop:
        left = k.load(a, (row, loop.index), (tile, step), name="left")
        right = k.load(b, (loop.index, column), (step, tile), name="right")
        product = k.dpas(left, right, loop.carried[0], name="product")
        loop.next(product)
    k.store(k.maximum(loop.results[0], 0).astype("f16"), c, (row, column))
    k.pin(product, "sg_layout = [4, 2]")
    return k


if __name__ == "__main__":
    result = gemm_relu().plan()
    sys.stderr.write(result.summary)
    sys.stdout.write(result.mlir())
