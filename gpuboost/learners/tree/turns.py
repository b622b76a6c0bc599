"""Several targets take turns to choose a tree's splits. Its leaves then serve them all.

Splits that suit a mixture of all targets suit none well, unless those are much alike. And each has
its own best columns to pair and to slope on, which its own fitter learns.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuboost.backend import Update
from gpuboost.data.view import DataView
from gpuboost.learners.planned import Plan, PlannedFitter
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Term

# More targets than this share their turns.
MOST_TURNS = 8
LONGEST_STEP = 0.5  # that `emphasis` may lead to


def count_turns(data: DataView) -> int:
    labels = data.training.labels
    return min(labels.n_outputs, MOST_TURNS) if labels.has_many_targets else 1


def emphasis(data: DataView, targets: range, rate: float) -> Array:
    """Factors on a leaf's values. Those whose turn it is go further, since they have waited."""
    factors = np.ones(data.training.labels.n_outputs)
    factors[targets] = max(1, min(count_turns(data) ** 0.5, LONGEST_STEP / rate))
    return data.backend.to_device(factors)


class TakingTurns(PlannedFitter):
    """`make` gives the fitter whose splits some of the targets choose."""

    def __init__(self, data: DataView, make: Callable[[range], PlannedFitter]) -> None:
        super().__init__(data)
        targets, n_turns = range(data.training.labels.n_outputs), count_turns(data)
        self._fitters = [make(targets[turn::n_turns]) for turn in range(n_turns)]

    def plan(self, step: NewtonStep, rng: np.random.Generator) -> Plan:
        fitter = self._fitters[turn := step.number % len(self._fitters)]
        plan = fitter.plan(step, rng)
        return plan._replace(shape=(turn, plan.shape))

    def recordings_for(self, shape: tuple[int, Any]) -> dict[Any, Any]:
        return self._fitters[shape[0]].recordings

    def fit(
        self, step: NewtonStep, shape: tuple[int, Any], *draws: Array
    ) -> tuple[Update, Sequence[Array]]:
        return self._fitters[shape[0]].fit(step, shape[1], *draws)

    def read(self, plans: Sequence[Plan], arrays: Sequence[Sequence[HostArray]]) -> Sequence[Term]:
        fitter: PlannedFitter = self._fitters[plans[0].shape[0]]
        return fitter.read([plan._replace(shape=plan.shape[1]) for plan in plans], arrays)
