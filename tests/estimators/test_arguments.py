"""No argument is ignored, and none is refused for its wrapping."""

import pickle

import numpy as np
import pytest

from tests.estimators.helpers import booster, classifier, problem, regressor, uneven_weights


class Expectile:
    def __init__(self, level):
        self.level, self.n_calls = level, 0

    def compute_loss(self, y, f):
        self.n_calls += 1
        return np.where(y > f, self.level, 1 - self.level) * (f - y) ** 2

    def compute_derivatives(self, y, f):
        h = 2 * np.where(y > f, self.level, 1 - self.level)
        return h * (f - y), h


@pytest.mark.parametrize("objective", ["auto", "absolute_error", "poisson", "gamma"])
def test_a_loss_without_a_parameter_refuses_one(objective):
    X, y = problem()
    with pytest.raises(ValueError, match=r"objective_parameter is 0\.9, but .* has no parameter"):
        regressor(objective=objective, objective_parameter=0.9).fit(X, y + 10)


def test_a_classifier_refuses_one_too():
    with pytest.raises(ValueError, match="'log_loss' has no parameter"):
        classifier(objective_parameter=0.9).fit(*problem("binary"))


def test_min_delta_needs_validation_rows():
    with pytest.raises(ValueError, match="min_delta needs validation rows"):
        regressor(min_delta=0.1).fit(*problem())


@pytest.mark.parametrize("weights", [uneven_weights(), uneven_weights().tolist(), None])
def test_validation_weights_may_be_in_a_list(weights):
    training, valid = problem("binary"), problem("binary", seed=1)
    listed = booster("binary").fit(*training, eval_set=[valid], eval_sample_weight=[weights])
    plain = booster("binary").fit(*training, eval_set=valid, eval_sample_weight=weights)
    assert listed.history_ == plain.history_


def test_a_warm_start_knows_a_loss_by_what_it_computes():
    model = regressor(objective=Expectile(0.9), num_iterations=2, warm_start=True).fit(*problem())
    model = pickle.loads(pickle.dumps(model)).set_params(num_iterations=4, objective=Expectile(0.9))
    assert model.fit(*problem(seed=1)).n_iter_ == 4
    model.objective.level = 0.8
    with pytest.raises(ValueError, match="the objective changed"):
        model.set_params(num_iterations=6).fit(*problem(seed=1))
