"""The generated kernels are valid, varied, and compute what their names say."""

import random

import networkx as nx
import numpy as np
import pytest

from benchmarks import generators
from benchmarks.generators import FAMILIES, generate, llvm22
from benchmarks.generators.llvm22 import SUBGROUPS, attention, gemm, tiles
from benchmarks.generators.order import shuffled
from tests.support import files, verifying
from xeplan.planner import parse

SEEDS = range(4)


def run(text):
    return verifying.run(text)[1]


@pytest.fixture(scope="module")
def sample():
    """Some kernels of each family for LLVM 24, as xeplan reads them."""
    return {
        (family, seed): parse(generators.kernel(family, seed)).kernels[0]
        for family in FAMILIES
        for seed in SEEDS
    }


@pytest.mark.parametrize("family", FAMILIES)
def test_a_seed_fixes_the_kernel_and_seeds_differ(family):
    texts = [generators.kernel(family, seed) for seed in range(10)]
    assert texts == [generators.kernel(family, seed) for seed in range(10)]
    assert len(set(texts)) == len(texts)


def test_kernels_have_a_launch_and_no_layouts(sample):
    for key, read in sample.items():
        assert read.threads == 16 * generate(*key).subgroups
        assert not any(op.layouts() for op in read.ops)
    assert {read.threads // 16 for read in sample.values()} >= {1, 2, 3, 4, 6, 8, 12, 16, 24, 32}


def test_kernels_use_every_op_of_the_language_model_kernels(sample):
    names = set(files.names("llm")) - {"llm/cumsum", "llm/splitk_atomic"}  # scan and atomic_rmw
    models = (parse(files.kernel(name)).kernels[0] for name in names)
    wanted = {op.name for read in models for op in read.ops}
    used = {op.name for read in sample.values() for op in read.ops}
    assert "xegpu.dpas" in wanted and not wanted - used


def test_every_computed_value_reaches_memory(sample):
    for key, read in sample.items():
        sinks = [op for op in read.ops if ".store" in op.name or ".prefetch" in op.name]
        sinks += [outer for op in sinks for outer in op.ancestors()]
        live = set().union(*(nx.ancestors(read.graph, op) for op in sinks))
        assert not [op for op in read.ops if op.results and op not in {*live, *sinks}], key


def test_shuffling_keeps_operands_writes_and_regions_in_order():
    lines = [
        "%a = xegpu.load_nd %t[0, 0]",
        "%b = xegpu.load_nd %t[0, 16]",
        "xegpu.store_nd %b, %t[0, 0]",
        "%c = xegpu.load_nd %t[0, 0]",
        "scf.if %flag {",
        "%d = math.exp %a",
        "%e = math.exp %d",
        "}",
    ]
    orders = {tuple(shuffled(lines, random.Random(seed))) for seed in range(20)}
    assert orders == {tuple(lines), (lines[1], lines[0], *lines[2:])}


@pytest.mark.parametrize("family", llvm22.FAMILIES)
def test_kernels_for_22_run_and_write_finite_values(family):
    for seed in range(2):
        kernel = llvm22.generate(family, seed)
        before, after = verifying.run(kernel.text, level=kernel.level)
        assert all(np.isfinite(buffer).all() for buffer in after)
        assert not all(map(np.array_equal, before, after))


@pytest.mark.parametrize("family", llvm22.FAMILIES)
def test_a_seed_fixes_a_kernel_for_22_and_seeds_differ(family):
    kernels = [llvm22.generate(family, seed) for seed in range(20)]
    assert kernels == [llvm22.generate(family, seed) for seed in range(20)]
    assert len({kernel.text for kernel in kernels}) >= 8
    for kernel in kernels:
        assert "#xegpu.layout" not in kernel.text
        assert f"array<i32: {16 * kernel.subgroups}, 1, 1>" in kernel.text


def test_sizes_are_not_all_powers_of_two():
    kernels = [llvm22.generate("gemm", seed) for seed in range(100)]
    assert {kernel.subgroups for kernel in kernels} == set(SUBGROUPS)
    for rows in (48, 96, 192):
        assert any(f"vector<{rows}x" in kernel.text for kernel in kernels)


def test_gemm_is_a_matrix_product():
    text = gemm(48, 32, 16, 6, transpose_b=True, epilogue=("bias", "relu")).text
    a, b, bias, c = (buffer.astype("f8") for buffer in run(text))
    expected = np.maximum(a[48:] @ b[32:].T + bias[0, 32:], 0)
    np.testing.assert_allclose(c[48:, 32:], expected, atol=1e-4)


def test_each_subgroup_of_a_subgroup_gemm_has_its_own_rows():
    a, b, c = run(gemm(8, 64, 32, 4, element="i8", level="subgroup").text)
    np.testing.assert_array_equal(c[8:, 64:], a[8:].astype("i4") @ b[:, 64:].astype("i4"))


def test_attention_is_a_softmax_between_two_products():
    q, keys, values, out = (b.astype("f8") for b in run(attention(16, 32, 2, steps=3).text))
    weights = np.exp(q[16:, :32] @ keys.T)
    expected = weights / weights.sum(1, keepdims=True) @ values
    np.testing.assert_allclose(out[16:, :32], expected, atol=2e-3)


def test_layer_norm_standardises_rows():
    x, gamma, y = run(tiles.layer_norm(8, 48, 1).text)
    x = x[8:, 48:]
    expected = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * gamma[0, :48]
    np.testing.assert_allclose(y[8:, 48:], expected, atol=1e-3)
