"""From the raw scores of the classes that were trained on to a column for each of `classes_`.

A class whose rows all have weight zero is left out of the fit, but keeps its place, as in
scikit-learn. Meta-estimators that resample by weights, such as bagging, count on that.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gpuboost.losses import EPSILON, Logistic, Softmax
from gpuboost.model.arrays import Array, HostArray, Namespace

# The raw score of such a class. It is finite, since meta-estimators average and calibrate scores.
RULED_OUT = math.log(EPSILON)


class ClassLayout(NamedTuple):
    n_classes: int
    trained: HostArray | range  # the places of the classes that have weight

    def best(self, scores: Array) -> Array:
        """The place of each row's likeliest class among those that were trained on."""
        if scores.ndim > 1:
            return scores.argmax(axis=1)
        return (scores >= 0).astype(np.intp) * (len(self.trained) - 1)

    def probabilities(self, xp: Namespace, scores: Array) -> Array:
        if len(self.trained) == 1:
            own = xp.ones((len(scores), 1))
        elif scores.ndim == 1:  # σ(-f), since 1 - σ(f) would round a small probability to zero
            own = xp.empty((len(scores), 2))
            own[:, 0], own[:, 1] = -scores, scores
            own = expit(own, own) if xp is np else Logistic.probabilities(own, xp=xp)
        else:
            own = xp.ascontiguousarray(Softmax.probabilities(scores, xp=xp))
        return self._spread(xp, own, 0.0)

    def scores(self, xp: Namespace, scores: Array, others: float = RULED_OUT) -> Array:
        """With a last axis for the classes, if there are more than two."""
        if len(self.trained) == self.n_classes:
            return scores
        if len(self.trained) <= 2:  # whose one score is the second's lead over the first
            scores = scores[..., None] * xp.asarray(np.arange(len(self.trained), dtype=float))
        every = self._spread(xp, scores, others)
        return every if self.n_classes > 2 else every[..., 1] - every[..., 0]

    def _spread(self, xp: Namespace, own: Array, others: float) -> Array:
        if len(self.trained) == self.n_classes:
            return own
        every = xp.full((*own.shape[:-1], self.n_classes), others)
        every[..., xp.asarray(self.trained)] = own
        return every
