"""DeepGBoost's layers, its utilities, and the faults that it must not have."""

import cProfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from scipy.special import softmax
from sklearn.datasets import load_digits, load_iris, make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuboost import DeepGBoostClassifier, DeepGBoostRegressor, utils
from gpuboost.learners.tree import layer
from tests.estimators.helpers import both_engines, every_task, problem, raw_scores, uneven_weights
from tests.estimators.test_contract import RELATIVE_WEIGHTS

QUICK = {"n_trees": 4, "n_layers": 4, "learning_rate": 0.5, "random_state": 0, "n_jobs": 1}
FOREST = {"n_layers": 1, "learning_rate": 1.0, "weight_solver": "uniform"}


def deep(task="regression", **parameters):
    kind = DeepGBoostRegressor if task == "regression" else DeepGBoostClassifier
    return kind(**QUICK | parameters)


@parametrize_with_checks(
    [deep(linear_projection=True), deep("binary")],
    expected_failed_checks=lambda _: RELATIVE_WEIGHTS,
)
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


@both_engines
@pytest.mark.parametrize("max_features", [1.0, "sqrt"])
def test_one_uniform_layer_scores_like_a_random_forest(engine, max_features):
    X, y = make_friedman1(3000, noise=1, random_state=0)
    forest = RandomForestRegressor(40, max_features=max_features, random_state=0)
    ours = deep(**FOREST, n_trees=40, max_features=max_features, tree_engine=engine)
    scores = [model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) for model in (forest, ours)]
    assert scores[1] == pytest.approx(scores[0], abs=0.015)


@every_task
@both_engines
def test_the_model_predicts_the_scores_that_it_trained_on(task, engine):
    X, y = problem(task)
    seen = []
    model = deep(task, linear_projection=True, tree_engine=engine)
    model.fit(X, y, uneven_weights(), eval_metric=lambda y, raw: seen.append(raw) or 0.0)
    assert_allclose(raw_scores(model, X), seen[-1], atol=1e-9)
    assert_allclose(list(model.staged_predict(X))[-1], model.predict(X), atol=1e-9)
    assert model.score(*problem(task, seed=1)) > 0.8


def test_a_layer_is_mixed_by_least_squares_weighted_by_the_hessians():
    X, y = problem("binary", noise=1)
    weights, shallow = uneven_weights(), {"n_layers": 1, "max_depth": 2, "n_trees": 6}
    equal = deep("binary", weight_solver="uniform", **shallow).fit(X, y, weights).ensemble_[0]
    term, trees = equal.term, []
    for root in term.roots:
        at = np.full(len(X), root)
        for _ in range(2):
            node = term.nodes[at]
            at = node["child"] + (X[np.arange(len(X)), node["column"]] > node["threshold"])
        trees.append(6 * term.values[at, 0])
    trees, share = np.transpose(trees), np.average(y, weights=weights)
    response, root = (y - share) / (share * (1 - share)), np.sqrt(weights)
    mix, _ = nnls(trees * root[:, None], response * root)
    mixed = deep("binary", **shallow).fit(X, y, weights).ensemble_[0]
    assert_allclose(mixed.predict(X), trees @ mix / mix.sum(), atol=1e-6)


def test_samples_grow_from_layer_to_layer():
    model = deep(n_layers=3, subsample_min_frac=0.2).fit(*problem())
    assert [layer.term.nodes["cover"][0] for layer in model.ensemble_] == [60, 180, 300]


@pytest.mark.usefixtures("no_shift")
def test_hessian_reg_shortens_the_step_as_if_squared_error_had_a_curvature_of_one():
    X, y = problem()
    plain, damped = (deep(**FOREST, hessian_reg=reg).fit(X, y).predict(X) for reg in (0, 3))
    assert_allclose(4 * (damped - y.mean()), plain - y.mean(), atol=1e-9)


def test_threads_and_units_do_not_change_the_model():
    X, y = problem(rows=3000)
    expected = deep(linear_projection=True).fit(X, y).predict(X)
    other = deep(linear_projection=True, n_jobs=3).fit(X * 4, y * 2.0**-40).predict(X * 4)
    assert_array_equal(other * 2.0**40, expected)


def test_trees_that_grow_in_batches_are_all_kept(monkeypatch):
    monkeypatch.setattr(layer, "BATCH_ROWS", 900)
    model = deep("multiclass", **FOREST, n_trees=5).fit(*problem("multiclass"))
    assert np.bincount(model.ensemble_[0][0].term.outputs).tolist() == [5, 5, 5]
    assert model.score(*problem("multiclass")) > 0.95


def test_rows_of_weight_zero_are_left_out():
    X, y = problem()
    weighted = deep().fit(X, np.where(np.arange(300) < 150, y, 1e6), np.arange(300) < 150)
    assert_array_equal(weighted.predict(X), deep().fit(X[:150], y[:150]).predict(X))


def test_columns_are_matched_by_name_and_importances_are_for_the_input_columns():
    X, y = problem()
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.resize(list("abc"), 300)})
    frame.loc[0, "x"] = np.nan
    model = deep().fit(frame, X[:, 0] + (frame["kind"] == "b") + 0 * y)
    assert_array_equal(model.predict(frame[["kind", "x"]]), model.predict(frame))
    assert model.n_features_in_ == 2
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[0] > model.feature_importances_[1] > 0.03


def test_importances_count_only_the_layers_that_are_kept():
    X, y = problem(noise=1)
    model = deep(n_layers=30, early_stopping_rounds=5)
    model.fit(X, y, eval_set=[problem(noise=1, seed=1)])
    assert model.n_iter_ < 20
    stop = [lambda state: state["iteration"] + 1 == model.n_iter_]
    kept = deep(n_layers=30).fit(X, y, callbacks=stop)
    assert_array_equal(model.feature_importances_, kept.feature_importances_)


def test_scikit_learn_knows_it_for_a_classifier():
    X, y = load_iris(return_X_y=True)
    assert cross_val_score(deep("multiclass"), X, y, cv=3).min() > 0.9
    assert cross_val_score(deep("multiclass"), X, y, cv=3, scoring="roc_auc_ovr").min() > 0.9


def test_early_stopping_follows_the_log_loss_of_the_training_labels():
    (X, y), (X_valid, y_valid) = problem("multiclass"), problem("multiclass", seed=1)
    labels, present = np.array(["a", "b", "c"]), y_valid > 0
    valid = X_valid[present], labels[y_valid[present]]
    model = deep("multiclass", n_layers=40, learning_rate=0.1, early_stopping_rounds=3)
    model.fit(X, labels[y], eval_set=[valid])
    loss = log_loss(valid[1], model.predict_proba(valid[0]), labels=labels)
    assert model.n_iter_ > 10
    assert loss == pytest.approx(min(model.history_["validation_loss"]))


def test_the_linear_projection_fits_only_the_remainder():
    X, _ = problem()
    model = deep(n_layers=1, learning_rate=1, max_depth=2, linear_projection=True)
    plain = deep(n_layers=1, learning_rate=1, max_depth=2)
    assert model.fit(X, 3 * X[:, 0]).score(X, 3 * X[:, 0]) > plain.fit(X, 3 * X[:, 0]).score(
        X, 3 * X[:, 0]
    )


@pytest.mark.parametrize("factor", [1e5, 0.01])
def test_absolute_error_does_not_depend_on_the_units(factor):
    (X, y), (X_test, y_test) = problem(), problem(seed=1)
    model = deep(objective="reg:absoluteerror").fit(X, y * factor)
    assert model.score(X_test, y_test * factor) > 0.9


def test_constant_columns_give_the_shares_of_the_classes():
    y = np.repeat([0, 1, 2], [240, 45, 15])
    model = DeepGBoostClassifier(random_state=0).fit(np.ones((300, 2)), y)
    assert_allclose(model.predict_proba([[1, 1]])[0], [0.8, 0.15, 0.05], atol=0.02)


def test_the_work_is_linear_in_the_layers():
    def calls(n_layers):
        X, y = problem()
        with cProfile.Profile() as profile:
            deep(n_layers=n_layers, max_depth=2).fit(X, y, eval_set=(X, y))
        return sum(entry.callcount for entry in profile.getstats())

    calls(2)  # loads the kernels
    assert 5 < calls(200) / calls(20) < 10.5


def test_ten_classes_do_not_diverge():
    X, y = (part[:300] for part in load_digits(return_X_y=True))
    model = deep("multiclass", learning_rate=0.8, max_depth=3, n_layers=8, n_trees=2).fit(X, y)
    assert model.history_["training_loss"][-1] < 0.3


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("learning_rate", -1), ("n_trees", 0), ("n_layers", 0), ("max_depth", 0)],
        *[("subsample_min_frac", 0), ("weight_solver", "ols"), ("hessian_reg", -1)],
        *[("linear_projection", "yes"), ("linear_alpha", 0), ("objective", "reg:other")],
    ],
)
def test_a_bad_parameter_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        deep(**{name: value}).fit(*problem())


@pytest.mark.parametrize(
    ("task", "y", "weights", "message"),
    [
        ("binary", problem()[1], None, "continuous"),
        ("regression", [1.0], None, "1 rows"),
        ("regression", problem()[1], [-1], "sample_weight"),
    ],
)
def test_bad_targets_and_weights_are_refused(task, y, weights, message):
    with pytest.raises(ValueError, match=message):
        deep(task).fit(problem()[0], y, weights)


def test_the_sampler_draws_with_replacement():
    rng = np.random.default_rng(0)
    assert [len(utils.bootstrap_sampler(101, 4, i, rng=rng)) for i in range(4)] == [30, 53, 77, 101]
    assert 55 < len(set(utils.bootstrap_sampler(100, 1, 0, rng=rng))) < 72
    with pytest.raises(ValueError, match="layer_idx"):
        utils.bootstrap_sampler(10, 2, 2)


@pytest.mark.parametrize("unit", [1, 1e-30])
def test_the_solver_finds_a_mix(unit):
    trees = unit * np.random.default_rng(0).normal(size=(50, 3))
    y = trees @ [2, 0, 6]
    y[0] = 10 * unit
    assert_allclose(utils.weight_solver(trees, y, "nnls", y != y[0]), [0.25, 0, 0.75], atol=1e-5)
    assert_allclose(utils.weight_solver(trees, y, "uniform"), 1 / 3)
    assert_allclose(utils.weight_solver(np.abs(trees), -np.abs(y)), 1 / 3)
    with pytest.raises(ValueError, match="method"):
        utils.weight_solver(trees, y, "ols")


@pytest.mark.parametrize(
    ("name", "shape"),
    [("tree_pred", (5, 0)), ("tree_pred", 5), ("y_real", (5, 2)), ("sample_weight", 2)],
)
def test_the_solver_names_an_array_of_the_wrong_shape(name, shape):
    given = {"tree_pred": np.ones((5, 3)), "y_real": np.ones(5), name: np.ones(shape)}
    with pytest.raises(ValueError, match=f"{name} must"):
        utils.weight_solver(**given)


def test_the_solver_takes_pandas_objects():
    trees, y = pd.DataFrame(np.eye(2)), pd.Series([1, 3])
    assert_allclose(utils.weight_solver(trees, y, sample_weight=y), [0.25, 0.75])


def test_the_links_overflow_for_no_input():
    assert_allclose(utils.sigmoid([-1e308, 0, np.inf]), [0, 0.5, 1], atol=1e-300)
    assert_array_equal(utils.softmax([1.7e308, -1.7e308, -np.inf]), [1, 0, 0])
    x = np.random.default_rng(0).normal(size=(2, 3, 4))
    for axis in range(3):
        assert_allclose(utils.softmax(x, axis), softmax(x, axis))
