"""The classifiers' objectives."""

from typing import Self

import numpy as np

from gpuboost.arrays import Array, HostArray
from gpuboost.backend import Backend
from gpuboost.losses import EPSILON, Logistic, Softmax
from gpuboost.objectives.base import Objective

# The most that a row may ask a round to move its log-odds.
LOG_ODDS_REACH = 3.0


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


def _log_shares(y: HostArray, weights: HostArray | None) -> HostArray:
    totals = np.bincount(y.astype(np.intp), weights)
    log_shares: HostArray = np.log(np.clip(totals / totals.sum(), EPSILON, 1 - EPSILON))
    return log_shares
