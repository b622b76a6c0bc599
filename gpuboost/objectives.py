"""A loss as the loop uses it: with its parameter, a starting score, and steps that are bounded.

Scores have shape (K, rows) here. A learner fits -g/h, which explodes where a loss is flat, so
`newton_terms` raises h until a row's own step, times the learning rate, is within a safe reach.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from gpuboost.arrays import Array, HostArray, Namespace
from gpuboost.losses import EPSILON, Logistic, MeanSquaredError, PseudoHuber, Quantile, Softmax

# The most that a row may ask a round to move its log-odds.
LOG_ODDS_REACH = 3.0

# Huber's δ for 95% efficiency under normal noise, in median absolute deviations.
HUBER_DEVIATIONS = 2.0

RESIDUAL_SAMPLE = 4096


class Objective(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def loss(self) -> Any: ...

    @property
    def base_score(self) -> HostArray:
        """The best constant, of shape (K,)."""

    def losses(self, xp: Namespace, y: Array, f: Array) -> Array:
        """The loss of each row."""

    def residual_scale(self, xp: Namespace, y: Array, f: Array) -> Array:
        """What `newton_terms` needs to know about all training rows, since it sees only a block."""

    def newton_terms(
        self, xp: Namespace, y: Array, f: Array, scale: Array, rate: float
    ) -> tuple[Array, Array]:
        """Gradients and curvatures that broadcast to the shape of `f`."""


@dataclass(frozen=True, eq=False)
class _Smooth:
    """A loss whose own curvature is of use."""

    base_score: HostArray

    def residual_scale(self, xp: Namespace, y: Array, f: Array) -> None:
        return None


class SquaredError(_Smooth):
    name = "squared_error"
    loss = MeanSquaredError

    @classmethod
    def start(cls, y: HostArray, weights: HostArray | None) -> Self:
        return cls(np.array([np.average(y, weights=weights)]))

    def losses(self, xp: Namespace, y: Array, f: Array) -> Array:
        return self.loss.compute_loss(y, f[0], xp=xp)

    def newton_terms(
        self, xp: Namespace, y: Array, f: Array, scale: None, rate: float
    ) -> tuple[Array, Array]:
        return self.loss.compute_derivatives(y, f[0], xp=xp)


class BinaryLogLoss(_Smooth):
    """For y = 0 or 1. Each row is worked out in float32, whose exp and log are far quicker."""

    name = "log_loss"
    loss = Logistic

    @classmethod
    def start(cls, y: HostArray, weights: HostArray | None) -> Self:
        return cls(np.diff(_log_shares(y, weights)))

    def losses(self, xp: Namespace, y: Array, f: Array) -> Array:
        return self.loss.compute_loss(2 * y - 1, _single(f[0]), xp=xp)

    def newton_terms(
        self, xp: Namespace, y: Array, f: Array, scale: None, rate: float
    ) -> tuple[Array, Array]:
        g, h = self.loss.compute_derivatives(2 * y - 1, _single(f[0]), xp=xp)
        return g, xp.maximum(h, xp.abs(g) * (rate / LOG_ODDS_REACH))


class MulticlassLogLoss(_Smooth):
    name = "log_loss"
    loss = Softmax

    @classmethod
    def start(cls, y: HostArray, weights: HostArray | None) -> Self:
        return cls(_log_shares(y, weights))

    def losses(self, xp: Namespace, y: Array, f: Array) -> Array:
        return self.loss.compute_loss(y, f.T, xp=xp)

    def newton_terms(
        self, xp: Namespace, y: Array, f: Array, scale: None, rate: float
    ) -> tuple[Array, Array]:
        g, h = self.loss.compute_derivatives(y, _single(f).T, xp=xp)
        return g.T, xp.maximum(h.T, xp.abs(g.T) * (rate / LOG_ODDS_REACH))


@dataclass(frozen=True, eq=False)
class _Robust:
    """A loss that is linear in large residuals. Their size takes the place of its curvature."""

    base_score: HostArray
    parameter: float
    spread: float  # of the residuals at the start

    # Ties can make most residuals vanish while others are still large. Steps must not follow.
    SMALLEST_SCALE: ClassVar[float] = 1e-3

    def residual_scale(self, xp: Namespace, y: Array, f: Array) -> Array:
        """The mean size of the residuals, without the largest tenth."""
        n_sampled = min(len(y), RESIDUAL_SAMPLE)
        rows = xp.arange(n_sampled) * len(y) // n_sampled
        sizes = xp.sort(xp.abs(f[0][rows] - y[rows]))
        return xp.maximum(
            sizes[: n_sampled - n_sampled // 10].mean(), self.SMALLEST_SCALE * self.spread
        )


class PseudoHuberLoss(_Robust):
    name = "pseudo_huber"
    loss = PseudoHuber

    @classmethod
    def start(cls, y: HostArray, weights: HostArray | None, delta: float | None) -> Self:
        median = _quantile(y, weights, 0.5)
        spread = _spread(y - median, weights)
        return cls(np.array([median]), delta or HUBER_DEVIATIONS * spread, spread)

    def losses(self, xp: Namespace, y: Array, f: Array) -> Array:
        return self.loss.compute_loss(y, f[0], self.parameter, xp=xp)

    def newton_terms(
        self, xp: Namespace, y: Array, f: Array, scale: Array, rate: float
    ) -> tuple[Array, Array]:
        # Iteratively reweighted least squares: a row asks to move by about its own residual.
        g, _ = self.loss.compute_derivatives(y, f[0], self.parameter, xp=xp)
        width = xp.maximum(scale, self.parameter)
        return g, self.parameter / width / xp.sqrt(1 + ((f[0] - y) / width) ** 2)


class QuantileLoss(_Robust):
    name = "quantile"
    loss = Quantile

    @classmethod
    def start(cls, y: HostArray, weights: HostArray | None, level: float | None) -> Self:
        level = level or 0.5
        base = _quantile(y, weights, level)
        return cls(np.array([base]), level, _spread(y - base, weights))

    def losses(self, xp: Namespace, y: Array, f: Array) -> Array:
        return self.loss.compute_loss(y, f[0], self.parameter, xp=xp)

    def newton_terms(
        self, xp: Namespace, y: Array, f: Array, scale: Array, rate: float
    ) -> tuple[Array, Array]:
        g, _ = self.loss.compute_derivatives(y, f[0], self.parameter, xp=xp)
        # A row's reach is its residual, or a part of the usual one if that is more. The mean of the
        # two slopes keeps an extreme quantile from leaping at each row above it.
        reach = xp.maximum(xp.abs(f[0] - y), scale / 4)
        mean_slope = math.sqrt(self.parameter * (1 - self.parameter))
        return g, xp.maximum(xp.abs(g) * rate, mean_slope) / reach


def _single(array: Array) -> Array:
    return array.astype(np.float32)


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
