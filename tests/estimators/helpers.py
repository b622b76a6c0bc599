"""Small seeded problems, and quick models to fit to them."""

import numpy as np
import pytest

from gpuboost import (
    HistogramTreeRegressor,
    RandomFourierRidgeRegressor,
    SnapBoostClassifier,
    SnapBoostRegressor,
    WeightedKernelRidgeRegressor,
    WeightedLinearRegressor,
)

QUICK = {"num_iterations": 20, "learning_rate": 0.3, "random_state": 0, "n_jobs": 1}

POOLS = {
    "trees": {"p_tree": 1.0},
    "library trees": {"p_tree": 1.0, "tree_engine": "library"},
    "fourier": {"p_tree": 0.0},
    "linear": {"p_tree": 0.0, "p_linear": 1.0},
    "mixed": {"p_tree": 0.4, "p_linear": 0.3},
}
MIXED = POOLS["mixed"]
OBJECTIVES = ["squared_error", "pseudo_huber", "quantile"]

LONE = [
    WeightedLinearRegressor(),
    RandomFourierRidgeRegressor(gamma="scale", random_state=0),
    WeightedKernelRidgeRegressor(),
    HistogramTreeRegressor(random_state=0),
]
every_learner = pytest.mark.parametrize("learner", LONE, ids=lambda each: type(each).__name__)
every_pool = pytest.mark.parametrize("pool", POOLS.values(), ids=POOLS)
every_task = pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
every_objective = pytest.mark.parametrize("objective", OBJECTIVES)
both_engines = pytest.mark.parametrize("engine", ["builtin", "library"])


def regressor(**parameters):
    return SnapBoostRegressor(**QUICK | parameters)


def classifier(**parameters):
    return SnapBoostClassifier(**QUICK | parameters)


def booster(task, **parameters):
    return regressor(**parameters) if task == "regression" else classifier(**parameters)


def problem(task="regression", *, rows=300, noise=0.1, seed=0):
    """Three normal columns, of which the last is of no use, and x0 + sin(2·x1) or its class."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 3))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + noise * rng.standard_normal(rows)
    cuts = {"binary": [0], "multiclass": [-0.5, 0.5]}
    return X, y if task == "regression" else np.digitize(y, cuts[task])


def uneven_weights(rows=300):
    return np.random.default_rng(7).uniform(0.2, 3, rows)


def raw_scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def mean_loss(model, X, y, weights=None):
    """Squared error or log loss, worked out from the predictions."""
    if isinstance(model, SnapBoostRegressor):
        return np.average((model.predict(X) - y) ** 2, weights=weights)
    return np.average(-np.log(model.predict_proba(X)[np.arange(len(y)), y]), weights=weights)
