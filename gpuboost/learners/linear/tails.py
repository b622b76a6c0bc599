"""How far a Gaussian process follows a column, and its own score, past the training rows.

In a skewed table, the few new rows that set a record may carry most of the squared error. Precise
lines hold there, and rough ones do harm. So the `reach` grows with the precision of the fit.
"""

from dataclasses import replace

import numpy as np

from gpuboost.data.scaling import LARGEST
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import Scaling

# The reach is y's deviation over so many times the error, within these bounds.
ERRORS, LEAST_REACH, MOST_REACH = 1.5, 1.0, 16.0

# At a reach of one, a new value may pass an extreme by as much as that passes this share of the
# rows from its end. So a heavy tail goes on, and an evenly spread column hardly does.
TAIL = 0.01
FARTHEST_Z = 1000.0
POLE_SHARE = 0.8  # of the way to a warp's pole

LINK_REACH = 0.4  # of log odds and other scores that are not in the units of an amount


def reach_of(y: HostArray, left_out: HostArray) -> float:
    """From each row's estimate without it, since a fit can follow a few large rows closely."""
    precision = np.std(y) / np.sqrt(np.mean(np.square(y - left_out)))
    return float(np.fmin(np.fmax(precision / ERRORS, LEAST_REACH), MOST_REACH))


def column_limits(
    scaling: Scaling, z: HostArray, bends: HostArray, fences: HostArray, reach: float
) -> tuple[Scaling, HostArray]:
    """Wider limits for all columns, and wider fences for the first, which have warps.

    The lines on a column and on its warp may be steep and cancel, so neither goes on alone. Only a
    fence that holds back some training rows stays, as those show what happens past it.
    """
    ends = (np.array([scaling.low, scaling.high]) - scaling.centre) / scaling.scale
    tails = ends - np.quantile(z, (TAIL, 1 - TAIL), axis=1)
    limits = (ends + reach * tails).clip(-FARTHEST_Z, FARTHEST_Z)

    own, z = limits[:, : len(bends)], z[: len(bends)]
    is_free = np.array([fences[0] <= z.min(axis=1), fences[1] >= z.max(axis=1)])
    nearest = ((1 - POLE_SHARE) * (bends * fences).min(axis=0) - POLE_SHARE) / bends
    own[is_free] = np.where(bends * own < bends * nearest, nearest, own)[is_free]
    low, high = (scaling.centre + scaling.scale * limits).clip(-LARGEST, LARGEST)
    return replace(scaling, low=low, high=high), np.where(is_free, own, fences)


def score_limits(fitted: HostArray, reach: float) -> HostArray:
    """A new score may pass an extreme by `reach` times that one's distance from the median."""
    extremes = np.array([fitted.min(), fitted.max()])
    return np.asarray(extremes + reach * (extremes - np.median(fitted)))


def log_limits(fitted: HostArray, reach: float) -> HostArray:
    """The upper one is that of the amounts, since a little more of a logarithm is a multiple."""
    low, _ = score_limits(fitted, LINK_REACH)
    _, multiple = score_limits(np.exp(fitted - fitted.max()), reach)
    return np.array([low, fitted.max() + np.log(multiple)])
