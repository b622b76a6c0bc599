"""Unusual values and surroundings."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from gpuboost import SnapBoostClassifier, SnapBoostRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 3))
Y = 2 * X[:, 0] + X[:, 1]
LIMITS = np.finfo(np.float64)


def mixed(**options):
    return SnapBoostRegressor(p_tree=0.5, p_linear=0.2, random_state=0, **options)


@pytest.mark.parametrize(
    "column",
    [
        np.where(np.arange(500) % 3, X[:, 2], LIMITS.min),
        np.where(np.arange(500) % 3, LIMITS.min, X[:, 2]),
        np.resize([LIMITS.min, LIMITS.max], 500),
        np.exp(-RNG.uniform(700, 760, 500)),
        np.resize([0, 5e-324], 500),
    ],
    ids=["some lowest", "mostly lowest", "both ends", "tiny", "subnormal"],
)
def test_a_column_at_the_limits_of_float64_does_no_harm(column):
    table = np.column_stack([X[:, :2], column])
    assert mixed().fit(table, Y).score(table, Y) > 0.98


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_learner_that_overflows_is_an_error_unless_another_can_take_the_round():
    table = np.column_stack([X[:, :2], X[:, 2] * 1e40])
    with pytest.raises(FloatingPointError, match="not finite"):
        mixed(scale_features=False).fit(table, Y)
    greedy = mixed(scale_features=False, selection_strategy="greedy").fit(table, Y)
    assert greedy.score(table, Y) > 0.98


def test_validation_rows_do_not_change_the_fit():
    watched = mixed().fit(X[:401], Y[:401], eval_set=(X[401:], Y[401:]))
    np.testing.assert_array_equal(watched.predict(X), mixed().fit(X[:401], Y[:401]).predict(X))


@pytest.mark.parametrize("pattern", ["192.168.{}.7", "1.{}.10"])
def test_addresses_and_versions_are_categories(pattern):
    k = np.arange(1000) % 40
    frame = pd.DataFrame({"text": [pattern.format(3 * i) for i in k]})
    assert SnapBoostRegressor(random_state=0).fit(frame, k % 2).score(frame, k % 2) > 0.95


def test_too_many_columns_for_a_linear_round_are_refused():
    with pytest.raises(ValueError, match="at most 10,000 columns"):
        SnapBoostRegressor(p_tree=0, p_linear=1).fit(RNG.normal(size=(3, 10_001)), Y[:3])


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (np.where(Y > 1, np.nan, Y > 0), None, "y is missing"),
        ((Y > 0).astype(str), None, "classes_"),
        (Y > 0, -np.ones(500), "sample_weight"),
    ],
)
def test_score_checks_its_input(y, weights, message):
    model = SnapBoostClassifier(num_iterations=2).fit(X, Y > 0)
    with pytest.raises(ValueError, match=message):
        model.score(X, y, weights)


def test_the_package_imports_where_no_cache_can_be_written():
    program = (
        "from numba.core.caching import CacheImpl; CacheImpl._locator_classes = [];"
        "import gpuboost; from gpuboost.cpu.splits import split_nodes;"
        "assert split_nodes.stats.cache_path is None"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
