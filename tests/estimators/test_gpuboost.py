"""The GPUBoost estimators: their pool, their members and their defaults."""

import io
import pickle
import sys
import time
from itertools import count

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuboost import GPUBoostClassifier, GPUBoostRegressor, WeightedLinearRegressor, losses
from gpuboost.engine.selection import BLEND_ROUND
from gpuboost.estimators import progress
from gpuboost.model.terms import MLP, simple_terms
from tests.estimators.helpers import every_task, problem, raw_scores, uneven_weights
from tests.estimators.test_contract import RELATIVE_WEIGHTS

# Long enough for every learner to have a turn.
QUICK = {"num_iterations": 45, "n_bags": 2, "random_state": 0, "n_jobs": 1}
PLAIN = ["shallow_trees", "deep_trees"]


def booster(task="regression", **parameters):
    return (GPUBoostRegressor if task == "regression" else GPUBoostClassifier)(**QUICK | parameters)


def error_on_new_rows(X, y, **parameters):
    half = len(X) // 2
    model = booster(**{"num_iterations": 150} | parameters).fit(X[:half], y[:half])
    return root_mean_squared_error(y[half:], model.predict(X[half:]))


@parametrize_with_checks(
    [booster(task, num_iterations=22, learning_rate=0.3) for task in ("regression", "binary")],
    expected_failed_checks=lambda _: RELATIVE_WEIGHTS,
)
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


def test_the_defaults_beat_a_plain_booster():
    X, y = make_friedman1(1600, noise=1, random_state=0)
    ours, plain = (
        root_mean_squared_error(y[800:], model.fit(X[:800], y[:800]).predict(X[800:]))
        for model in (GPUBoostRegressor(random_state=0), HistGradientBoostingRegressor())
    )
    assert ours < 0.87 * plain


@pytest.mark.parametrize(
    ("family", "share", "signal"),
    [
        ("pair_trees", 0.8, lambda X: X[:, 0] > X[:, 1]),
        ("linear_leaves", 0.95, lambda X: np.abs(X[:, 0]) + X[:, 1:].sum(axis=1)),
        ("network", 0.6, lambda X: np.abs(X.sum(axis=1))),
    ],
)
def test_a_family_helps_where_it_should(family, share, signal):
    X = np.random.default_rng(0).standard_normal((2000, 4))
    y = 1.0 * signal(X)
    with_it = error_on_new_rows(X, y, learners=[*PLAIN, family])
    assert with_it < share * error_on_new_rows(X, y, learners=PLAIN)


def test_the_learner_that_gains_is_chosen_most():
    X = np.random.default_rng(0).standard_normal((500, 30))
    model = booster(learners=["shallow_trees", Ridge()], num_iterations=60).fit(X, X.sum(axis=1))
    assert np.mean(model.history_["learner_index"][24:]) > 0.6  # after the second look


@every_task
@pytest.mark.usefixtures("no_shift")
def test_the_model_gives_the_scores_that_training_saw(task):
    X, y = problem(task)
    X[::17, 0], seen = np.nan, []
    model = booster(task, n_bags=1, early_stopping_rounds=None)
    model.fit(X, y, eval_set=(X[:50], y[:50]), eval_metric=lambda _, raw: seen.append(raw) or 0)
    assert len({*model.history_["learner_index"]}) == len(model.base_learners_)
    factor = model.learner_weights_[0] / model.history_["learner_weight"][0]
    stages = getattr(model, "staged_decision_function", model.staged_predict)(X)
    for stage, trained in zip(stages, seen[::2], strict=True):
        assert_allclose(
            stage - model.base_score_, factor * (trained - model.base_score_), atol=1e-4
        )
    assert_allclose(raw_scores(model, X), stage, atol=1e-6)


@pytest.mark.usefixtures("no_shift")
def test_a_stage_is_the_mean_of_the_members_after_that_round():
    (X, y), seen = problem(), []
    model = booster(n_bags=3, early_stopping_rounds=None)
    model.fit(X, y, eval_set=(X[:9], y[:9]), eval_metric=lambda _, raw: seen.append(raw) or 0)
    members = np.reshape(seen[1::2], (-1, 3, 9))
    assert members[-1].std(axis=0).min() > 0
    assert_allclose(list(model.staged_predict(X[:9])), members.mean(axis=1), atol=1e-4)


def test_a_network_takes_its_share_from_the_earlier_rounds():
    X = np.random.default_rng(0).standard_normal((1000, 6))
    model = booster(num_iterations=41, learners=["deep_trees", "network"]).fit(X, X.sum(axis=1))
    *_, before, after = model.staged_predict(X)
    networks = [t for t in simple_terms(model.ensemble_[-1].term) if isinstance(t[0], MLP)]
    share = model.learner_weights_[-1]
    assert len(networks) == 2
    assert share > 0.5
    assert_allclose(after, before + share * model.ensemble_[-1].predict(X), atol=1e-6)


def test_compacting_keeps_the_rounds_that_a_network_builds_on():
    X = np.random.default_rng(0).standard_normal((1000, 6))
    model = booster(num_iterations=41, learners=["deep_trees", "network"]).fit(X, X.sum(axis=1))
    assert_allclose(model.compact().predict(X), model.predict(X))
    with pytest.raises(ValueError, match="a later network round builds on"):
        model.compact(0.1)


def test_later_dates_get_the_prediction_of_the_last():
    X, y = problem(rows=600)
    X[:, 2] = np.arange(600)
    model = booster(num_iterations=80, learners=[*PLAIN, "linear_leaves", "network"]).fit(X, y)
    last, later = (np.column_stack([X[:, :2], np.full(600, day)]) for day in (599, 2000))
    assert_array_equal(model.predict(later), model.predict(last))


def test_an_outlier_among_the_validation_rows_does_not_end_the_fit():
    (X, y), (X_valid, y_valid) = problem(rows=1000, noise=0), problem(noise=0, seed=1)
    y_valid[0] = 1e6
    model = booster(objective="absolute_error", num_iterations=90)
    assert model.fit(X, y, eval_set=(X_valid, y_valid)).n_iter_ > 80


def test_noise_is_not_learned():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(2000), "id": rng.integers(300, size=2000).astype(str)})
    X["id"], y = "c" + X["id"], rng.integers(2, size=2000)
    model = GPUBoostClassifier(random_state=0).fit(X[:1000], y[:1000])
    assert model.n_iter_ < 50
    assert log_loss(y[1000:], model.predict_proba(X[1000:])) < 1.01 * np.log(2)


def test_probabilities_are_calibrated_even_after_overfitting():
    (X, y), (X_new, y_new) = problem("binary", noise=1), problem("binary", noise=1, seed=1)
    model = booster("binary", num_iterations=150, early_stopping_rounds=None).fit(X, y)
    factor = model.learner_weights_[0] / model.history_["learner_weight"][0]
    raw = model.base_score_ + (model.decision_function(X_new) - model.base_score_) / factor
    assert log_loss(y_new, model.predict_proba(X_new)) < 0.95 * log_loss(
        y_new, 1 / (1 + np.exp(-raw))
    )


@every_task
def test_a_seed_fixes_the_model_at_any_n_jobs_and_through_a_pickle(task):
    X, y = problem(task, rows=3000)
    one, two = (booster(task, n_jobs=n).fit(X, y, uneven_weights(3000)) for n in (1, 2))
    assert_array_equal(raw_scores(one, X), raw_scores(pickle.loads(pickle.dumps(two)), X))


@pytest.mark.parametrize("objective", ["squared_error", "quantile", "gamma"])
@pytest.mark.parametrize("factor", [2.0**-200, 2.0**200])
def test_the_units_of_the_target_and_weights_do_not_matter(objective, factor):
    X, y = problem()
    models = (
        booster(objective=objective).fit(X, unit * np.exp(y), unit * uneven_weights())
        for unit in (1, factor)
    )
    plain, scaled = (np.array([*model.staged_predict(X)]) for model in models)
    # A logarithm of the factor is rounded, and the network's descent magnifies any difference.
    n_exact = BLEND_ROUND if objective == "gamma" else None
    assert_allclose(scaled[:n_exact] / factor, plain[:n_exact], rtol=1e-4, atol=1e-4)
    assert_allclose(scaled[-1] / factor, plain[-1], rtol=0.05, atol=1e-4)


@pytest.mark.parametrize(
    "objective", ["absolute_error", "pseudo_huber", "poisson", "tweedie", losses.Poisson]
)
def test_every_objective_fits(objective):
    X, y = problem()
    assert booster(objective=objective).fit(X, np.exp(y / 2)).score(X, np.exp(y / 2)) > 0.75


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"task": "binary"},
        {"objective": "quantile", "objective_parameter": [0.2, 0.8]},
        {
            "objective": "quantile",
            "objective_parameter": [0.2, 0.8],
            "learners": ["shallow_trees", WeightedLinearRegressor()],
        },
    ],
    ids=str,
)
def test_a_constraint_binds_the_whole_model(settings):
    X, y = problem(settings.get("task", "regression"))
    model = booster(monotonic_cst=[0, 1, 0], num_iterations=80, **settings).fit(X, y)
    grid = np.repeat(X[:40, None], 50, axis=1)
    grid[:, :, 1] = np.linspace(-4, 4, 50)
    curves = raw_scores(model, grid.reshape(-1, 3)).reshape(40, 50, -1)
    assert np.diff(curves, axis=1).min() >= -1e-9
    assert (curves[:, -1] > curves[:, 0]).all()


@pytest.mark.parametrize("n_rows", [1, 2, 3, 7, 30])
def test_a_tiny_table_works(n_rows, monkeypatch):
    monkeypatch.setattr("gpuboost.learners.neural.mlp.MOST_STEPS", 20)
    X = np.arange(n_rows)[:, None]
    model = GPUBoostRegressor(random_state=0).fit(X, 5.0 + X[:, 0])
    assert np.abs(model.predict(X) - 5 - X[:, 0]).mean() <= max(1, n_rows / 10)


def test_classes_of_one_row_are_learned():
    X, y = np.arange(6)[:, None], list("abcdef")
    assert GPUBoostClassifier(random_state=0).fit(X, y).predict(X).tolist() == y


def test_a_rare_class_is_in_every_members_training_rows():
    (X, y), seen = problem("binary"), []
    y[:2] = 2
    model = booster("binary", n_bags=8, num_iterations=1)
    model.fit(X, y, eval_metric=lambda y, _: seen.append(y) or 0)
    assert [np.count_nonzero(part == 2) for part in seen] == [16, 0]


def test_constant_and_empty_columns_give_the_mean():
    X, y = np.tile([1, np.nan], (100, 1)), np.arange(100.0)
    assert_allclose(booster().fit(X, y).predict(X), y.mean(), atol=2)


def test_wild_values_spoil_no_other_row():
    X, y = problem(rows=600)
    X[0], X[1, :2] = 1e300, 0
    assert booster().fit(X, y).score(X[2:], y[2:]) > 0.95


def test_larger_tables_get_fewer_members():
    sizes = [
        booster(n_bags=None, num_iterations=1).fit(*problem(rows=n)).n_bags_ for n in (200, 50_000)
    ]
    assert sizes[0] > sizes[1] > 1


@pytest.mark.parametrize("named", [["shop"], [0], [True, False], pd.Index(["shop"])], ids=str)
def test_categorical_features_are_read_as_categories(named):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": rng.integers(40, size=400), "x": rng.random(400)})
    y = rng.random(40)[X["shop"]] + X["x"]
    typed = X.astype({"shop": "category"})
    expected = booster().fit(typed, y).predict(typed)
    assert_array_equal(booster(categorical_features=named).fit(X, y).predict(X), expected)
    on_array = booster(categorical_features=[0]).fit(X.to_numpy(), y)
    assert_array_equal(on_array.predict(X.to_numpy()), expected)


def test_a_time_limit_keeps_the_best_model_so_far(monkeypatch):
    monkeypatch.setattr("time.monotonic", count().__next__)  # a second at every look
    model = booster(time_limit=10).fit(*problem())
    assert 1 < model.n_iter_ <= 10
    assert model.history_["validation_loss"][-1] == min(model.history_["validation_loss"])


def test_a_time_limit_also_ends_a_networks_turn(monkeypatch):
    clock = count()
    monkeypatch.setattr("time.monotonic", clock.__next__)
    booster(time_limit=45, num_iterations=100).fit(*problem(rows=3000))
    assert next(clock) < 60


@pytest.mark.parametrize(
    ("is_terminal", "seconds", "verbose", "shows"),
    [
        (True, 1e-9, None, True),
        (True, 99, None, False),
        (False, 1e-9, None, False),
        (True, 1e-9, False, False),
    ],
)
def test_a_long_fit_in_a_terminal_shows_a_bar(monkeypatch, is_terminal, seconds, verbose, shows):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "LONG_FIT_SECONDS", seconds)
    pause = [lambda state: state["iteration"] == 1 and time.sleep(0.11)]  # tqdm's least interval
    booster(verbose=verbose).fit(*problem(), callbacks=pause)
    assert ("GPUBoostRegressor" in screen.getvalue()) == shows


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_bags": 0}, "n_bags must be an integer from 1 to 100"),
        ({"time_limit": 0}, "time_limit must be"),
        ({"learners": []}, "learners must be a list"),
        ({"learners": ["forest"]}, "Each name in learners must be one of"),
        ({"learners": ["network"]}, "beside the network"),
        ({"categorical_features": ["shop"]}, "names 'shop', which is not a column"),
        ({"categorical_features": "shop"}, "categorical_features must be a list"),
        ({"categorical_features": [True]}, "a mask with an entry for each of 3"),
        ({"objective_parameter": [0.1, 0.9]}, "'squared_error' has no parameter"),
        ({"objective": "quantile", "objective_parameter": [0.9, 0.1]}, "in rising order"),
        ({"objective": "quantile", "objective_parameter": [0.5, 1]}, "Each of objective_parameter"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        booster(**settings).fit(*problem())


def test_several_quantiles_cover_their_shares_and_never_cross():
    rng, levels = np.random.default_rng(0), [0.1, 0.48, 0.5, 0.9]
    X = rng.random((6000, 3))
    y = 3 * X[:, 0] + (0.2 + X[:, 1]) * rng.standard_normal(6000)
    model = booster(objective="quantile", objective_parameter=levels, num_iterations=300)
    predicted = model.fit(X[:3000], y[:3000]).predict(X[3000:])
    assert_allclose((y[3000:, None] <= predicted).mean(axis=0), levels, atol=0.035)
    assert np.corrcoef(predicted[:, -1] - predicted[:, 0], X[3000:, 1])[0, 1] > 0.85
    assert all((np.diff(stage) >= 0).all() for stage in model.staged_predict(9 * X[:200] - 4))
    assert model.score(X, y) > 0.3
    assert model.evaluate(X, y) == pytest.approx(model.history_["validation_loss"][-1], rel=0.1)


def test_a_list_of_one_quantile_gives_one_column():
    X, y = problem()
    model = booster(objective="quantile", objective_parameter=[0.9]).fit(X, y)
    assert model.predict(X).shape == (len(X), 1)
