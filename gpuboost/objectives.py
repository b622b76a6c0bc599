"""A loss as the loop uses it: with its parameter, a starting score, and steps that are bounded.

Scores have shape (K, rows) here. A learner fits -g/h, which explodes where a loss is flat, so
h is raised until a row's own step, times the learning rate, is within a safe reach.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from gpuboost.arrays import Array, HostArray, Namespace
from gpuboost.backend import Backend
from gpuboost.losses import EPSILON, Logistic, MeanSquaredError, PseudoHuber, Quantile, Softmax

# The most that a row may ask a round to move its log-odds.
LOG_ODDS_REACH = 3.0

# Huber's δ for 95% efficiency under normal noise, in median absolute deviations.
HUBER_DEVIATIONS = 2.0

RESIDUAL_SAMPLE = 4096

# Ties can make most residuals vanish while others are still large, and steps must not follow. So
# their scale stays above this share of what it was at the start.
SMALLEST_SCALE = 1e-3


@dataclass(frozen=True, eq=False)
class Objective(ABC):
    name: ClassVar[str]
    loss: ClassVar[Any]
    base_score: HostArray  # (K,): the best constant

    @abstractmethod
    def losses(self, backend: Backend, y: Array, f: Array, update: Array, step: float) -> Array:
        """Each row's loss at `f + step * update`."""

    def residual_scale(self, xp: Namespace, y: Array, f: Array) -> Array:
        """What `fill_terms` needs to know about all training rows, since it sees only a block."""
        return None

    @abstractmethod
    def fill_terms(
        self, backend: Backend, y: Array, f: Array, scale: Array, rate: float, g: Array, h: Array
    ) -> None:
        """Write the gradients and curvatures at `f` into `g` and `h`."""


class SquaredError(Objective):
    name = "squared_error"
    loss = MeanSquaredError

    @classmethod
    def start(cls, y: HostArray, weights: HostArray | None) -> Self:
        return cls(np.array([np.average(y, weights=weights)]))

    def losses(self, backend: Backend, y: Array, f: Array, update: Array, step: float) -> Array:
        return self.loss.compute_loss(y, f[0] + step * update[0], xp=backend.xp)

    def fill_terms(
        self, backend: Backend, y: Array, f: Array, scale: None, rate: float, g: Array, h: Array
    ) -> None:
        g[0], h[0] = self.loss.compute_derivatives(y, f[0], xp=backend.xp)


class BinaryLogLoss(Objective):
    """For y = 0 or 1. As array code this took a fifth of a large fit, so it has kernels."""

    name = "log_loss"
    loss = Logistic

    @classmethod
    def start(cls, y: HostArray, weights: HostArray | None) -> Self:
        return cls(np.diff(_log_shares(y, weights)))

    def losses(self, backend: Backend, y: Array, f: Array, update: Array, step: float) -> Array:
        return backend.logistic_losses(y, f[0], update[0], step)

    def fill_terms(
        self, backend: Backend, y: Array, f: Array, scale: None, rate: float, g: Array, h: Array
    ) -> None:
        backend.logistic_terms(y, f[0], rate / LOG_ODDS_REACH, g[0], h[0])


class MulticlassLogLoss(Objective):
    name = "log_loss"
    loss = Softmax

    @classmethod
    def start(cls, y: HostArray, weights: HostArray | None) -> Self:
        return cls(_log_shares(y, weights))

    def losses(self, backend: Backend, y: Array, f: Array, update: Array, step: float) -> Array:
        return self.loss.compute_loss(y, (f + step * update).T, xp=backend.xp)

    def fill_terms(
        self, backend: Backend, y: Array, f: Array, scale: None, rate: float, g: Array, h: Array
    ) -> None:
        xp = backend.xp
        # float32 is precise enough for a step, and its exp is four times as quick.
        first, second = self.loss.compute_derivatives(y, f.astype(np.float32).T, xp=xp)
        g[...] = first.T
        h[...] = xp.maximum(second.T, xp.abs(first.T) * (rate / LOG_ODDS_REACH))


@dataclass(frozen=True, eq=False)
class RobustObjective(Objective):
    """A loss that is linear in large residuals. Their size takes the place of its curvature."""

    parameter: float
    spread: float  # of the residuals at the start

    def losses(self, backend: Backend, y: Array, f: Array, update: Array, step: float) -> Array:
        return self.loss.compute_loss(y, f[0] + step * update[0], self.parameter, xp=backend.xp)

    def residual_scale(self, xp: Namespace, y: Array, f: Array) -> Array:
        """The mean size of the residuals, without the largest tenth."""
        n_sampled = min(len(y), RESIDUAL_SAMPLE)
        rows = xp.arange(n_sampled) * len(y) // n_sampled
        sizes = xp.sort(xp.abs(f[0][rows] - y[rows]))
        return xp.maximum(sizes[: n_sampled - n_sampled // 10].mean(), SMALLEST_SCALE * self.spread)


class PseudoHuberLoss(RobustObjective):
    name = "pseudo_huber"
    loss = PseudoHuber

    @classmethod
    def start(cls, y: HostArray, weights: HostArray | None, delta: float | None) -> Self:
        median = _quantile(y, weights, 0.5)
        spread = _spread(y - median, weights)
        return cls(np.array([median]), delta or HUBER_DEVIATIONS * spread, spread)

    def fill_terms(
        self, backend: Backend, y: Array, f: Array, scale: Array, rate: float, g: Array, h: Array
    ) -> None:
        xp, delta = backend.xp, self.parameter
        g[0], _ = self.loss.compute_derivatives(y, f[0], delta, xp=xp)
        # Iteratively reweighted least squares: a row asks to move by about its own residual.
        width = xp.maximum(scale, delta)
        h[0] = delta / width / xp.sqrt(1 + ((f[0] - y) / width) ** 2)


class QuantileLoss(RobustObjective):
    name = "quantile"
    loss = Quantile

    @classmethod
    def start(cls, y: HostArray, weights: HostArray | None, level: float | None) -> Self:
        level = level or 0.5
        base = _quantile(y, weights, level)
        return cls(np.array([base]), level, _spread(y - base, weights))

    def fill_terms(
        self, backend: Backend, y: Array, f: Array, scale: Array, rate: float, g: Array, h: Array
    ) -> None:
        xp, level = backend.xp, self.parameter
        g[0], _ = self.loss.compute_derivatives(y, f[0], level, xp=xp)
        # A row's reach is its residual, or a part of the usual one if that is more. The mean of the
        # two slopes keeps an extreme quantile from leaping at each row beyond it.
        reach = xp.maximum(xp.abs(f[0] - y), scale / 4)
        h[0] = xp.maximum(xp.abs(g[0]) * rate, math.sqrt(level * (1 - level))) / reach


def _log_shares(y: HostArray, weights: HostArray | None) -> HostArray:
    totals = np.bincount(y.astype(np.intp), weights)
    log_shares: HostArray = np.log(np.clip(totals / totals.sum(), EPSILON, 1 - EPSILON))
    return log_shares


def _quantile(values: HostArray, weights: HostArray | None, level: float) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


def _spread(residuals: HostArray, weights: HostArray | None) -> float:
    """The median size of the residuals that are not zero."""
    nonzero = residuals != 0
    if not nonzero.any():
        return 1e-100  # nothing is left to fit, and steps of this size change nothing
    return _quantile(np.abs(residuals[nonzero]), None if weights is None else weights[nonzero], 0.5)
