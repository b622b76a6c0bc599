"""`feature_importances_`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel

from gpuboost import SnapBoostRegressor
from gpuboost.cpu.backend import CpuBackend
from gpuboost.device import choose_backend
from gpuboost.explain.profiles import profiles
from gpuboost.inference.scores import raw_scores
from gpuboost.model.terms import MLP
from tests.explain.helpers import MODELS, QUICK, fitted, messy, total


@pytest.mark.parametrize("name", MODELS)
def test_every_family_ranks_the_input_columns(name):
    size, weight, colour, day, noise = shares = fitted(name).feature_importances_
    assert shares.sum() == pytest.approx(1)
    assert size > max(weight, colour, day)
    assert colour > noise >= 0


def test_shares_of_a_linear_model_follow_its_effects_in_any_units():
    X = np.random.default_rng(0).uniform(size=(5000, 3))
    model = SnapBoostRegressor(p_tree=0, p_linear=1, **QUICK).fit(X * [1, 1e6, 1], X @ [1, -3, 6])
    assert_allclose(model.feature_importances_, [0.1, 0.3, 0.6], atol=0.01)


def test_a_rare_value_counts():
    X = np.random.default_rng(0).normal(size=(2000, 3))
    X[:, 1] = np.arange(2000) < 6
    model = SnapBoostRegressor(p_tree=0, p_linear=1, **QUICK).fit(X, 0.01 * X[:, 0] + 10 * X[:, 1])
    assert SelectFromModel(model, prefit=True).get_support().tolist() == [False, True, False]


def test_a_constant_model_gives_zeros():
    X, y = messy()
    model = SnapBoostRegressor(p_tree=1, **QUICK).fit(X, 0 * y + 2)
    assert not model.feature_importances_.any()
    assert total(model.explain(X[:2])).tolist() == [2, 2]


def test_importances_follow_the_latest_fit_and_leave_the_estimator_as_it_was():
    (X, y), model = messy(), SnapBoostRegressor(**QUICK)
    assert not hasattr(model, "feature_importances_")
    attributes = set(vars(model.fit(X, y)))
    model.feature_importances_[:] = 0
    assert model.feature_importances_.argmax() == 0
    assert set(vars(model)) == attributes
    assert model.fit(X, X["noise"]).feature_importances_.argmax() == 4


@pytest.mark.parametrize("name", MODELS)
def test_profiles_match_the_whole_model_on_each_variant(name):
    model, quantiles = fitted(name).get_model(), fitted(name).get_record().column_quantiles
    rows = quantiles[0, [3, 20, 37]]
    with choose_backend("cpu", 1) as backend:
        for column, parts, shares, scores in profiles(backend, model, quantiles, rows):
            varied, span = np.tile(rows, (len(parts), 1, 1)), model.schema.spans[column]
            varied[:, :, span] = quantiles[0, parts, None, span]
            expected = raw_scores(backend, model, np.vstack(varied)).reshape(scores.shape)
            assert_allclose(scores, expected - (shares @ expected)[:, None], atol=1e-4)


def test_fourier_rounds_do_not_read_every_column_for_each(monkeypatch):
    table = np.random.default_rng(0).normal(size=(100, 600))
    model = SnapBoostRegressor(p_tree=0, **QUICK | {"num_iterations": 2}).fit(table, table[:, 0])
    calls, standardise = [], CpuBackend.standardise
    monkeypatch.setattr(CpuBackend, "standardise", lambda *a: calls.append(1) or standardise(*a))
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert len(calls) < 10


@pytest.mark.parametrize("unit", [1e40, 1e-50])
def test_a_network_is_explained_in_any_units(unit):
    X, y = messy()
    model = clone(fitted("network")).fit(X, unit * y)
    assert any(isinstance(term, MLP) for term in model.get_model().merged_terms)
    expected = fitted("network").explain(X[:5]).values
    assert_allclose(model.explain(X[:5]).values / unit, expected, atol=0.2)
    assert_allclose(model.feature_importances_, fitted("network").feature_importances_, atol=0.02)
