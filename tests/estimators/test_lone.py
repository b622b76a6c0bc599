"""The learners on their own, against dense solutions of the problems that define them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuboost.estimators.entries import as_learner
from gpuboost.estimators.lone_regressors import (
    HistogramTreeRegressor,
    RandomFourierRidgeRegressor,
    WeightedKernelRidgeRegressor,
    WeightedLinearRegressor,
)
from tests.estimators.helpers import LONE, every_learner, problem, uneven_weights
from tests.estimators.test_contract import RELATIVE_WEIGHTS

scaled_or_not = pytest.mark.parametrize("scale_features", [True, False])


def skewed_problem():
    """With an offset, uneven units, and an outlier that a booster's scaling would clip."""
    (X, y), (X_new, _) = problem(), problem(seed=1)
    X[0, 0] = 12
    return X * [1, 2, 0.5] + 3, y + 10, uneven_weights(), X_new * [1, 2, 0.5] + 3


def standardiser(X, weights, scale_features=True):
    mean = np.average(X, axis=0, weights=weights)
    deviation = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights))
    return lambda rows: (rows - mean) / (deviation if scale_features else 1)


@parametrize_with_checks(
    [*LONE, RandomFourierRidgeRegressor()], expected_failed_checks=lambda _: RELATIVE_WEIGHTS
)
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


@scaled_or_not
def test_the_linear_learner_is_ridge_on_standardised_columns(scale_features):
    X, y, weights, X_new = skewed_problem()
    z = standardiser(X, weights, scale_features)
    expected = Ridge(30).fit(z(X), y, weights / weights.mean()).predict(z(X_new))
    model = WeightedLinearRegressor(30, scale_features).fit(X, y, weights)
    np.testing.assert_allclose(model.predict(X_new), expected, rtol=1e-10)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_the_fourier_learner_is_ridge_on_its_features(kernel):
    X, y, weights, X_new = skewed_problem()
    model = RandomFourierRidgeRegressor(2.0, 0.3, 40, 0, kernel=kernel).fit(X, y, weights)
    z, waves = standardiser(X, weights), model.get_model().terms[0].projection[:-1]

    def features(rows):
        return np.sqrt(2 / 40) * np.cos(z(rows) @ waves[:, :-1].T + waves[:, -1])

    expected = Ridge(2.0).fit(features(X), y, weights / weights.mean()).predict(features(X_new))
    np.testing.assert_allclose(model.predict(X_new), expected, atol=1e-3)


@scaled_or_not
@pytest.mark.parametrize(("alpha", "gamma"), [(1, 1), (0.1, 0.05), (1e-6, 2), (100, 50)])
def test_the_kernel_learner_solves_the_dense_system(alpha, gamma, scale_features):
    X, y, weights, X_new = skewed_problem()
    z, system = standardiser(X, weights, scale_features), np.ones((301, 301))
    system[:-1, :-1] = rbf_kernel(z(X), gamma=gamma) + np.diag(alpha * weights.mean() / weights)
    system[-1, -1] = 0
    *coefficients, intercept = np.linalg.solve(system, np.append(y, 0))
    expected = rbf_kernel(z(X_new), z(X), gamma) @ coefficients + intercept
    model = WeightedKernelRidgeRegressor(alpha, gamma, scale_features).fit(X, y, weights)
    np.testing.assert_allclose(model.predict(X_new), expected, atol=1e-4)


def test_the_tree_is_scikit_learns_where_every_value_has_a_bin():
    (X, y), weights = problem(), uneven_weights()
    X = X.round(1)
    expected = DecisionTreeRegressor(max_depth=4, min_samples_leaf=10).fit(X, y, weights)
    model = HistogramTreeRegressor(4).fit(X, y, weights)
    np.testing.assert_allclose(model.predict(X), expected.predict(X), atol=1e-6)


def test_far_from_every_row_the_kernel_learner_predicts_its_intercept():
    model = WeightedKernelRidgeRegressor().fit(problem()[0], np.full(300, 100))
    assert model.predict([[1e3, 1e3, 1e3], [1e200, 0, 0]]) == pytest.approx(100)


@pytest.mark.parametrize("unit", [1, 1e9])
def test_the_kernel_learner_takes_repeated_rows_and_a_tiny_penalty(unit):
    X, y = problem(rows=40)
    X, shifts = np.tile(X * unit, (2, 1)), np.repeat([-1, 1], 40)
    model = WeightedKernelRidgeRegressor(1e-300, 5.0, False).fit(X, np.tile(y, 2) + shifts)
    np.testing.assert_allclose(model.predict(X[:40]), y, atol=0.02)


@every_learner
def test_weights_are_relative_and_a_row_of_weight_zero_is_left_out(learner):
    X, y = problem()
    expected = clone(learner).fit(X[:200], y[:200]).predict(X)
    for rows, weights in (200, 7.5), (300, 3.0 * (np.arange(300) < 200)):
        fitted = clone(learner).fit(X[:rows], y[:rows], weights)
        np.testing.assert_array_equal(fitted.predict(X), expected)


@every_learner
@pytest.mark.parametrize("unit", [2.0**-400, 2.0**400])
def test_units_do_not_matter(learner, unit):
    X, y = problem()
    expected = clone(learner).fit(X, y).predict(X)
    predicted = clone(learner).fit(X / unit, y * unit).predict(X / unit)
    np.testing.assert_allclose(predicted / unit, expected, atol=1e-9)


@every_learner
def test_a_constant_column_is_ignored(learner):
    X, y = problem()
    X[:, 2] = 5
    model = clone(learner).fit(X, y)
    np.testing.assert_array_equal(model.predict(X + np.array([0, 0, 1])), model.predict(X))
    assert model.fit(X[:, 2:], y).predict(X[:, 2:]) == pytest.approx(y.mean(), abs=1e-3)


def test_a_gap_becomes_the_weighted_mean_of_its_column():
    (X, y), weights = problem(), uneven_weights()
    X[:50, 0] = np.nan
    mean = np.average(X[50:, 0], weights=weights[50:])
    model = WeightedKernelRidgeRegressor().fit(X, y, weights)
    np.testing.assert_allclose(model.predict(X), model.predict(np.nan_to_num(X, nan=mean)))


@every_learner
def test_a_frame_is_read_by_name_and_gives_the_same_fit_each_time(learner):
    level = np.random.default_rng(0).integers(60, size=600)
    X = pd.DataFrame({"shop": [f"shop {i}" for i in level], "size": level % 7})
    model = clone(learner).fit(X, level)
    assert model.score(X, level) > 0.9
    assert list(model.feature_names_in_) == ["shop", "size"]
    again = clone(learner).fit(X, level).predict(X[["size", "shop"]])
    np.testing.assert_array_equal(again, model.predict(X))


@every_learner
def test_in_a_pool_it_is_the_built_in_learner(learner):
    assert as_learner(learner) == learner.as_learner()


@every_learner
@pytest.mark.parametrize("value", [-1, "much"])
def test_a_bad_parameter_is_named_and_leaves_the_estimator_unfitted(learner, value):
    for name in learner.get_params().keys() - {"n_jobs"}:
        model = clone(learner).set_params(**{name: value})
        with pytest.raises(ValueError, match=f"{name} must be"):
            model.fit(*problem())
        assert not hasattr(model, "n_features_in_")
