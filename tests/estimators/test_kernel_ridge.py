"""Exact kernel ridge as a learner of the boosting loop."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuboost.cpu.backend import CpuBackend
from gpuboost.estimators.kernel_ridge import (
    SnapBoostKernelRidgeClassifier,
    SnapBoostKernelRidgeRegressor,
)
from gpuboost.estimators.lone_regressors import WeightedKernelRidgeRegressor
from gpuboost.learners.linear import kernel_ridge
from gpuboost.learners.linear.kernel import MAX_ROWS, KernelLearner
from gpuboost.learners.step import NewtonStep, draw_rows
from tests.estimators.helpers import QUICK, every_task, problem, raw_scores
from tests.estimators.test_contract import RELATIVE_WEIGHTS


def booster(task="regression", **parameters):
    kind = SnapBoostKernelRidgeRegressor if task == "regression" else SnapBoostKernelRidgeClassifier
    return kind(**QUICK | {"p_tree": 0, "num_iterations": 8} | parameters)


@parametrize_with_checks(
    [booster(p_tree=0.5), booster("binary", p_tree=0.5)],
    expected_failed_checks=lambda _: RELATIVE_WEIGHTS,
)
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_drawn", [400, 150, 1])
@pytest.mark.parametrize("alpha", [1, 1e-5])
def test_each_output_solves_its_own_dense_system(alpha, n_drawn):
    rng = np.random.default_rng(0)
    z, h = rng.standard_normal((400, 5)), rng.uniform(0, 1, (4, 400)) ** 4
    response = np.stack([np.sin(z[:, 0]), 1e6 * z[:, 1], np.full(400, 3), np.zeros(400)])
    drawn = draw_rows(np, 400, n_drawn, 4, rng)
    with CpuBackend(1) as backend:
        kernel = kernel_ridge.kernel_matrix(backend, z, 0.2)
        step = NewtonStep(-h * response, h, drawn)
        coefficients, fitted = kernel_ridge.fit_kernel_ridge(backend, kernel, step, alpha)

    basis = np.column_stack([rbf_kernel(z, gamma=0.2), np.ones(400)])
    for k, rows in enumerate(drawn):
        system = np.vstack([basis[rows][:, [*rows, 400]], np.append(np.ones(n_drawn), 0)])
        system += np.diag(np.append(alpha * h[k, rows].mean() / h[k, rows], 0))
        expected = basis[:, [*rows, 400]] @ np.linalg.solve(system, np.append(response[k, rows], 0))
        for found in fitted[k], basis @ coefficients[k]:
            np.testing.assert_allclose(found, expected, atol=1e-4 * abs(response[k]).max())


@every_task
def test_a_round_takes_a_few_passes_over_one_kernel_matrix(monkeypatch, task):
    kernels, times_kernel = [], kernel_ridge._times_kernel

    def counted(backend, kernel, vectors):
        kernels.append(kernel)
        return times_kernel(backend, kernel, vectors)

    monkeypatch.setattr(kernel_ridge, "_times_kernel", counted)
    booster(task).fit(*problem(task, rows=1000))
    assert all(kernel is kernels[0] for kernel in kernels)
    assert len(kernels) <= 8 * 10


@every_task
@pytest.mark.parametrize("subsample", [1, 0.5])
def test_predictions_are_the_scores_that_training_saw(task, subsample):
    (X, y), (X_valid, y_valid), seen = problem(task), problem(task, seed=1), []
    X[::9, 0] = np.nan
    model = booster(task, p_tree=0.3, subsample=subsample)
    model.fit(X, y, eval_set=(X_valid, y_valid), eval_metric=lambda y, raw: seen.append(raw) or 0)
    for rows, scores in zip([X, X_valid], seen[-2:], strict=True):
        np.testing.assert_allclose(raw_scores(model, rows), scores, atol=1e-9)
    np.testing.assert_array_equal(
        list(model.staged_predict(X))[-1].round(6), model.predict(X).round(6)
    )
    assert model.score(X_valid, y_valid) > 0.7


def test_the_pool_is_a_tree_for_each_depth_and_then_the_kernel():
    model = SnapBoostKernelRidgeRegressor(num_iterations=1).fit(*problem())
    assert model.probabilities_ == pytest.approx([0.3, 0.3, 0.3, 0.1])
    assert model.base_learners_[-1] == KernelLearner("scale", 1.0, scale_features=True)


@pytest.mark.parametrize("name", ["alpha", "gamma", "p_tree", "min_max_depth"])
def test_a_bad_parameter_is_named(name):
    with pytest.raises(ValueError, match=f"{name} must be"):
        booster(**{name: -1}).fit(*problem())


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_threads_and_validation_rows_do_not_change_the_model(task):
    X, y = problem(task, rows=2100)
    one = booster(task, num_iterations=2).fit(X, y)
    three = booster(task, num_iterations=2, n_jobs=3).fit(X, y, eval_set=(X[:50], y[:50]))
    np.testing.assert_array_equal(raw_scores(one, X), raw_scores(three, X))


@pytest.mark.parametrize("unit", [2.0**-300, 2.0**300])
def test_units_do_not_matter(unit):
    X, y = problem()
    predicted = booster().fit(X / unit, y * unit).predict(X / unit)
    np.testing.assert_allclose(predicted / unit, booster().fit(X, y).predict(X), atol=1e-9)


def test_neither_an_outlier_nor_a_constant_column_decides_a_distance():
    (X, y), (X_test, y_test) = problem(), problem(seed=1)
    X[0, 0], X[:, 2] = 1e9, 0
    assert booster(learning_rate=1).fit(X, y).score(X_test, y_test) > 0.9


def test_the_default_gamma_suits_many_columns():
    X, y = load_breast_cancer(return_X_y=True)
    assert booster("binary").fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93


def test_the_model_and_its_pickle_keep_the_training_rows_once():
    X = np.random.default_rng(0).standard_normal((200, 200))
    model = booster().fit(X, X[:, 0])
    expected, pickled = model.predict(X), pickle.dumps(model)
    assert X.nbytes < len(pickled) < 2 * X.nbytes
    loaded = pickle.loads(pickled)
    assert len(loaded.get_model().merged_terms) == 1
    np.testing.assert_array_equal(loaded.predict(X), expected)


def test_too_long_a_table_is_refused_before_any_round_whatever_the_draws():
    (X, y), rounds = problem(rows=MAX_ROWS + 1), []
    with pytest.raises(ValueError, match=r"20,001.*SnapBoostRegressor or SnapBoostClassifier"):
        booster(p_tree=0.999999).fit(X, y, callbacks=[rounds.append])
    assert not rounds
    with pytest.raises(ValueError, match="RandomFourierRidgeRegressor"):
        WeightedKernelRidgeRegressor().fit(X, y)
    assert booster(p_tree=1).fit(X, y).n_iter_ == 8


def test_validation_rows_do_not_count_towards_the_limit():
    X, y = problem(rows=MAX_ROWS + 101)
    assert booster().fit(X[:100], y[:100], eval_set=(X[100:], y[100:])).n_iter_ == 8
