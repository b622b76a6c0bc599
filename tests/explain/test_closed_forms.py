"""Trees and linear terms are exact, however few coalitions are asked for."""

from math import comb

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuboost import GPUBoostRegressor, SnapBoostRegressor
from gpuboost.device import choose_backend
from gpuboost.explain.background import Background
from gpuboost.explain.shapley import Game
from gpuboost.inference.scores import raw_scores
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.schema import NumberEncoding, Schema
from gpuboost.model.terms import TREE_NODE, Scaling, Trees, WidenedTrees
from tests.explain.helpers import QUICK, brute_force, fitted, messy

X, y = messy()


@pytest.mark.parametrize("name", ["trees", "linear", "slopes", "layers", "wide leaves"])
def test_fitted_models_match_brute_force(name):
    model, rows, background = fitted(name), X[X.isna().any(axis=1)][:2], X[100:140]
    expected = [brute_force(model, rows[i : i + 1], background) for i in range(2)]
    assert_allclose(model.explain(rows, background, n_coalitions=1).values, expected, atol=1e-12)


def test_splits_on_sets_of_levels_match_brute_force():
    rng = np.random.default_rng(0)
    levels = rng.integers(300, size=6000)
    table = pd.DataFrame({"a": levels.astype(str), "b": rng.normal(size=6000), "c": levels % 7})
    target = rng.normal(size=300)[levels] * (table["b"] > 0) + table["c"]
    model = GPUBoostRegressor(learners=["deep_trees"], n_bags=2, **QUICK).fit(table, target)
    assert len(model.get_model().merged_terms[0].sets)
    rows = table[:3].assign(a=["299", "new", None])
    expected = [brute_force(model, rows[i : i + 1], table[:50]) for i in range(3)]
    assert_allclose(model.explain(rows, table[:50], n_coalitions=1).values, expected, atol=1e-12)


def chain(columns, rng, width=1, n_slopes=0, n_columns=None):
    """A model of one tree, in which each split has a leaf to its left."""
    n_columns, nodes = n_columns or max(columns) + 1, np.zeros(2 * len(columns) + 1, TREE_NODE)
    nodes["child"], nodes["threshold"], splits = np.arange(len(nodes)), np.inf, nodes[:-1:2]
    splits["child"] += 1
    splits["column"], splits["threshold"] = columns, rng.normal(-1.3, 0.3, len(columns))
    splits["missing_right"] = rng.integers(2, size=len(columns))
    sloped = n_columns + rng.integers(n_columns, size=(1, n_slopes), dtype=np.uint32)
    values, slopes = (rng.normal(size=(len(nodes), width, *m)) for m in ((), (n_slopes,)))
    trees = Trees(
        nodes, values, *np.zeros((2, 1), np.uint32), slopes, sloped, np.empty((0, 32), "B")
    )
    limits = np.outer([-1.0, 1.5, 0.2, 2.0], np.ones(n_columns))
    scaling = Scaling(np.arange(n_columns, dtype=np.uint32), *limits)
    term = WidenedTrees(scaling, trees) if n_slopes else trees
    return Ensemble(Schema(None, (NumberEncoding(),) * n_columns), np.zeros(width), (term,), (1.0,))


def by_definition(backend, model, row, background):
    n = len(row)
    sets = np.arange(2**n)
    members = sets[:, None] >> np.arange(n) & 1 > 0
    mixed = np.where(members[:, None], row, background.rows).reshape(-1, n)
    worths = raw_scores(backend, model, mixed).reshape(-1, 2**n, len(background.rows))
    worths = worths @ background.weights
    chances = np.array([1 / (n * comb(n - 1, size)) for size in range(n)])
    without = [sets[~own] for own in members.T]
    return [
        (worths[:, own | 1 << j] - worths[:, own]) @ chances[members[own].sum(axis=1)]
        for j, own in enumerate(without)
    ]


@pytest.mark.parametrize(("width", "n_slopes"), [(1, 0), (3, 0), (1, 3), (2, 2)])
def test_deep_trees_with_a_weighted_background_match_the_definition(width, n_slopes):
    rng = np.random.default_rng(0)
    model = chain([*rng.permutation(13), 3, 3, 7], rng, width, n_slopes)
    table = np.where(rng.random((3008, 13)) < 0.05, np.nan, rng.normal(size=(3008, 13)))
    background, rows = Background(table[:8], rng.dirichlet(np.ones(8))), table[8:] - 1
    with choose_backend("cpu", 1) as backend:
        game = Game(backend, model, background, 1, 1)
        values = game.shapley_values(backend, rows)  # enough rows to share places in the cache
        assert_allclose(values.sum(axis=1) + game.base_value, raw_scores(backend, model, rows).T)
        for i in range(-3, 0):
            assert_array_equal(values[i], game.shapley_values(backend, rows[[i]])[0])
            assert_allclose(values[i], by_definition(backend, model, rows[i], background), 0, 1e-12)


@pytest.mark.parametrize("depth", [0, 64, 70])
def test_paths_of_any_length_add_up(depth):
    rng = np.random.default_rng(0)
    model, table = chain(range(depth), rng, n_columns=71), 1.3 + rng.normal(size=(60, 71))
    with choose_backend("cpu", 1) as backend:
        game = Game(backend, model, Background(table[:40], np.full(40, 1 / 40)), 1, 1)
        total = game.shapley_values(backend, table).sum(axis=1) + game.base_value
        assert_allclose(total, raw_scores(backend, model, table).T)


def test_float32_rows_take_the_paths_that_they_take_in_prediction():
    table = np.random.default_rng(0).normal(size=(500, 8)).astype(np.float32).round(1)
    model = SnapBoostRegressor(p_tree=1, **QUICK).fit(table, table[:, :3].prod(axis=1))
    found = model.explain(table)
    assert_allclose(found.base_values + found.values.sum(axis=1), model.predict(table), atol=1e-12)
