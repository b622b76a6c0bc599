"""Fits that between them take every kind of planned round."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuboost
from tests.estimators.helpers import raw_scores

TREES = {"p_tree": 1, "num_iterations": 45, "min_max_depth": 2, "max_max_depth": 4}
FITS = {
    "trees": (gpuboost.SnapBoostRegressor(**TREES), 0),
    "drawn rows": (gpuboost.SnapBoostClassifier(**TREES, subsample=0.6, max_features=2), 3),
    "mixed": (gpuboost.SnapBoostClassifier(**TREES | {"p_tree": 0.8}), 2),
    "another loss": (gpuboost.SnapBoostRegressor(**TREES, objective="pseudo_huber"), 0),
    "constraints": (
        gpuboost.GPUBoostRegressor(num_iterations=45, n_bags=2, monotonic_cst={"a": 1}),
        0,
    ),
    "two classes": (gpuboost.GPUBoostClassifier(num_iterations=45, n_bags=1), 2),
    "many classes": (gpuboost.GPUBoostClassifier(num_iterations=45, n_bags=2), 5),
}


def frame(n_rows=700, n_classes=0, seed=0):
    """With gaps, indicators, and a category of more levels than one page holds."""
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=[*"abcd"])
    shops = rng.zipf(1.1, n_rows) % 400
    y = (X.a + X.b * X.c + shops % 2 + rng.normal(size=n_rows)).to_numpy()
    X = X.assign(
        d=X.d.where(X.d < 1), shop=[f"s{k}" for k in shops], kind=rng.choice([*"uvw"], n_rows)
    )
    return X, y.argsort().argsort() * n_classes // n_rows if n_classes else y


def assert_same(first, second, X):
    assert first.history_ == second.history_
    assert first.best_iteration_ == second.best_iteration_
    assert_array_equal(raw_scores(first, X), raw_scores(second, X))
