"""Kernels of language models, rebuilt with the builder, against the text of the originals."""

import inspect
import runpy
from pathlib import Path

import numpy as np
import pytest

from tests.support import verifying
from xeplan.planner import KernelBuilder

ROOT = Path(__file__).parents[3]


def gqa_decode():
    k = KernelBuilder("gqa_decode", subgroups=8)
    rows = {"Q": 8, "K": 512, "V": 512, "O": 8}
    Q, K, V, Out = (k.buffer(name, (count, 128), "f16") for name, count in rows.items())
    q = k.load(Q, (0, 0), (8, 128))
    acc = k.constant(0, (8, 128), "f32")
    top, total = (k.constant(value, (8,), "f32") for value in (-1e30, 0))
    with k.loop(0, 512, 128, carry=[acc, top, total]) as loop:
        acc, top, total = loop.carried
        scores = q @ k.load(K, (loop.index, 0), (128, 128)).T * 0.088388
        new_top = k.reduce("max", scores, 1, start=top)
        p, alpha = k.exp(scores - new_top[:, None]), k.exp(top - new_top)
        total = k.reduce("add", p, 1, start=total * alpha)
        v = k.load(V, (loop.index, 0), (128, 128))
        loop.next(k.dpas(p.astype("f16"), v, acc * alpha[:, None]), new_top, total)
    acc, _, total = loop.results
    k.store((acc / total[:, None]).astype("f16"), Out, (0, 0))
    return k


def rope_half():
    k = KernelBuilder("rope_half", subgroups=8)
    X = k.buffer("X", (128, 128), "f16")
    tables = [k.buffer(name, (128, 64), "f32") for name in ("Cos", "Sin")]
    m = k.block_id("x") * 64
    lo, hi = (k.load(X, (m, column), (64, 64)).astype("f32") for column in (0, 64))
    cos, sin = (k.load(table, (m, 0), (64, 64)) for table in tables)
    k.store((lo * cos - hi * sin).astype("f16"), X, (m, 0))
    k.store((lo * sin + hi * cos).astype("f16"), X, (m, 64))
    return k


def embedding():
    k = KernelBuilder("embedding", subgroups=8)
    table, ids = k.buffer("Table", (64, 1024), "f16"), k.buffer("Ids", (16,), "i32")
    out = k.buffer("Out", (16, 1024), "f16")
    with k.loop(0, 4) as loop:
        token = k.block_id("x") * 4 + loop.index
        k.store(k.load(table, (ids[token], 0), (1, 1024)) * 32, out, (token, 0))
    return k


causal_attention = runpy.run_path(str(ROOT / "examples/build_attention.py"))["causal_attention"]
swiglu_gemm = runpy.run_path(str(ROOT / "examples/build_swiglu.py"))["swiglu_gemm"]
# With a workgroup of the grid that each is written for.
KERNELS = {
    causal_attention: (1, 0, 0),
    gqa_decode: (0, 0, 0),
    swiglu_gemm: (0, 1, 0),
    rope_half: (1, 0, 0),
    embedding: (1, 0, 0),
}
each_kernel = pytest.mark.parametrize("build", KERNELS, ids=lambda build: build.__name__)


def original(build):
    return (ROOT / f"tests/kernels/llm/{build.__name__}.mlir").read_text()


@each_kernel
def test_it_is_short_and_computes_the_very_same_bits(build):
    assert len(inspect.getsourcelines(build)[0]) <= 40
    before, wanted = verifying.run(original(build), KERNELS[build])
    _, got = verifying.run(build().mlir(), KERNELS[build])
    assert not all(map(np.array_equal, before, wanted))
    assert all(np.array_equal(ours, theirs) for ours, theirs in zip(got, wanted, strict=True))


@each_kernel
def test_its_plan_lowers_and_computes_what_the_original_does(build):
    found = verifying.verdict(build().plan().mlir(), original(build))
    assert found.verdict == "right", found.detail
