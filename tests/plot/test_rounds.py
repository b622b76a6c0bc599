"""Families, their gains and the learning curve, whatever has happened to a model."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from gpuboost import GPUBoostRegressor, HNBMRegressor
from gpuboost.estimators.rounds import families
from gpuboost.plot import plot_families, plot_learning_curve
from tests.estimators.helpers import MIXED, QUICK, mean_loss, problem, regressor
from tests.plot.helpers import BOOSTERS, assert_legible, fitted, row_labels

X, y = problem()
VALID = problem(seed=1, noise=1)


def gains_by_round(model):
    gains = {
        n: g
        for f in families(model.get_model(), model.get_record())
        for n, g in zip(f.rounds, f.gains, strict=True)
    }
    return np.array([gains[number + 1] for number in range(model.n_iter_)])


def measured_gains(model, X, y):
    stages = [model.base_score_, *model.staged_predict(X)]
    return -np.diff([np.mean((stage - y) ** 2) for stage in stages])


def curves(ax):
    return {line.get_label(): line.get_ydata() for line in ax.lines}


@pytest.mark.parametrize("name", BOOSTERS)
def test_every_booster_shows_its_families_and_losses(name):
    model = fitted(name)
    ax = plot_families(model)
    assert_legible(ax)
    assert {label.split("\n")[0] for label in row_labels(ax)} == BOOSTERS[name][2]
    marks = [line[0, 0] for lines in ax.collections[1::2] for line in lines.get_segments()]
    assert sorted(marks) == [*range(1, model.n_iter_ + 1)]
    start, *losses = curves(plot_learning_curve(model))["training"]
    assert losses == model.history_["training_loss"]
    assert start > losses[0]


def test_a_round_goes_to_the_family_that_played_it():
    model = fitted("SnapBoost")
    kinds = {
        "trees": "TreeLearner",
        "Fourier ridge": "FourierLearner",
        "linear ridge": "LinearLearner",
    }
    for family in families(model.get_model(), model.get_record()):
        entries = np.array(model.history_["learner_index"])[family.rounds - 1]
        assert {type(model.base_learners_[i]).__name__ for i in entries} == {kinds[family.name]}


def test_gpuboost_names_a_regressor_in_its_pool():
    model = GPUBoostRegressor(**QUICK | {"num_iterations": 30}, learners=["deep_trees", Ridge()])
    model.set_params(n_bags=2, early_stopping_rounds=None).fit(X, y)
    assert {family.name for family in families(model.get_model(), model.get_record())} == {
        "deep_trees",
        "Ridge",
    }


@pytest.mark.parametrize("eval_set", [None, VALID], ids=["training", "validation"])
@pytest.mark.parametrize("rounds", [1, 20])
def test_gains_are_the_falls_in_loss(eval_set, rounds):
    model = regressor(**MIXED, num_iterations=rounds).fit(X, y, eval_set=eval_set)
    assert gains_by_round(model) == pytest.approx(measured_gains(model, *eval_set or (X, y)), 1e-4)
    assert ("validation" in plot_families(model).get_title()) == bool(eval_set)


def test_the_curve_marks_the_best_round():
    model = regressor(num_iterations=60).fit(*VALID, eval_set=(X, y))
    ax = plot_learning_curve(model)
    losses = curves(ax)["validation"]
    assert losses[-1] == pytest.approx(mean_loss(model, X, y))
    assert ax.lines[-1].get_xydata().tolist() == [[losses.argmin(), losses.min()]]
    assert len(ax.get_legend().get_texts()) == 3


def test_compact_leaves_each_kept_round_its_own_gain():
    model = regressor(**MIXED, line_search=True, learning_rate=0.8).fit(X, y)
    gains, kept = gains_by_round(model), np.array(model.learner_weights_) > 1
    assert 0 < kept.sum() < len(kept)
    assert gains_by_round(model.compact(1)).tolist() == gains[kept].tolist()
    assert gains_by_round(model).tolist() == gains.tolist()


def test_a_resumed_fit_may_change_its_pool_and_rows():
    model = regressor(num_iterations=5, p_tree=1.0, warm_start=True).fit(X, y)
    first = gains_by_round(model)
    model.set_params(num_iterations=8, p_tree=0.0, p_linear=1.0).fit(*VALID, eval_set=(X, y))
    played = {
        family.name: family.rounds.tolist()
        for family in families(model.get_model(), model.get_record())
    }
    assert played == {"trees": [1, 2, 3, 4, 5], "linear ridge": [6, 7, 8]}
    assert gains_by_round(model) == pytest.approx([*first, *measured_gains(model, *VALID)[5:]])
    assert np.isnan(curves(plot_learning_curve(model))["validation"]).sum() == 6


def test_rounds_that_early_stopping_took_back_leave_no_trace():
    model = regressor(num_iterations=60, warm_start=True).fit(*VALID, eval_set=(X, y))
    model.set_params(num_iterations=70, early_stopping_rounds=3).fit(*VALID, eval_set=(X, y))
    assert model.n_iter_ < 60
    assert gains_by_round(model) == pytest.approx(measured_gains(model, X, y), 1e-4)
    model.set_params(early_stopping_rounds=None, learning_rate=0.1).fit(*VALID, eval_set=(X, y))
    assert gains_by_round(model) == pytest.approx(measured_gains(model, X, y), 1e-4, 1e-7)


def test_a_pool_that_is_set_after_the_fit_renames_nothing():
    model = HNBMRegressor(**QUICK, base_learners=[Ridge(), Ridge(9.0)], verbose=False).fit(X, y)
    model.set_params(base_learners=[])
    assert [each.name for each in families(model.get_model(), model.get_record())] == ["Ridge"]


def test_a_model_that_gains_nothing_can_be_drawn():
    model = regressor(num_iterations=2, p_tree=1.0).fit(X, 0 * y)
    ax = plot_families(model)
    assert_legible(ax)
    assert [text.get_text() for text in ax.texts] == ["0\n0%"]
