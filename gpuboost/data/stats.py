"""What bins and scalings need to know about each column, gathered where the table is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpuboost.backend import Backend, ColumnCuts
from gpuboost.backend.communicator import LOCAL, Communicator
from gpuboost.data.sketch import in_order
from gpuboost.model.arrays import Array, HostArray, Namespace

BINNING_ROWS = 200_000
ROW_PARTS = 2**16


@dataclass(frozen=True)
class ColumnStats:
    cuts: HostArray  # between bins of about equal counts
    extremes: HostArray  # the lowest and highest value; empty if all are missing
    has_missing: bool

    @property
    def has_spread(self) -> bool:
        return len(self.cuts) > 0

    @property
    def varies(self) -> bool:
        return self.has_spread or (self.has_missing and len(self.extremes) > 0)


def sample_rows(xp: Namespace, array: Array, most: int, comm: Communicator = LOCAL) -> Array:
    """The same rows of any array of this length, so that bins depend on the table alone.

    On a cluster, the workers' arrays count as one, and each gets its own part of the sample.
    """
    before, n_rows = comm.locate(len(array))
    if n_rows <= most:
        return array
    # At random, since a stride could fall in step with the table's order.
    rows = np.random.default_rng(0).choice(n_rows, most, replace=False, shuffle=False) - before
    return array[xp.asarray(np.sort(rows[(rows >= 0) & (rows < len(array))]))]


def take_rows(backend: Backend, matrix: Array, rows: HostArray) -> Array:
    """From a matrix on the host or on the device."""
    return matrix[rows if isinstance(matrix, np.ndarray) else backend.xp.asarray(rows)]


def column_stats(backend: Backend, matrix: Array, max_bins: int) -> list[ColumnStats]:
    sample = sample_rows(backend.xp, matrix, BINNING_ROWS, backend.comm)
    stats = _stats_of_each(backend, sample, range(matrix.shape[1]), max_bins)
    if backend.comm.any(len(sample) < len(matrix)):
        # A value rare enough to be missed must not cost the whole column.
        flat = [index for index, own in enumerate(stats) if not own.has_spread]
        for index, own in zip(flat, _stats_of_each(backend, matrix, flat, max_bins), strict=True):
            stats[index] = own
    return stats


def _stats_of_each(
    backend: Backend, matrix: Array, indices: Sequence[int], max_bins: int
) -> list[ColumnStats]:
    if not indices:
        return []
    if not backend.comm.is_local:
        found = _cut_together(backend, matrix, indices, max_bins)
    elif backend.fused:
        found = backend.fused.cut_columns(matrix, np.array(indices, np.uint32), max_bins)
    else:
        found = [*backend.map(lambda j: cut_column(matrix[:, j], max_bins), indices)]
    return [
        ColumnStats(np.unique(midpoints(below, above)), extremes, n_missing > 0)
        for below, above, extremes, n_missing in found
    ]


def _cut_together(
    backend: Backend, matrix: Array, indices: Sequence[int], max_bins: int
) -> list[ColumnCuts]:
    n_missing = np.zeros(matrix.shape[1], np.int64)

    def present(index: int) -> HostArray:
        (column,) = backend.to_host([matrix[:, index]])
        values: HostArray = column[column == column]
        n_missing[index] = len(column) - len(values)
        return values

    found = [_cut(ordered, max_bins) for ordered in in_order(backend.comm, map(present, indices))]
    totals = backend.comm.sum(n_missing).tolist()
    return [ColumnCuts(*own, totals[j]) for own, j in zip(found, indices, strict=True)]


def cut_column(column: HostArray, max_bins: int) -> ColumnCuts:
    ordered = np.sort(column[column == column])
    return ColumnCuts(*_cut(ordered, max_bins), len(column) - len(ordered))


def _cut(ordered: HostArray, max_bins: int) -> tuple[HostArray, HostArray, HostArray]:
    """The values below and above each cut, and the extremes."""
    ends = np.flatnonzero(ordered[1:] != ordered[:-1])  # of each run of equal values but the last
    if len(ends) >= max_bins:
        ends = ends[_even_cuts(ends, len(ordered), max_bins)]
    return ordered[ends], ordered[ends + 1], np.concatenate([ordered[:1], ordered[-1:]])


def _even_cuts(ends: HostArray, n_rows: int, n_bins: int) -> HostArray:
    """Which runs end a bin, for bins of equal counts.

    A very common value can fill only one bin, so it counts for no more than one bin's worth.
    """
    counts = np.diff(ends, prepend=-1, append=n_rows - 1)
    commonest = np.sort(counts)[::-1][:n_bins]
    rest = n_rows - (commonest.cumsum() - commonest)
    # In fractions of a row, as integers, whose sums are the same on every device.
    per_bin = (rest * ROW_PARTS // np.arange(n_bins, 0, -1)).min()
    filled = np.minimum(counts[:-1] * ROW_PARTS, per_bin).cumsum()
    marks = per_bin * np.arange(1, n_bins) - ROW_PARTS // 2
    runs: HostArray = np.minimum(np.searchsorted(filled, marks), len(ends) - 1)
    return runs


def midpoints(below: HostArray, above: HostArray) -> HostArray:
    """float64 cuts with `below <= cut < above`."""
    middle = below.astype(np.float64) / 2 + above.astype(np.float64) / 2
    return np.where((below <= middle) & (middle < above), middle, below)
