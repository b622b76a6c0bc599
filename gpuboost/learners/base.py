"""What the loop asks of a learner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.dataset import Dataset, FitSize
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import Array
from gpuboost.model.terms import Term


@dataclass(frozen=True)
class Proposal:
    """A fit that is still on the device.

    The loop fetches `arrays` together with the losses, so that a round waits once, and passes the
    host copies to `read`.

    A blended learner's is no step, but a whole model beside the base score. The validation rows
    decide what share of the model so far it replaces.
    """

    scores: Array  # (K, training and validation rows); any `Update` if the step has a `loss`
    arrays: Sequence[Array]
    read: Callable[..., Term]
    is_blended: bool = False


@runtime_checkable
class Learner(Protocol):
    """An entry of the pool. It holds settings only, so that threads and fits can share it."""

    def fit(self, data: Dataset, step: NewtonStep, rng: np.random.Generator) -> Proposal: ...

    def working_bytes(self, backend: Backend, size: FitSize) -> int:
        """About the most device memory that `fit` holds at once, its result included."""
