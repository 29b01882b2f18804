"""The generated kernels are valid, varied, and compute what their names say."""

import numpy as np
import pytest

from benchmarks.generators.llvm22 import FAMILIES, SUBGROUPS, attention, gemm, generate, tiles
from tests.support.simulator import run, start


@pytest.mark.parametrize("family", FAMILIES)
def test_kernels_run_and_write_finite_values(family):
    for seed in range(2):
        kernel = generate(family, seed)
        before, after = start(kernel.text), run(kernel.text, kernel.level)
        assert all(np.isfinite(buffer).all() for buffer in after)
        assert not all(map(np.array_equal, before, after))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_seed_fixes_the_kernel_and_seeds_differ(family):
    kernels = [generate(family, seed) for seed in range(20)]
    assert kernels == [generate(family, seed) for seed in range(20)]
    assert len({kernel.text for kernel in kernels}) >= 8
    for kernel in kernels:
        assert "#xegpu.layout" not in kernel.text
        assert f"array<i32: {16 * kernel.subgroups}, 1, 1>" in kernel.text


def test_sizes_are_not_all_powers_of_two():
    kernels = [generate("gemm", seed) for seed in range(100)]
    assert {kernel.subgroups for kernel in kernels} == set(SUBGROUPS)
    for rows in (48, 96, 192):
        assert any(f"vector<{rows}x" in kernel.text for kernel in kernels)


def test_gemm_is_a_matrix_product():
    text = gemm(48, 32, 16, 6, transpose_b=True, epilogue=("bias", "relu")).text
    a, b, bias, c = (buffer.astype("f8") for buffer in run(text))
    expected = np.maximum(a[48:] @ b[32:].T + bias[0, 32:], 0)
    np.testing.assert_allclose(c[48:, 32:], expected, atol=1e-4)


def test_each_subgroup_of_a_subgroup_gemm_has_its_own_rows():
    a, b, c = run(gemm(8, 64, 32, 4, element="i8", level="subgroup").text, "subgroup")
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
