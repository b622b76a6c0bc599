"""Where to cut each column into bins."""

from dataclasses import dataclass

import numpy as np

from gpuboost.arrays import HostArray
from gpuboost.data.sample import ColumnSample

MAX_BINS = 255  # for values; with the one for missing values, a code is one byte


@dataclass(frozen=True)
class Binning:
    """Bin b holds the values above `edges[b - 1]` and up to `edges[b]`. Bin 0 holds the gaps.

    A value's bin is so the number of edges below it, which for NaN is none.
    """

    columns: HostArray  # (binned,) uint32: the derived columns that vary
    edges: HostArray  # (binned, 256): -inf, the cuts, and then +inf
    has_missing: HostArray  # (binned,)

    @property
    def sizes(self) -> HostArray:
        sizes: HostArray = (self.edges < np.inf).sum(axis=1) + 1
        return sizes


def fit_binning(samples: list[ColumnSample], max_bins: int) -> Binning:
    # A tree needs one column to sum its root from, even if it has nothing to split on.
    columns = [index for index, sample in enumerate(samples) if sample.varies] or [0]
    edges = np.full((len(columns), MAX_BINS + 1), np.inf)
    edges[:, 0] = -np.inf
    for row, index in zip(edges, columns, strict=True):
        cuts = find_cuts(samples[index].values, max_bins)
        row[1 : 1 + len(cuts)] = cuts
    has_missing = np.array([samples[index].has_missing for index in columns])
    return Binning(np.array(columns, np.uint32), edges, has_missing)


def find_cuts(ordered: HostArray, max_bins: int) -> HostArray:
    """Fewer than `max_bins` cuts, each midway between two neighbouring values."""
    ends = np.flatnonzero(ordered[1:] != ordered[:-1])  # of each run of equal values but the last
    if len(ends) >= max_bins:
        counts = np.diff(ends, prepend=-1, append=len(ordered) - 1)
        ends = ends[_even_cuts(counts, max_bins)]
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
