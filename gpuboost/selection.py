"""Which learners of the pool get to try in a round. The best of those that try is kept."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gpuboost.arrays import HostArray


class Selection(Protocol):
    @property
    def most_nominees(self) -> int: ...

    def nominate(self, rng: np.random.Generator) -> list[int]:
        """Indices into the pool, in the order that breaks ties."""


@dataclass(frozen=True)
class RandomSelection:
    probabilities: HostArray
    most_nominees = 1

    def nominate(self, rng: np.random.Generator) -> list[int]:
        cumulative = self.probabilities.cumsum()
        return [int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))]


@dataclass(frozen=True)
class GreedySelection:
    probabilities: HostArray

    @property
    def most_nominees(self) -> int:
        return int(np.count_nonzero(self.probabilities))

    def nominate(self, rng: np.random.Generator) -> list[int]:
        return [index for index, chance in enumerate(self.probabilities) if chance > 0]
