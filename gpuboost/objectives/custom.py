"""A user's own loss. It runs on the host, whatever the device.

Nothing is known of the unit of its raw score, so steps are bounded by the loss itself: a row asks
to move no further than to the score at which its own loss is least.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpuboost.arrays import Array, HostArray
from gpuboost.backend import Backend
from gpuboost.losses import EPSILON
from gpuboost.objectives.base import HUGE_LOSS, Objective
from gpuboost.objectives.scale import median_size, reach, sampled_rows, usual_size
from gpuboost.objectives.user_loss import UserLoss


@dataclass(frozen=True, eq=False)
class CustomLoss(Objective):
    name = "custom"
    user: UserLoss
    knots: HostArray  # values of y. The next two are interpolated between them.
    goals: HostArray  # the best raw score
    least_reaches: HostArray  # above zero where the loss falls for ever, so that no row stops short
    spread: float  # of the distances to the goals at the start
    is_curved: (
        bool  # If not, its Hessian is a stand-in such as 1, which would suit only some units.
    )
    least_curvature: float

    @classmethod
    def start(cls, y: HostArray, weights: HostArray | None, loss: Any) -> Self:
        user = UserLoss(loss)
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

    @property
    def loss(self) -> Any:
        return self.user.given

    def check_target(self, y: HostArray, name: str) -> None:
        if len(invalid := y[~np.isfinite(self.user.losses(y, self.base_score[0]))]):
            raise ValueError(
                f"{name} holds {invalid[0]:g}, for which {self.user.label} is not finite. Correct "
                "or drop such rows."
            )

    def losses(self, backend: Backend, y: Array, f: Array, update: Array, step: float) -> Array:
        y, f = backend.to_host([y, f[0] + step * update[0]])
        losses = np.minimum(self.user.losses(y, f), HUGE_LOSS)
        self.user.require_finite(losses, "compute_loss", y, f)
        return backend.to_device(losses)

    def residual_scale(self, backend: Backend, y: Array, f: Array) -> Array:
        rows = sampled_rows(backend.xp, len(y), backend.team)
        residuals = self._residuals(*backend.to_host([y[rows], f[0][rows]]))
        return usual_size(backend, backend.to_device(residuals), self.spread)

    def fill_terms(
        self, backend: Backend, y: Array, f: Array, scale: Array, rate: float, g: Array, h: Array
    ) -> None:
        y, f, usual = backend.to_host([y, f[0], scale])
        slopes, curvatures = derivatives = self.user.derivatives(y, f)
        self.user.require_finite(derivatives, "compute_derivatives", y, f)
        reaches = reach(np, self._residuals(y, f), usual, rate)
        if self.least_reaches.any():
            reaches = np.maximum(reaches, np.interp(y, self.knots, self.least_reaches))
        floors = np.maximum(abs(slopes) / reaches, self.least_curvature)
        g[0] = backend.to_device(slopes)
        h[0] = backend.to_device(np.maximum(curvatures, floors) if self.is_curved else floors)

    def _residuals(self, y: HostArray, f: HostArray) -> HostArray:
        residuals: HostArray = f - np.interp(y, self.knots, self.goals)
        return residuals
