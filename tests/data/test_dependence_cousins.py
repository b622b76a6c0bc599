"""Tables that only look dependent lose nothing, and copies hide no wild value."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from tests.dask.threads import fit_apart
from tests.data.test_dependence import (
    ONE_ROUND,
    QUICK,
    N,
    coverage,
    days,
    findings,
    independent,
    series,
    take,
)


def with_synthetic_rows(X, y):
    """Classes are filled up one after another, with points between two of their rows."""
    rng, counts = np.random.default_rng(0), np.bincount(y)
    labels = np.arange(len(counts)).repeat(counts.max() - counts)
    ends = np.array([rng.choice(np.flatnonzero(y == label), 2) for label in labels])
    return np.vstack([X, X.to_numpy()[ends].mean(axis=1)]), np.append(y, labels)


@pytest.mark.parametrize("cuts", [[2], [-2, 0.1, 2]])
def test_appended_classes_are_no_time_order(cuts):
    X, y = independent()
    model = GPUBoostClassifier(**ONE_ROUND).fit(*with_synthetic_rows(X, np.digitize(y, cuts)))
    assert "time order" not in model.summary()


def test_a_series_may_end_in_a_run_of_one_class():
    X, y = series()
    y = (y > np.median(y)) | (np.arange(N) > 800)
    assert "time order" in GPUBoostClassifier(**ONE_ROUND).fit(X, y).summary()


def test_a_curve_along_whole_numbers_is_fitted():
    X = np.arange(300)[:, None]
    y = np.sin(X[:, 0] / 10)
    assert GPUBoostRegressor(**QUICK, num_iterations=60).fit(X, y).score(X, y) > 0.98


@pytest.mark.parametrize("levels", [(15, 15), (6, 6, 6)])
def test_routes_with_a_distance_are_no_subjects(levels):
    rng = np.random.default_rng(0)
    cells = tuple(rng.integers(n, size=4000) for n in levels)
    X = pd.DataFrame({f"c{j}": pd.Categorical(own) for j, own in enumerate(cells)})
    X = X.assign(km=rng.random(levels)[cells], x=rng.normal(size=4000))
    y = rng.normal(size=levels)[cells] + 0.1 * rng.normal(size=4000)
    model = GPUBoostRegressor(**QUICK | {"n_bags": 2}, num_iterations=100).fit(X[:3000], y[:3000])
    assert not findings(model)
    assert model.score(X[3000:], y[3000:]) > 0.9


def test_common_cases_of_related_counts_are_no_copies():
    rng = np.random.default_rng(0)
    a, b = rng.zipf(2, 3000).clip(0, 30), rng.poisson(0.3, 3000)
    X = np.column_stack([a, b, a * (rng.random(3000) < 0.9), (b > 0) * rng.integers(9, size=3000)])
    assert not findings(GPUBoostRegressor(**ONE_ROUND).fit(X, rng.poisson(0.1 * a + 0.3 * b)))


@pytest.mark.parametrize("cuts", [[], [0, 700]])
def test_a_heap_of_one_row_does_not_outweigh_the_held_out_rows(cuts):
    X, y = take(*independent(), np.r_[:N, np.arange(2000) % 4])
    model = fit_apart(GPUBoostRegressor(**QUICK | {"n_bags": 8}, num_iterations=20), X, y, cuts)
    assert coverage(model, *independent(3000, seed=1)) == pytest.approx(0.9, abs=0.04)
    assert np.isfinite(model.predict_interval(X, coverage=0.99)).all()


@pytest.mark.parametrize("cuts", [[], [0, 700]])
@pytest.mark.parametrize(("value", "copies"), [(123456, 3), (123456, 8), (-9999, 3)])
def test_copies_of_a_wild_row_do_not_explain_each_other(value, copies, cuts):
    X, y = independent(300, noise=0.1)
    joined, wild = take(X, np.where(np.arange(300) == 5, value, y), np.arange(300 * copies) % 300)
    joined["item"] = np.arange(len(wild)) % 7
    with pytest.warns(UserWarning, match=f"Left out {copies} wild rows, as where y is {value} "):
        model = fit_apart(GPUBoostRegressor(**QUICK, num_iterations=15), joined, wild, cuts)
    assert model.score(X.assign(item=0), y) > 0.9


def test_wild_neighbours_in_time_are_named():
    X, y = independent()
    y[[7, 8]] = 100000, 120000
    with pytest.warns(UserWarning, match="Kept 2 wild rows, as where y is 120000 in row 8"):
        GPUBoostRegressor(**ONE_ROUND).fit(X.assign(day=days()), y)


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(3)])
def test_a_late_shift_of_level_does_not_end_the_fit(cv):
    X, y = independent(noise=0.3)
    X, y = X.assign(day=days()), y + 30 * (np.arange(N) > 870)
    model = GPUBoostRegressor(**QUICK, num_iterations=40, cv=cv).fit(X[:950], y[:950])
    assert model.score(X[:950], y[:950]) > 0.99
    assert np.abs(model.predict(X[950:]) - y[950:]).mean() < 2


def shops(n_shops, n_rows, seed, *, first=0):
    """Each has two attributes, a serial number and an effect that those do not explain."""
    *attributes, effects = np.random.default_rng(9).normal(size=(3, first + n_shops, 1))[..., 0]
    rng = np.random.default_rng(seed)
    shop, x = first + rng.integers(n_shops, size=n_rows), rng.normal(size=n_rows)
    X = np.column_stack([shop, *(each[shop] for each in attributes), x])
    return X, x + 2 * effects[shop] + 0.3 * rng.normal(size=n_rows)


def test_shops_with_serial_numbers_are_still_learned():
    model = GPUBoostRegressor(n_bags=2, random_state=0, n_jobs=1).fit(*shops(150, 2400, 0))
    assert "150 subjects" in str(model.summary())
    assert model.score(*shops(150, 2000, 1)) > 0.9


def test_on_a_large_table_a_member_holds_out_the_subjects():
    settings = {"num_iterations": 20, "learners": ["deep_trees"], "random_state": 0, "n_jobs": 1}
    calls = []
    model = GPUBoostRegressor(**settings)
    model.fit(*shops(5000, 40_000, 0), eval_metric=lambda y, _: calls.append(len(y)) or 0.0)
    assert "subjects" in str(model.summary())
    assert (model.n_bags_, calls[0] + calls[1]) == (2, 80_000)  # the rows of two, and no guide's
    X, y = shops(5000, 5000, 1, first=5000)
    low, high = model.predict_interval(X).T
    assert ((low < y) & (y < high)).mean() == pytest.approx(0.9, abs=0.04)


def test_counts_that_begin_late_are_learned():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=750), "day": pd.date_range("2020", periods=750)})
    y = rng.poisson((np.arange(750) > 690) * np.exp(2 + X.x / 2))
    model = GPUBoostRegressor(
        objective="poisson", n_bags=2, learners=["deep_trees"], random_state=0
    )
    assert model.fit(X, y).score(X, y) > 0.8
