"""`gpuboost.backend.survey.SurveyKernels` on an NVIDIA GPU. The protocol documents each method."""

import cupy
import numpy as np

from gpuboost.backend.survey import ColumnCuts
from gpuboost.cuda.device import CudaDevice
from gpuboost.cuda.transfers import upload
from gpuboost.model.arrays import Array, HostArray

BINNING_THREADS = 1024  # as in the kernels

# So many values are sorted at a time. Each takes 36 bytes.
SORTED_CELLS = 2**23


class CudaSurvey:
    _device: CudaDevice

    def cut_columns(self, matrix: Array, columns: HostArray, max_bins: int) -> ColumnCuts:
        found = cupy.empty((len(columns), max_bins + 1, 2))

        def cut(batch: slice) -> None:
            keys = self._sorting_keys(matrix, columns[batch])
            keys.sort()
            arguments = keys, len(matrix), max_bins, cupy.empty(keys.shape, np.uint32), found[batch]
            self._device.launch("cut_columns", (len(keys),), *arguments, threads=BINNING_THREADS)

        for batch in _batches(len(columns), len(matrix)):
            cut(batch)
        return ColumnCuts.read(found.get(), len(matrix))

    def column_reach(self, matrix: Array, rows: Array) -> Array:
        device, reach = self._device, cupy.empty((2, matrix.shape[1]))
        arguments = device.table(matrix), rows, len(rows), reach
        device.launch("column_reach", (matrix.shape[1],), *arguments, threads=BINNING_THREADS)
        return reach

    def screen_jumps(
        self, matrix: Array, columns: HostArray, cuts: HostArray, y: HostArray
    ) -> Array:
        found, both = cupy.empty(len(columns), np.uint32), upload(np.append(y, cuts))
        targets, padded = both[: len(y)], both[len(y) :].reshape(cuts.shape)

        def screen(batch: slice) -> None:
            keys = self._sorting_keys(matrix, columns[batch])
            order, sums = cupy.argsort(keys), cupy.empty((len(keys), len(y) + 1), np.int64)
            arguments = keys, order, targets, len(y), padded[batch], sums, found[batch]
            self._device.launch("screen_jumps", (len(keys),), *arguments, threads=BINNING_THREADS)

        for batch in _batches(len(columns), 2 * len(y)):  # the order takes as much room as the keys
            screen(batch)
        return found

    def pair_columns(
        self, matrix: Array, columns: Array, z: Array, places: Array | None, n_made: int
    ) -> Array:
        device, made = self._device, cupy.empty((len(matrix), n_made))
        arguments = device.table(matrix), columns, len(columns), z, places, n_made, made
        device.launch("pair_columns", (device.blocks_for(made.size),), *arguments)
        return made

    def _sorting_keys(self, matrix: Array, columns: HostArray) -> Array:
        keys = cupy.empty((len(columns), len(matrix)), np.int64)
        inputs = self._device.table(matrix), upload(columns), len(columns)
        self._device.launch("sorting_keys", (self._device.blocks_for(keys.size),), *inputs, keys)
        return keys


def _batches(n_columns: int, column_cells: int) -> list[slice]:
    together = max(1, SORTED_CELLS // max(1, column_cells))
    return [slice(first, first + together) for first in range(0, n_columns, together)]
