"""Causal flash attention, softmax(mask(Q K^T / sqrt(head))) V, built without MLIR text."""

import sys

from xeplan.planner import KernelBuilder


def causal_attention(tokens=256, head=64, queries=128, keys=64):
    k = KernelBuilder("causal_attention", subgroups=8)
    Q, K, V, Out = (k.buffer(name, (tokens, head), "f16") for name in "QKVO")
    first = k.block_id("x") * queries
    q = k.load(Q, (first, 0), (queries, head))
    rows = first + k.step(queries)
    acc = k.constant(0, (queries, head), "f32")
    top, total = (k.constant(value, (queries,), "f32") for value in (-1e30, 0))
    with k.loop(0, tokens, keys, carry=[acc, top, total]) as loop:
        acc, top, total = loop.carried
        scores = q @ k.load(K, (loop.index, 0), (keys, head)).T * head**-0.5
        scores = k.select(loop.index + k.step(keys) <= rows[:, None], scores, -1e30)
        new_top = k.reduce("max", scores, 1, start=top)
        p, alpha = k.exp(scores - new_top[:, None]), k.exp(top - new_top)
        total = k.reduce("add", p, 1, start=total * alpha)
        v = k.load(V, (loop.index, 0), (keys, head))
        loop.next(k.dpas(p.astype("f16"), v, acc * alpha[:, None]), new_top, total)
    acc, _, total = loop.results
    k.store((acc / total[:, None]).astype("f16"), Out, (first, 0))
    return k


if __name__ == "__main__":
    result = causal_attention().plan()
    sys.stderr.write(result.summary)
    sys.stdout.write(result.mlir())
