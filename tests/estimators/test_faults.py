"""Inputs on which boosters are known to go wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_digits

from tests.estimators.helpers import (
    MIXED,
    both_engines,
    classifier,
    every_pool,
    problem,
    regressor,
)


@pytest.mark.parametrize(
    ("objective", "factor"), [("quantile", 1e5), ("pseudo_huber", 3), ("squared_error", 1e-9)]
)
def test_a_target_in_other_units_is_fitted_well_by_default(objective, factor):
    X, y = problem()
    model = regressor(objective=objective, num_iterations=100, learning_rate=0.1)
    assert model.fit(X, y * factor).score(X, y * factor) > 0.95


@pytest.mark.parametrize("objective", ["pseudo_huber", "quantile"])
def test_one_wild_target_does_not_move_a_robust_loss(objective):
    X, y = problem()
    y[0] = 1e6
    model = regressor(objective=objective, num_iterations=40, **MIXED).fit(X, y)
    assert abs(model.base_score_) < 0.3
    assert model.score(*problem(seed=1)) > 0.9


def test_ten_classes_do_not_diverge_at_a_learning_rate_of_one():
    X, y = (part[:600] for part in load_digits(return_X_y=True))
    model = classifier(max_max_depth=2, learning_rate=1, num_iterations=15).fit(X, y)
    losses = model.history_["training_loss"]
    assert max(losses) == losses[0]
    assert losses[-1] < 0.01


def test_separable_classes_never_get_a_probability_of_zero():
    X, _ = problem()
    model = classifier(num_iterations=600, p_tree=1).fit(X, X[:, 0] > 0)
    assert 0 < model.predict_proba(X).min() < 1e-10


@every_pool
def test_one_gap_costs_nothing(pool):
    X, y = problem()
    expected = regressor(**pool).fit(X, y).score(X, y)
    X[0, 0] = np.nan
    assert regressor(**pool).fit(X, y).score(X, y) == pytest.approx(expected, abs=0.01)


@both_engines
def test_trees_learn_from_where_the_gaps_are(engine):
    X, y = np.tile([1, np.nan], 50)[:, None], np.tile([0, 10], 50)
    model = regressor(p_tree=1, tree_engine=engine).fit(X, y)
    assert model.predict([[1], [np.nan]]) == pytest.approx([0, 10], abs=0.1)


@both_engines
@pytest.mark.parametrize("sign", [1, -1])
def test_a_gap_first_seen_in_predict_goes_with_the_larger_side(engine, sign):
    x = np.arange(1, 101)
    model = regressor(p_tree=1, tree_engine=engine).fit(sign * x[:, None], 10 * (x > 10))
    assert model.predict([[np.nan]]) == pytest.approx([10], abs=0.1)


@both_engines
def test_trees_tell_apart_values_that_float32_would_not(engine):
    X, y = 1.7e9 + np.arange(100)[:, None], np.arange(100) >= 50
    assert regressor(p_tree=1, tree_engine=engine).fit(X, y).score(X, y) > 0.999


def test_one_wild_value_does_not_decide_the_kernels_distances():
    X, y = problem()
    X[0, 0] = 1e9
    assert regressor(p_tree=0).fit(X, y).score(*problem(seed=1)) > 0.9


@every_pool
def test_a_column_that_was_constant_is_ignored(pool):
    X, y = problem()
    X[:, 2] = 5
    model = regressor(**pool).fit(X, y)
    assert_array_equal(model.predict(X + np.array([0, 0, 1])), model.predict(X))


def test_the_default_kernel_suits_thirty_columns():
    X, y = load_breast_cancer(return_X_y=True)
    assert classifier(p_tree=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.94


def test_a_metric_that_writes_to_its_arguments_cannot_spoil_the_fit():
    def vandal(y, raw):
        raw -= y
        y[:] = 0
        return 0

    X, y = problem()
    model = regressor().fit(X, y, eval_set=(X, y), eval_metric=vandal)
    assert model.history_["validation_loss"] == pytest.approx(model.history_["training_loss"])
    assert_allclose(model.predict(X), regressor().fit(*problem()).predict(X), atol=1e-6)


def test_a_callback_can_predict_with_the_model_so_far():
    (X, y), seen = problem(), []
    model = regressor(**MIXED)
    model.fit(X, y, callbacks=[lambda state: seen.append(state["estimator"].predict(X))])
    assert_allclose(seen, list(model.staged_predict(X)), atol=1e-9)


def test_set_params_leaves_a_fitted_model_as_it_is():
    X, y = problem()
    model = regressor().fit(X, y)
    before = model.predict(X)
    model.set_params(verbose=False, learning_rate=1, objective="quantile", p_tree=0)
    assert_array_equal(model.predict(X), before)
