"""SwiGLU, silu(X Wg^T) * (X Wu^T), built without MLIR text. Weights are stored [out, in]."""

import sys

from xeplan.planner import KernelBuilder


def swiglu_gemm(size=256, rows=256, columns=128, depth=32):
    k = KernelBuilder("swiglu_gemm", subgroups=32)
    X, Wg, Wu, Y = (k.buffer(name, (size, size), "bf16") for name in ("X", "Wg", "Wu", "Y"))
    m, n = k.block_id("x") * rows, k.block_id("y") * columns
    zero = k.constant(0, (rows, columns), "f32")
    with k.loop(0, size, depth, carry=[zero, zero]) as loop:
        tiles = []
        for buffer, first, height in ((X, m, rows), (Wg, n, columns), (Wu, n, columns)):
            tiles.append(k.load(buffer, (first, loop.index), (height, depth)))
            k.prefetch(buffer, (first, loop.index + 2 * depth), (height, depth))
        (x, wg, wu), (gate, up) = tiles, loop.carried
        loop.next(k.dpas(x, wg.T, gate), k.dpas(x, wu.T, up))
    gate, up = loop.results
    k.store((gate / (1 + k.exp(-gate)) * up).astype("bf16"), Y, (m, n))
    return k


if __name__ == "__main__":
    result = swiglu_gemm().plan()
    sys.stderr.write(result.summary)
    sys.stdout.write(result.mlir())
