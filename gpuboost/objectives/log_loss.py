"""The classifiers' objectives."""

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

    def _bound(self, backend: Backend, g: Array, h: Array) -> None:
        h[...] = backend.xp.maximum(h, self.curvature_floor * abs(g))


class BinaryLogLoss(LogLoss):
    """For y = 0 or 1."""

    loss = Logistic
    kind = LossKind.LOGISTIC

    def losses(
        self, backend: Backend, labels: Labels, f: Array, update: Array, step: float
    ) -> Array:
        return Logistic.compute_loss(2 * labels.y - 1, f[0] + step * update[0], xp=backend.xp)

    def fill_derivatives(
        self, backend: Backend, labels: Labels, f: Array, scale: None, g: Array, h: Array
    ) -> None:
        g[0], h[0] = Logistic.compute_derivatives(2 * labels.y - 1, f[0], xp=backend.xp)
        self._bound(backend, g, h)


class MulticlassLogLoss(LogLoss):
    loss = Softmax
    kind = LossKind.SOFTMAX

    def losses(
        self, backend: Backend, labels: Labels, f: Array, update: Array, step: float
    ) -> Array:
        return Softmax.compute_loss(labels.y, (f + step * update).T, xp=backend.xp)

    def fill_derivatives(
        self, backend: Backend, labels: Labels, f: Array, scale: None, g: Array, h: Array
    ) -> None:
        slopes, curvatures = Softmax.compute_derivatives(labels.y, f.T, xp=backend.xp)
        g[...], h[...] = slopes.T, curvatures.T
        self._bound(backend, g, h)


def _log_shares(totals: HostArray) -> HostArray:
    log_shares: HostArray = np.log(np.clip(totals / totals.sum(), EPSILON, 1 - EPSILON))
    return log_shares
