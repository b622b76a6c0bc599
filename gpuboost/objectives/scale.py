"""Robust sizes of residuals, which stand in for curvature where a loss has little."""

import numpy as np

from gpuboost.backend import LOCAL, Backend, Communicator, ceil_div
from gpuboost.data.sketch import in_order
from gpuboost.model.arrays import Array, HostArray, Namespace

RESIDUAL_SAMPLE = 4096

# Ties can make most residuals vanish while others are still large, and steps must not follow. So
# their scale stays above this share of what it was at the start.
SMALLEST_SCALE = 1e-3

# The floor on a row's reach, in usual residuals, and its limit once the learning rate is applied.
LEAST_REACH = 1.5
LEAST_MOVE = 0.25


def sampled_rows(xp: Namespace, n_rows: int, comm: Communicator = LOCAL) -> Array:
    """This worker's part of an even sample of all rows."""
    before, n_all = comm.locate(n_rows)
    n_sampled = min(n_all, RESIDUAL_SAMPLE)
    first, stop = (ceil_div(end * n_sampled, n_all) for end in (before, before + n_rows))
    return xp.arange(first, stop) * n_all // n_sampled - before


def usual_size(backend: Backend, residuals: Array, spread_at_start: float) -> Array:
    """The mean size of all workers' residuals, without the largest tenth."""
    xp, comm = backend.xp, backend.comm
    if comm.is_local:  # with no wait for the device
        sizes = xp.sort(xp.abs(residuals))
    else:
        sizes = backend.to_device(*in_order(comm, backend.to_host([xp.abs(residuals)])))
    trimmed = sizes[: len(sizes) - len(sizes) // 10]
    return xp.maximum(trimmed.mean(), SMALLEST_SCALE * spread_at_start)


def reach(xp: Namespace, residuals: Array, scale: Array, rate: float) -> Array:
    """How far a row may ask to move: by its residual, or by about the usual one if that is more.

    Without that floor, the rows that are fitted already would hold back the others of their leaf.
    """
    return xp.maximum(xp.abs(residuals), scale * min(LEAST_REACH, LEAST_MOVE / rate))


def weighted_quantile(values: HostArray, weights: HostArray | None, level: float) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


def median_size(residuals: HostArray, weights: HostArray | None) -> float:
    """The median size of the residuals that are not zero."""
    nonzero = residuals != 0
    if not nonzero.any():
        return 1e-100  # nothing is left to fit, and steps of this size change nothing
    return weighted_quantile(
        np.abs(residuals[nonzero]), None if weights is None else weights[nonzero], 0.5
    )
