"""Trees whose splits are searched on a sample of the rows, or on a share of the columns."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from gpuboost import HistogramTreeRegressor, SnapBoostClassifier, SnapBoostRegressor
from gpuboost.backend import Screen, as_nodes
from gpuboost.cpu.backend import CpuBackend
from gpuboost.learners.tree import screening
from tests.learners.growing import SCREENED, ByLevels, Problem, assert_identical, grow_problem


def trees(kind=SnapBoostRegressor, depth=3, rounds=30, **more):
    depths = {"min_max_depth": depth, "max_max_depth": depth}
    return kind(p_tree=1, num_iterations=rounds, random_state=0, **depths, **more)


def table(n_rows, n_columns=4, noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns), np.float32)
    return X, 3 * X[:, 0] * (X[:, 1] > 0) + np.sin(2 * X[:, 2]) + noise * rng.normal(size=n_rows)


def scale_down(monkeypatch):
    """So that some thousand rows are a large table."""
    small = {"FEWEST_SCORES": 1000, "FEWEST_ROWS": 200, "NODE_ROWS": 20, "FEWEST_LEVELS": 2}
    for name, value in (small | {"WIDE_COLUMNS": 16, "WIDE_CELLS": 1000}).items():
        monkeypatch.setattr(screening, name, value)


@pytest.fixture
def screens(monkeypatch):
    """Of each round."""
    found, rows = {}, screening.Screening.rows

    def noting(self, step, *more):
        found[step.number] = rows(self, step, *more)
        return found[step.number]

    monkeypatch.setattr(screening.Screening, "rows", noting)
    return found


@pytest.mark.parametrize("name", [name for name in SCREENED if not SCREENED[name].constrained])
def test_leaves_are_fitted_to_all_their_rows(name):
    problem = replace(SCREENED[name], outlier=0)
    grown, (_, g, h, _) = grow_problem(CpuBackend(), problem), problem.arrays()
    for scores, own_g, own_h in zip(grown.scores[:, 0], g[:, 0], h[:, 0], strict=True):
        values, leaves, counts = np.unique(scores, return_inverse=True, return_counts=True)
        assert_allclose(values, -np.bincount(leaves, own_g) / np.bincount(leaves, own_h), 1e-6)
        assert counts.min() >= problem.min_rows
    nodes = grown.term.nodes
    parents = nodes[nodes["child"] != np.arange(len(nodes))]
    children = nodes["cover"][parents["child"]] + nodes["cover"][parents["child"] + 1]
    assert_array_equal(parents["cover"], children)
    assert (nodes["cover"][grown.term.roots] == problem.rows).all()


@pytest.mark.parametrize(
    "problem", [*SCREENED.values(), Problem(rows=150_000, trees=2, depth=8, screen=Screen(4, 0.3))]
)
def test_neither_threads_nor_subtrees_change_a_tree(problem):
    assert_identical(grow_problem(CpuBackend(3), problem), grow_problem(ByLevels(1), problem))


@pytest.mark.parametrize("share", [0.125, 0.3])
def test_the_sample_has_its_share_and_its_sums_are_those_of_all_rows(share):
    class Watching(CpuBackend):
        def draw_sample(self, growth, inputs):
            super().draw_sample(growth, inputs)
            self.rows = growth.rows[0, : as_nodes(growth.nodes)["stop"][0]].copy()
            self.sums = growth.derivatives[0, self.rows].sum(axis=0)

        def settle(self, growth, inputs, sums):
            self.totals = sums.sum(axis=0)[:2]
            super().settle(growth, inputs, sums)

    class Offset(Problem):
        def arrays(self):
            X, g, *rest = super().arrays()
            return X, g + 1, *rest

    grow_problem(backend := Watching(), Offset(rows=100_000, screen=Screen(4, share)))
    assert len(np.unique(backend.rows)) == len(backend.rows)
    assert len(backend.rows) == pytest.approx(100_000 * share, rel=0.06)
    assert_allclose(backend.sums, backend.totals, rtol=0.04)


def test_a_rare_indicator_with_a_large_effect_is_found_at_once(screens):
    X, _ = table(2**18)
    X[:, 3] = np.arange(len(X)) % 20_000 == 7
    y = 30 * X[:, 3] + np.random.default_rng(1).normal(size=len(X))
    model = trees(depth=2, rounds=1, learning_rate=1, min_samples_leaf=10).fit(X, y)
    assert screens[0].share == 0.25
    assert_allclose(model.predict(X[X[:, 3] > 0]), 30, atol=1)


def test_a_rare_indicator_of_barely_a_leafs_rows_is_found_too(screens):
    X, _ = table(2**18)
    X[:, 3] = np.arange(len(X)) % 11_000 == 7
    y = 3 * X[:, 3] + np.random.default_rng(1).normal(size=len(X))
    model = trees(depth=1, rounds=1, learning_rate=1, min_samples_leaf=22).fit(X, y)
    assert screens[0]
    assert_allclose(model.predict(X[X[:, 3] > 0]), 3, atol=0.7)
    model.set_params(min_samples_leaf=500).fit(X, y)
    assert not screens[0]


def test_a_large_table_loses_next_to_nothing(screens, monkeypatch):
    X, y = table(330_000)
    losses = []
    for fewest in screening.FEWEST_SCORES, np.inf:
        monkeypatch.setattr(screening, "FEWEST_SCORES", fewest)
        model = trees(depth=5).fit(X[:280_000], y[:280_000])
        losses.append(np.mean((model.predict(X[280_000:]) - y[280_000:]) ** 2))
        assert all(screens.values()) == (fewest < np.inf)
    assert losses[0] < 1.003 * losses[1]


def test_it_stops_where_chance_steers_the_trees(screens, monkeypatch):
    scale_down(monkeypatch)
    trees(rounds=60).fit(*table(4000, noise=100))
    assert screens[0]
    assert not screens[59]


def test_small_tables_drawn_rows_and_lone_trees_are_searched_in_full(screens, monkeypatch):
    trees(rounds=1).fit(*table(20_000))
    assert screens == {0: None}
    scale_down(monkeypatch)
    for model in (
        trees(rounds=1, max_features=1.0),
        trees(rounds=1, subsample=0.9),
        HistogramTreeRegressor(),
    ):
        model.fit(*table(4000))
        assert screens == {0: None}


def test_many_classes_are_screened_on_fewer_rows(screens):
    X, _ = table(12_000, 24)
    model = trees(SnapBoostClassifier, rounds=12).fit(X, labels := X.argmax(axis=1))
    assert screens[0].depth == 3
    assert model.score(X, labels) > 0.7


@pytest.mark.parametrize(("shape", "depth"), [((4000, 4), 3), ((4000, 4), 8), ((900, 40), 3)])
def test_a_warm_start_gives_the_model_of_one_fit(monkeypatch, shape, depth):
    scale_down(monkeypatch)
    (X, y), model = table(*shape), trees(depth=depth, rounds=60)
    resumed = clone(model).set_params(num_iterations=35, warm_start=True).fit(X, y)
    resumed.set_params(num_iterations=60).fit(X, y)
    assert_allclose(resumed.predict(X), model.fit(X, y).predict(X), atol=1e-6)


@pytest.mark.parametrize(("shape", "depth"), [((4000, 4), 3), ((4000, 4), 8), ((900, 40), 3)])
def test_constraints_hold(monkeypatch, shape, depth):
    scale_down(monkeypatch)
    X, y = table(*shape)
    model = trees(depth=depth, monotonic_cst=[0, 0, 1] + [0] * (shape[1] - 3)).fit(X, y)
    grid = X[:50].repeat(40, axis=0)
    grid[:, 2] = np.tile(np.linspace(-3, 3, 40), 50)
    assert np.diff(model.predict(grid).reshape(50, 40)).min() >= -1e-12


def test_a_wide_tables_trees_come_to_a_column_that_matters_late(monkeypatch):
    scale_down(monkeypatch)
    X, _ = table(900, 60)
    y = 30 * X[:, 0] + (X[:, 41] > 0)
    model = trees(rounds=120).fit(X, y)
    moved = X.copy()
    moved[:, 41] = -X[:, 41]
    assert np.mean((model.predict(X) - model.predict(moved)) * np.sign(X[:, 41])) > 0.5
