"""The classifiers' objectives. They have kernels, as array code would take a fifth of a fit."""

import numpy as np

from gpuboost.backend import Backend, LossKind
from gpuboost.data.labels import Labels
from gpuboost.losses import EPSILON, Logistic, Softmax
from gpuboost.model.arrays import Array, HostArray
from gpuboost.objectives.base import Objective

# The most that a row may ask a round to move its log-odds.
LOG_ODDS_REACH = 3.0


class LogLoss(Objective):
    name = "log_loss"
    is_classification = True

    @classmethod
    def start(cls, labels: Labels, parameter: None = None) -> Objective:
        y, weights = labels.distribution()
        if labels.n_outputs > 1:
            return MulticlassLogLoss(_log_shares(np.bincount(y.astype(np.intp), weights)))
        if weights is not None:
            return BinaryLogLoss(np.diff(_log_shares(np.bincount(y.astype(np.intp), weights))))
        n_ones = np.count_nonzero(y == 1)  # far quicker
        return BinaryLogLoss(np.diff(_log_shares(np.array([len(y) - n_ones, n_ones]))))

    @property
    def curvature_floor(self) -> float:
        return self.rate / LOG_ODDS_REACH


class BinaryLogLoss(LogLoss):
    """For y = 0 or 1."""

    loss = Logistic
    kind = LossKind.LOGISTIC

    def losses(
        self, backend: Backend, labels: Labels, f: Array, update: Array, step: float
    ) -> Array:
        return backend.logistic_losses(labels.y, f[0], update[0], step)

    def fill_derivatives(
        self, backend: Backend, labels: Labels, f: Array, scale: None, g: Array, h: Array
    ) -> None:
        backend.logistic_derivatives(labels.y, f[0], self.curvature_floor, g[0], h[0])


class MulticlassLogLoss(LogLoss):
    loss = Softmax
    kind = LossKind.SOFTMAX

    def losses(
        self, backend: Backend, labels: Labels, f: Array, update: Array, step: float
    ) -> Array:
        moved = backend.xp.ascontiguousarray(step * update)
        moved += f
        return backend.softmax_losses(labels.y, moved)

    def fill_derivatives(
        self, backend: Backend, labels: Labels, f: Array, scale: None, g: Array, h: Array
    ) -> None:
        floor = self.curvature_floor
        terms = backend.softmax_derivatives(labels.y, backend.xp.ascontiguousarray(f), floor)
        g[...], h[...] = terms[0], terms[1]


def _log_shares(totals: HostArray) -> HostArray:
    log_shares: HostArray = np.log(np.clip(totals / totals.sum(), EPSILON, 1 - EPSILON))
    return log_shares
