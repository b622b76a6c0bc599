"""No row takes another branch than in `predict`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from onnx.reference import ReferenceEvaluator

import gpuboost as gb
from gpuboost.model.schema import NumberEncoding, Schema
from gpuboost.model.terms import Trees
from tests.export.helpers import QUICK, assert_agrees, column, exported


def splits_of(model):
    (trees,) = [term for term in model.get_model().merged_terms if isinstance(term, Trees)]
    return trees.nodes[trees.nodes["child"] != np.arange(len(trees.nodes))]


@pytest.mark.parametrize(("origin", "scale"), [(0, 1), (1.7e9, 60), (1.7e15, 100), (0, 1e-300)])
@pytest.mark.parametrize("mirrored_trees", [1, 1000])
def test_values_on_and_beside_each_threshold(origin, scale, mirrored_trees, monkeypatch):
    monkeypatch.setattr("gpuboost.export.trees.MIRRORED_TREES", mirrored_trees)
    x = np.random.default_rng(0).standard_normal(400)
    X = np.where(x > 1.5, np.nan, origin + scale * x)[:, None]
    model = gb.SnapBoostRegressor(p_tree=1.0, **QUICK).fit(X, np.sin(3 * x))
    cuts = splits_of(model)["threshold"]
    rows = np.concatenate([cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf), [np.nan]])
    assert len(np.unique(model.predict(rows[:, None]))) > 10
    assert_agrees(model, rows[:, None], {"X": rows[:, None]})


@pytest.mark.parametrize("learner", ["deep_trees", "pair_trees", "linear_leaves"])
def test_mirrored_splits_send_gaps_and_infinity_their_way(learner, monkeypatch):
    monkeypatch.setattr("gpuboost.export.trees.MIRRORED_TREES", 1)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 3))
    y, X[X < -1] = np.digitize(X[:, 0] - X[:, 1], [-0.5, 0.5]), np.nan
    model = gb.GPUBoostClassifier(learners=[learner], n_bags=1, **QUICK).fit(X, y)
    assert b"Neg" in exported(model)
    X[::5, 0], X[::7, 1] = np.inf, -np.inf
    assert_agrees(model, X, {"X": X})


def test_timestamps_a_microsecond_apart():
    micros = 1_700_000_000_000_000 + np.arange(200)
    X = pd.DataFrame({"when": micros.view("M8[us]")})
    model = gb.HistogramTreeRegressor().fit(X, micros // 50 % 2)
    assert np.ptp(model.predict(X)) > 0.9
    assert_agrees(model, X, {"when": column(micros, np.int64)})


def test_a_threshold_beyond_the_bounds_tells_them_from_infinity():
    X = np.arange(100.0)[:, None]
    model = gb.HistogramTreeRegressor().fit(X, X[:, 0])
    schema = Schema(None, (NumberEncoding(bounds=(30, 60)),))  # as a sample of the rows may give
    model.set_fitted(replace(model.get_model(), schema=schema), model.get_record())
    rows = np.array([[np.inf], [-np.inf], [99]])
    assert_agrees(model, rows, {"X": rows})


@pytest.mark.parametrize("n_levels", [3, 31, 70, 600])
@pytest.mark.parametrize("learner", ["deep_trees", "pair_trees"])
def test_splits_on_sets_of_levels(n_levels, learner):
    rng = np.random.default_rng(0)
    names = np.array([f"{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in range(n_levels + 1)])
    codes, (a, b) = np.arange(10 * max(n_levels, 40)) % n_levels, rng.random((2, 6000))
    X = pd.DataFrame({"a": a[: len(codes)], "b": b[: len(codes)], "level": names[codes]})
    y = np.sign(X.a - X.b) * rng.standard_normal(n_levels)[codes] + (X.a > X.b)
    model = gb.GPUBoostRegressor(learners=["deep_trees", learner], n_bags=1, **QUICK).fit(X, y)
    terms = [getattr(term, "trees", term) for term in model.get_model().merged_terms]
    assert any(len(getattr(term, "sets", ())) for term in terms)
    X.loc[::7, "level"], X.loc[1::7, "level"] = names[-1], None
    assert_agrees(model, X)


def test_onnxs_own_evaluator_agrees_too():
    """So that the graph rests on the standard, and not on one runtime."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 3))
    y, X[::6, 0] = X[:, 0] * X[:, 1], np.nan
    model = gb.SnapBoostRegressor(p_tree=0.6, **QUICK).fit(X, y)
    (found,) = ReferenceEvaluator(exported(model)).run(None, {"X": X[:20]})
    assert_allclose(found, model.predict(X[:20]), atol=1e-5)
