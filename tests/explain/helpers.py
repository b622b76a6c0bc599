"""A messy table, a model of each kind, and Shapley values straight from their definition."""

from functools import cache
from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

import gpuboost
from gpuboost.data.encoding.matrix import encode
from gpuboost.data.reading.table import read_table
from gpuboost.device import choose_backend
from gpuboost.inference.scores import raw_scores

QUICK = {"num_iterations": 12, "learning_rate": 0.3, "random_state": 0, "n_jobs": 1}


def messy(rows=400, seed=0):
    """`size` matters most, three columns interact, and `noise` is of no use."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=rows),
            "weight": rng.normal(size=rows),
            "colour": rng.choice(["red", "green", "blue"], rows),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(700, size=rows), "D"),
            "noise": rng.normal(size=rows),
        }
    )
    is_red = X["colour"] == "red"
    y = 3 * X["size"] + is_red * (2 + X["size"] * X["weight"]) + (X["day"].dt.year == 2020)
    for name in ("weight", "colour", "day"):
        X.loc[rng.random(rows) < 0.08, name] = None
    return X, y.to_numpy() + 0.1 * rng.normal(size=rows)


def bag(*learners):
    return gpuboost.GPUBoostRegressor(learners=learners, n_bags=2, **QUICK)


MODELS = {
    "trees": gpuboost.SnapBoostRegressor(p_tree=1, **QUICK),
    "linear": gpuboost.SnapBoostRegressor(p_tree=0, p_linear=1, **QUICK),
    "fourier": gpuboost.SnapBoostRegressor(p_tree=0, **QUICK),
    "kernel": gpuboost.SnapBoostKernelRidgeRegressor(p_tree=0, **QUICK),
    "pairs": bag("pair_trees"),
    "slopes": bag("linear_leaves"),
    "network": bag("shallow_trees", "network").set_params(num_iterations=150),
    "process": bag("shallow_trees", "gaussian_process").set_params(num_iterations=24),
    "opaque": bag(DecisionTreeRegressor(max_depth=4)).set_params(num_iterations=4),
    "shallow networks": gpuboost.NNBoostRegressor(**QUICK),
    "layers": gpuboost.DeepGBoostRegressor(
        n_trees=3, max_depth=4, linear_projection=True, random_state=0
    ),
    "three classes": gpuboost.SnapBoostClassifier(p_tree=0.4, p_linear=0.3, **QUICK),
    "wide leaves": gpuboost.NewtonTreeClassifier(**QUICK),
}


@cache
def fitted(name):
    (X, y), model = messy(), MODELS[name]
    return model.fit(X, np.digitize(y, [-1, 2]) if hasattr(model, "predict_proba") else y)


def raw(model, X):
    """Raw scores of shape (rows,) or (rows, K), before any link."""
    with choose_backend("cpu", 1, warn=False) as backend:
        matrix = encode(read_table(X, backend), model.get_model().schema, "the model")
        scores = raw_scores(backend, model.get_model(), matrix)
    return scores[0] if len(scores) == 1 else scores.T


def total(explanation):
    return explanation.base_values + explanation.values.sum(axis=1)


def brute_force(model, row, background):
    """For a frame of one row. Columns are swapped as the user gave them, before any encoding."""
    names, n = list(row.columns), row.shape[1]
    sets = [frozenset(some) for size in range(n + 1) for some in combinations(names, size)]
    copies = row.iloc[[0] * len(background)].reset_index(drop=True)
    background = background.reset_index(drop=True)
    mixed = pd.concat(background.assign(**{name: copies[name] for name in own}) for own in sets)
    worth = dict(
        zip(sets, (s.mean(axis=0) for s in np.split(raw(model, mixed), 2**n)), strict=True)
    )

    def gain(name, others):
        orders = factorial(len(others)) * factorial(n - 1 - len(others))
        return orders / factorial(n) * (worth[others | {name}] - worth[others])

    return np.array([sum(gain(name, own) for own in sets if name not in own) for name in names])
