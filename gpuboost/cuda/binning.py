"""The launches that choose bins. Both kinds start by sorting each column."""

from collections.abc import Iterator

import cupy
import numpy as np

from gpuboost.backend import SORTED_CELLS, ColumnCuts
from gpuboost.cuda.device import CudaDevice
from gpuboost.cuda.transfers import upload
from gpuboost.model.arrays import Array, HostArray

# As in the kernels.
BINNING_THREADS, MOST_CUTS = 1024, 254


def cut_columns(
    device: CudaDevice, matrix: Array, columns: HostArray, max_bins: int
) -> list[ColumnCuts]:
    """`FusedKernels.cut_columns`."""

    def cut(batch: HostArray) -> Iterator[ColumnCuts]:
        keys = _sorting_keys(device, matrix, batch)
        keys.sort()
        stops, found = cupy.empty(keys.shape, np.uint32), cupy.empty((len(keys), max_bins + 1, 2))
        arguments = keys, len(matrix), max_bins, stops, found
        device.launch("cut_columns", (len(keys),), *arguments, threads=BINNING_THREADS)
        return (_read_cuts(each, len(matrix)) for each in found.get())

    return [cuts for batch in _batches(columns, len(matrix)) for cuts in cut(batch)]


def screen_jumps(
    device: CudaDevice, matrix: Array, y: HostArray, cuts: list[HostArray]
) -> HostArray:
    """`FusedKernels.screen_jumps`."""
    padded = np.full((len(cuts), MOST_CUTS), np.inf)
    for row, own in zip(padded, cuts, strict=True):
        row[: len(own)] = own
    targets = upload(y.astype(np.float64))

    def screen(batch: HostArray) -> Array:
        keys, found = _sorting_keys(device, matrix, batch), cupy.empty(len(batch), np.uint32)
        order, sums = cupy.argsort(keys), cupy.empty((len(batch), len(y) + 1), np.int64)
        arguments = keys, order, targets, len(y), upload(padded[batch]), sums, found
        device.launch("screen_jumps", (len(batch),), *arguments, threads=BINNING_THREADS)
        return found.get() > 0

    # The order takes as much room as the keys.
    batches = _batches(np.arange(len(cuts), dtype=np.uint32), 2 * len(y))
    return np.concatenate([*map(screen, batches)])


def _batches(columns: HostArray, column_cells: int) -> list[HostArray]:
    together = max(1, SORTED_CELLS // column_cells)
    return [columns[first : first + together] for first in range(0, len(columns), together)]


def _sorting_keys(device: CudaDevice, matrix: Array, columns: HostArray) -> Array:
    keys = cupy.empty((len(columns), len(matrix)), np.int64)
    inputs = device.table(matrix), upload(columns), len(columns)
    device.launch("sorting_keys", (device.blocks_for(keys.size),), *inputs, keys)
    return keys


def _read_cuts(found: HostArray, n_rows: int) -> ColumnCuts:
    n_present, n_cuts = map(int, found[0])
    below, above = found[2 : 2 + n_cuts].T
    return ColumnCuts(below, above, found[1, : 2 if n_present else 0], n_rows - n_present)
