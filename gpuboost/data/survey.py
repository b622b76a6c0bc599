"""What bins and scalings need to know about each column, gathered where the table is."""

from dataclasses import dataclass

import numpy as np

from gpuboost.arrays import Array, HostArray, Namespace
from gpuboost.backend import Backend

SURVEY_ROWS = 200_000
ROW_PARTS = 2**16


@dataclass(frozen=True)
class ColumnSurvey:
    cuts: HostArray  # between bins of about equal counts
    extremes: HostArray  # the lowest and highest value; empty if all are missing
    has_missing: bool

    @property
    def has_spread(self) -> bool:
        return len(self.cuts) > 0

    @property
    def varies(self) -> bool:
        return self.has_spread or (self.has_missing and len(self.extremes) > 0)


def sample_rows(xp: Namespace, array: Array, most: int) -> Array:
    """The same rows of any array of this length, so that bins depend on the table alone."""
    if len(array) <= most:
        return array
    # At random, since a stride could fall in step with the table's order.
    rows = np.random.default_rng(0).choice(len(array), most, replace=False, shuffle=False)
    return array[xp.asarray(np.sort(rows))]


def survey_columns(backend: Backend, matrix: Array, max_bins: int) -> list[ColumnSurvey]:
    sample = sample_rows(backend.xp, matrix, SURVEY_ROWS)

    def survey(index: int) -> ColumnSurvey:
        found = _survey(backend, sample[:, index], max_bins)
        if found.has_spread or len(sample) == len(matrix):
            return found
        # A value rare enough to be missed must not cost the whole column.
        return _survey(backend, matrix[:, index], max_bins)

    return list(backend.map(survey, range(matrix.shape[1])))


def _survey(backend: Backend, column: Array, max_bins: int) -> ColumnSurvey:
    xp = backend.xp
    ordered = xp.sort(column[column == column])  # CuPy would sort a negative NaN first
    ends = xp.flatnonzero(ordered[1:] != ordered[:-1])  # of each run of equal values but the last
    if len(ends) >= max_bins:
        ends = ends[_even_cuts(xp, ends, len(ordered), max_bins)]
    below, above, *extremes = backend.to_host(
        [ordered[ends], ordered[ends + 1], ordered[:1], ordered[-1:]]
    )
    cuts = np.unique(midpoints(below, above))
    return ColumnSurvey(cuts, np.concatenate(extremes), len(ordered) < len(column))


def _even_cuts(xp: Namespace, ends: Array, n_rows: int, n_bins: int) -> Array:
    """Which runs end a bin, for bins of equal counts.

    A very common value can fill only one bin, so it counts for no more than one bin's worth.
    """
    counts = xp.concatenate([ends[:1] + 1, ends[1:] - ends[:-1], n_rows - 1 - ends[-1:]])
    commonest = xp.sort(counts)[::-1][:n_bins]
    rest = n_rows - (commonest.cumsum() - commonest)
    # In fractions of a row, as integers, whose sums are the same on every device.
    per_bin = (rest * ROW_PARTS // xp.arange(n_bins, 0, -1)).min()
    filled = xp.minimum(counts[:-1] * ROW_PARTS, per_bin).cumsum()
    marks = per_bin * xp.arange(1, n_bins) - ROW_PARTS // 2
    return xp.minimum(xp.searchsorted(filled, marks), len(ends) - 1)


def midpoints(below: HostArray, above: HostArray) -> HostArray:
    """float64 cuts with `below <= cut < above`."""
    middle = below.astype(np.float64) / 2 + above.astype(np.float64) / 2
    return np.where((below <= middle) & (middle < above), middle, below)
