"""What the loop asks of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, TypeAlias

import numpy as np

from gpuboost.backend import LossKind
from gpuboost.data.labels import Labels
from gpuboost.data.view import DataView
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import Array
from gpuboost.model.terms import Term


@dataclass(frozen=True)
class Proposal:
    """A fit that is still on the device.

    The loop fetches `arrays` together with the losses, so that a round waits once, and passes the
    host copies to `read`.
    """

    scores: Array  # (K, rows of the matrix); any `Update` if the step has a `loss`
    arrays: Sequence[Array]
    read: Callable[..., Term]


Fitter: TypeAlias = Callable[[NewtonStep, np.random.Generator], Proposal]


class Learner(ABC):
    """An entry of the pool. It holds settings only, so that threads and fits can share it."""

    # Whether it proposes no step, but a whole model beside the base score. The validation rows
    # decide what share of the model so far that replaces.
    is_blended: ClassVar[bool] = False
    turns: ClassVar[tuple[int, ...]] = ()  # the rounds of a blended one that has fixed ones
    splits_on_levels: ClassVar[bool] = False  # and so can learn the categories of a warm start
    # If only its own family can run it: what it is, and what to do in a user's pool.
    restriction: ClassVar[str | None] = None

    @property
    def needs_all_columns(self) -> bool:
        """Whether it must see all of a sparse table at once, and not a shortlist at a time."""
        return False

    @property
    def is_opener(self) -> bool:
        """Whether it suits the first rounds, which take the longest steps."""
        return False

    def suits(self, labels: Labels, n_outputs: int, kind: LossKind | None) -> bool:
        """If not, a blended one sits out."""
        return True

    @abstractmethod
    def start(self, data: DataView) -> Fitter:
        """Called once for each member. The result holds all that is kept from round to round."""


class StatelessLearner(Learner):
    """One whose rounds know nothing of each other."""

    def start(self, data: DataView) -> Fitter:
        return partial(self.fit, data)

    @abstractmethod
    def fit(self, data: DataView, step: NewtonStep, rng: np.random.Generator) -> Proposal: ...
