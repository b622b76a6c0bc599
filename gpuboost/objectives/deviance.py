"""The objectives whose raw score is the logarithm of a mean."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.labels import Labels
from gpuboost.losses import EPSILON, Gamma, Poisson, Tweedie
from gpuboost.model.arrays import Array, HostArray
from gpuboost.objectives.base import HUGE_LOSS, Objective

# The most that a row may ask a round to move its log-mean.
LOG_MEAN_REACH = 1.0

# Log-means count as no further than this from the start, which keeps every exp finite.
WIDEST_LOG_RATIO = 300.0


@dataclass(frozen=True, eq=False)
class Deviance(Objective):
    """Works in units of the mean of y, so that learners see the same g and h in any units."""

    allows_zero: ClassVar[bool] = True
    defaults: ClassVar[tuple[float, ...]] = ()
    mean: float
    parameters: tuple[float, ...]  # of the loss

    @classmethod
    def start(cls, labels: Labels, parameter: float | None = None) -> Self:
        y, weights = labels.distribution()
        cls.check_target(labels.y, "y")
        mean = float(np.average(y, weights=weights))
        if not mean:
            raise ValueError(
                f"objective={cls.name!r} fits the logarithm of the mean, but y is zero in every "
                "row. Add rows where it is positive."
            )
        return cls(np.array([math.log(mean)]), mean, (parameter,) if parameter else cls.defaults)

    @classmethod
    def check_target(cls, y: HostArray, name: str) -> None:
        if count := np.count_nonzero(y < 0 if cls.allows_zero else y <= 0):
            found = "negative" if cls.allows_zero else "zero or negative"
            other = "'squared_error'" if y.min() < 0 else "'tweedie', which allows zeros"
            raise ValueError(
                f"{name} is {found} in {count} of {len(y)} rows (the least is {y.min():g}), which "
                f"objective={cls.name!r} does not allow. Correct those rows, or use {other}."
            )

    @property
    def power(self) -> float:
        """The variance is in proportion to this power of the mean."""
        return self.parameters[0]

    def evidence(self, before: float, after: float) -> float:
        """Rare counts vary more than their deviance says."""
        relative = super().evidence(before, after)
        return min(relative, (before - after) / 2) if self.power == 1 else relative

    @property
    def loss_unit(self) -> float:
        return float(self.mean ** (2 - self.power))

    def losses(
        self, backend: Backend, labels: Labels, f: Array, update: Array, step: float
    ) -> Array:
        xp, (y, f) = backend.xp, self._relative(labels.y, f[0] + step * update[0])
        losses = self.loss.compute_loss(y, f, *self.parameters, xp=xp)
        # Gamma's loss grows so slowly with f that it would accept a mean that overflows.
        return xp.where(f >= WIDEST_LOG_RATIO, HUGE_LOSS, losses * self.loss_unit)

    def fill_derivatives(
        self, backend: Backend, labels: Labels, f: Array, scale: None, g: Array, h: Array
    ) -> None:
        xp, (y, f) = backend.xp, self._relative(labels.y, f[0])
        g[0], curvature = self.loss.compute_derivatives(y, f, *self.parameters, xp=xp)
        h[0] = xp.maximum(
            xp.maximum(curvature, EPSILON), xp.abs(g[0]) * (self.rate / LOG_MEAN_REACH)
        )

    def _relative(self, y: Array, f: Array) -> tuple[Array, Array]:
        log_ratio = (f - math.log(self.mean)).clip(-WIDEST_LOG_RATIO, WIDEST_LOG_RATIO)
        return y / self.mean, log_ratio


class PoissonDeviance(Deviance):
    name = "poisson"
    loss = Poisson
    power = 1.0


class GammaDeviance(Deviance):
    name = "gamma"
    loss = Gamma
    power = 2.0
    allows_zero = False


class TweedieDeviance(Deviance):
    name = "tweedie"
    loss = Tweedie
    parameter_range = "(1, 2)"
    defaults = (1.5,)
