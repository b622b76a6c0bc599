"""Kernels that run at once, or are kept with their arguments to be replayed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpuboost.backend import Draws, Recording, Work
from gpuboost.backend.recording import Arena, write_draws
from gpuboost.cpu.threads import Threads
from gpuboost.model.arrays import HostArray

# A recorded round's arrays are in one core's cache, out of which other threads must pull them.
CACHED_SPEED_UP = 4


@dataclass(frozen=True)
class StepList:
    """A `Recording`."""

    draws: Draws
    steps: list[Callable[[], object]]
    kept: Any
    results: Sequence[HostArray]

    def replay(self, draws: Draws) -> tuple[Any, Sequence[HostArray]]:
        write_draws(self.draws, draws)
        for step in self.steps:
            step()
        return self.kept, [array.copy() for array in self.results]


class Recorder:
    """The part of `CpuBackend` that takes steps."""

    _threads: Threads

    def __init__(self) -> None:
        self.is_recording, self._arena = False, Arena(np)
        self._steps: list[Callable[[], object]] = []

    def record(self, work: Work, draws: Draws) -> Recording:
        own = [None if array is None else array.copy() for array in draws]
        self._arena.rewind()
        self.is_recording = True
        try:
            return StepList(own, self._steps, *work(*own))
        finally:
            self.is_recording, self._steps = False, []

    def empty(self, shape: tuple[int, ...], dtype: Any = float) -> HostArray:
        return self._arena.empty(shape, dtype) if self.is_recording else np.empty(shape, dtype)

    def _step(self, function: Callable[..., object], *arguments: Any) -> None:
        if self.is_recording:
            self._steps.append(partial(function, *arguments))
        else:
            function(*arguments)

    def _shared_step(self, kernel: Callable[..., object], work: int, *arguments: Any) -> None:
        """For a kernel that `Threads.run` takes."""
        work //= CACHED_SPEED_UP if self.is_recording else 1
        if self.is_recording and self._threads.shares_for(work) == 1:
            self._step(kernel, *arguments, 0, 1)
        else:
            self._step(self._threads.run, kernel, work, *arguments)
