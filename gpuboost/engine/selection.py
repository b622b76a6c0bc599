"""Which learners of the pool get to try in a round. The best of those that try is kept."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from gpuboost.learners.base import Learner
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
    """It serves one fit."""

    def __init__(self, pool: Sequence[Learner], chances: HostArray) -> None:
        self._chances = chances

    @abstractmethod
    def candidates(self, number: int, rng: np.random.Generator) -> list[int]:
        """Indices into the pool, in the order that breaks ties."""

    def record(self, index: int, number: int, before: float, after: float) -> None:  # noqa: B027
        """Learn what a round did to the validation loss, or without one to the training loss."""


class RandomSelection(Selection):
    def candidates(self, number: int, rng: np.random.Generator) -> list[int]:
        return [_draw(self._chances, rng)]


class GreedySelection(Selection):
    def candidates(self, number: int, rng: np.random.Generator) -> list[int]:
        return [index for index, chance in enumerate(self._chances) if chance > 0]


class AdaptiveSelection(Selection):
    """Draws learners by what each has lately gained. A blended one has turns of its own."""

    def __init__(self, pool: Sequence[Learner], chances: HostArray) -> None:
        usable = np.flatnonzero(chances).tolist()
        self._blended = [index for index in usable if pool[index].is_blended]
        self._drawn = [index for index in usable if not pool[index].is_blended]
        self._openers = [index for index in usable if pool[index].is_opener] or self._drawn
        self._rewards = np.zeros(len(pool))
        self._blend_round, self._n_blends = BLEND_ROUND, 0

    def candidates(self, number: int, rng: np.random.Generator) -> list[int]:
        drawn, n_drawn = self._drawn, len(self._drawn)
        if number == self._blend_round and self._blended:
            return self._blended
        if number < OPENING_ROUNDS:
            return [self._openers[number % len(self._openers)]]
        if number < OPENING_ROUNDS + n_drawn:
            return [drawn[number - OPENING_ROUNDS]]
        gains = self._rewards[drawn].clip(0)
        earned = gains / gains.sum() if gains.any() else np.full(n_drawn, 1 / n_drawn)
        return [drawn[_draw(EXPLORATION / n_drawn + (1 - EXPLORATION) * earned, rng)]]

    def record(self, index: int, number: int, before: float, after: float) -> None:
        if index in self._drawn:
            self._rewards[index] += (1 - MEMORY) * (before - after - self._rewards[index])
            return
        needed = BLEND_GAIN * BLEND_GAIN_GROWTH**self._n_blends * abs(before)
        self._n_blends += 1
        if before - after > needed and self._n_blends < MOST_BLENDS:
            self._blend_round = number + BLEND_GAP


def _draw(chances: HostArray, rng: np.random.Generator) -> int:
    cumulative = chances.cumsum()
    return int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))
