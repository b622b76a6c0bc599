"""The constant on the raw scores with which predictions have the mean of the target."""

import math
from collections.abc import Callable

import numpy as np

from gpuboost.backend import Backend, sum_blocks
from gpuboost.data.labels import Labels
from gpuboost.losses import EPSILON, Softmax
from gpuboost.model.arrays import Array, HostArray, Namespace
from gpuboost.objectives import Objective
from gpuboost.objectives.base import LOSS_CELLS

# What counts as none, of a total or of the spread of the scores.
ROUNDING = 1e-6
MOST_NEWTON_STEPS = 50

# From a function of some rows' scores and weights, to the mean over all rows of what it sums.
Averager = Callable[[Callable[[Array, Array], Array]], HostArray]


def balancing_shift(
    backend: Backend, objective: Objective, scores: Array, labels: Labels, tolerance: float
) -> HostArray:
    """What to add to `scores`, (K, rows), so that the predictions have the target's weighted mean.

    That mean is what the objective's best constant predicts. It may be off by the `tolerance`.
    """
    xp, comm, best = backend.xp, labels.comm, objective.base_score
    n_outputs, n_rows = scores.shape
    weights = None if labels.weights is None else backend.to_device(labels.weights)

    def average(total: Callable[[Array, Array], Array]) -> HostArray:
        def of_block(rows: slice) -> Array:
            own = xp.ones(rows.stop - rows.start) if weights is None else weights[rows]
            return total(scores[:, rows], own)

        (own,) = backend.to_host([sum_blocks(backend, n_rows, LOSS_CELLS * n_outputs, of_block)])
        mean: HostArray = comm.sum(own) / comm.sum(n_rows)
        return mean

    if labels.classes is not None:
        # Rows that a warm start adds may lack a class, whose share no shift could bring to zero.
        is_whole = len(best) == n_outputs and _shares(best).min() > 2 * EPSILON
        return (
            _shift_of_classes(backend, average, best, tolerance)
            if is_whole
            else np.zeros(n_outputs)
        )
    if objective.link == "log":
        (ratio,) = average(lambda f, w: (xp.exp(f - best[0]) * w).sum(axis=1))
        is_off = tolerance < abs(ratio - 1) < math.inf
        return np.array([-math.log(ratio) if is_off else 0.0])
    gap, spread = average(
        lambda f, w: (xp.concatenate([best[0] - f, xp.abs(best[0] - f)]) * w).sum(axis=1)
    )
    # Where y has its zero must neither excuse a gap that shows, nor make one of rounding errors.
    is_off = abs(gap) > np.clip(tolerance * abs(best[0]), ROUNDING * spread, tolerance * spread)
    return np.array([gap if is_off else 0.0])


def relative_predictions(objective: Objective, scores: HostArray) -> HostArray:
    """Shape (totals, rows), in the units in which `balancing_shift` takes its tolerance."""
    best = objective.base_score
    if objective.is_classification:
        values, unit = Softmax.probabilities(by_class(np, scores).T).T, _shares(best)[:, None]
    elif objective.link == "log":
        values, unit = np.exp(scores - best[0]), np.ones(1)
    else:
        spread = np.abs(scores - best[0]).sum() / max(1, scores.size)
        values, unit = scores, np.minimum(np.abs(best), spread)
    relative: HostArray = values / unit
    return relative


def _shift_of_classes(
    backend: Backend, average: Averager, best: HostArray, tolerance: float
) -> HostArray:
    """By Newton's method on the log loss, which is least where the classes' shares are right."""
    xp, wanted = backend.xp, _shares(best)
    shift = np.zeros(len(wanted))

    def moments(scores: Array, weights: Array) -> Array:
        p = Softmax.probabilities(by_class(xp, scores).T + xp.asarray(shift), xp=xp).T
        return (p * weights) @ p.T

    for number in range(MOST_NEWTON_STEPS):
        products = average(moments)
        shares = products.sum(axis=1)
        if np.abs(shares / wanted - 1).max() <= (ROUNDING if number else tolerance):
            break
        # Only differences count, so the commonest class stays. Units of its share suit a rare one.
        free = np.arange(len(wanted)) != wanted.argmax()
        hessian = (np.diag(shares) - products)[free][:, free] / wanted[free, None]
        step = np.linalg.lstsq(hessian, 1 - shares[free] / wanted[free])[0]
        length = np.ptp(np.append(step, 0))
        shift[free] += step * math.log1p(length) / (length or 1)  # so short that it cannot lose
    return np.diff(shift) if len(best) == 1 else shift


def _shares(base_score: HostArray) -> HostArray:
    shares: HostArray = Softmax.probabilities(by_class(np, base_score[:, None]).T)[0]
    return shares


def by_class(xp: Namespace, scores: Array) -> Array:
    """Two classes share one score, which is the second's beside a zero."""
    return xp.concatenate([xp.zeros_like(scores), scores]) if len(scores) == 1 else scores
