import numba
import numpy as np
import pytest

from gpuboost.cpu.products import multiply


@numba.njit
def product_in_a_wider_matrix(a, b):
    out = np.full((a.shape[1], b.shape[1]), 7, np.float32)
    multiply(a.T, b, out[:, :-1])
    return out


@pytest.mark.parametrize("shape", [(1, 1, 16), (3, 0, 16), (4, 65, 64), (11, 7, 32)], ids=str)
def test_it_is_the_plain_product(shape):
    rng, (m, k, n) = np.random.default_rng(0), shape
    a, b = (rng.integers(-9, 9, (k, width)).astype(np.float32) for width in (m, n + 1))
    expected = np.column_stack([a.T @ b[:, :-1], np.full(m, 7)])
    np.testing.assert_array_equal(product_in_a_wider_matrix(a, b), expected)
