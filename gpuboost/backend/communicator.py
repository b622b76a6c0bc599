"""The seam between the workers of one fit. On one machine, it does nothing.

Every worker runs the whole fit on its own rows. Wherever a decision needs all rows, the workers
add up their parts, and each gets the same total. So they all decide alike, and must all reach
the same calls here in the same order: no call may depend on a worker's own rows, which can be none.
"""

import math
import operator
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gpuboost.model.arrays import HostArray

Value = TypeVar("Value")


class Communicator:
    """For one process. A cluster's overrides `all_reduce`, on which the other methods rest."""

    rank, size = 0, 1

    def all_reduce(self, own: Value, combine: Callable[[Value, Value], Value]) -> Value:
        """All workers' values, combined in the order of their ranks.

        Neither `own` nor the result may be written to afterwards: another worker may be reading it.
        """
        return own

    @property
    def is_local(self) -> bool:
        return self.size == 1

    def sum(self, own: Value) -> Value:
        return self.all_reduce(own, operator.add)

    def gather(self, own: Value) -> list[Value]:
        return self.sum([own])

    def any(self, own: object) -> bool:
        return self.all_reduce(bool(own), operator.or_)

    def all(self, own: object) -> bool:
        return not self.any(not own)

    def average(self, values: HostArray, weights: HostArray | None = None) -> Any:
        if weights is None:
            total, weight = self.sum(np.array([values.sum(), values.size]))
        else:
            total, weight = self.sum(np.array([(values * weights).sum(), weights.sum()]))
        return total / weight

    def locate(self, n_rows: int) -> tuple[int, int]:
        """How many rows come before this worker's, and how many there are in all."""
        counts = self.gather(n_rows)
        return sum(counts[: self.rank]), sum(counts)

    def own_rng(self, shared: np.random.Generator) -> np.random.Generator:
        """For draws over a worker's rows, which would put the workers' `shared` out of step."""
        if self.is_local:
            return shared
        return np.random.default_rng([int(shared.integers(2**62)), self.rank])

    def is_past(self, deadline: float) -> bool:
        """Whether `time.monotonic` has reached it on any worker."""
        return deadline < math.inf and self.any(time.monotonic() >= deadline)


LOCAL = Communicator()


def collective_property(method: Callable[[Any], Value]) -> cached_property[Value]:
    """A cached property that may wait for other workers.

    Python 3.11's holds one lock for all instances, on which two fits in a process would deadlock.
    """
    cached = cached_property(method)
    vars(cached)["lock"] = nullcontext()
    return cached
