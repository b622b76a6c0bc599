"""What bins and scalings need to know about each column, gathered where the table is."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpuboost.backend import Backend
from gpuboost.backend.communicator import LOCAL, Communicator
from gpuboost.backend.survey import MOST_CUTS, ColumnCuts
from gpuboost.data.sketch import in_order
from gpuboost.data.sparse import SparseMatrix
from gpuboost.model.arrays import Array, HostArray, Namespace

BINNING_ROWS = 200_000
ROW_PARTS = 2**16


@dataclass(frozen=True)
class ColumnStats:
    """Each array has a row for each column."""

    cuts: HostArray  # (columns, MOST_CUTS): between bins of about equal counts, and then infinity
    extremes: HostArray  # the lowest and highest value; NaN if all are missing
    has_missing: HostArray
    is_coarse: HostArray  # whether it takes all its bins, so that one may hold several values

    def __len__(self) -> int:
        return len(self.cuts)

    @property
    def varies(self) -> HostArray:
        low, high = self.extremes.T
        varies: HostArray = (low < high) | (self.has_missing & (low == high))
        return varies

    def with_columns(self, columns: HostArray, others: Self) -> Self:
        """With the `others` in place of those columns."""
        arrays = [array.copy() for array in vars(self).values()]
        for array, other in zip(arrays, vars(others).values(), strict=True):
            array[columns] = other
        return type(self)(*arrays)


def sample_rows(xp: Namespace, array: Array, most: int, comm: Communicator = LOCAL) -> Array:
    """The same rows of any array of this length, so that bins depend on the table alone.

    On a cluster, the workers' arrays count as one, and each gets its own part of the sample.
    """
    rows = sample_places(len(array), most, comm)
    return array if rows is None else array[xp.asarray(rows)]


def sample_places(n_own: int, most: int, comm: Communicator = LOCAL) -> HostArray | None:
    """The rising uint32 numbers of the rows that `sample_rows` takes, unless it takes all."""
    before, n_rows = comm.locate(n_own)
    if n_rows <= most:
        return None
    # At random, since a stride could fall in step with the table's order.
    rows = np.random.default_rng(0).choice(n_rows, most, replace=False, shuffle=False) - before
    return np.sort(rows[(rows >= 0) & (rows < n_own)].astype(np.uint32))


def take_rows(backend: Backend, matrix: Array, rows: HostArray) -> Array:
    """From a matrix on the host or on the device."""
    return matrix[
        rows if isinstance(matrix, np.ndarray | SparseMatrix) else backend.xp.asarray(rows)
    ]


def column_stats(backend: Backend, matrix: Array, max_bins: int) -> ColumnStats:
    sample = sample_rows(backend.xp, matrix, BINNING_ROWS, backend.comm)
    stats = _stats_of(backend, sample, np.arange(matrix.shape[1], dtype=np.uint32), max_bins)
    if backend.comm.any(len(sample) < len(matrix)):
        # A value rare enough to be missed must not cost the whole column.
        flat = np.flatnonzero(stats.cuts[:, 0] == np.inf).astype(np.uint32)
        if len(flat):
            return stats.with_columns(flat, _stats_of(backend, matrix, flat, max_bins))
    return stats


def _stats_of(backend: Backend, matrix: Array, columns: HostArray, max_bins: int) -> ColumnStats:
    if backend.comm.is_local:
        below, above, extremes, n_missing = backend.cut_columns(matrix, columns, max_bins)
    else:
        below, above, extremes, n_missing = _cut_together(backend, matrix, columns, max_bins)
    cuts = np.full((len(columns), MOST_CUTS), np.inf)
    cuts[:, : max_bins - 1] = midpoints(below, above)
    return ColumnStats(without_repeats(cuts), extremes, n_missing > 0, below[:, -1] < np.inf)


def without_repeats(cuts: HostArray) -> HostArray:
    """Each row of rising `cuts` with its distinct values, and then infinity. It works in place."""
    is_repeat = (cuts[:, 1:] == cuts[:, :-1]) & (cuts[:, 1:] < np.inf)
    if is_repeat.any():
        cuts[:, 1:][is_repeat] = np.inf
        cuts.sort()
    return cuts


def _cut_together(backend: Backend, matrix: Array, columns: HostArray, max_bins: int) -> ColumnCuts:
    n_missing = []

    def present(index: int) -> HostArray:
        (column,) = backend.to_host([matrix[:, index]])
        values: HostArray = column[column == column]
        n_missing.append(len(column) - len(values))
        return values

    cuts = cut_in_order(in_order(backend.comm, map(present, columns.tolist())), max_bins)
    return cuts._replace(n_missing=backend.comm.sum(np.array(n_missing)))


def cut_in_order(columns: Iterable[HostArray], max_bins: int) -> ColumnCuts:
    """For sorted columns with no gaps."""
    found = np.array([_cut(ordered, max_bins) for ordered in columns])
    return ColumnCuts.read(found, 0)._replace(n_missing=np.zeros(len(found)))


def _cut(ordered: HostArray, max_bins: int) -> HostArray:
    found = np.zeros((max_bins + 1, 2))
    ends = np.flatnonzero(ordered[1:] != ordered[:-1])  # of each run of equal values but the last
    if len(ends) >= max_bins:
        ends = ends[_even_cuts(ends, len(ordered), max_bins)]
    if len(ordered):
        found[:2] = (len(ordered), len(ends)), (ordered[0], ordered[-1])
        found[2 : 2 + len(ends)] = ordered[np.column_stack([ends, ends + 1])]
    return found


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
    """Cuts with `below <= cut < above`, of float64 values."""
    middle = below / 2 + above / 2
    return np.where((below <= middle) & (middle < above), middle, below)
