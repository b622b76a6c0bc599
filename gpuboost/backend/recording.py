"""Work that is recorded once, as a list of a backend's steps over fixed buffers, and replayed.

While it is recorded, no step runs. So the work may call only the backend's methods that are marked
as steps, and take views. It must not read an array, nor compute with `xp`.
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, Protocol, TypeAlias

import numpy as np

from gpuboost.model.arrays import Array, HostArray, Namespace

# What the host chooses for one replay. Their shapes are those of the recording.
Draws: TypeAlias = Sequence[HostArray | None]
# From the draws on the device, to anything that stays there, and the arrays that the host wants.
Work: TypeAlias = Callable[..., tuple[Any, Sequence[Array]]]

# The results of so many replays are kept.
MOST_REPLAYS = 16

ALIGNMENT = 256
SMALLEST_BLOCK = 2**20


class Arena:
    """Memory that all recordings share, since only one runs at a time."""

    def __init__(self, xp: Namespace) -> None:
        self._xp = xp
        self._blocks: list[Array] = []
        self._used: list[int] = []

    def rewind(self) -> None:
        self._used = [0] * len(self._blocks)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        if not (n_bytes := math.prod(shape) * np.dtype(dtype).itemsize):
            return self._xp.empty(shape, dtype)
        place = 0
        while place < len(self._blocks) and self._used[place] + n_bytes > len(self._blocks[place]):
            place += 1
        if place == len(self._blocks):
            self._blocks.append(self._xp.empty(max(n_bytes, SMALLEST_BLOCK), np.uint8))
            self._used.append(0)
        start = self._used[place]
        self._used[place] += _aligned(n_bytes)
        return self._blocks[place][start : start + n_bytes].view(dtype).reshape(shape)


class Packing:
    """Arrays like these, one after another in a row of bytes, which one copy moves."""

    def __init__(self, arrays: Sequence[Array | None]) -> None:
        sizes = (0 if array is None else array.nbytes + -array.nbytes % 8 for array in arrays)
        *self.starts, self.n_bytes = accumulate(sizes, initial=0)
        self._arrays = [None if a is None else (a.nbytes, a.dtype, a.shape) for a in arrays]

    def views(self, row: Array) -> list[Array | None]:
        return [
            own and row[start : start + own[0]].view(own[1]).reshape(own[2])
            for start, own in zip(self.starts, self._arrays, strict=True)
        ]


class Recording(Protocol):
    def replay(self, draws: Draws) -> tuple[Any, Sequence[HostArray]]:
        """The work's results.

        What is on the device lasts until any recording is replayed. The host's arrays are there
        after `Backend.wait`, and last for `MOST_REPLAYS` replays of this one.
        """


def write_draws(targets: Draws, draws: Draws) -> None:
    for target, drawn in zip(targets, draws, strict=True):
        if target is not None:
            target[...] = drawn


def _aligned(n_bytes: int) -> int:
    return n_bytes + -n_bytes % ALIGNMENT
