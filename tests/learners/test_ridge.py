"""The blocked ridge solver and the Fourier features, against dense solutions."""

import numpy as np
import pytest
from scipy.optimize import lsq_linear
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from gpuboost import SnapBoostRegressor
from gpuboost.cpu.backend import CpuBackend
from gpuboost.learners.linear.ridge import Design, fit_ridge, ridge_scores
from gpuboost.learners.step import NewtonStep, draw_rows


def problem(n_rows, n_outputs, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6)) @ rng.normal(size=(6, 6))
    response = rng.normal(size=(n_outputs, 6)) @ X.T + rng.normal(size=(n_outputs, n_rows)) + 3
    h = rng.uniform(0.01, 1, response.shape)
    return X, -response * h, h


def solve(X, step, dtype=np.float64, signs=None):
    features = np.vstack([X.T, np.ones(len(X))]).astype(dtype)
    design = Design(len(features), 128, dtype, lambda rows: features[:, rows])
    with CpuBackend() as backend:
        coefficients = fit_ridge(backend, design, step, 5.0, signs)
        return coefficients, ridge_scores(
            backend, design, coefficients, [slice(0, 7), slice(7, len(X))]
        )


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-3)])
@pytest.mark.parametrize(("n_rows", "n_drawn"), [(30, 30), (1025, 1025), (7001, 3000)])
def test_ridge_matches_scikit_learn(n_rows, n_drawn, dtype, tolerance):
    X, g, h = problem(n_rows, 3)
    rows = draw_rows(np, n_rows, n_drawn, 3, np.random.default_rng(0))
    _, scores = solve(X, NewtonStep(g, h, rows), dtype)
    for k, own in enumerate(rows):
        weights = h[k, own] / h[k, own].mean()
        expected = Ridge(5.0).fit(X[own], -g[k, own] / h[k, own], weights).predict(X)
        np.testing.assert_allclose(scores[k], expected, atol=tolerance * expected.std())


@pytest.mark.parametrize("unit", [2.0**-200, 2.0**200])
def test_float32_products_do_not_limit_the_units(unit):
    X, g, h = problem(100, 1)
    _, scaled = solve(X, NewtonStep(g * unit, h, None), np.float32)
    np.testing.assert_array_equal(scaled, unit * solve(X, NewtonStep(g, h, None), np.float32)[1])


@pytest.mark.parametrize("seed", range(20))
def test_signs_give_the_bounded_least_squares_solution(seed):
    X, g, h = problem(200, 1, seed)
    signs = np.append(np.random.default_rng(seed).choice([-1, 1, 1, 0], 6), 0)
    coefficients, _ = solve(X, NewtonStep(g, h, None), signs=signs)

    roots = np.sqrt(h[0] / h.mean())
    rows = np.vstack([np.c_[X, np.ones(200)] * roots[:, None], np.sqrt(5) * np.eye(6, 7)])
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    expected = lsq_linear(rows, np.append(-g / h * roots, np.zeros(6)), bounds, method="bvls")
    np.testing.assert_allclose(coefficients[0], expected.x, atol=1e-8)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_many_fourier_features_approach_kernel_ridge(kernel):
    X = np.random.default_rng(0).uniform(-1, 1, (150, 2))
    y = np.sin(4 * X[:, 0]) * X[:, 1]
    y -= y.mean()
    model = SnapBoostRegressor(num_iterations=1, learning_rate=1, p_tree=0, random_state=0)
    model.set_params(kernel_types=[kernel], gamma=0.5, alpha=2.0, n_components=3000)
    z = (X - X.mean(axis=0)) / X.std(axis=0)

    def distance(gamma):
        exact = KernelRidge(2.0, kernel=kernel, gamma=gamma).fit(z, y).predict(z)
        return np.std(model.predict(X) - exact) / exact.std()

    model.fit(X, y)
    assert distance(0.5) < min(0.2, distance(0.25), distance(1.0))


@pytest.mark.parametrize("n_drawn", [1, 30, 51, 99])
def test_drawn_rows_are_distinct_and_equally_likely(n_drawn):
    rows = draw_rows(np, 100, n_drawn, 5000, np.random.default_rng(0))
    assert rows.shape == (5000, n_drawn)
    assert (np.diff(np.sort(rows)) > 0).all()
    np.testing.assert_allclose(np.bincount(rows.ravel()) / 5000, n_drawn / 100, atol=0.03)
