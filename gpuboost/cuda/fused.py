"""`gpuboost.backend.FusedKernels` on an NVIDIA GPU. The protocol documents each method."""

from collections.abc import Iterator
from enum import IntFlag

import cupy
import numpy as np

from gpuboost.backend import SORTED_CELLS
from gpuboost.backend.fused import ColumnCuts
from gpuboost.cuda.device import CudaDevice
from gpuboost.cuda.transfers import upload
from gpuboost.model.arrays import Array, HostArray

# As in the kernels.
BINNING_THREADS, MOST_CUTS = 1024, 254


class FloatClass(IntFlag):
    INFINITE = 1
    NOT_A_NUMBER = 2
    SUBNORMAL = 4  # in float32


class CudaFusedKernels:
    def __init__(self, device: CudaDevice) -> None:
        self._device = device

    def classify(self, array: Array) -> FloatClass:
        """The unusual values in it, in one pass. CuPy's own `any` takes seconds to compile."""
        found, grid = cupy.zeros(1, np.uint32), (self._device.blocks_for(array.size // 4),)
        self._device.launch("inspect", grid, array, array.dtype.itemsize, array.size, found)
        return FloatClass(found.item())

    def vet(self, matrix: Array) -> tuple[Array, bool]:
        """CuPy takes a subnormal number for zero in float32, but not in float64."""
        device, found = self._device, self.classify(matrix)
        if FloatClass.SUBNORMAL in found:
            device.require_memory(2 * matrix.nbytes)
            narrow, matrix = matrix, cupy.empty(matrix.shape)
            device.launch("widen", (device.blocks_for(matrix.size),), narrow, narrow.size, matrix)
        return matrix, FloatClass.INFINITE in found

    def cut_columns(self, matrix: Array, columns: HostArray, max_bins: int) -> list[ColumnCuts]:
        def cut(batch: HostArray) -> Iterator[ColumnCuts]:
            keys = self._sorting_keys(matrix, batch)
            keys.sort()
            stops = cupy.empty(keys.shape, np.uint32)
            found = cupy.empty((len(keys), max_bins + 1, 2))
            arguments = keys, len(matrix), max_bins, stops, found
            self._device.launch("cut_columns", (len(keys),), *arguments, threads=BINNING_THREADS)
            return (_read_cuts(each, len(matrix)) for each in found.get())

        return [cuts for batch in _batches(columns, len(matrix)) for cuts in cut(batch)]

    def screen_jumps(self, matrix: Array, y: HostArray, cuts: list[HostArray]) -> HostArray:
        padded = np.full((len(cuts), MOST_CUTS), np.inf)
        for row, own in zip(padded, cuts, strict=True):
            row[: len(own)] = own
        targets = upload(y.astype(np.float64))

        def screen(batch: HostArray) -> Array:
            keys, found = self._sorting_keys(matrix, batch), cupy.empty(len(batch), np.uint32)
            order, sums = cupy.argsort(keys), cupy.empty((len(batch), len(y) + 1), np.int64)
            arguments = keys, order, targets, len(y), upload(padded[batch]), sums, found
            self._device.launch("screen_jumps", (len(batch),), *arguments, threads=BINNING_THREADS)
            return found.get() > 0

        # The order takes as much room as the keys.
        batches = _batches(np.arange(len(cuts), dtype=np.uint32), 2 * len(y))
        return np.concatenate([*map(screen, batches)])

    def _sorting_keys(self, matrix: Array, columns: HostArray) -> Array:
        keys = cupy.empty((len(columns), len(matrix)), np.int64)
        inputs = self._device.table(matrix), upload(columns), len(columns)
        self._device.launch("sorting_keys", (self._device.blocks_for(keys.size),), *inputs, keys)
        return keys


def _batches(columns: HostArray, column_cells: int) -> list[HostArray]:
    together = max(1, SORTED_CELLS // column_cells)
    return [columns[first : first + together] for first in range(0, len(columns), together)]


def _read_cuts(found: HostArray, n_rows: int) -> ColumnCuts:
    n_present, n_cuts = map(int, found[0])
    below, above = found[2 : 2 + n_cuts].T
    return ColumnCuts(below, above, found[1, : 2 if n_present else 0], n_rows - n_present)
