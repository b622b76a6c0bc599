"""A user's own loss for classes. It runs on the host, whatever the device.

The raw scores are log-odds whatever the loss, so it starts and is bounded as the log loss is.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.labels import Labels
from gpuboost.inference.scores import by_row
from gpuboost.losses import EPSILON
from gpuboost.model.arrays import Array, HostArray
from gpuboost.objectives.base import HUGE_LOSS
from gpuboost.objectives.custom import UsersObjective
from gpuboost.objectives.log_loss import LOG_ODDS_REACH, LogLoss
from gpuboost.objectives.user_loss import UserLoss

PROBED_SCORES = np.array([-4.0, -1.0, 0.5, 4.0])


@dataclass(frozen=True, eq=False)
class CustomClassLoss(UsersObjective):
    is_classification = True
    codes: HostArray  # what the loss gets as y for each class

    @classmethod
    def start(cls, labels: Labels, parameter: Any = None) -> Self:
        """Two classes are 0 and 1, or -1 and 1 for a loss of the margin yf, which 0 cannot move."""
        user, base_score = UserLoss(parameter), LogLoss.start(labels).base_score
        codes = np.arange(max(2.0, len(base_score)))
        if len(base_score) == 1 and not np.ptp(user.losses(np.zeros(4), PROBED_SCORES)):
            codes[0] = -1
        return cls(base_score, user, codes)

    @property
    def estimates_mean(self) -> bool:
        return False

    @property
    def is_robust(self) -> bool:
        return False

    @property
    def link(self) -> str:
        return "identity"

    def samples(self) -> HostArray:
        y, f = (grid.ravel() for grid in np.meshgrid(self.codes[:4], PROBED_SCORES))
        return np.stack([y, f, self._probe(y, f)])

    def _probe(self, y: HostArray, f: HostArray) -> HostArray:
        return self.user.losses(y, by_row(np.eye(len(self.base_score), 1) * f))

    def losses(
        self, backend: Backend, labels: Labels, f: Array, update: Array, step: float
    ) -> Array:
        y, f = self._on_host(backend, labels, f + step * update)
        losses = np.minimum(self.user.losses(y, f), HUGE_LOSS)
        self.user.require_finite(losses, "compute_loss", y, f)
        return backend.to_device(losses)

    def fill_derivatives(
        self, backend: Backend, labels: Labels, f: Array, scale: None, g: Array, h: Array
    ) -> None:
        y, f = self._on_host(backend, labels, f)
        slopes, curvatures = derivatives = self.user.derivatives(y, f)
        self.user.require_finite(derivatives, "compute_derivatives", y, f)
        floors = np.maximum(abs(slopes) * (self.rate / LOG_ODDS_REACH), EPSILON)
        g[...] = backend.to_device(np.ascontiguousarray(slopes.T))
        h[...] = backend.to_device(np.ascontiguousarray(np.maximum(curvatures, floors).T))

    def _on_host(self, backend: Backend, labels: Labels, f: Array) -> tuple[HostArray, HostArray]:
        y, f = backend.to_host([labels.y, f])
        return self.codes[y.astype(np.intp)], by_row(f)
