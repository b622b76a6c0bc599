"""Where to cut each column into bins."""

from dataclasses import dataclass

import numpy as np

from gpuboost.arrays import HostArray
from gpuboost.data.sample import ColumnSample

MAX_BINS = 255  # for values; with the one for missing values, a code is one byte

# A jump is clear if it explains this many times what the average place does: about 4.5σ.
CLEAR_JUMP = 20


@dataclass(frozen=True)
class Binning:
    """Bin b holds the values above `edges[b - 1]` and up to `edges[b]`. Bin 0 holds the gaps.

    A value's bin is therefore the number of edges below it, which for NaN is none.
    """

    columns: HostArray  # (binned,) uint32: the derived columns that vary
    edges: HostArray  # (binned, 256): -inf, the cuts, and then +inf
    has_missing: HostArray  # (binned,)

    @property
    def sizes(self) -> HostArray:
        sizes: HostArray = (self.edges < np.inf).sum(axis=1) + 1
        return sizes


def fit_binning(
    samples: list[ColumnSample], matrix: HostArray, y: HostArray, max_bins: int
) -> Binning:
    """`matrix` and `y` are some training rows, in which to look for jumps of the target."""
    # A tree needs one column to sum its root from, even if it has nothing to split on.
    columns = [index for index, sample in enumerate(samples) if sample.varies] or [0]
    edges = np.full((len(columns), MAX_BINS + 1), np.inf)
    edges[:, 0] = -np.inf
    for row, index in zip(edges, columns, strict=True):
        cuts = find_cuts(samples[index].values, max_bins)
        cuts = move_to_jumps(cuts, matrix[:, index], y)
        row[1 : 1 + len(cuts)] = cuts
    has_missing = np.array([samples[index].has_missing for index in columns])
    return Binning(np.array(columns, np.uint32), edges, has_missing)


def find_cuts(ordered: HostArray, max_bins: int) -> HostArray:
    """Fewer than `max_bins` cuts, each midway between two neighbouring values."""
    ends = np.flatnonzero(ordered[1:] != ordered[:-1])  # of each run of equal values but the last
    if len(ends) >= max_bins:
        counts = np.diff(ends, prepend=-1, append=len(ordered) - 1)
        ends = ends[_even_cuts(counts, max_bins)]
    return _midpoints(ordered, ends)


def _midpoints(ordered: HostArray, ends: HostArray) -> HostArray:
    below, above = ordered[ends].astype(np.float64), ordered[ends + 1].astype(np.float64)
    middle = below / 2 + above / 2
    return np.where(middle < above, middle, below)


def _even_cuts(counts: HostArray, n_bins: int) -> HostArray:
    """Which values end a bin, for bins of equal counts.

    A very common value can fill only one bin, so it counts for no more than one bin's worth.
    """
    commonest = np.sort(counts)[::-1][:n_bins]
    rest = counts.sum() - (commonest.cumsum() - commonest)
    per_bin = (rest / np.arange(n_bins, 0, -1)).min()
    filled = np.minimum(counts, per_bin).cumsum()[:-1]
    ends = filled.searchsorted(per_bin * np.arange(1, n_bins) - 0.5)
    return np.unique(np.minimum(ends, len(filled) - 1))


def move_to_jumps(cuts: HostArray, x: HostArray, y: HostArray) -> HostArray:
    """Move each cut that is near a clear jump of the target onto it.

    No tree can tell apart the rows of a bin, so a bin across a jump costs an error that stays.
    """
    order = np.argsort(x)[: np.count_nonzero(x == x)]
    x, sums = x[order], np.append(0, (y[order] - y.mean()).cumsum())
    places = np.flatnonzero(x[1:] != x[:-1]) + 1
    if not 0 < len(cuts) < len(places):
        return cuts

    # Score each place as a split of the two bins around the nearest cut.
    bounds = np.concatenate([[0], x.searchsorted(cuts, side="right"), [len(x)]])
    nearest = ((bounds[1:-2] + bounds[2:-1]) / 2).searchsorted(places)
    start, stop = bounds[nearest], bounds[nearest + 2]
    n_left, n_right = places - start, stop - places
    contrast = (sums[places] - sums[start]) * n_right - (sums[stop] - sums[places]) * n_left
    gains = contrast**2 / np.maximum(n_left * n_right * (stop - start), 1)

    clear = np.flatnonzero(gains > CLEAR_JUMP * gains.mean())
    clear = clear[np.argsort(-gains[clear], kind="stable")]
    moved, strongest = np.unique(nearest[clear], return_index=True)
    cuts = cuts.copy()
    cuts[moved] = _midpoints(x, places[clear[strongest]] - 1)
    return np.unique(cuts)
