"""The classifiers' objectives. They have kernels, as array code would take a fifth of a fit."""

from typing import Self

import numpy as np

from gpuboost.arrays import Array, HostArray
from gpuboost.backend import Backend
from gpuboost.losses import EPSILON, Logistic, Softmax
from gpuboost.objectives.base import Objective

# The most that a row may ask a round to move its log-odds.
LOG_ODDS_REACH = 3.0


class BinaryLogLoss(Objective):
    """For y = 0 or 1."""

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
        moved = backend.xp.ascontiguousarray(step * update)
        moved += f
        return backend.softmax_losses(y, moved)

    def fill_terms(
        self, backend: Backend, y: Array, f: Array, scale: None, rate: float, g: Array, h: Array
    ) -> None:
        terms = backend.softmax_terms(y, backend.xp.ascontiguousarray(f), rate / LOG_ODDS_REACH)
        g[...], h[...] = terms[0], terms[1]


def _log_shares(y: HostArray, weights: HostArray | None) -> HostArray:
    totals = np.bincount(y.astype(np.intp), weights)
    log_shares: HostArray = np.log(np.clip(totals / totals.sum(), EPSILON, 1 - EPSILON))
    return log_shares
