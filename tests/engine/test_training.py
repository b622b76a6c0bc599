"""Objectives, the record of a fit, and the ways to watch it and to end it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuboost import losses
from tests.estimators.helpers import (
    MIXED,
    booster,
    classifier,
    every_objective,
    every_pool,
    every_task,
    mean_loss,
    problem,
    raw_scores,
    regressor,
    uneven_weights,
)

NOISY, NOISY_VALIDATION = problem(noise=1.5), problem(noise=1.5, seed=1)


def overfitted(**parameters):
    """A model whose validation loss falls for a few rounds and then rises."""
    return regressor(num_iterations=60, **parameters).fit(*NOISY, eval_set=NOISY_VALIDATION)


@pytest.mark.parametrize(
    ("task", "objective", "name", "loss", "base_score"),
    [
        ("regression", "auto", "squared_error", losses.MeanSquaredError, 1.5),
        ("regression", "pseudo_huber", "pseudo_huber", losses.PseudoHuber, 2),
        ("regression", "quantile", "quantile", losses.Quantile, 2),
        ("binary", "auto", "log_loss", losses.Logistic, np.log(3 / 7)),
        ("multiclass", "log_loss", "log_loss", losses.Softmax, np.log([0.1, 0.3, 0.6])),
    ],
)
def test_a_fit_starts_from_the_best_weighted_constant(task, objective, name, loss, base_score):
    y = [0, 1, 0] if task == "binary" else [0, 1, 2]
    model = booster(task, objective=objective).fit(np.zeros((3, 1)), y, [1, 3, 6])
    assert (model.objective_, model.loss_) == (name, loss)
    assert model.base_score_ == pytest.approx(base_score)


@every_pool
def test_columns_that_say_nothing_leave_the_class_shares(pool):
    X, y = np.ones((100, 2)), np.repeat([0, 1, 2], [80, 15, 5])
    probabilities = classifier(**pool).fit(X, y).predict_proba(X[:1])
    assert_allclose(probabilities, [[0.8, 0.15, 0.05]], atol=1e-5)


@every_objective
@every_pool
def test_a_constant_target_is_predicted_exactly(objective, pool):
    X, _ = problem(rows=50)
    assert_allclose(regressor(objective=objective, **pool).fit(X, np.full(50, 7)).predict(X), 7)


@pytest.mark.parametrize("level", [0.1, 0.5, 0.9])
def test_a_quantile_has_its_share_of_new_rows_below_it(level):
    model = regressor(objective="quantile", objective_parameter=level, num_iterations=100)
    model.set_params(learning_rate=0.1).fit(*problem(rows=2000, noise=1))
    X, y = problem(rows=2000, noise=1, seed=1)
    assert np.mean(y < model.predict(X)) == pytest.approx(level, abs=0.04)
    assert np.corrcoef(model.predict(X), y)[0, 1] > 0.7


@pytest.mark.parametrize(
    ("objective", "parameter", "loss"),
    [
        ("pseudo_huber", 0.3, lambda e: 0.3**2 * (np.sqrt(1 + (e / 0.3) ** 2) - 1)),
        ("quantile", 0.8, lambda e: np.maximum(-0.8 * e, 0.2 * e)),
    ],
)
def test_the_recorded_loss_uses_objective_parameter(objective, parameter, loss):
    X, y = problem()
    model = regressor(objective=objective, objective_parameter=parameter, p_tree=1).fit(X, y)
    assert model.history_["training_loss"][-1] == pytest.approx(loss(model.predict(X) - y).mean())


@every_task
@every_pool
def test_the_recorded_losses_are_weighted_means_for_the_models_predictions(task, pool):
    training, validation = problem(task), problem(task, rows=100, seed=1)
    for X, _ in (training, validation):
        X[::9, 0] = np.nan
    weights, validation_weights = uneven_weights(), np.arange(100) % 4
    model = booster(task, subsample=0.8, line_search=True, **pool)
    model.fit(*training, weights, validation, eval_sample_weight=validation_weights)
    recorded = [model.history_[f"{part}_loss"][-1] for part in ("training", "validation")]
    expected = (
        mean_loss(model, *training, weights),
        mean_loss(model, *validation, validation_weights),
    )
    assert recorded == pytest.approx(expected, rel=1e-4)


def test_history_has_a_value_a_round_and_unused_lists_are_empty():
    model = regressor().fit(*problem())
    assert {name: len(values) for name, values in model.history_.items()} == {
        **dict.fromkeys(["training_loss", "learner_index", "learner_weight"], 20),
        **dict.fromkeys(["validation_loss", "training_metric", "validation_metric"], 0),
        "validation_score": 0,
    }
    assert model.history_["learner_weight"] == model.learner_weights_ == [0.3] * 20
    assert (model.n_iter_, model.best_iteration_, model.device_) == (20, 19, "cpu")
    assert (model.num_iterations_, model.learning_rate_) == (20, 0.3)


def test_an_eval_set_alone_keeps_every_round_and_changes_none():
    model = overfitted(p_tree=1)
    assert model.n_iter_ == 60
    assert model.best_iteration_ == np.argmin(model.history_["validation_loss"]) < 30
    unwatched = regressor(num_iterations=60, p_tree=1).fit(*NOISY)
    assert_array_equal(model.predict(NOISY[0]), unwatched.predict(NOISY[0]))


@pytest.mark.parametrize("patience", [10, 100])
def test_early_stopping_cuts_everything_back_to_the_best_round(patience):
    all_losses = overfitted().history_["validation_loss"]
    model, kept = overfitted(early_stopping_rounds=patience), np.argmin(all_losses) + 1
    assert model.history_["validation_loss"] == all_losses[:kept]
    assert model.n_iter_ == model.best_iteration_ + 1 == kept
    assert len(model.ensemble_) == len(model.learner_weights_) == kept
    assert mean_loss(model, *NOISY_VALIDATION) == pytest.approx(min(all_losses))


def test_patience_counts_rounds_that_gain_less_than_min_delta():
    states = []
    model = regressor(early_stopping_rounds=4, min_delta=100)
    model.fit(*problem(), eval_set=problem(seed=1), callbacks=[states.append])
    assert (len(states), model.n_iter_) == (5, 1)


@pytest.mark.parametrize("eval_set", [None, problem(seed=1)], ids=["alone", "with eval_set"])
def test_a_callback_is_told_of_each_round(eval_set):
    states = []
    model = regressor(num_iterations=3).fit(
        *problem(), eval_set=eval_set, callbacks=[states.append]
    )
    names = ["learner_index", "learner_weight", "training_loss", "validation_loss"]
    names += ["validation_score"]
    for i in range(3):
        recorded = {name: (model.history_[name] or [None] * 3)[i] for name in names}
        assert states[i] == {"estimator": model, "iteration": i, **recorded}


def test_a_true_answer_ends_the_fit_after_every_callback_has_seen_the_round():
    states = []
    model = regressor().fit(*problem(), callbacks=[lambda s: s["iteration"] == 4, states.append])
    assert model.n_iter_ == len(states) == 5


def test_a_metric_gets_the_original_labels_and_raw_scores_of_each_part():
    (X, y), (X_valid, y_valid) = problem("multiclass"), problem("multiclass", rows=80, seed=1)
    names, calls = np.array(["lo", "mid", "hi"]), []

    def count_calls(labels, raw):
        calls.append((labels, raw))
        return len(calls)

    model = classifier(num_iterations=2, p_tree=1)
    model.fit(X, names[y], eval_set=(X_valid, names[y_valid]), eval_metric=count_calls)
    assert model.history_["training_metric"] == [1, 5]  # the last round's again, once it adds up
    assert model.history_["validation_metric"] == [2, 6]
    for (labels, raw), rows, classes in zip(calls[4:], (X, X_valid), (y, y_valid), strict=True):
        assert_array_equal(labels, names[classes])
        assert_allclose(raw, model.decision_function(rows), atol=1e-6)


def test_a_metric_does_not_drive_early_stopping():
    model = regressor(num_iterations=60, early_stopping_rounds=5)
    model.fit(*NOISY, eval_set=NOISY_VALIDATION, eval_metric=lambda y, raw: 0)
    assert model.n_iter_ == overfitted(early_stopping_rounds=5).n_iter_ > 1


def test_a_metric_that_is_not_finite_is_an_error():
    with pytest.raises(FloatingPointError, match="eval_metric returned nan"):
        regressor().fit(*problem(), eval_metric=lambda y, raw: np.nan)


@every_pool
def test_a_fit_that_diverges_is_an_error_that_points_to_the_learning_rate(pool):
    with pytest.raises(FloatingPointError, match="learning_rate"):
        regressor(learning_rate=1e30, **pool).fit(*problem())


@every_task
def test_an_interrupted_fit_leaves_the_earlier_model_and_the_next_fit_works(task):
    def interrupt(state):
        if state["iteration"] == 3:
            raise KeyboardInterrupt

    X, y = problem(task)
    model = booster(task, n_jobs=2, **MIXED).fit(X, y)
    before = raw_scores(model, X)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :2], y + 1, callbacks=[interrupt])
    assert_array_equal(raw_scores(model, X), before)
    assert_array_equal(raw_scores(model.fit(X, y), X), before)


def test_a_fit_is_silent_unless_asked_for_a_progress_bar(capsys):
    regressor().fit(*problem())
    assert capsys.readouterr() == ("", "")
    model = regressor(verbose=True).fit(*problem(), eval_set=problem(seed=1))
    last_line = capsys.readouterr().err.splitlines()[-1]
    assert "20/20" in last_line
    assert f"validation {model.history_['validation_loss'][-1]:.4g}" in last_line
