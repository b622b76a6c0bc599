"""Which rows the members of a GPUBoost estimator hold out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, LeaveOneOut, TimeSeriesSplit

from gpuboost import GPUBoostRegressor
from gpuboost.cpu.backend import CpuBackend
from gpuboost.data.bags import Source, draw_splits, split_into_bags
from gpuboost.data.dataset import Examples
from gpuboost.data.encoding.matrix import find_cross_fitted, fit_schema
from gpuboost.data.labels import Labels
from gpuboost.data.reading.table import read_table
from gpuboost.losses import Poisson
from tests.estimators.helpers import problem
from tests.estimators.test_gpuboost import booster

ROWS = np.arange(80.0)


def rows_seen(settings, **arguments):
    """The model, and its members' training rows and held-out rows, since y numbers the rows."""
    seen, model = [], booster(num_iterations=1, **settings)
    model.fit(ROWS[:, None], ROWS, eval_metric=lambda y, _: seen.append(y) or 0, **arguments)
    return model, *seen


@pytest.mark.parametrize("seed", range(5))
def test_folds_are_apart_and_hold_each_class_in_its_share(seed):
    y = np.random.default_rng(seed).permutation(np.repeat(np.float32([0, 1, 2]), [160, 32, 16]))
    splits = draw_splits(Labels(y, classes=np.arange(3)), 8, None, seed)
    assert_array_equal(np.sort(np.concatenate([held for _, held in splits])), np.arange(len(y)))
    for training, held_out in splits:
        assert len(np.union1d(training, held_out)) == len(training) + len(held_out) == len(y)
        assert np.bincount(y[held_out].astype(int)).tolist() == [20, 4, 2]


def test_no_column_of_a_member_depends_on_its_held_out_targets():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.random(400), "id": pd.Categorical(rng.integers(50, size=400))})
    table, y = read_table(frame, CpuBackend()), rng.random(400)

    def matrices(y):
        target = Labels(y)
        schema, matrix = fit_schema(table, target, np.zeros(2), 0)
        found, split = find_cross_fitted(table, schema, 1), (np.arange(300), np.arange(300, 400))
        bag, _ = split_into_bags(Source(Examples(matrix, target), found), [split], 0)
        return bag.means.values

    assert_array_equal(matrices(y), matrices(np.append(y[:300], rng.random(100))))


def test_a_single_member_trains_on_all_rows_beside_its_guide():
    model, training, held_out = rows_seen({"n_bags": 1})
    assert (model.n_bags_, len(held_out)) == (1, 10)
    assert_array_equal(training, [*np.setdiff1d(ROWS, held_out), *ROWS])


def test_with_an_eval_set_every_member_trains_on_all_rows():
    _, training, held_out = rows_seen({"n_bags": 2}, eval_set=([[0.0]], [-1.0]))
    assert_array_equal(training, [*ROWS, *ROWS])
    assert_array_equal(held_out, [-1, -1])


@pytest.mark.parametrize("cv", [None, GroupKFold(4)], ids=str)
def test_a_group_is_held_out_whole(cv):
    groups, weights = np.char.add("g", (ROWS % 16).astype(str)), ROWS >= 16
    _, _, held_out = rows_seen({"cv": cv}, groups=groups, sample_weight=weights)
    assert {*np.unique_counts(held_out % 16).counts} == {4}


def test_groups_keep_near_copies_from_hiding_an_overfit():
    rng = np.random.default_rng(0)
    X, y, groups = rng.random((100, 4)), rng.random(100), np.arange(1000) % 100
    fits = [booster().fit(X[groups], y[groups], groups=g) for g in (np.arange(1000), groups)]
    apart, together = (fit.history_["validation_loss"][-1] / y.var() for fit in fits)
    assert apart < 0.5 < together


def test_rows_in_time_are_judged_on_later_ones_and_the_model_sees_all():
    model, training, held_out = rows_seen({"cv": TimeSeriesSplit(3)}, sample_weight=ROWS >= 5)
    assert model.n_bags_ == 1
    assert_array_equal(held_out, ROWS[40:])
    assert_array_equal(training, [*ROWS[5:40], *ROWS[5:60], *ROWS[5:]])


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(3)], ids=str)
def test_a_class_that_a_member_never_sees_does_not_judge_it(cv):
    (X, y), seen = problem("binary"), []
    y[270:] = 2
    model, groups = booster("binary", cv=cv, n_bags=8, num_iterations=1), np.arange(300) // 30
    model.fit(X, y, groups=None if cv else groups, eval_metric=lambda y, _: seen.append(y) or 0)
    assert [2 in part for part in seen] == [True, False]


def test_without_n_bags_each_split_is_a_member():
    assert rows_seen({"cv": 5, "n_bags": None})[0].n_bags_ == 5


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"cv": 3}, {"eval_set": problem()}, "eval_set already gives"),
        ({"cv": 3}, {"groups": np.arange(300)}, "would ignore groups"),
        ({}, {"groups": np.zeros(300)}, "only one label"),
        ({}, {"groups": [1, 2]}, "groups has 2 rows"),
        ({}, {"groups": np.full(300, np.nan)}, "groups is missing"),
        ({"cv": [([0, 1], [1, 2])]}, {}, "also holds out"),
        ({"cv": []}, {}, "gave none"),
        ({"cv": LeaveOneOut()}, {}, "1 to 100 splits, but gave more"),
        ({"cv": [([0], [300])]}, {}, "positions of rows"),
        ({"cv": [([0], [1])]}, {"sample_weight": np.arange(300)}, "No split of cv"),
    ],
)
def test_a_bad_split_is_named(settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        booster(**settings).fit(*problem(), **arguments)


def test_a_row_that_a_split_lists_twice_counts_twice():
    training = np.r_[10 : len(ROWS), 40 : len(ROWS)]
    model = booster(cv=[(training, np.arange(10))], num_iterations=1).fit(ROWS[:, None], ROWS)
    whole, n_distinct = ROWS.var(), len(ROWS) - 10
    start = np.mean((training - ROWS.mean()) ** 2) * n_distinct + whole * len(ROWS)
    assert model.get_record().starts[0][0] == pytest.approx(start / (n_distinct + len(ROWS)))


@pytest.mark.parametrize("column", [0, 3])
def test_a_column_that_starts_late_is_left_out_by_members_that_end_before_it(monkeypatch, column):
    monkeypatch.setattr("gpuboost.engine.selection.OPENING_ROUNDS", 0)
    X = np.random.default_rng(0).normal(size=(600, 4))
    X[:480, column] = np.nan
    model = GPUBoostRegressor(cv=TimeSeriesSplit(2), num_iterations=12, random_state=0)
    assert model.fit(X, X[:, 1] * X[:, 2]).score(X, X[:, 1] * X[:, 2]) > 0.3


def test_a_users_loss_is_not_asked_about_rows_that_a_member_leaves_out():
    X = np.random.default_rng(0).normal(size=(600, 2))
    y, X[-2:, 0] = np.exp(X[:, 0]), [-1e5, 1e5]
    splits = [(np.arange(400), np.arange(400, 500))]
    model = GPUBoostRegressor(objective=Poisson, learners=[Ridge()], cv=splits, num_iterations=3)
    assert np.isfinite(model.fit(X, y).history_["training_loss"]).all()
