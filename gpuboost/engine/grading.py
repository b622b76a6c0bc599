"""The user's `scoring` of the validation rows. A *grade* is its result, and higher is better.

What a grade needs is sent for after each round, and comes with the wait that the losses take.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.labels import Labels, join_labels
from gpuboost.engine.config import Scoring
from gpuboost.engine.data import TrainData
from gpuboost.engine.members import VALIDATION, Members
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.ensemble import Ensemble


class Grader:
    """For one part of the rows. Those that members hold out are graded side by side."""

    def __init__(
        self, scoring: Scoring, data: TrainData, members: Members, part: int, model: Ensemble
    ) -> None:
        self._backend, self._members, self._part = data.backend, members, part
        self._is_shared, comm = data.eval_set is not None, data.backend.comm
        if self._is_shared:
            labels, table = data.pieces[part].labels, data.pieces[part].table
        else:
            rows = np.concatenate([bag.held_out for bag in data.bags if bag.held_out is not None])
            whole = data.pieces[0].table
            labels, table = members.labels[VALIDATION], whole and whole.take(rows)
        if data.class_factors:  # they are to steer the fit, and would change what a score means
            factors = [
                data.class_factors.get(own, 1.0) for own in np.asarray(labels.classes).tolist()
            ]
            labels = labels.reweighted(1 / np.take(factors, labels.y.astype(np.intp)))
        self._area = None
        if scoring.is_roc_auc and comm.is_local and labels.n_outputs == 1:
            self._area = (
                _AreaUnderCurve(data.backend, labels) if labels.classes is not None else None
            )
        if labels.groups is not None:  # each worker numbers its own
            labels = replace(labels, groups=labels.groups * comm.size + comm.rank)
        everyones = join_labels(comm.gather(Labels(*labels.by_row, classes=labels.classes)))
        X = table.native if table and comm.is_local else None
        self._grade = scoring.start(model, data.record, X, everyones)

    def send(self, scores: Sequence[Array]) -> Array:
        """From each member's scores, to what `grade` needs on the host."""
        own = self._members.on_part(scores, self._part)
        if self._is_shared:  # and so the model itself can be judged
            joined = reduce(add, own) / len(own)
        else:
            joined = self._backend.xp.concatenate(own, axis=1)
        return self._area(joined[0]) if self._area else joined

    def grade(self, fetched: HostArray) -> float:
        if self._area:
            return float(fetched[0])
        return self._grade(np.hstack(self._backend.comm.gather(fetched)))


class _AreaUnderCurve:
    """scikit-learn's "roc_auc", on the device. Its own would take longer than the round."""

    def __init__(self, backend: Backend, labels: Labels) -> None:
        self._xp, weights = backend.xp, labels.weights
        rare, common = sorted((np.flatnonzero(labels.y == k) for k in (0, 1)), key=len)
        if not len(rare):
            raise ValueError(
                "scoring='roc_auc' needs both classes among the validation rows, which have one."
            )
        self._sign = 1 if labels.y[rare[0]] else -1
        self._rows = [backend.to_device(rare), backend.to_device(common)]
        self._shares = None
        if weights is not None:
            self._shares = [
                backend.to_device(weights[own] / weights[own].sum()) for own in (rare, common)
            ]

    def __call__(self, scores: Array) -> Array:
        xp, (rare, common) = self._xp, (scores.take(rows) for rows in self._rows)
        if self._shares is None:
            rare, common = xp.sort(rare), xp.sort(common)
            places = xp.searchsorted(common, rare) + xp.searchsorted(common, rare, "right")
            area = places.sum(keepdims=True) / (2 * len(rare) * len(common))
        else:
            common = common.take(order := xp.argsort(common))
            below = xp.concatenate([xp.zeros(1), self._shares[1].take(order).cumsum()])
            both = sum(
                below.take(xp.searchsorted(common, rare, side)) for side in ("left", "right")
            )
            area = (both * self._shares[0]).sum(keepdims=True) / 2
        return area if self._sign > 0 else 1 - area
