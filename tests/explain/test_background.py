"""The default background, and what a model keeps for it."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import gpuboost
from gpuboost import SnapBoostRegressor
from gpuboost.device import choose_backend
from gpuboost.explain.background import made_up
from gpuboost.explain.columns import focus
from gpuboost.explain.raking import raked
from tests.explain.helpers import QUICK, total

TREES = QUICK | {"p_tree": 1, "num_iterations": 30}


def related(n_rows=3000):
    """The score is low only where `a`, `b` and `kind` agree, as they do in real rows."""
    rng = np.random.default_rng(0)
    a, noise, other = rng.normal(size=(3, n_rows))
    X = pd.DataFrame({"a": a, "b": a + 0.4 * noise, "other": other})
    X["kind"] = np.array(["low", "mid", "top"])[np.digitize(a + 0.2 * other, [-0.5, 0.5])]
    return X, (X["a"] * X["b"] + (X["kind"] == "top") * a + other).to_numpy()


def background_of(model):
    with choose_backend("cpu", 1) as backend:
        return made_up(backend, focus(model.get_model(), model.get_record()))


def reloaded(model):
    model.save(file := io.BytesIO())
    return gpuboost.load(io.BytesIO(file.getvalue()))


def test_it_is_as_good_as_real_rows():
    X, y = related()
    model = SnapBoostRegressor(**TREES).fit(X, y)
    scores, found = model.predict(X), model.explain(X[:200])
    assert abs(found.base_values[0] - scores.mean()) < 0.04 * scores.std()
    real = [model.explain(X[:200], X[first : first + 128]).values for first in range(0, 2048, 128)]
    errors = np.linalg.norm([found.values, *real] - np.mean(real, axis=0), axis=(1, 2))
    assert errors[0] < np.median(errors[1:])


@pytest.mark.parametrize("n_rows", [12, 36, 3000])
def test_it_holds_no_training_row(n_rows):
    table = np.random.default_rng(0).normal(size=(n_rows, 5))
    rows = background_of(SnapBoostRegressor(**QUICK).fit(table, table[:, 0])).rows[:256]
    assert (rows[:, None] == table).sum(axis=2).max() <= 3


def test_gaps_stay_together():
    table = np.random.default_rng(0).normal(size=(2000, 3))
    table[::4, :2] = np.nan
    own = background_of(SnapBoostRegressor(**QUICK).fit(table, table[:, 2]))
    assert own.weights @ np.isnan(own.rows[:, :2]).all(axis=1) == pytest.approx(0.25, abs=0.07)


def test_a_record_without_ranks_gives_independent_columns():
    model = SnapBoostRegressor(**TREES).fit(*related())
    assert np.corrcoef(background_of(model).rows.T[:2])[0, 1] > 0.85
    model.set_fitted(replace(model.get_model()), replace(model.get_record(), column_ranks=None))
    assert abs(np.corrcoef(background_of(reloaded(model)).rows.T[:2])[0, 1]) < 0.2


def test_a_warm_start_keeps_it():
    X, y = related()
    model = SnapBoostRegressor(warm_start=True, **QUICK).fit(X, y)
    ranks = model.get_record().column_ranks
    model.set_params(num_iterations=20).fit(X[:500], y[:500])
    assert_array_equal(model.get_record().column_ranks, ranks)


def test_a_wide_model_keeps_only_its_own_columns_and_can_go_on():
    rng = np.random.default_rng(0)
    used = scipy.sparse.csr_array(np.repeat(rng.random((1500, 2)) < 0.3, [2, 1], axis=1) * 1.0)
    X = scipy.sparse.hstack([scipy.sparse.random_array((1500, 3000), density=0.001, rng=rng), used])
    first, _, second = used.toarray().T
    model = SnapBoostRegressor(warm_start=True, **QUICK | {"p_tree": 1}).fit(X := X.tocsr(), first)
    assert model.get_record().column_quantiles.shape[2] < 50
    model = reloaded(model).set_params(num_iterations=24).fit(X, first + 3 * second)
    for own in model, reloaded(model.compact()):
        found = own.explain(X[:3])
        assert own.feature_importances_.argmax() == 3002
        assert_allclose(total(found), own.predict(X[:3]))
        assert_allclose(found.base_values, own.predict(X).mean(), rtol=0.01)


@pytest.mark.parametrize(
    "damage",
    [
        {"column_ranks": np.zeros((3, 256), np.uint8)},
        {"column_ranks": np.full((4, 256), 39, np.uint8)},
        {"kept_columns": np.array([0, 2, 1, 3])},
        {"kept_columns": np.array([0, 1, 2, 4])},
    ],
)
def test_a_damaged_record_is_refused(damage):
    model = SnapBoostRegressor(**QUICK).fit(*related(200))
    model.set_fitted(model.get_model(), replace(model.get_record(), **damage))
    with pytest.raises(ValueError, match="columns"):
        reloaded(model)


def test_raking_balances_what_it_can_and_keeps_most_rows():
    features, weights = np.random.default_rng(0).normal(size=(256, 3)), np.full(256, 1 / 256)
    assert_allclose(raked(weights, features + 0.2) @ (features + 0.2), 0, atol=1e-5)
    out_of_reach = raked(weights, features + 50)
    assert 1 / (out_of_reach @ out_of_reach) >= 128
