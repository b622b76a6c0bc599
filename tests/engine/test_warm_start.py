"""A fit in two parts is the fit in one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Ridge

import gpuboost
from tests.estimators.helpers import MIXED, booster, every_task, problem, raw_scores, regressor

TREE = gpuboost.HistogramTreeRegressor(max_depth=3)
FAMILIES = [
    gpuboost.SnapBoostClassifier(**MIXED, subsample=0.7, max_features=2),
    gpuboost.SnapBoostRegressor(objective="quantile", objective_parameter=[0.2, 0.8]),
    gpuboost.SnapBoostRegressor(objective="poisson", selection_strategy="greedy"),
    gpuboost.SnapBoostKernelRidgeRegressor(p_tree=0.5),
    gpuboost.HNBMRegressor(base_learners=[TREE, Ridge()], verbose=False),
    gpuboost.NNBoostClassifier(max_iter=10),
    gpuboost.NewtonTreeClassifier(),
]


def frame(rows=600, seed=0):
    X, y = problem(rows=rows, seed=seed)
    shops = np.random.default_rng(seed).integers(40, size=rows)
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(shop=[f"s{k}" for k in shops])
    return table, y + shops % 2


@pytest.mark.parametrize("model", FAMILIES, ids=lambda model: type(model).__name__)
def test_adding_rounds_gives_the_model_of_one_long_fit(model):
    X, y = frame()
    y = np.digitize(y, [-0.5, 1])
    whole = clone(model).set_params(num_iterations=12, random_state=3).fit(X, y)
    parts = clone(whole).set_params(num_iterations=5, warm_start=True).fit(X, y)
    method = "staged_decision_function" if is_classifier(model) else "staged_predict"
    early = list(getattr(parts, method)(X))[3]  # the last stage may be shifted
    parts.set_params(num_iterations=12).fit(X[X.columns[::-1]], y)
    assert parts.history_["learner_index"] == whole.history_["learner_index"]
    assert_allclose(parts.history_["training_loss"], whole.history_["training_loss"], rtol=1e-4)
    assert_allclose(raw_scores(parts, X), raw_scores(whole, X), atol=1e-4)
    assert_allclose(list(getattr(parts, method)(X))[3], early, atol=1e-6)


@pytest.mark.parametrize("model", [FAMILIES[i] for i in (0, 1, 5, 6)], ids=repr)
def test_a_checkpoint_from_a_callback_is_resumed_after_loading(model, tmp_path):
    X, y = frame()
    y, path = np.digitize(y, [-0.5, 1]), tmp_path / "checkpoint.zip"

    def checkpoint(state):
        if state["iteration"] == 4:
            state["estimator"].save(path)

    whole = clone(model).set_params(num_iterations=12, random_state=1)
    whole.fit(X, y, callbacks=[checkpoint])
    resumed = gpuboost.load(path)
    assert resumed.n_iter_ == 5
    resumed.set_params(warm_start=True).fit(X, y)
    assert_allclose(raw_scores(resumed, X), raw_scores(whole, X), atol=1e-4)


def test_without_a_seed_the_first_fits_is_kept():
    X, y = frame()
    model = regressor(**MIXED, random_state=None, warm_start=True, num_iterations=3).fit(X, y)
    seed = model.get_record().seed
    whole = regressor(**MIXED, random_state=seed).fit(X, y)
    model.set_params(num_iterations=20).fit(X, y)
    assert model.get_record().seed == seed
    # The draws are exact. Predictions differ by rounding, which for a rare seed flips a split.
    assert model.history_["learner_index"] == whole.history_["learner_index"]


@every_task
def test_the_same_total_changes_nothing(task):
    X, y = problem(task)
    model = booster(task, warm_start=True).fit(X, y)
    before, history = raw_scores(model, X), model.history_
    assert_array_equal(raw_scores(model.fit(X, y), X), before)
    assert (model.history_, model.n_iter_, model.best_iteration_) == (history, 20, 19)


def test_early_stopping_remembers_the_best_round():
    (X, y), valid = problem(noise=1.5), problem(noise=1.5, seed=1)
    settings = {"p_tree": 1.0, "num_iterations": 60, "early_stopping_rounds": 100}
    whole = regressor(**settings).fit(X, y, eval_set=valid)
    parts = regressor(p_tree=1.0, num_iterations=30, warm_start=True).fit(X, y, eval_set=valid)
    parts.set_params(**settings).fit(X, y, eval_set=valid)
    assert parts.best_iteration_ == whole.best_iteration_ < 29
    assert_allclose(parts.predict(X), whole.predict(X))


@pytest.mark.parametrize("first_validation", [None, problem(noise=0, seed=2)])
def test_losses_on_other_validation_rows_do_not_decide_the_best_round(first_validation):
    (X, y), valid = problem(), problem(noise=2, seed=1)
    model = regressor(num_iterations=2, warm_start=True).fit(X, y, eval_set=first_validation)
    model.set_params(num_iterations=20, early_stopping_rounds=5)
    model.fit(X, y, eval_set=valid, eval_metric=lambda y, raw: abs(y - raw).mean())
    assert model.n_iter_ == model.best_iteration_ + 1 > 2
    assert {len(values) for values in model.history_.values() if values} == {model.n_iter_}
    assert np.isnan(model.history_["training_metric"][:2]).all()
    assert model.compact().best_iteration_ >= 0


def test_new_rows_may_lack_a_class():
    X, y = problem("multiclass")
    model = booster("multiclass", warm_start=True).fit(X, y)
    X, y = problem("multiclass", seed=1)
    before = model.predict_proba(X[y < 2])[:, 2].mean()
    model.set_params(num_iterations=30).fit(X[y < 2], y[y < 2])
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.predict_proba(X[y < 2])[:, 2].mean() < before


@pytest.mark.parametrize(
    ("change", "data", "message"),
    [
        ({"num_iterations": 19}, frame(), "is the total, and it has 20"),
        ({"objective": "absolute_error"}, frame(), "objective changed"),
        ({"monotonic_cst": {"a": 1}}, frame(), "constraints changed"),
        ({"num_iterations": 20}, (frame()[0].assign(a=0.0), frame()[1]), "has all 20 already"),
        ({}, (frame()[0].drop(columns="b"), frame()[1]), "lacks columns.*'b'"),
    ],
)
def test_what_cannot_be_continued_is_refused_and_changes_nothing(change, data, message):
    X, y = frame()
    model = regressor(warm_start=True).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**{"num_iterations": 30} | change).fit(*data)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    ("first", "later", "pool", "message"),
    [
        (
            pd.Categorical([*"abc"], ordered=True),
            ["a", "d", "c"],
            {},
            "has new categories that have no place",
        ),
        ([np.nan] * 3, [1, 2, 3], {}, "was empty"),
    ],
)
def test_what_new_rounds_could_not_learn_is_refused(first, later, pool, message):
    X, y = pd.DataFrame({"x": np.arange(90)}), np.arange(90) % 3
    X["kind"] = pd.Series(first).take(y).array
    model = regressor(warm_start=True, **pool).fit(X, y).set_params(num_iterations=25).fit(X, y)
    with pytest.raises(ValueError, match=f"'kind' {message}"):
        model.set_params(num_iterations=30).fit(X.assign(kind=later * 30), y)


@pytest.mark.parametrize("keeps_old_rows", [False, True])
@pytest.mark.parametrize(("n_first", "n_later"), [(1, 4), (2, 5), (5, 20), (30, 40), (250, 270)])
def test_new_levels_are_learned(n_first, n_later, keeps_old_rows, tmp_path):
    rng = np.random.default_rng(0)
    effects = 3 * rng.normal(size=n_later)

    def shops(n_levels):
        shop = rng.integers(n_levels, size=400 + 25 * n_levels)
        x = rng.normal(size=400 + 25 * n_levels)
        return pd.DataFrame({"x": x, "shop": [f"s{k}" for k in shop], "y": x + effects[shop]})

    first, later, test = shops(n_first), shops(n_later), shops(n_later)
    later = pd.concat([first, later]) if keeps_old_rows else later
    model = regressor(p_tree=0.9, num_iterations=30, warm_start=True)
    model.fit(first[["x", "shop"]], first.y)
    model.set_params(num_iterations=90).fit(later[["x", "shop"]], later.y).save(tmp_path / "m.zip")
    new = test[~test.shop.isin(first.shop)]
    assert gpuboost.load(tmp_path / "m.zip").score(new, new.y) > 0.95
    assert model.score(test, test.y) > 0.97


def test_rows_that_the_first_means_have_seen_do_not_give_away_their_targets():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"customer": [f"c{k}" for k in rng.integers(1000, size=3000)]})
    X["x"], y = rng.normal(size=3000), rng.normal(size=3000)
    model = regressor(p_tree=1.0, learning_rate=0.05, num_iterations=10, warm_start=True)
    model.fit(X[:1500], y[:1500]).set_params(num_iterations=60).fit(X[:1600], y[:1600])
    assert model.score(X[1600:], y[1600:]) > -0.08


def test_history_and_the_best_round_last_through_several_fits():
    (X, y), valid = problem(noise=1.5), problem(noise=1.5, seed=1)
    model = regressor(p_tree=1.0, num_iterations=1, warm_start=True).fit(X, y)
    for total in 30, 60:
        model.set_params(num_iterations=total).fit(X, y, eval_set=valid)
    losses = model.history_["validation_loss"]
    assert model.best_iteration_ == np.nanargmin(losses) < 29
    model.set_params(num_iterations=62).fit(X, y)
    assert_array_equal(model.history_["validation_loss"], [*losses, np.nan, np.nan])
