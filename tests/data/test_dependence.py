"""Copies, subjects and time order are found untold, and nothing is found in independent rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.datasets import make_blobs
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, TimeSeriesSplit

import gpuboost
from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.cpu.backend import CpuBackend
from gpuboost.data.bags import Source, split_into_bags
from gpuboost.data.dataset import Examples
from gpuboost.data.encoding.matrix import find_cross_fitted, fit_schema
from gpuboost.data.labels import Labels
from gpuboost.data.reading.table import read_table
from gpuboost.engine.stopping import BestRound
from tests.dask.threads import fit_apart

QUICK = {"learners": ["deep_trees"], "learning_rate": 0.3, "n_jobs": 1, "random_state": 0}
QUICK |= {"early_stopping_rounds": 10, "n_bags": 4}
ONE_ROUND = QUICK | {"num_iterations": 1, "n_bags": 2}
N = 1000


def independent(n_rows=N, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 5))).add_prefix("x")
    return X, 2 * X.x0.to_numpy() + np.sin(X.x1.to_numpy()) + noise * rng.normal(size=n_rows)


def take(X, y, rows):
    return X.iloc[rows].reset_index(drop=True), y[rows]


def copied(rows, jitter=0.0, **more):
    X, y = take(*independent(), rows)
    return X.add(jitter * np.random.default_rng(1).normal(size=X.shape)).assign(**more), y


def patients(n=200, visits=10, seed=0, rounded=False, with_id=False):
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.arange(n).repeat(visits))
    fixed = pd.DataFrame(rng.normal(size=(n, 5))).add_prefix("p")
    level = fixed.p0.to_numpy() + rng.normal(size=n)
    if rounded:
        fixed = (fixed[["p0", "p1"]] * [12, 4]).round()
        fixed = fixed.assign(sex=rng.choice([*"mf"], n), site=rng.choice([*"abcde"], n))
    if with_id:
        fixed["id"] = [f"P{seed}-{i}" for i in range(n)]
    X = fixed.iloc[who].reset_index(drop=True).assign(v=rng.normal(size=len(who)))
    return X, level[who] + X.v.to_numpy() + 0.2 * rng.normal(size=len(who))


def series(n_rows=N, seed=0, **more):
    """A level that wanders, and that the columns do not explain."""
    X, y = independent(n_rows, seed, noise=0.2)
    level = lfilter([0.3], [1, -0.98], np.random.default_rng(seed + 1).normal(size=n_rows))
    return X.assign(**more), y + level


def days(n_rows=N):
    return pd.date_range("2020-01-01", periods=n_rows)


def panel():
    """Twenty shops with a common trend, by month, less a fifth of the rows."""
    (X, y), rng = independent(), np.random.default_rng(1)
    shop, month = np.arange(N) % 20, np.arange(N) // 20
    X, y = X.assign(shop=shop, when=2000 + month / 12), y + rng.normal(size=20)[shop] + month / 10
    return take(X, y, np.flatnonzero(rng.random(N) < 0.8))


def sorted_by(key, **more):
    X, y = independent(noise=0.1)
    level = np.random.default_rng(1).integers(40, size=N)
    X, y = X.assign(level=level, text=[f"c{k}" for k in level]), y + 3 * np.sin(level)
    X, y = take(X, y, np.argsort(y if key == "y" else X[key].to_numpy(), kind="stable"))
    return X.assign(**more), y


def discrete(n_columns, n_values):
    X = np.random.default_rng(0).integers(n_values, size=(N, n_columns))
    return X, X[:, 0] + X[:, 1]


def powers():
    X, y = independent(3000)
    x = X.x0.round(2)
    return X.assign(x0=x, x2=x**2, x3=np.exp(x)), y


def findings(model):
    return [line for line in model.summary().splitlines() if line.startswith("Found")]


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


THRICE = np.tile(np.arange(N), 3)
DEPENDENT = {
    "copies": (lambda: copied(THRICE), "merged into 1,000 distinct rows"),
    "copies in turn": (lambda: copied(np.sort(THRICE)), "merged into 1,000 distinct rows"),
    "oversampling": (lambda: copied(np.r_[:N, np.arange(600) % 12]), "into 1,000 distinct"),
    "bootstrap": (lambda: copied(np.random.default_rng(0).integers(N, size=N)), "copies of rows"),
    "join": (lambda: copied(THRICE, item=np.arange(3 * N) % 7), "1,000 sets of near-copies"),
    "jitter": (lambda: copied(THRICE, jitter=0.02), "sets of near-copies"),
    "subjects": (patients, "200 subjects (the same p0, p1, p2, p3 and 1 more column)"),
    "unequal visits": (lambda: patients(visits=1 + np.arange(200) % 12), "200 subjects"),
    "rounded": (lambda: patients(rounded=True), "subjects (the same p0, p1, sex, site)"),
    "with an id": (lambda: patients(rounded=True, with_id=True), "200 subjects"),
    "subjects in turn": (lambda: take(*patients(), patients()[0].p0.argsort()), "200 subjects"),
    "beyond the sample": (lambda: patients(10_000, 3), "10,000 subjects"),
    "dates": (lambda: series(day=days()), "time order (by day)"),
    "newest first": (lambda: series(on=days()[::-1]), "time order (by on)"),
    "a counter": (lambda: series(step=np.arange(N)), "time order (by step)"),
    "no date": (series, "time order (y depends on earlier rows)"),
    "panel": (panel, "time order (by when)"),
}
INDEPENDENT = {
    "shuffled": independent,
    "shuffled dates": lambda: take(*series(day=days()), np.random.default_rng(0).permutation(N)),
    "by y": lambda: sorted_by("y"),
    "by a column": lambda: sorted_by("x0"),
    "by a column, then numbered": lambda: sorted_by("x0", row=np.arange(N)),
    "by whole numbers": lambda: sorted_by("level"),
    "by a category": lambda: sorted_by("text"),
    "a grid": lambda: (np.linspace(0, 9, N)[:, None], np.sin(np.linspace(0, 9, N))),
    "27 distinct rows": lambda: discrete(3, 3),
    "bits": lambda: discrete(10, 2),
    "30 distinct rows": lambda: copied(np.random.default_rng(0).integers(30, size=N)),
    "powers of a rounded column": powers,
    "clusters": lambda: make_blobs(300, 10, centers=12, cluster_std=0.1, random_state=0),
}


@pytest.mark.parametrize("name", DEPENDENT)
def test_the_summary_says_what_was_found(name):
    make, expected = DEPENDENT[name]
    (line,) = findings(GPUBoostRegressor(**ONE_ROUND).fit(*make()))
    assert expected in line


@pytest.mark.parametrize("name", INDEPENDENT)
def test_nothing_is_found_in_independent_rows(name):
    assert not findings(GPUBoostRegressor(**ONE_ROUND).fit(*INDEPENDENT[name]()))


def test_groups_and_cv_overrule_what_would_be_found():
    X, y = patients()
    assert not findings(GPUBoostRegressor(**ONE_ROUND).fit(X, y, groups=np.arange(len(y))))
    assert not findings(GPUBoostRegressor(**ONE_ROUND, cv=KFold(3)).fit(X, y))


def test_copies_give_the_model_of_the_distinct_rows():
    (X, y), (new, truth) = independent(300, noise=2), independent(3000, seed=1, noise=2)
    once, thrice = (
        log_loss(truth > 0, GPUBoostClassifier(**QUICK).fit(*rows).predict_proba(new))
        for rows in ((X, y > 0), take(X, y > 0, np.arange(900) % 300))
    )
    assert thrice == pytest.approx(once, rel=0.04)


def test_merged_copies_keep_their_weight():
    X, y = take(independent()[0], np.arange(N) % 10 == 0, np.r_[:N, np.tile(np.r_[:N:10], 8)])
    assert GPUBoostRegressor(**QUICK).fit(X, y).predict(X).mean() == pytest.approx(0.5, abs=0.05)


def test_no_row_sees_its_own_group_through_a_target_mean():
    rng, groups = np.random.default_rng(0), np.arange(400) // 4
    frame = pd.DataFrame({"id": pd.Categorical(groups)})
    table, target = read_table(frame, CpuBackend()), Labels(rng.random(100)[groups])
    schema, matrix = fit_schema(table, target, np.zeros(1), 0)
    source = Source(Examples(matrix, target), find_cross_fitted(table, schema, 1)).grouped(groups)
    for bag in split_into_bags(source, [(np.arange(300), np.arange(300, 400))], 0):
        assert_allclose(bag.means.values[:, 0], 0, atol=1e-12)


def test_intervals_cover_new_subjects():
    model = GPUBoostRegressor(**QUICK | {"n_bags": 8}).fit(*patients(300, 6))
    assert coverage(model, *patients(3000, 1, seed=1)) == pytest.approx(0.9, abs=0.04)


def test_shops_of_many_rows_are_still_learned_and_only_new_ones_get_wide_intervals():
    X, y = patients(40, 100, with_id=True)
    model = GPUBoostRegressor(**QUICK).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.96
    assert coverage(model, X[3000:], y[3000:]) == pytest.approx(0.9, abs=0.04)
    assert coverage(model, *patients(1000, 1, seed=1, with_id=True)) > 0.75


def test_a_classifier_stops_before_it_has_learned_subjects_by_heart():
    (X, y), (new, truth) = patients(), patients(3000, 1, seed=1)
    untold, told, by_row = (
        log_loss(truth > 0, GPUBoostClassifier(**QUICK).fit(X, y > 0, groups=g).predict_proba(new))
        for g in (None, X.p0, np.arange(len(y)))
    )
    assert untold < 1.05 * told < 0.95 * by_row


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_intervals_suit_both_later_rows_and_those_between(step, tmp_path):
    X, y = series(5000, day=days(5000))
    rows, is_between = np.arange(4000), np.random.default_rng(0).random(4000) < 0.2
    fitted = GPUBoostRegressor(**QUICK, num_iterations=60).fit(
        *take(X, y, rows[~is_between][::step])
    )
    fitted.save(tmp_path / "model.zip")
    model = gpuboost.load(tmp_path / "model.zip")
    assert model.summary() == fitted.summary()
    later, between = take(X, y, np.arange(4000, 5000)), take(X, y, rows[is_between])
    assert coverage(model, *later) > 0.83
    assert coverage(model, *between) == pytest.approx(0.9, abs=0.05)
    widths = [np.diff(model.predict_interval(each)).mean() for each, _ in (later, between)]
    assert widths[0] > 1.3 * widths[1]


def test_a_short_series_has_intervals():
    X, y = series(100, day=days(100))
    model = GPUBoostRegressor(**ONE_ROUND).fit(X, y)
    assert np.diff(model.predict_interval(X, coverage=0.95)).min() > 0


@pytest.mark.parametrize(("rise", "kept"), [(1, 52), (50, 2)])
def test_slack_keeps_later_rounds_only_if_they_give_little_back(rise, kept):
    best = BestRound(0, 10, slack=0.015)
    for number, loss in enumerate([1000, 100, 30, *[30 + rise] * 99]):
        best.record(number, loss)
        if best.has_stalled(number):
            break
    assert (number, best.number) == (52, kept)


def test_forward_validation_goes_on_past_a_floor_that_drift_has_set():
    X, y = independent(noise=0.05)
    y = 10 * y + np.repeat([0, 1, -1, 0], N // 4)
    model = GPUBoostRegressor(**QUICK, cv=TimeSeriesSplit(3)).fit(X, y)
    assert model.n_iter_ > np.argmin(model.history_["validation_loss"]) + 10


@pytest.mark.parametrize("name", ["copies", "jitter", "with an id", "dates", "no date", "panel"])
def test_a_cluster_finds_the_same(name):
    (X, y), model = DEPENDENT[name][0](), GPUBoostRegressor(**ONE_ROUND)
    apart = fit_apart(model, X, y, cuts=[300, 300])
    assert findings(apart) == findings(model.fit(X, y))


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_copies_on_different_workers_are_held_out_together(jitter):
    X, _ = copied(np.arange(900) % 300, jitter)
    y = np.tile(np.random.default_rng(2).normal(size=300), 3)
    model = fit_apart(GPUBoostRegressor(**QUICK | {"num_iterations": 8}), X, y, cuts=[300, 600])
    assert min(model.history_["validation_loss"]) > 0.85 * y.var()


def test_a_seed_fixes_the_model():
    X, y = patients(with_id=True)
    assert_array_equal(*(GPUBoostRegressor(**ONE_ROUND).fit(X, y).predict(X) for _ in range(2)))
