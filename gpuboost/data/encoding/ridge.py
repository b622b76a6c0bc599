"""Target means for levels that have features, so that like levels lend each other their rows."""

from typing import Any

import numpy as np

from gpuboost.backend.communicator import Communicator
from gpuboost.model.arrays import HostArray

PENALTY = np.float32(2)  # in rows, for features of length one
MOST_STEPS, TOLERANCE = 30, 0.02
TINY = np.float32(1e-30)


def fit_ridge(comm: Communicator, features: Any, sums: HostArray, weights: HostArray) -> HostArray:
    """A fit for each column of the levels' `sums` of y, all at once by conjugate gradients.

    `features` has a row for each of this worker's levels, and may be sparse.
    """
    X, weights = features.astype(np.float32), weights.astype(np.float32)

    def dots(a: HostArray, b: HostArray) -> HostArray:
        return np.asarray(np.einsum("ij,ij->j", a, b) + TINY)

    residuals = direction = comm.sum(X.T @ sums.astype(np.float32))
    solution, sizes = np.zeros_like(residuals), dots(residuals, residuals)
    for _ in range(MOST_STEPS):
        moved = comm.sum(X.T @ (weights * (X @ direction))) + PENALTY * direction
        step = sizes / dots(direction, moved)
        solution, residuals = solution + step * direction, residuals - step * moved
        before, sizes = sizes, dots(residuals, residuals)
        # No coefficient is further from its goal than the residual over the penalty.
        if (sizes <= (TOLERANCE * PENALTY) ** 2 * dots(solution, solution) + TINY).all():
            break
        direction = residuals + sizes / before * direction
    return np.asarray(solution, np.float64)
