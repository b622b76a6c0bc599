"""What a fitted model can do."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.inspection import permutation_importance

from tests.estimators.helpers import (
    MIXED,
    booster,
    classifier,
    every_task,
    mean_loss,
    problem,
    raw_scores,
    regressor,
    uneven_weights,
)


def fitted(task, **parameters):
    X, y = problem(task)
    return booster(task, **MIXED | parameters).fit(X, y), X, y


def test_binary_probabilities_and_labels_follow_from_the_log_odds():
    model, X, _ = fitted("binary")
    scores = model.decision_function(X)
    assert_allclose(model.predict_proba(X), np.column_stack([expit(-scores), expit(scores)]))
    assert_array_equal(model.predict(X), scores >= 0)


def test_even_odds_pick_the_second_class():
    assert classifier(p_tree=1).fit([[0], [0]], ["no", "yes"]).predict([[0]]) == ["yes"]


def test_multiclass_probabilities_and_labels_follow_from_the_scores():
    model, X, _ = fitted("multiclass")
    scores = model.decision_function(X)
    assert (scores.shape, model.n_classes_) == ((300, 3), 3)
    assert_allclose(model.predict_proba(X), softmax(scores, axis=1))
    assert_array_equal(model.predict(X), scores.argmax(axis=1))


@every_task
def test_score_is_weighted_accuracy_or_r_squared(task):
    (model, X, y), weights = fitted(task), uneven_weights()
    if task == "regression":
        expected = 1 - mean_loss(model, X, y, weights) / np.cov(y, aweights=weights, ddof=0)
    else:
        expected = np.average(model.predict(X) == y, weights=weights)
    assert model.score(X, y, weights) == pytest.approx(expected)


@every_task
def test_evaluate_prints_and_returns_the_loss(task, capsys):
    model, X, y = fitted(task)
    loss = mean_loss(model, X, y)
    name, expected = ("RMSE", loss**0.5) if task == "regression" else ("Log Loss", loss)
    assert model.evaluate(X, y) == pytest.approx(expected)
    assert capsys.readouterr().out == f"{name}: {expected:.4f}\n"


@pytest.mark.parametrize(
    ("task", "method"),
    [
        ("regression", "predict"),
        *[
            (task, method)
            for task in ("binary", "multiclass")
            for method in ("predict", "predict_proba", "decision_function")
        ],
    ],
)
@pytest.mark.usefixtures("no_shift")
def test_each_stage_is_the_prediction_of_a_shorter_fit(task, method):
    model, X, _ = fitted(task)
    stages = list(getattr(model, f"staged_{method}")(X))
    assert len(stages) == 20
    for rounds in (1, 7, 20):
        shorter, _, _ = fitted(task, num_iterations=rounds)
        assert_allclose(stages[rounds - 1], getattr(shorter, method)(X), atol=1e-9)


def test_writing_to_a_stage_does_not_spoil_the_next():
    model, X, _ = fitted("regression", num_iterations=2)
    stages = model.staged_predict(X)
    next(stages)[:] = np.nan
    assert_allclose(next(stages), model.predict(X))


@every_task
def test_the_rounds_learners_add_up_to_the_raw_scores(task):
    model, X, _ = fitted(task, line_search=True)
    outputs = [[learner.predict(X) for learner in np.ravel(entry)] for entry in model.ensemble_]
    total = model.base_score_ + np.tensordot(model.learner_weights_, outputs, axes=1).T.squeeze()
    assert_allclose(total, raw_scores(model, X), atol=1e-9)


@every_task
def test_a_rows_score_depends_on_neither_other_rows_nor_other_threads(task):
    model, X, _ = fitted(task, n_jobs=2)
    with ThreadPoolExecutor(8) as threads:
        batches = list(threads.map(lambda rows: raw_scores(model, rows), np.array_split(X, 40)))
    assert_allclose(np.concatenate(batches), raw_scores(model, X), atol=1e-9)


@every_task
def test_a_pickle_predicts_the_same(task):
    model, X, _ = fitted(task)
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(raw_scores(loaded, X), raw_scores(model, X))
    assert loaded.history_ == model.history_


def test_a_pickle_holds_no_training_rows():
    small, large = (regressor(**MIXED).fit(*problem(rows=rows)) for rows in (1000, 20_000))
    assert len(pickle.dumps(large)) < 1.2 * len(pickle.dumps(small))


class TestCompact:
    @pytest.fixture
    def model(self):
        model = regressor(learning_rate=1, line_search=True, subsample=0.3, num_iterations=30)
        return model.fit(*problem(), eval_set=problem(seed=1))

    def test_it_drops_steps_up_to_the_threshold_and_refits_nothing(self, model):
        X, _ = problem()
        kept = np.array(model.learner_weights_) > 0.25
        moves = np.diff(list(model.staged_predict(X)), axis=0, prepend=model.base_score_)
        assert 0 < kept.sum() < 30
        assert_allclose(model.compact(0.25).predict(X), model.base_score_ + moves[kept].sum(axis=0))

    def test_its_attributes_agree(self, model):
        small = model.compact(0.25)
        assert small.history_["learner_weight"] == small.learner_weights_
        assert small.n_iter_ == len(small.ensemble_) == len(small.history_["training_loss"]) < 30
        assert small.best_iteration_ == np.argmin(small.history_["validation_loss"])

    def test_it_copies_unless_told_to_work_in_place(self, model):
        small = model.compact(0.25)
        assert model.n_iter_ == 30
        assert model.compact(0.25, inplace=True) is model
        assert model.learner_weights_ == small.learner_weights_

    @pytest.mark.parametrize("threshold", [2, -1, "0.1"])
    def test_it_refuses_a_threshold_that_is_invalid_or_leaves_nothing(self, model, threshold):
        with pytest.raises(ValueError, match="min_abs_weight"):
            model.compact(threshold, inplace=True)
        assert model.n_iter_ == 30


class TestPermutationImportance:
    @pytest.mark.parametrize(
        "options",
        [
            {},
            {"scoring": "neg_mean_absolute_error", "n_repeats": 2},
            {"sample_weight": uneven_weights()},
            {"max_samples": 0.5},
        ],
        ids=" ".join,
    )
    @pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
    def test_it_is_scikit_learns(self, container, options):
        model, X, y = fitted("regression")
        found = model.permutation_importance(container(X), y, random_state=0, **options)
        expected = permutation_importance(model, X, y, random_state=0, **options)
        for name in ("importances", "importances_mean", "importances_std"):
            assert_allclose(found[name], expected[name], atol=1e-12)

    def test_it_takes_several_scorers(self):
        model, X, y = fitted("binary")
        scoring = ["accuracy", "roc_auc"]
        found = model.permutation_importance(pd.DataFrame(X), y, scoring=scoring, random_state=0)
        assert [found[name].importances_mean.argmin() for name in scoring] == [2, 2]

    @pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
    def test_it_gives_one_value_to_each_column_of_a_raw_table(self, container):
        k = np.arange(210)
        days = np.datetime64("2024-01-01", "us") + (k % 7) * np.timedelta64(1, "D")
        X = container({"day": days, "town": [["Ayr", "Ely", None][i % 3] for i in k], "k": k % 2})
        model = regressor().fit(X, k % 3)
        found = model.permutation_importance(X, k % 3, random_state=0)
        assert found.importances_mean == pytest.approx([0, 2, 0], abs=0.2)

    @pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
    def test_it_keeps_a_columns_time_zone(self, container):
        times = pd.date_range("2024-01-01", periods=240, freq="h", tz="Europe/Paris")
        X, y = container(pd.DataFrame({"seen": times})), times.hour
        found = regressor().fit(X, y).permutation_importance(X, y, random_state=0)
        assert found.importances_mean == pytest.approx([2], abs=0.2)
