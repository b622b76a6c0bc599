"""Predictions on the training rows add up to the target."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import TimeSeriesSplit

import gpuboost
from gpuboost import losses
from gpuboost.engine import totals
from tests.dask.threads import fit_apart
from tests.emulation import fake_cupy
from tests.emulation.requirements import require_compiler
from tests.estimators.helpers import classifier, regressor, uneven_weights

SEEDED = {"random_state": 0, "n_jobs": 1}
BAGGED = {"num_iterations": 30, "n_bags": 2, "early_stopping_rounds": 5, **SEEDED}


def claims(rows=1500, seed=0, rate=0.2):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 3))
    return X, rng.poisson(rate * np.exp(X[:, 0] / 2)) * rng.lognormal(7, 1.5, rows)


def rare_classes(n_classes, rows=1500):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 3))
    is_rare = rng.random(rows) < 0.01 * np.exp(1.5 * X[:, 0])
    return X, is_rare * rng.integers(1, n_classes, rows)


def share_of_total(model, X, y, weights=None):
    return np.average(model.predict(X), weights=weights) / np.average(y, weights=weights)


@pytest.mark.parametrize("objective", ["poisson", "tweedie", "gamma", "squared_error"])
@pytest.mark.parametrize(
    "model",
    [
        gpuboost.GPUBoostRegressor(**BAGGED),
        regressor(subsample=0.5),
        gpuboost.DeepGBoostRegressor(n_trees=3, **SEEDED),
        gpuboost.NNBoostRegressor(num_iterations=5, max_iter=10, **SEEDED),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_mean_adds_up(model, objective):
    (X, y), weights = claims(), uneven_weights(1500)
    y += objective == "gamma"
    model = clone(model).set_params(objective=objective).fit(X, y, weights)
    assert share_of_total(model, X, y, weights) == pytest.approx(1, abs=0.0101)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, {1: 5}])
@pytest.mark.parametrize(
    "model",
    [
        gpuboost.GPUBoostClassifier(**BAGGED),
        classifier(num_iterations=5),
        gpuboost.DeepGBoostClassifier(n_layers=4, n_trees=2, **SEEDED),
        gpuboost.NewtonTreeClassifier(num_iterations=20, **SEEDED),
    ],
    ids=lambda model: type(model).__name__,
)
def test_each_class_adds_up(model, class_weight, n_classes):
    X, y = rare_classes(n_classes)
    model = clone(model).set_params(class_weight=class_weight).fit(X, y)
    weights = np.where(y == 1, (class_weight or {1: 1})[1], 1)
    assert_allclose(weights @ model.predict_proba(X), np.bincount(y, weights), rtol=0.0101)


@pytest.mark.parametrize(
    ("settings", "has_shops"),
    [({}, True), ({"n_bags": 1}, False), ({"cv": TimeSeriesSplit(2)}, False)],
)
def test_it_adds_up_however_the_members_saw_the_rows(settings, has_shops):
    X, y = claims()
    shops = np.random.default_rng(1).integers(200 if has_shops else 1, size=len(y))
    X, y = pd.DataFrame(X).assign(shop=[f"s{k}" for k in shops]), y * (1 + shops % 7)
    model = gpuboost.GPUBoostRegressor(objective="tweedie", **BAGGED | settings).fit(X, y)
    assert share_of_total(model, X, y) == pytest.approx(1, abs=0.0101)


@pytest.mark.parametrize("cuts", [(), (0, 7000)])
@pytest.mark.parametrize("objective", ["log_loss", "poisson", "squared_error"])
def test_a_sample_stands_in_for_a_large_table(monkeypatch, objective, cuts):
    rng, predict, n_predicted = np.random.default_rng(0), totals._predict, []
    x, shops = rng.normal(size=20_000), rng.integers(40, size=20_000)
    X = pd.DataFrame({"x": x, "shop": [f"s{k}" for k in shops]})
    y, weights = rng.poisson(np.exp(x + shops % 3 / 9 - 1)), 1 + rng.random(len(x))
    if objective == "log_loss":
        model, y = classifier(num_iterations=5, p_tree=1), 1 * (y > 0)
    else:
        model = regressor(num_iterations=5, p_tree=1, objective=objective)

    def counted(data, model, rows):
        n_predicted.append(len(rows))
        return predict(data, model, rows)

    monkeypatch.setattr(totals, "_predict", counted)
    model = fit_apart(model, X, y, cuts, weights) if cuts else model.fit(X, y, weights)
    predicted = model.predict_proba(X)[:, 1] if objective == "log_loss" else model.predict(X)
    assert sum(n_predicted) < len(X) / 2
    assert weights @ predicted == pytest.approx(weights @ y, rel=0.01)


def test_it_lowers_the_loss_on_new_rows(request):
    def loss():
        model = regressor(objective="tweedie").fit(*claims())
        X, y = claims(20_000, seed=1)
        return mean_tweedie_deviance(y, model.predict(X), power=1.5)

    balanced = loss()
    request.getfixturevalue("no_shift")
    assert balanced < 0.98 * loss()


def test_only_a_loss_that_estimates_a_mean_is_shifted():
    X, y = claims(rate=3)
    mean, median = (regressor(objective=k).fit(X, y) for k in (losses.Tweedie, losses.Quantile))
    assert share_of_total(mean, X, y) == pytest.approx(1)
    assert share_of_total(median, X, y) < 0.7


def test_every_view_of_the_model_has_the_shift(tmp_path):
    (X, y), (X_valid, y_valid) = claims(), claims(seed=1)
    model = regressor(objective="tweedie", learning_rate=0.1, early_stopping_rounds=5)
    model.fit(X, y, eval_set=(X_valid, y_valid), eval_metric=lambda _, raw: np.exp(raw).sum())
    predicted, history = model.predict(X), model.history_
    assert model.n_iter_ < 20
    assert history["training_metric"][-2] < 0.98 * y.sum()
    assert history["training_metric"][-1] == pytest.approx(y.sum()) == predicted.sum()
    stages = model.staged_predict(X_valid)
    deviances = [mean_tweedie_deviance(y_valid, stage, power=1.5) for stage in stages]
    assert history["validation_loss"] == pytest.approx(deviances, rel=1e-5)

    explained = model.explain(X[:3])
    assert_allclose(np.exp(explained.values.sum(axis=1) + explained.base_values), predicted[:3])
    model.save(tmp_path / "model.zip")
    for twin in gpuboost.load(tmp_path / "model.zip"), pickle.loads(pickle.dumps(model.compact())):
        assert_allclose(twin.predict(X), predicted)


def test_a_warm_start_goes_on_from_before_the_shift(tmp_path):
    X, y = claims()
    whole = regressor(objective="tweedie", p_tree=1).fit(X, y)
    clone(whole).set_params(num_iterations=8, warm_start=True).fit(X, y).save(tmp_path / "part")
    parts = gpuboost.load(tmp_path / "part").set_params(num_iterations=20).fit(X, y).fit(X, y)
    assert_allclose(parts.predict(X), whole.predict(X), rtol=1e-6)
    assert_allclose(parts.history_["training_loss"], whole.history_["training_loss"])


def test_intervals_are_about_the_shifted_model():
    model = gpuboost.GPUBoostRegressor(objective="tweedie", **BAGGED).fit(*claims(6000, rate=1))
    X, y = claims(6000, seed=1, rate=1)
    low, high = model.predict_interval(X).T
    assert np.mean(y <= high) == pytest.approx(0.95, abs=0.015)
    assert np.mean(low <= y) > 0.935


def test_it_adds_up_over_all_workers():
    X, y = claims()
    model = fit_apart(gpuboost.GPUBoostRegressor(objective="tweedie", **BAGGED), X, y, [0, 400])
    assert share_of_total(model, X, y) == pytest.approx(1, abs=0.0101)
    X, y = rare_classes(3)
    model = fit_apart(classifier(num_iterations=5), X, y, [0, 400])
    assert_allclose(model.predict_proba(X).sum(axis=0), np.bincount(y), rtol=0.0101)


def test_it_adds_up_on_cuda():
    require_compiler()
    with fake_cupy():
        (X, y), weights = claims(300), uneven_weights()
        model = regressor(objective="tweedie", num_iterations=3, device="cuda").fit(X, y, weights)
        assert share_of_total(model, X, y, weights) == pytest.approx(1)
        X, y = rare_classes(2, 300)
        model = gpuboost.GPUBoostClassifier(device="cuda", **BAGGED | {"num_iterations": 3})
        assert model.fit(X, y).predict_proba(X)[:, 1].sum() == pytest.approx(y.sum(), rel=0.0101)
