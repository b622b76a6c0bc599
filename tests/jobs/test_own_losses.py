"""A classifier's own loss, and what never goes below zero."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import gpuboost as gb
from tests.jobs.tables import frame


class CrossEntropy:
    """For y = 0 or 1."""

    def __init__(self, positives=1.0):
        self.positives = positives

    def compute_loss(self, y, f):
        return (np.logaddexp(0, f) - y * f) * np.where(y, self.positives, 1)

    def compute_derivatives(self, y, f):
        weights = np.where(y, self.positives, 1)
        return (expit(f) - y) * weights, expit(f) * expit(-f) * weights


@pytest.mark.parametrize(
    ("loss", "cuts"), [(gb.Logistic, [0]), (CrossEntropy, [0]), (gb.Softmax, [-1, 1])]
)
def test_the_log_loss_written_out_gives_the_same_model(loss, cuts, no_shift):
    X, score, _ = frame()
    y = np.array([*"xyz"])[np.digitize(score, cuts)]
    model = gb.SnapBoostClassifier(num_iterations=10, p_tree=0.5, random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(
        model.set_params(objective=loss).fit(X, y).predict_proba(X), expected, atol=1e-4
    )


def test_it_is_followed_and_must_not_change_in_a_warm_start():
    X, score, rng = frame()
    y = score + rng.normal(size=500) > 0
    model = gb.GPUBoostClassifier(objective=CrossEntropy(5), n_bags=2, random_state=0).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() > y.mean() + 0.1
    model = pickle.loads(pickle.dumps(model)).set_params(warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="the objective changed"):
        model.set_params(objective=CrossEntropy(2)).fit(X, y)


def test_quantiles_and_intervals_of_amounts_are_never_negative():
    X, score, rng = frame()
    y, far = (score + rng.normal(size=500)).clip(0), X.assign(a=X["a"] - 5)
    assert gb.GPUBoostRegressor(random_state=0).fit(X, y).predict_interval(far).min() == 0
    for level in 0.2, [0.1, 0.5, 0.9]:
        model = gb.SnapBoostRegressor(objective="quantile", objective_parameter=level, p_linear=0.1)
        assert model.set_params(random_state=0).fit(X, y).predict(far).min() == 0
        assert model.fit(X, y - 0.5).predict(far).min() < -0.4
