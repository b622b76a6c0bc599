import numpy as np
import pytest

from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.learners.linear.additive import AdditiveLearner
from gpuboost.model.terms import MLP, simple_terms
from tests.dask.threads import fit_apart
from tests.export.helpers import assert_agrees

(TURN,) = AdditiveLearner.turns
SHORT = {"num_iterations": TURN + 1, "early_stopping_rounds": None, "n_bags": 2, "random_state": 0}


def curves(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, 8))
    return X, (X[:, :6].sum(axis=1) + abs(X[:, 6]) + np.tanh(2 * X[:, 7])) / 3, rng


def n_layers(model):
    terms = simple_terms(model.get_model().terms[TURN])
    return {len(term.layers) for term, _ in terms if isinstance(term, MLP)}


@pytest.mark.parametrize("unit", [1.0, 1e9])
@pytest.mark.parametrize("link", [np.positive, np.exp])
def test_effects_that_add_or_multiply_are_found_in_few_rows(link, unit):
    (X, score, rng), (new, truth, _) = curves(300, 0), curves(2000, 1)
    model = GPUBoostRegressor(**SHORT).fit(X, unit * link(score + 0.1 * rng.normal(size=300)))
    *_, before, after = (np.std(own / unit - link(truth)) for own in model.staged_predict(new))
    assert after < 0.5 * before
    assert n_layers(model) == {3 if link is np.exp else 2}
    if unit == 1:
        assert_agrees(model, new)


def test_it_fits_log_odds_also_on_a_cluster():
    (X, score, rng), (new, truth, _) = curves(600, 0), curves(2000, 1)
    y, model = rng.logistic(size=600) < 3 * score - 1, GPUBoostClassifier(**SHORT)
    for fitted in fit_apart(model, X, y, [0, 1, 300]), model.fit(X, y):
        *_, before, after = fitted.staged_decision_function(new)
        assert np.std(after - 3 * truth) < 0.6 * np.std(before - 3 * truth)


def test_a_table_with_nothing_to_read_gives_the_mean():
    y = np.random.default_rng(0).exponential(size=100)
    assert GPUBoostRegressor(**SHORT).fit(np.ones((100, 2)), y).predict([[1, 1]]) == pytest.approx(
        y.mean(), rel=0.02
    )
