"""`predict_interval`, on data whose noise is known."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import RepeatedKFold

import gpuboost


def regressor(**parameters):
    quick = {"num_iterations": 35, "learning_rate": 0.2, "random_state": 0, "verbose": False}
    return gpuboost.GPUBoostRegressor(**quick | parameters)


def uneven_noise(rows, seed=0):
    """The noise is skewed, and five times as large where x1 is positive."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, 10 + X[:, 0] + np.where(X[:, 1] > 0, 2.5, 0.5) * rng.exponential(size=rows)


X, y = uneven_noise(6000)
X_new, y_new = uneven_noise(20_000, seed=1)


@pytest.fixture(scope="module")
def model():
    return regressor().fit(X, y)


def is_covered(model, coverage=0.9):
    low, high = model.predict_interval(X_new, coverage).T
    return (low <= y_new) & (y_new <= high)


@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.95])
def test_each_side_misses_its_share(model, coverage):
    low, high = model.predict_interval(X_new, coverage).T
    misses = [(y_new < low).mean(), (y_new > high).mean()]
    assert misses == pytest.approx([(1 - coverage) / 2] * 2, abs=0.025)


def test_intervals_are_wider_where_errors_are_larger(model):
    widths, is_noisy = np.diff(model.predict_interval(X_new))[:, 0], X_new[:, 1] > 0
    assert 3.5 < widths[is_noisy].mean() / widths[~is_noisy].mean() < 6
    assert [is_covered(model)[rows].mean() for rows in (is_noisy, ~is_noisy)] == pytest.approx(
        [0.9, 0.9], abs=0.05
    )


@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        ({"n_bags": 1}, {}),
        ({}, {"eval_set": uneven_noise(2000, seed=2)}),
        ({}, {"groups": np.arange(6000) // 10}),
        ({"objective": "gamma"}, {}),
        ({"objective": "quantile", "objective_parameter": 0.9}, {}),
        ({"objective": "quantile", "objective_parameter": [0.2, 0.6]}, {}),
    ],
)
def test_every_kind_of_fit_is_calibrated(parameters, arguments):
    assert is_covered(regressor(**parameters).fit(X, y, **arguments)).mean() == pytest.approx(
        0.9, abs=0.03
    )


def test_coverage_is_a_share_of_the_weight():
    rng = np.random.default_rng(0)
    is_wild = rng.random(6000) < 0.5
    spoilt, weights = y + 30 * is_wild * rng.normal(size=6000), np.where(is_wild, 1e-6, 1)
    assert is_covered(regressor().fit(X, spoilt, weights)).mean() == pytest.approx(0.9, abs=0.04)


def test_units_and_threads_do_not_matter(model):
    other = regressor(n_jobs=3).fit(X, y * 2.0**-40)
    assert_allclose(other.predict_interval(X_new) * 2.0**40, model.predict_interval(X_new), 1e-6)


def test_a_constant_target_has_no_width():
    assert_allclose(regressor().fit(X, np.full(6000, 3.0)).predict_interval(X[:5]), 3)


def test_counts_are_not_negative():
    counts = np.random.default_rng(0).poisson(np.exp(X[:, 0] - 1))
    assert regressor(objective="poisson").fit(X, counts).predict_interval(X_new).min() == 0


def test_intervals_are_saved(model, tmp_path):
    model.save(tmp_path / "model.zip")
    for loaded in gpuboost.load(tmp_path / "model.zip"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(loaded.predict_interval(X_new), model.predict_interval(X_new))


def test_what_cannot_be_vouched_for_is_refused(model):
    with pytest.raises(NotFittedError):
        regressor().predict_interval(X)
    with pytest.raises(ValueError, match="coverage must be a number in"):
        model.predict_interval(X, 90)
    few = regressor().fit(X[:39], y[:39])
    assert few.predict_interval(X[:1], 0.95).shape == (1, 2)
    with pytest.raises(ValueError, match=r"at most 0\.9[45]"):
        few.predict_interval(X[:1], 0.96)
    with pytest.raises(ValueError, match="no rows could be held out"):
        regressor().fit(X[:1], y[:1]).predict_interval(X)


def test_compacting_keeps_them_only_if_predictions_stay(model):
    assert_array_equal(model.compact().predict_interval(X), model.predict_interval(X))
    assert model.get_model().keep(range(3)).intervals is None


def test_a_row_that_is_held_out_many_times_counts_once():
    model = regressor(cv=RepeatedKFold(n_splits=3, n_repeats=3), num_iterations=3)
    assert len(model.fit(X[:300], y[:300]).get_model().intervals.levels) == 300


def test_a_few_wild_targets_do_not_decide_the_widths():
    model = regressor(objective="pseudo_huber").fit(X, np.where(np.arange(6000) % 200, y, 9999))
    widths, is_noisy = np.diff(model.predict_interval(X_new))[:, 0], X_new[:, 1] > 0
    assert np.median(widths[is_noisy]) > 3 * np.median(widths[~is_noisy])


def test_a_mean_that_spans_orders_of_magnitude_is_covered_at_both_ends():
    rng = np.random.default_rng(0)
    amounts, new = (np.exp(3 * rows[:, 0]) * rng.gamma(10, 0.1, len(rows)) for rows in (X, X_new))
    low, high = (
        regressor(objective="gamma", num_iterations=60).fit(X, amounts).predict_interval(X_new).T
    )
    for rows in X_new[:, 0] < -1, X_new[:, 0] > 1:
        assert ((low <= new) & (new <= high))[rows].mean() == pytest.approx(0.9, abs=0.06)
        assert np.median(high[rows] / new[rows]) < 2
