"""The objectives that are a function of the residual."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpuboost.backend import Backend, LossKind
from gpuboost.data.labels import Labels
from gpuboost.losses import AbsoluteError, MeanSquaredError, PseudoHuber, Quantile
from gpuboost.model.arrays import Array, HostArray
from gpuboost.objectives.base import Objective
from gpuboost.objectives.scale import median_size, reach, usual_size, weighted_quantile

# Huber's δ for 95% efficiency under normal noise, in median absolute deviations.
HUBER_DEVIATIONS = 2.0

# A residual is too large for noise from about so many times the usual one, or so many times the
# distance by which the rows beyond a quantile exceed it at the start, whichever is less.
NOISE_IN_SCALES, NOISE_IN_TAILS = 10, 20


class SquaredError(Objective):
    name = "squared_error"
    loss = MeanSquaredError
    kind = LossKind.SQUARED_ERROR

    @classmethod
    def unit_of(cls, labels: Labels) -> float:
        y, weights = labels.less_offset().distribution()
        largest = np.abs(centred := y - np.average(y, weights=weights)).max()
        if not np.ptp(y):
            return float(abs(y[0])) or 1.0
        return float(largest * np.sqrt(np.average((centred / largest) ** 2, weights=weights)))

    @classmethod
    def start(cls, labels: Labels, parameter: None = None) -> Self:
        y, weights = labels.distribution()
        return cls(np.array([np.average(y, weights=weights)]))

    def losses(
        self, backend: Backend, labels: Labels, f: Array, update: Array, step: float
    ) -> Array:
        return self.loss.compute_loss(labels.y, f[0] + step * update[0], xp=backend.xp)

    def fill_derivatives(
        self, backend: Backend, labels: Labels, f: Array, scale: None, g: Array, h: Array
    ) -> None:
        g[0], h[0] = self.loss.compute_derivatives(labels.y, f[0], xp=backend.xp)


@dataclass(frozen=True, eq=False)
class RobustObjective(Objective):
    """A loss that is linear in large residuals. Their size takes the place of its curvature."""

    needs_scale = True
    parameters: tuple[float, ...]  # of the loss
    spread: float  # of the residuals at the start

    @classmethod
    def unit_of(cls, labels: Labels) -> float:
        y, weights = labels.less_offset().distribution()
        return median_size(y - weighted_quantile(y, weights, 0.5), weights) if np.ptp(y) else 1.0

    def start_beside(self, mean_offset: HostArray) -> HostArray:
        """It has started on what the offsets leave."""
        return self.base_score

    @property
    def estimates_mean(self) -> bool:
        return False

    def losses(
        self, backend: Backend, labels: Labels, f: Array, update: Array, step: float
    ) -> Array:
        return self.loss.compute_loss(
            labels.y, f[0] + step * update[0], *self.parameters, xp=backend.xp
        )

    def residual_scale(self, backend: Backend, labels: Labels, f: Array) -> Array:
        return usual_size(backend, f[0] - labels.y, self.spread)


class PseudoHuberLoss(RobustObjective):
    name = "pseudo_huber"
    loss = PseudoHuber
    parameter_range = "(0, inf)"

    @classmethod
    def start(cls, labels: Labels, parameter: float | None = None) -> Self:
        y, weights = labels.less_offset().distribution()
        median = weighted_quantile(y, weights, 0.5)
        spread = median_size(y - median, weights)
        return cls(np.array([median]), (parameter or HUBER_DEVIATIONS * spread,), spread)

    def fill_derivatives(
        self, backend: Backend, labels: Labels, f: Array, scale: Array, g: Array, h: Array
    ) -> None:
        xp, (delta,) = backend.xp, self.parameters
        g[0], _ = self.loss.compute_derivatives(labels.y, f[0], delta, xp=xp)
        # Iteratively reweighted least squares: a row asks to move by about its own residual.
        width = xp.maximum(scale, delta)
        h[0] = delta / width / xp.sqrt(1 + ((f[0] - labels.y) / width) ** 2)


@dataclass(frozen=True, eq=False)
class QuantileLoss(RobustObjective):
    name = "quantile"
    loss = Quantile
    parameter_range = "(0, 1)"
    tail: float  # the spread, at the start, of the residuals on the side with the steep slope

    @property
    def is_quantile(self) -> bool:
        return True

    @classmethod
    def start(cls, labels: Labels, parameter: float | None = None) -> Self:
        (y, weights), level = labels.less_offset().distribution(), parameter or 0.5
        base = weighted_quantile(y, weights, level)
        excess = np.maximum(y - base if level > 0.5 else base - y, 0)
        spread, tail = (median_size(sizes, weights) for sizes in (y - base, excess))
        return cls(np.array([base]), (level,), spread, tail)

    def fill_derivatives(
        self, backend: Backend, labels: Labels, f: Array, scale: Array, g: Array, h: Array
    ) -> None:
        xp, (level,) = backend.xp, self.parameters
        slope, _ = self.loss.compute_derivatives(labels.y, f[0], level, xp=xp)
        # An extreme quantile rests on few rows, and must not leap at each of them. So the gentle
        # slope counts as the mean of the two, and the floor on the reach is lower.
        mean_slope = math.sqrt(level * (1 - level))
        reaches = reach(xp, f[0] - labels.y, scale * (2 * mean_slope) ** 1.5, self.rate)
        # That caution fades where a residual is too large for noise, or the row would never arrive.
        noise = xp.minimum(NOISE_IN_SCALES * scale, NOISE_IN_TAILS * self.tail)
        caution = (
            xp.maximum(mean_slope - xp.abs(slope), 0) * (noise / xp.hypot(noise, reaches)) ** 2
        )
        # Times the scale, h has no unit, and so a learner's penalty means the same in any units.
        g[0], h[0] = slope * scale, (xp.abs(slope) + caution) * scale / reaches


class AbsoluteLoss(RobustObjective):
    name = "absolute_error"
    loss = AbsoluteError

    @property
    def is_quantile(self) -> bool:
        return True

    @classmethod
    def start(cls, labels: Labels, parameter: None = None) -> Self:
        y, weights = labels.less_offset().distribution()
        median = weighted_quantile(y, weights, 0.5)
        return cls(np.array([median]), (), median_size(y - median, weights))

    def fill_derivatives(
        self, backend: Backend, labels: Labels, f: Array, scale: Array, g: Array, h: Array
    ) -> None:
        slope, _ = self.loss.compute_derivatives(labels.y, f[0], xp=backend.xp)
        g[0], h[0] = slope * scale, scale / reach(backend.xp, f[0] - labels.y, scale, self.rate)
