"""The edges between each column's bins."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpuboost.backend import Backend, Bins
from gpuboost.data.stats import ColumnStats
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.schema import MOST_INDICATORS

MAX_BINS = 255  # for values; with the one for missing values, a code is one byte


@dataclass(frozen=True)
class Binning:
    """Bin b holds the values above `edges[b - 1]` and up to `edges[b]`. Bin 0 holds the gaps.

    A value's bin is therefore the number of edges below it, which for NaN is none.
    """

    columns: HostArray  # (binned,) uint32: the derived columns that vary, once for each page
    edges: HostArray  # (binned, 256): -inf, the cuts, and then +inf
    has_missing: HostArray  # (binned,)
    is_nominal: HostArray  # (binned,) whether it is a page of levels; see `data.pages`
    sizes: HostArray  # (binned,) its bins, that for gaps included

    @property
    def has_many_levels(self) -> HostArray:
        """Which columns have too many for an indicator each. A page has two more bins."""
        return self.is_nominal & (self.sizes > MOST_INDICATORS + 2)

    def take(self, places: HostArray) -> Self:
        return type(self)(*(array[places] for array in vars(self).values()))

    def join(self, other: Self) -> Self:
        return type(self)(
            *map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True))
        )


def as_bins(backend: Backend, by_row: Array, by_column: Array, binning: Binning) -> Bins:
    offsets, is_nominal = offsets_of(binning.sizes), binning.is_nominal
    on_device = (
        backend.to_device(offsets),
        backend.to_device(is_nominal) if is_nominal.any() else None,
    )
    return Bins(by_row, by_column, *on_device, int(offsets[-1]), int(binning.sizes.max()))


def offsets_of(sizes: HostArray) -> HostArray:
    """See `Bins.offsets`."""
    offsets = np.zeros(len(sizes) + 1, np.uint32)
    offsets[1:] = sizes.cumsum()
    return offsets


def fit_binning(stats: ColumnStats, pages: Mapping[int, list[HostArray]] = {}) -> Binning:
    """The columns in `pages` take their cuts from there."""
    counts, is_paged = stats.varies.astype(np.intp), np.zeros(len(stats), bool)
    for column, own in pages.items():
        counts[column], is_paged[column] = counts[column] * len(own), True
    # A tree needs one column to sum its root from, even if it has nothing to split on.
    is_blank = not counts.any()
    columns = np.arange(len(stats), dtype=np.uint32).repeat(counts)
    columns = np.zeros(1, np.uint32) if is_blank else columns
    edges = np.full((len(columns), MAX_BINS + 1), np.inf)
    edges[:, 0], is_nominal = -np.inf, is_paged[columns] & (not is_blank)
    edges[:, 1:-1] = np.inf if is_blank else stats.cuts[columns]
    paged = (cuts for column in sorted(pages) if counts[column] for cuts in pages[column])
    for place, cuts in zip(np.flatnonzero(is_nominal), paged, strict=True):
        edges[place, 1 : 1 + len(cuts)], edges[place, 1 + len(cuts) :] = cuts, np.inf
    sizes = edges.argmax(axis=1) + 1
    return Binning(columns, edges, stats.has_missing[columns], is_nominal, sizes)
