"""Fitters whose rounds need nothing from the host once they have begun.

The host draws a plan for a round, and the backend's steps do the rest. So the loop can record those
steps, and can run several rounds before it looks at any.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuboost.backend import MOST_REPLAYS, Draws, Recording, Update, upload_draws
from gpuboost.data.view import DataView
from gpuboost.learners.base import Proposal
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Term

# The loop looks at the results before this round, and from then on at least every so many rounds.
# The first look comes early, since the first rounds tell the most.
FIRST_LOOK, LOOK_ROUNDS = 8, MOST_REPLAYS


def last_look(number: int) -> int:
    """A round's choices rest only on the rounds before this one, however often the loop looks."""
    return number - (number - FIRST_LOOK) % LOOK_ROUNDS


class Plan(NamedTuple):
    shape: Any  # hashable; rounds of one shape take the same steps
    draws: Draws
    is_recordable: bool  # whether those steps are all that it takes
    notes: Any = None  # for `read`


class PlannedFitter(ABC):
    """A `Fitter`. Only `read` may change what later plans are, since a round may be run again."""

    def __init__(self, data: DataView) -> None:
        self.data, self.backend = data, data.backend
        self.recordings: dict[Hashable, Recording] = {}

    def recordings_for(self, shape: Any) -> dict[Hashable, Recording]:
        """Where that shape's belongs."""
        return self.recordings

    @abstractmethod
    def plan(self, step: NewtonStep, rng: np.random.Generator) -> Plan:
        """It cannot read the step's arrays, which may be yet to come."""

    @abstractmethod
    def fit(self, step: NewtonStep, shape: Any, *draws: Array) -> tuple[Update, Sequence[Array]]:
        """The scores and arrays of a `Proposal`, for a plan's draws on the device."""

    @abstractmethod
    def read(self, plans: Sequence[Plan], arrays: Sequence[Sequence[HostArray]]) -> Sequence[Term]:
        """The terms of some rounds of one shape."""

    def __call__(self, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        plan = self.plan(step, rng)
        scores, arrays = self.fit(step, plan.shape, *upload_draws(self.backend, plan.draws))
        return Proposal(scores, arrays, lambda *fetched: self.read([plan], [fetched])[0])


def draw_seed(rng: np.random.Generator) -> HostArray:
    """For `grow`."""
    return np.array([rng.bit_generator.random_raw() >> 2], np.int64)
