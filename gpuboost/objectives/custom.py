"""A user's own loss. It runs on the host, whatever the device.

Nothing is known of the unit of its raw score, so steps are bounded by the loss itself: a row asks
to move no further than to the score at which its own loss is least.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.labels import Labels
from gpuboost.losses import EPSILON
from gpuboost.model.arrays import Array, HostArray
from gpuboost.objectives.base import HUGE_LOSS, Objective
from gpuboost.objectives.scale import median_size, reach, sampled_rows, usual_size
from gpuboost.objectives.user_loss import UserLoss

# The values of y at which a loss is sampled, to know it again.
SAMPLED_KNOTS = 32


@dataclass(frozen=True, eq=False)
class UsersObjective(Objective):
    name = "custom"
    user: UserLoss

    @property
    def loss(self) -> Any:
        return self.user.given

    @abstractmethod
    def samples(self) -> HostArray:
        """Shape (3, samples): values of y, scores, and the losses. They tell the loss again."""

    def agrees_with(self, samples: HostArray) -> bool:
        y, f, losses = samples
        noise = 1e-12 * np.abs(losses[np.isfinite(losses)]).max(initial=0)
        return np.allclose(self._probe(y, f), losses, 1e-9, noise, equal_nan=True)

    def _probe(self, y: HostArray, f: HostArray) -> HostArray:
        return self.user.losses(y, f)


@dataclass(frozen=True, eq=False)
class CustomLoss(UsersObjective):
    needs_scale = True
    knots: HostArray  # values of y. The next two are interpolated between them.
    goals: HostArray  # the best raw score
    least_reaches: HostArray  # above zero where the loss falls for ever, so that no row stops short
    spread: float  # of the distances to the goals at the start
    is_curved: bool  # if not, its Hessian is a stand-in such as 1, which suits only some units
    least_curvature: float

    @classmethod
    def start(cls, labels: Labels, parameter: Any = None) -> Self:
        """The parameter is the user's loss."""
        (y, weights), user = labels.distribution(), UserLoss(parameter)
        base = user.best_constant(y, weights)
        distinct = np.unique(y)
        knots = np.union1d(distinct[sampled_rows(np, len(distinct))], distinct[-1:])
        goals, is_minimum = user.row_minima(knots, base)
        row_goals = np.interp(y, knots, goals)
        spread = median_size(row_goals - base, weights)
        slopes, halfway = (user.derivatives(knots, f)[0] for f in (base, (base + goals) / 2))
        least_losses = np.fmin(user.losses(y, row_goals), user.losses(y, base))
        return cls(
            base_score=np.array([base]),
            least_loss=float(np.average(least_losses, weights=weights)),
            user=user,
            knots=knots,
            goals=goals,
            least_reaches=np.where(is_minimum, 0, abs(goals - base)),
            spread=spread,
            is_curved=bool(np.mean(slopes != halfway) >= 0.5),
            least_curvature=EPSILON * median_size(slopes, None) / spread,
        )

    @cached_property
    def estimates_mean(self) -> bool:
        """So it does if its gradient is linear in y, and is zero where y is the prediction."""
        (base,) = self.base_score
        with np.errstate(all="ignore"):
            offsets = self.knots - (np.exp(base) if self.link == "log" else base)
            slopes = self.user.derivatives(self.knots, base)[0]
            line = offsets * (np.ptp(slopes) / np.ptp(offsets))
        return self.is_curved and np.allclose(-slopes, line, 0, 1e-6 * np.ptp(slopes))

    @cached_property
    def is_robust(self) -> bool:
        in_units_of_y = np.allclose(self.goals, self.knots, 0, 1e-6 * np.ptp(self.knots))
        return in_units_of_y and not self.estimates_mean

    def samples(self) -> HostArray:
        """At scores near and far from their best."""
        places = np.unique(np.linspace(0, len(self.knots) - 1, SAMPLED_KNOTS).astype(np.intp))
        scores = np.append(self.goals[places], self.base_score)
        y, f = (grid.ravel() for grid in np.meshgrid(self.knots[places], scores))
        return np.stack([y, f, self.user.losses(y, f)])

    def check_target(self, y: HostArray, name: str) -> None:
        if len(invalid := y[~np.isfinite(self.user.losses(y, self.base_score[0]))]):
            raise ValueError(
                f"{name} holds {invalid[0]:g}, for which {self.user.label} is not finite. Correct "
                "or drop such rows."
            )

    def losses(
        self, backend: Backend, labels: Labels, f: Array, update: Array, step: float
    ) -> Array:
        y, f = backend.to_host([labels.y, self._tamed(backend, labels, f[0] + step * update[0])])
        losses = np.minimum(self.user.losses(y, f), HUGE_LOSS)
        self.user.require_finite(losses, "compute_loss", y, f)
        return backend.to_device(losses)

    def residual_scale(self, backend: Backend, labels: Labels, f: Array) -> Array:
        residuals = self._residuals(*backend.to_host([labels.y, f[0]]))
        return usual_size(backend, backend.to_device(residuals), self.spread)

    def fill_derivatives(
        self, backend: Backend, labels: Labels, f: Array, scale: Array, g: Array, h: Array
    ) -> None:
        y, f, usual = backend.to_host([labels.y, self._tamed(backend, labels, f[0]), scale])
        slopes, curvatures = derivatives = self.user.derivatives(y, f)
        self.user.require_finite(derivatives, "compute_derivatives", y, f)
        reaches = reach(np, self._residuals(y, f), usual, self.rate)
        if self.least_reaches.any():
            reaches = np.maximum(reaches, np.interp(y, self.knots, self.least_reaches))
        floors = np.maximum(abs(slopes) / reaches, self.least_curvature)
        g[0] = backend.to_device(slopes)
        h[0] = backend.to_device(np.maximum(curvatures, floors) if self.is_curved else floors)

    def _tamed(self, backend: Backend, labels: Labels, f: Array) -> Array:
        """Nothing bounds the scores of rows that a member leaves out, and the loss may overflow."""
        return (
            f
            if labels.weights is None
            else backend.xp.where(labels.weights > 0, f, self.base_score.item())
        )

    def _residuals(self, y: HostArray, f: HostArray) -> HostArray:
        residuals: HostArray = f - np.interp(y, self.knots, self.goals)
        return residuals
