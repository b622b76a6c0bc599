"""Launches that are sent at once, or are captured as a graph to be replayed."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cupy
import numpy as np

from gpuboost.backend import MOST_REPLAYS, Draws, Recording, Work
from gpuboost.backend.recording import Arena, Packing, write_draws
from gpuboost.cuda.device import CudaDevice, Launch
from gpuboost.model.arrays import Array, HostArray

# As in the kernels: the most that a block leaves for the last one.
FINDINGS_BYTES = 24


class InFlight:
    """Holds pinned memory for as long as the card may read or write it."""

    def __init__(self) -> None:
        self.replays: Counter[Graph] = Counter()
        self.downloads: list[HostArray] = []

    def wait(self) -> None:
        cupy.cuda.get_current_stream().synchronize()
        self.replays.clear()
        self.downloads.clear()


class Pages:
    """Arrays that are packed on the card, and pinned room for several copies of them."""

    def __init__(self, like: Sequence[Array | None]) -> None:
        self.packing = Packing(like)
        self.size = self.packing.n_bytes
        self.on_device = cupy.empty(self.size, np.uint8)
        pinned = cupy.cuda.alloc_pinned_memory(1 + MOST_REPLAYS * self.size)
        self._table = np.ndarray((MOST_REPLAYS, self.size), np.uint8, pinned)
        self._pages: dict[int, tuple[int, list[Any]]] = {}

    def __getitem__(self, place: int) -> tuple[int, list[Any]]:
        """A copy's address, and its arrays."""
        if place not in self._pages:
            row = self._table[place]
            self._pages[place] = row.ctypes.data, self.packing.views(row)
        return self._pages[place]


class Graph:
    """A `Recording`. A replay is one copy to the card, one graph, and one copy back."""

    def __init__(self, device: CudaDevice, in_flight: InFlight, work: Work, draws: Draws) -> None:
        self._in_flight, self._n_replays, self._draws = in_flight, 0, Pages(draws)
        with device.deferring() as launches:
            self._kept, results = work(*self._draws.packing.views(self._draws.on_device))
            self._results = Pages(results)
            if results:
                _pack(device, results, self._results)
        self._held = launches, results  # the graph has only their addresses
        self._graph = _capture(device, launches)

    def replay(self, draws: Draws) -> tuple[Any, Sequence[HostArray]]:
        if self._in_flight.replays[self] == MOST_REPLAYS:
            self._in_flight.wait()
        self._in_flight.replays[self] += 1
        place, self._n_replays = self._n_replays % MOST_REPLAYS, self._n_replays + 1
        address, arrays = self._draws[place]
        write_draws(arrays, draws)
        self._draws.on_device.data.copy_from_host_async(address, self._draws.size)
        self._graph.launch()
        address, arrays = self._results[place]
        if arrays:
            self._results.on_device.data.copy_to_host_async(address, self._results.size)
        return self._kept, arrays


def _pack(device: CudaDevice, arrays: Sequence[Array], pages: Pages) -> None:
    if not all(array.flags.c_contiguous and array.nbytes % 8 == 0 for array in arrays):
        raise TypeError("The results of recorded work must be contiguous, and whole words.")
    starts = zip(arrays, pages.packing.starts, strict=True)
    pieces = np.array([(array.data.ptr, start // 8, array.nbytes // 8) for array, start in starts])
    grid = device.blocks_for(int(pieces[:, 2].max()), shared_by=len(arrays)), len(arrays)
    device.launch("pack_words", grid, cupy.asarray(pieces), pages.on_device.view(np.int64))


def _capture(device: CudaDevice, launches: list[Launch]) -> Any:
    """Nothing but launches happens meanwhile, so there is nothing that capture could refuse."""
    with cupy.cuda.Stream(non_blocking=True) as stream:  # the default stream cannot be captured
        stream.begin_capture()
        try:
            for launch in launches:
                device.send(launch)
        finally:
            graph = stream.end_capture()
    return graph


class Recorder:
    """The part of `CudaBackend` that takes steps."""

    def __init__(self, device: CudaDevice) -> None:
        self._device, self.is_recording = device, False
        self._arena, self._in_flight = Arena(cupy), InFlight()

    def record(self, work: Work, draws: Draws) -> Recording:
        self._arena.rewind()
        self.is_recording = True
        try:
            return Graph(self._device, self._in_flight, work, draws)
        finally:
            self.is_recording = False

    def wait(self) -> None:
        self._in_flight.wait()

    def empty(self, shape: tuple[int, ...], dtype: Any = float) -> Array:
        return self._arena.empty(shape, dtype) if self.is_recording else cupy.empty(shape, dtype)

    def _clear(self, array: Array) -> Array:
        """Of whole words."""
        words = array.reshape(-1).view(np.int64)
        self._device.launch(
            "clear_words", (self._device.blocks_for(len(words)),), words, len(words)
        )
        return array

    @cached_property
    def _meeting(self) -> tuple[Array, Array]:
        """Where the blocks of a launch leave their sums for the last, and its `arrives_last`."""
        room = cupy.empty(self._device.most_blocks * FINDINGS_BYTES // 8)
        return room, cupy.zeros(1, np.uint32)
