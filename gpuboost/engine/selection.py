"""Which learners of the pool get to try in a round. The best of those that try is kept."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gpuboost.model.arrays import HostArray

# The share of adaptive rounds that are drawn evenly, and how much of a reward outlasts a turn.
EXPLORATION = 0.3
MEMORY = 0.8

# Plain trees go first: a smooth learner blurs a sharp rule that it reaches before them.
OPENING_ROUNDS = 15

# A blended learner has its first turn once trees have the outline. It gets another, some rounds
# later, while its last one gained this share of the loss. Each turn is longer, and must gain more.
BLEND_ROUND, BLEND_GAP, MOST_BLENDS = 40, 30, 4
BLEND_GAIN, BLEND_GAIN_GROWTH = 0.01, 1.5


class Selection(ABC):
    @property
    def most_candidates(self) -> int:
        return 1

    @abstractmethod
    def candidates(self, number: int, rng: np.random.Generator) -> list[int]:
        """Indices into the pool, in the order that breaks ties."""

    def record(self, index: int, number: int, before: float, after: float) -> None:  # noqa: B027
        """Learn what a round did to the validation loss, or without one to the training loss."""


@dataclass(frozen=True)
class RandomSelection(Selection):
    probabilities: HostArray

    def candidates(self, number: int, rng: np.random.Generator) -> list[int]:
        return [_draw(self.probabilities, rng)]


@dataclass(frozen=True)
class GreedySelection(Selection):
    probabilities: HostArray

    @property
    def most_candidates(self) -> int:
        return int(np.count_nonzero(self.probabilities))

    def candidates(self, number: int, rng: np.random.Generator) -> list[int]:
        return [index for index, chance in enumerate(self.probabilities) if chance > 0]


class AdaptiveSelection(Selection):
    """Draws learners by what each has lately gained. It serves one fit.

    The pool starts with the `n_openers` that play the opening, and has any blended learner last.
    """

    def __init__(self, n_learners: int, n_openers: int, *, has_blended: bool) -> None:
        self._rewards, self._n_openers = np.zeros(n_learners - has_blended), n_openers
        self._blend_round = BLEND_ROUND if has_blended else None
        self._n_blends = 0

    def candidates(self, number: int, rng: np.random.Generator) -> list[int]:
        n_drawn = len(self._rewards)
        if number == self._blend_round:
            return [n_drawn]
        if number < OPENING_ROUNDS:
            return [number % self._n_openers]
        if number < OPENING_ROUNDS + n_drawn:
            return [number - OPENING_ROUNDS]
        gains = self._rewards.clip(0)
        earned = gains / gains.sum() if gains.any() else 1 / n_drawn
        return [_draw(np.full(n_drawn, EXPLORATION / n_drawn) + (1 - EXPLORATION) * earned, rng)]

    def record(self, index: int, number: int, before: float, after: float) -> None:
        if index < len(self._rewards):
            self._rewards[index] += (1 - MEMORY) * (before - after - self._rewards[index])
            return
        needed = BLEND_GAIN * BLEND_GAIN_GROWTH**self._n_blends * abs(before)
        self._n_blends += 1
        if before - after > needed and self._n_blends < MOST_BLENDS:
            self._blend_round = number + BLEND_GAP


def _draw(chances: HostArray, rng: np.random.Generator) -> int:
    cumulative = chances.cumsum()
    return int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))
