"""Whole fits by a team of threads, against those of one machine."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss

from gpuboost import (
    GPUBoostClassifier,
    GPUBoostRegressor,
    PseudoHuber,
    SnapBoostClassifier,
    SnapBoostRegressor,
)
from gpuboost.data import sketch as sketch
from gpuboost.data.labels import Labels
from gpuboost.data.quantiles import distinct
from gpuboost.engine import selection
from gpuboost.learners.neural import mlp
from gpuboost.model.schema import CategoryEncoding
from tests.dask.tables import classes_of, coarse, messy
from tests.dask.threads import Network, fit_apart, fit_shares

MIXED = {"num_iterations": 12, "learning_rate": 0.3, "p_tree": 0.5, "p_linear": 0.2}
# A worker with no rows, one with a single row, and one with all of the rare category.
CUTS = [0, 1, 500, 830]


def snapboost(kind=SnapBoostRegressor, **parameters):
    return kind(random_state=0, n_jobs=1, **MIXED | parameters)


@pytest.fixture
def short_course(monkeypatch):
    """The network gets its turn early, and keeps it brief."""
    monkeypatch.setattr(selection, "BLEND_ROUND", 24)
    monkeypatch.setattr(mlp, "MOST_STEPS", 60)


def assert_same_model(found, expected, X):
    scores = [getattr(m, "decision_function", m.predict)(X) for m in (found, expected)]
    np.testing.assert_allclose(*scores, atol=2e-3)  # float32 products are summed in other blocks
    for key, values in expected.history_.items():
        np.testing.assert_allclose(found.history_[key], values, rtol=1e-3)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"objective": "absolute_error", "p_tree": 1.0, "p_linear": 0.0},
        {"objective": "pseudo_huber"},
        {"objective": "quantile", "objective_parameter": [0.2, 0.9], "p_tree": 1.0, "p_linear": 0},
        {"objective": "tweedie"},
        {"objective": PseudoHuber},
        {"selection_strategy": "greedy", "line_search": True, "num_iterations": 4},
        {"monotonic_cst": {"a": 1}, "max_features": 2},
    ],
    ids=str,
)
def test_a_regressor_is_that_of_one_machine(parameters):
    (X, y), (X_valid, y_valid) = coarse(), coarse(100, seed=1)
    weights = np.random.default_rng(0).random(len(y))
    weights[1:500] = 0  # which leaves another worker with nothing
    model, y, eval_set = snapboost(**parameters), np.abs(y), (X_valid, np.abs(y_valid))
    found = fit_apart(model, X, y, CUTS, weights, eval_set, [30, 30, 60, 100])
    assert_same_model(found, model.fit(X, y, weights, eval_set), X)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"c": 0, "a": 2}], ids=str)
def test_a_class_that_one_worker_holds(class_weight):
    X, y = coarse()
    labels = np.where(np.arange(len(y)) >= 830, "c", np.where(y > 0, "a", "b")).astype(object)
    model = snapboost(SnapBoostClassifier, class_weight=class_weight)
    found = fit_apart(model, X, labels, CUTS)
    model.fit(X, labels)
    np.testing.assert_array_equal(found.classes_, model.classes_, strict=True)
    assert_same_model(found, model, X)


def test_all_workers_stop_at_the_same_round():
    (X, y), eval_set = coarse(200), coarse(60, seed=1)
    model = snapboost(num_iterations=500, learning_rate=1.0, early_stopping_rounds=3)
    found = fit_apart(model, X, y, [50], None, eval_set, [60])
    assert found.n_iter_ == model.fit(X, y, eval_set=eval_set).n_iter_ < 100


def test_a_subsample_is_about_as_good():
    (X, y), test = messy(), messy(seed=1)
    model = snapboost(subsample=0.5, num_iterations=30)
    found = fit_apart(model, X, y, CUTS)
    assert found.score(*test) == pytest.approx(model.fit(X, y).score(*test), abs=0.02)


@pytest.mark.usefixtures("short_course")
@pytest.mark.parametrize("has_eval_set", [False, True])
def test_gpuboost_regresses_as_well_and_its_intervals_cover(has_eval_set):
    (X, y), (X_test, y_test) = messy(), messy(3000, seed=1)
    order, eval_set = np.argsort(y), messy(400, seed=2) if has_eval_set else None
    model = GPUBoostRegressor(num_iterations=40, learning_rate=0.2, n_bags=2, random_state=0)
    found = fit_apart(model, X.iloc[order], y[order], CUTS, None, eval_set, [9, 9, 200, 400])
    model.fit(X, y, eval_set=eval_set)
    assert set(found.history_["learner_index"]) == set(range(len(model.base_learners_)))
    assert found.score(X_test, y_test) == pytest.approx(model.score(X_test, y_test), abs=0.015)
    low, high = found.predict_interval(X_test, 0.8).T
    assert np.mean((low <= y_test) & (y_test <= high)) == pytest.approx(0.8, abs=0.06)
    assert found.feature_importances_ == pytest.approx(model.feature_importances_, abs=0.06)


@pytest.mark.usefixtures("short_course")
@pytest.mark.parametrize("n_classes", [2, 5])
def test_gpuboost_classifies_as_well_with_each_class_on_its_own_workers(n_classes):
    X, y = messy(4200)
    labels, weights = classes_of(y, n_classes), np.random.default_rng(0).uniform(1, 2, 1200)
    order = np.argsort(labels[:1200])
    training = X.iloc[order], labels[order]
    model = GPUBoostClassifier(num_iterations=40, learning_rate=0.2, n_bags=2, random_state=0)
    found = fit_apart(model, *training, CUTS, weights)
    model.fit(*training, weights)
    losses = [log_loss(labels[1200:], m.predict_proba(X[1200:])) for m in (found, model)]
    assert losses[0] == pytest.approx(losses[1], rel=0.06)


def test_the_network_learns_from_all_workers(monkeypatch):
    monkeypatch.setattr(selection, "BLEND_ROUND", 1)
    X = np.random.default_rng(0).normal(size=(900, 4))
    X = X[np.argsort(X[:, 0])]
    y = np.abs(X.sum(axis=1))
    model = GPUBoostRegressor(num_iterations=2, n_bags=1, random_state=0)
    assert fit_apart(model, X, y, [100, 100]).score(X, y) > 0.98


def test_a_time_limit_ends_the_fit_on_all_workers():
    model = GPUBoostRegressor(time_limit=1e-9, random_state=0)
    assert fit_apart(model, *messy(300), [100]).n_iter_ == 1


@pytest.mark.parametrize("n_rows", [2, 5, 23])
@pytest.mark.parametrize("kind", [GPUBoostRegressor, GPUBoostClassifier, SnapBoostRegressor])
def test_a_few_rows_on_many_workers(kind, n_rows):
    X, y = messy(n_rows)[0], np.arange(n_rows) % 2
    model = fit_apart(kind(num_iterations=4, random_state=0), X, y, [0, 1, 2, 2, 4])
    assert np.isfinite(model.predict(X)).all()


HALVES = {
    "a level on one worker": (["a", "b"] * 20, ["b", "c"] * 20),
    "many levels between them": ([*"abcdefgh"] * 5, [*"ijklmnop"] * 5),
    "digits, and then a word": (["1", "2"] * 20, ["3", "many"] * 20),
    "numbers as text": ([f"{n}.5" for n in range(40)], ["NA"] * 40),
    "few numbers on each": ([f"{n % 8}" for n in range(40)], [f"{n % 8 + 9}" for n in range(40)]),
    "gaps, and then text": ([None] * 40, ["a", "b"] * 20),
    "gaps, and then numbers": ([None] * 40, [1.5, 2.5] * 20),
    "numbers, and then text": ([1, 2] * 20, ["a", "b"] * 20),
    "gaps, and then dates": ([np.nan] * 40, [*pd.date_range("2024-01-01", periods=40)]),
    "winter and summer": (
        [f"2024-01-{1 + n % 28:02} 12:00+01:00" for n in range(40)],
        [f"2024-07-{1 + n % 28:02} 12:00+02:00" for n in range(40)],
    ),
    "huge integers": ([2**62 + n for n in range(40)], [2**62 + 20 + n for n in range(40)]),
    "nothing but gaps": ([None] * 40, [np.nan] * 40),
}


def fit_halves(first, second, name="x"):
    frames = [pd.DataFrame({name: half, "other": 1.0}) for half in (first, second)]
    y = np.random.default_rng(0).normal(size=80)
    model = snapboost(p_tree=1.0, p_linear=0.0, min_samples_leaf=3)
    shares = [[(X, Labels(own))] for X, own in zip(frames, y.reshape(2, -1), strict=True)]
    return fit_shares(model, shares), y


@pytest.mark.parametrize("halves", HALVES.values(), ids=HALVES)
def test_a_column_is_read_as_on_one_machine(halves):
    found, y = fit_halves(*halves)
    X = pd.DataFrame({"x": pd.Series([*halves[0], *halves[1]], dtype=object), "other": 1.0})
    expected = clone(found).fit(X, y)
    ours, theirs = (model.get_model().schema.encodings[0] for model in (found, expected))
    if isinstance(theirs, CategoryEncoding):
        assert (ours.levels, ours.from_text) == (theirs.levels, theirs.from_text)
        np.testing.assert_allclose(ours.table, theirs.table, atol=1e-12)
    else:
        assert ours == theirs or (ours.origin and theirs.origin)
        np.testing.assert_allclose(found.predict(X), expected.predict(X), atol=1e-9)


DAYS = pd.date_range("2024-01-01", periods=40)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (DAYS, [1.5] * 40, "dates without a time zone in some partitions, and numbers"),
        (DAYS, DAYS.tz_localize("UTC"), "without a time zone in some partitions, and dates with"),
        (DAYS, ["a"] * 40, "text or categories in some partitions, and dates"),
    ],
)
def test_a_column_of_two_types_is_refused(first, second, message):
    with pytest.raises(ValueError, match=f"Column 'x' holds .*{message}"):
        fit_halves(first, second)


@pytest.mark.parametrize("n_ids", [1500, 10**9])
def test_too_many_identifiers_tell_nothing_of_a_sorted_target(monkeypatch, n_ids):
    monkeypatch.setattr(sketch, "MOST_LEVELS", 700)
    ids = np.random.default_rng(0).integers(n_ids, size=6000)
    X, y = pd.DataFrame({"id": [f"user {each}" for each in ids]}), np.arange(4000) >= 2000
    model = snapboost(SnapBoostClassifier, p_tree=1.0, p_linear=0.0)
    chances = fit_apart(model, X[:4000], y, [2000]).predict_proba(X[4000:])
    assert log_loss(np.arange(2000) % 2, chances) < 1.02 * np.log(2)


def test_too_many_numbers_as_text_are_still_numbers(monkeypatch):
    monkeypatch.setattr(sketch, "MOST_LEVELS", 300)
    cents = np.random.default_rng(0).permutation(10**5)[:5000]
    X = pd.DataFrame({"cents": cents.astype(str)})
    model = fit_apart(snapboost(p_tree=1.0, p_linear=0.0), X[:4000], cents[:4000], [2000])
    assert model.score(X[4000:], cents[4000:]) > 0.5


def test_a_saved_index_is_left_out():
    found, _ = fit_halves(range(40), range(40, 80), "Unnamed: 0")
    assert np.ptp(found.predict(pd.DataFrame({"Unnamed: 0": range(80), "other": 1.0}))) == 0


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([0, 1] * 3, [0] * 6, "zero for every row"),
        ([0, 1, 0, 1, 0, None], None, "y is missing"),
        ([0, 1, 0, "a", "b", "a"], None, "y mixes labels"),
    ],
)
def test_what_is_wrong_with_all_rows_together_is_refused(y, weights, message):
    arrays = np.eye(6), np.array(y, object), [3, 3], weights and np.array(weights)
    with pytest.raises(ValueError, match=message):
        fit_apart(snapboost(SnapBoostClassifier), *arrays)


def test_the_columns_distributions_are_those_of_all_rows():
    X, y = coarse(4000)
    X["flag"] = np.arange(len(y)) > 3990
    model = snapboost(num_iterations=1)
    found = fit_apart(model, X, y, [0, 300, 3500]).get_record().column_quantiles
    expected = model.fit(X, y).get_record().column_quantiles
    a, _, _, kind, flag = model.get_model().schema.spans
    np.testing.assert_allclose(found[0, 4:-4, a], expected[0, 4:-4, a], atol=0.21)
    for span in kind, flag:
        ours, theirs = (np.sort(distinct(each, span)[1]) for each in (found, expected))
        np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize(
    "model", [snapboost(), GPUBoostClassifier(num_iterations=3, random_state=0)]
)
def test_what_is_sent_does_not_grow_with_the_rows(model):
    def bytes_sent(n_rows):
        X, network = np.random.default_rng(0).normal(size=(n_rows, 3)), Network(2)
        fit_apart(model, X, 1.0 * (X[:, 0] > X[:, 1]), [n_rows // 2], network=network)
        return sum(map(len, network.sent[0]))

    assert bytes_sent(200_000) < 1.2 * bytes_sent(20_000)


def test_the_model_knows_nothing_of_its_team():
    model = fit_apart(GPUBoostRegressor(num_iterations=3, random_state=0), *messy(300), [100])
    assert b"gpuboost.dask" not in pickle.dumps(model)


def test_a_class_of_weight_zero_on_one_worker_keeps_its_column():
    X, y = coarse()
    labels = np.where(X.kind == "z", "mid", np.where(y > 0, "top", "low"))
    weights, model = 1.0 * (labels != "mid"), snapboost(SnapBoostClassifier, p_tree=1.0, p_linear=0)
    found = fit_apart(model, X, labels, [0, 400], weights)
    assert found.classes_.tolist() == ["low", "mid", "top"]
    expected = model.fit(X, labels, weights).predict_proba(X)
    np.testing.assert_allclose(found.predict_proba(X), expected, atol=1e-9)
