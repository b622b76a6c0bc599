"""The values that `explain` gives."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeRegressor

from gpuboost import GPUBoostClassifier, SnapBoostRegressor
from gpuboost.explain import sampling, shapley
from gpuboost.model.terms import Sum
from tests.cuda.conftest import emulated  # noqa: F401
from tests.explain.helpers import MODELS, QUICK, bag, brute_force, fitted, messy, raw, total

X, y = messy()
ROWS = X[X.isna().any(axis=1)][:3]
EXACT, SAMPLED = 32, 31  # coalitions, for five columns

every_model = pytest.mark.parametrize("name", MODELS)
both_ways = pytest.mark.parametrize("n_coalitions", [EXACT, SAMPLED])


def test_the_models_hold_every_kind_of_term():
    models = [fitted(name).get_model() for name in MODELS]
    terms = [term for model in models for term in model.merged_terms]
    assert {type(getattr(term, "extra", term)).__name__ for term in terms} >= {
        *("Trees", "Pairs", "Scaling", "Linear", "HiddenLayer", "MLP", "Kernel", "Opaque"),
        "GaussianProcess",
    }
    assert any(isinstance(term, Sum) for model in models for term in model.terms)


@every_model
def test_values_match_brute_force(name):
    model, background = fitted(name), X[100:130]
    expected = np.array([brute_force(model, ROWS[i : i + 1], background) for i in range(2)])
    exact = model.explain(ROWS[:2], background)
    assert_allclose(exact.values, expected, atol=1e-5)
    assert_allclose(exact.base_values[0], raw(model, background).mean(axis=0), atol=1e-5)
    sampled = model.explain(ROWS[:2], background, n_coalitions=SAMPLED).values
    assert np.linalg.norm(sampled - expected) < 0.03 * np.linalg.norm(expected)


@every_model
@both_ways
def test_values_add_up_to_the_raw_score(name, n_coalitions):
    model = fitted(name)
    scores = getattr(model, "decision_function", model.predict)(ROWS)
    assert_allclose(total(model.explain(ROWS, n_coalitions=n_coalitions)), scores, atol=1e-5)


def test_sampling_is_exact_where_at_most_two_columns_interact():
    model = bag(DecisionTreeRegressor(max_depth=2)).set_params(num_iterations=4).fit(X, y)
    found, exact = (model.explain(ROWS, X[:20], n_coalitions=n).values for n in (1, EXACT))
    assert_allclose(found, exact, 0, 1e-12)


def test_poisson_is_explained_on_the_log_scale():
    model = SnapBoostRegressor(objective="poisson", **QUICK).fit(X, np.exp(y / 4).round())
    assert_allclose(np.exp(total(model.explain(ROWS))), model.predict(ROWS), rtol=1e-6)


def test_quantiles_are_explained_before_sorting():
    model = SnapBoostRegressor(objective="quantile", objective_parameter=[0.49, 0.51], **QUICK)
    scores = total(model.fit(X, y).explain(X[:40]))
    assert (scores[:, 0] > scores[:, 1]).any()
    assert_allclose(np.sort(scores, axis=1), model.predict(X[:40]), atol=1e-6)


@both_ways
def test_a_row_depends_on_no_other_row_and_not_on_threads(n_coalitions):
    model = pickle.loads(pickle.dumps(fitted("network"))).set_params(n_jobs=3)
    explain = partial(fitted("network").explain, background=X[:40], n_coalitions=n_coalitions)
    together = model.explain(X[:130], X[:40], n_coalitions=n_coalitions).values
    assert_array_equal(together, explain(X[:130]).values)
    assert_allclose(together[7:8], explain(X[7:8]).values, atol=1e-6)


def test_eight_threads_can_share_a_model():
    model = pickle.loads(pickle.dumps(fitted("pairs")))  # with nothing worked out yet
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda _: (model.explain(ROWS), model.feature_importances_), range(8))
    for explanation, importances in results:
        assert_array_equal(explanation.values, fitted("pairs").explain(ROWS).values)
        assert_array_equal(importances, fitted("pairs").feature_importances_)


@pytest.mark.parametrize("name", ["pairs", "network"])
@pytest.mark.parametrize("n_coalitions", [EXACT, 1])
def test_batches_change_nothing(monkeypatch, name, n_coalitions):
    whole = fitted(name).explain(ROWS, X[:40], n_coalitions=n_coalitions).values
    monkeypatch.setattr(shapley, "BLOCK_CELLS", 30)
    monkeypatch.setattr(sampling, "MIXED_CELLS", 99)
    monkeypatch.setattr(sampling, "UNIT_CELLS", 99)
    found = fitted(name).explain(ROWS, X[:40], n_coalitions=n_coalitions).values
    assert_allclose(found, whole, atol=1e-6)


@pytest.mark.parametrize("name", ["pairs", "network", "fourier", "kernel", "opaque"])
def test_representatives_come_close_to_the_whole_background(name):
    found, exact = (fitted(name).explain(X[:4], n_coalitions=n).values for n in (None, EXACT))
    assert_allclose(found.sum(axis=1), exact.sum(axis=1), atol=1e-5)
    assert np.linalg.norm(found - exact) < 0.05 * np.linalg.norm(exact)


def test_representatives_are_exact_for_a_sum_over_columns():
    stumps = bag(DecisionTreeRegressor(max_depth=1)).set_params(num_iterations=6).fit(X, y)
    found, exact = (stumps.explain(ROWS, n_coalitions=n).values for n in (None, EXACT))
    assert_allclose(found, exact, atol=1e-12)


def test_columns_are_matched_by_name_in_any_frame():
    model = fitted("trees")
    expected, shuffled = model.explain(ROWS, X), ROWS.iloc[:, ::-1].assign(extra=1)
    for rows in (shuffled, pl.from_pandas(shuffled)):
        explanation = model.explain(rows, X.iloc[:, ::-1])
        assert_array_equal(explanation.values, expected.values)
        assert explanation.feature_names == list(X.columns)
        assert explanation.data[:, 0].tolist() == ROWS["size"].tolist()


def test_an_unseen_category_is_explained():
    rows = ROWS.assign(colour="mauve")
    assert_allclose(total(fitted("pairs").explain(rows)), fitted("pairs").predict(rows))


def test_only_the_kept_rounds_are_explained():
    model = GPUBoostClassifier(learners=["deep_trees"], early_stopping_rounds=2, n_bags=2)
    model.set_params(random_state=0, learning_rate=0.7).fit(X, y > 0)
    assert model.n_iter_ < 100
    assert_allclose(total(model.explain(ROWS)), model.decision_function(ROWS))


def test_unused_columns_get_zero_and_do_not_count_against_exactness():
    narrow = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)
    wide = np.insert(narrow, [0, 0, 2, 2, 4], 0, axis=1)
    model = SnapBoostRegressor(**QUICK).fit(wide, narrow.prod(axis=1))
    explanation = model.explain(scipy.sparse.csr_array(wide[:2] + 1), wide)
    assert_array_equal(explanation.values.any(axis=0), wide.any(axis=0))
    exact = model.explain(wide[:2] + 1, wide, n_coalitions=512)
    assert_array_equal(explanation.values, exact.values)
    assert explanation.feature_names[:2] == ["x0", "x1"]


@both_ways
def test_a_row_compared_with_itself_gets_zeros(n_coalitions):
    explanation = fitted("trees").explain(ROWS[:1], ROWS[:1], n_coalitions=n_coalitions)
    assert not explanation.values.any()


def test_the_default_background_is_like_the_training_table():
    model = fitted("linear")
    assert model.explain(ROWS).base_values[0] == pytest.approx(model.predict(X).mean(), abs=0.15)


def test_a_model_fitted_on_the_gpu_is_explained_on_the_cpu(emulated):  # noqa: F811
    table = X[["size", "weight"]].to_numpy()
    model = SnapBoostRegressor(**QUICK | {"num_iterations": 2, "device": "cuda"})
    scores = model.fit(emulated.cupy.asarray(table), y).predict(table[:3])
    launches = emulated.launches.total()
    assert_allclose(total(model.explain(emulated.cupy.asarray(table[:3]))), scores, atol=1e-5)
    assert model.feature_importances_.argmax() == 0
    assert emulated.launches.total() == launches > 0


def test_errors_say_what_is_wrong():
    with pytest.raises(NotFittedError):
        SnapBoostRegressor().explain(X)
    with pytest.raises(ValueError, match=r"^X lacks.*'day'"):
        fitted("trees").explain(X.drop(columns="day"))
    with pytest.raises(ValueError, match=r"^background.*'day'"):
        fitted("trees").explain(ROWS, X.drop(columns="day"))
    with pytest.raises(ValueError, match="n_coalitions"):
        fitted("trees").explain(ROWS, n_coalitions=0)
    with pytest.raises(ValueError, match=r"^background.*type int, and not a table"):
        fitted("trees").explain(ROWS, 100)
