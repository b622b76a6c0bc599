"""The scores of a few rows in one call, where setting up the usual path would take far longer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost.cpu.compiling import kernel
from gpuboost.cpu.jit import copy
from gpuboost.model.arrays import HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.terms import Linear, Trees

MOST_ROWS = 16
FLOATS = np.dtype(np.float32), np.dtype(np.float64)

# A row's values are laid out twice: with gaps below all numbers, and with gaps above them.
FORK = np.dtype([("threshold", np.float64), ("place", np.uint32), ("child", np.uint32)])

# From X to its raw scores of shape (K, rows), or to None if it must take the usual path.
Scorer = Callable[[Any], HostArray | None]


@weak_cache
def few_row_scorer(model: Ensemble) -> Scorer:
    """It serves float arrays, and models that are plain trees of their columns."""
    match model.merged_terms:
        case [Trees() as trees]:
            shift = np.zeros_like(model.base_score)
        case [Trees() as trees, Linear(scaling, coefficients)] if not len(scaling.columns):
            shift = coefficients[:, 0]
        case _:
            return lambda X: None
    if not model.schema.is_plain or trees.slopes.shape[1:] != (1, 0):
        return lambda X: None
    shape, n_outputs = (len(model.schema.encodings),), len(shift)
    arrays = _forks(trees.nodes), trees.values.ravel(), np.array([trees.roots, trees.outputs])
    tables = *arrays, np.array([model.base_score, shift])

    def score(X: Any) -> HostArray | None:
        if type(X) is not np.ndarray or X.shape[1:] != shape or X.dtype not in FLOATS:
            return None
        if not 0 < len(X) <= MOST_ROWS:
            return None
        scores = np.empty((n_outputs, len(X)))
        return scores if walk_rows(X.astype(np.float64, "C"), *tables, scores) else None

    return score


def _forks(nodes: HostArray) -> HostArray:
    forks, is_split = np.empty(len(nodes), FORK), nodes["child"] != np.arange(len(nodes))
    forks["threshold"] = np.where(
        is_split, nodes["threshold"].clip(None, np.finfo(float).max), np.inf
    )
    forks["place"] = is_split * (2 * nodes["column"] + (nodes["missing_right"] > 0))
    forks["child"] = nodes["child"]
    return forks


@kernel
def walk_rows(
    matrix: HostArray,
    forks: HostArray,
    values: HostArray,
    trees: HostArray,
    constants: HostArray,
    scores: HostArray,
) -> bool:
    """False if it meets infinity. All trees take each step together, so that loads overlap."""
    at, x, is_usual = np.empty(trees.shape[1], np.uint32), np.empty(2 * matrix.shape[1]), True
    for row in range(len(matrix)):
        for j in range(matrix.shape[1]):
            value = matrix[row, j]
            x[2 * j], x[2 * j + 1] = (value, value) if value == value else (-np.inf, np.inf)
            is_usual &= abs(value) != np.inf
        copy(trees[0], len(at), at)
        moves = 1
        while moves:
            moves = 0
            for tree in range(len(at)):
                fork = forks[at[tree]]
                moves |= fork["child"] ^ at[tree]
                at[tree] = fork["child"] + (x[fork["place"]] > fork["threshold"])
        for k in range(len(scores)):
            scores[k, row] = constants[0, k]
        for tree in range(len(at)):
            scores[trees[1, tree], row] += values[at[tree]]
        for k in range(len(scores)):
            scores[k, row] += constants[1, k]
            is_usual &= np.isfinite(scores[k, row])
    return is_usual
