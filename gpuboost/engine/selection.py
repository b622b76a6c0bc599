"""Which learners of the pool get to try in a round. The best of those that try is kept."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from gpuboost.engine.streams import Stream
from gpuboost.learners.base import Learner
from gpuboost.learners.planned import last_look
from gpuboost.model.arrays import HostArray

# The share of adaptive rounds that are drawn evenly, and how much of a reward outlasts a turn.
EXPLORATION = 0.3
MEMORY = 0.8

# Plain trees go first: a smooth learner blurs a sharp rule that it reaches before them.
OPENING_ROUNDS = 15

# A blended learner has its first turn once trees have the outline. It gets another, some rounds
# later, while its last one gained this share of the loss. Each turn is longer, and must gain more.
BLEND_ROUND, BLEND_GAP, MOST_BLENDS = 40, 32, 4
BLEND_GAIN, BLEND_GAIN_GROWTH = 0.01, 1.5


class Selection(ABC):
    """It serves one fit."""

    def __init__(self, pool: Sequence[Learner], chances: HostArray, seed: int) -> None:
        self._chances, self._stream = chances, Stream(seed, 0, 0)
        self._usable: list[int] = np.flatnonzero(chances).tolist()

    @abstractmethod
    def candidates(self, number: int) -> list[int]:
        """Indices into the pool, in the order that breaks ties. It may be asked again, or ahead."""

    def record(self, index: int, number: int, before: float, after: float) -> None:  # noqa: B027
        """Learn what a round did to the validation loss, or without one to the training loss."""

    def _draw(self, cumulative: Sequence[float], number: int) -> int:
        return bisect_right(cumulative, self._stream.at(number).random() * cumulative[-1])


class RandomSelection(Selection):
    def candidates(self, number: int) -> list[int]:
        return (
            self._usable
            if len(self._usable) == 1
            else [self._draw([*accumulate(self._chances.tolist())], number)]
        )


class GreedySelection(Selection):
    def candidates(self, number: int) -> list[int]:
        return self._usable


class AdaptiveSelection(Selection):
    """Draws learners by what each has lately gained. A blended one has turns of its own."""

    def __init__(self, pool: Sequence[Learner], chances: HostArray, seed: int) -> None:
        super().__init__(pool, chances, seed)
        usable = self._usable
        self._turns = {number: index for index in usable for number in pool[index].turns}
        self._blended = [i for i in usable if pool[i].is_blended and not pool[i].turns]
        self._drawn = [index for index in usable if not pool[index].is_blended]
        self._openers = [index for index in usable if pool[index].is_opener] or self._drawn
        self._rewards = dict.fromkeys(self._drawn, 0.0)
        self._unheeded: deque[tuple[int, int, float]] = deque()
        self._blend_round, self._n_blends = BLEND_ROUND, 0

    def candidates(self, number: int) -> list[int]:
        drawn, n_drawn = self._drawn, len(self._drawn)
        if number in self._turns:
            return [self._turns[number]]
        if number == self._blend_round and self._blended:
            return self._blended
        if number < OPENING_ROUNDS:
            return [self._openers[number % len(self._openers)]]
        if number < OPENING_ROUNDS + n_drawn:
            return [drawn[number - OPENING_ROUNDS]]
        while self._unheeded and self._unheeded[0][0] < last_look(number):
            _, index, gain = self._unheeded.popleft()
            self._rewards[index] += (1 - MEMORY) * (gain - self._rewards[index])
        gains = [max(reward, 0.0) for reward in self._rewards.values()]
        earned = (
            [gain / total for gain in gains] if (total := sum(gains)) else [1 / n_drawn] * n_drawn
        )
        chances = (EXPLORATION / n_drawn + (1 - EXPLORATION) * share for share in earned)
        return [drawn[self._draw([*accumulate(chances)], number)]]

    def record(self, index: int, number: int, before: float, after: float) -> None:
        if index in self._drawn:
            self._unheeded.append((number, index, before - after))
            return
        if number in self._turns:
            return
        needed = BLEND_GAIN * BLEND_GAIN_GROWTH**self._n_blends * abs(before)
        self._n_blends += 1
        if before - after > needed and self._n_blends < MOST_BLENDS:
            self._blend_round = number + BLEND_GAP
