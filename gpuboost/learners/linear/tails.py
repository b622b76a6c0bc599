"""How far a Gaussian process follows a column, and its own score, past the training rows.

In a skewed table, the few new rows that set a record may carry most of the squared error. Precise
lines tend to hold there, and rough ones do harm. So the `reach` grows with the fit's precision.
"""

from dataclasses import replace

import numpy as np

from gpuboost.data.scaling import LARGEST
from gpuboost.inference.gaussian_process import process_scores
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import GaussianProcess, Scaling

# The reach is y's deviation over so many times the error, within these bounds.
ERRORS, LEAST_REACH, MOST_REACH = 1.5, 1.0, 16.0
SHORT_REACH = 0.4  # of a score whose precision is not measured, and of a logarithm downwards

# At a reach of one, a new value may pass an extreme by as much as that passes this share of the
# rows from its end. So a heavy tail goes on, and an evenly spread column hardly does.
TAIL = 0.01
FARTHEST_Z = 1000.0
POLE_SHARE = 0.8  # of the way to a warp's pole

# Past the extreme, the slope is checked in so many steps. It may grow to this multiple.
N_STEPS, STEEPEST = 8, 2.0


def reach_of(y: HostArray, weights: HostArray, left_out: HostArray) -> float:
    """From each row's estimate without it, since a fit can follow a few large rows closely."""
    variance, error = (
        np.square(np.r_[y - np.average(y[0], weights=weights), y - left_out]) @ weights
    )
    return float(np.fmin(np.fmax(np.sqrt(variance / error) / ERRORS, LEAST_REACH), MOST_REACH))


def column_limits(
    scaling: Scaling, z: HostArray, bends: HostArray, fences: HostArray, reach: float
) -> tuple[Scaling, HostArray]:
    """Wider limits for all columns, and new fences for the first, which have warps.

    The lines on a column and on its warp may be steep and cancel, so they stop together. Only a
    fence that holds back some training rows stays, as those show what happens past it.
    """
    ends = _limits_in_z(scaling)
    tails = ends - _tail_starts(z)
    limits, others = np.hsplit((ends + reach * tails).clip(-FARTHEST_Z, FARTHEST_Z), [len(bends)])

    z = z[: len(bends)]
    is_free = np.array([fences[0] <= z.min(axis=1), fences[1] >= z.max(axis=1)])
    nearest = (1 - POLE_SHARE) * (bends * fences).min(axis=0) - POLE_SHARE  # the pole is at -1
    limits = np.where(is_free & (bends * limits < nearest), nearest / bends, limits)
    return _with_limits(scaling, np.hstack([limits, others])), np.where(is_free, limits, fences)


def without_turns(term: GaussianProcess, z: HostArray) -> GaussianProcess:
    """Stop each of the kernel's columns where the score turns back, or grows much steeper.

    No row has shown either. They come of parts that cancel in training, and no longer do past it.
    The slope to keep is that along the tail, for the row at its end.
    """
    if len(term.slopes) > 1:  # of several classes, one nearly always turns
        return term
    z, columns = z[: len(term.bends)], np.arange(len(term.bends))
    rows = np.array([z.argmin(axis=1), z.argmax(axis=1)])
    beyond = np.linspace(z[columns, rows], _limits_in_z(term.scaling)[:, columns], 1 + N_STEPS)
    ways = np.concatenate([[_tail_starts(z)], beyond])  # (stops, sides, columns)
    varied = np.where(np.eye(len(z), dtype=bool)[:, None, None], ways, z[:, None, rows])
    unlimited = np.array([-np.inf, np.inf])
    smooth = replace(term, slopes=term.slopes[:, columns], edges=(), effects=(), limits=unlimited)
    f = process_scores(np, smooth, varied.reshape(len(z), ways.size))

    slopes = np.diff(f.reshape(ways.shape), axis=0) / np.diff(ways, axis=0)
    ratios = slopes[1:] / slopes[0]
    n_steps = ((ratios >= 0) & (ratios <= STEEPEST)).cumprod(axis=0).sum(axis=0, keepdims=True)
    (limits,) = np.take_along_axis(beyond, n_steps, axis=0)
    own, others = term.scaling[columns], term.scaling[np.arange(len(z), len(term.scaling.columns))]
    return replace(term, scaling=Scaling.join([_with_limits(own, limits), others]))


def score_limits(fitted: HostArray, reach: float) -> HostArray:
    """A new score may pass an extreme by `reach` times that one's distance from the median."""
    extremes = np.array([fitted.min(), fitted.max()])
    return np.asarray(extremes + reach * (extremes - np.median(fitted)))


def log_limits(fitted: HostArray, reach: float) -> HostArray:
    """The upper one is that of the amounts, since a little more of a logarithm is a multiple."""
    low, _ = score_limits(fitted, SHORT_REACH)
    _, multiple = score_limits(np.exp(fitted - fitted.max()), reach)
    return np.array([low, fitted.max() + np.log(multiple)])


def _tail_starts(z: HostArray) -> HostArray:
    return np.asarray(np.quantile(z, (TAIL, 1 - TAIL), axis=1))


def _limits_in_z(scaling: Scaling) -> HostArray:
    return np.asarray((np.array([scaling.low, scaling.high]) - scaling.centre) / scaling.scale)


def _with_limits(scaling: Scaling, z: HostArray) -> Scaling:
    low, high = (scaling.centre + scaling.scale * z).clip(-LARGEST, LARGEST)
    return replace(scaling, low=low, high=high)
