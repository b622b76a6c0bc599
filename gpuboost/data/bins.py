"""The edges between each column's bins."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpuboost.backend import Backend, Bins
from gpuboost.data.stats import ColumnStats, midpoints
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.schema import MOST_INDICATORS

MAX_BINS = 255  # for values; with the one for missing values, a code is one byte

# A jump is clear if it explains this many times what the average place does: about 4.5σ.
CLEAR_JUMP = 20
# It must also last for this many rows on either side, or each row of a rare class would make one.
JUMP_ROWS = 16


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


def fit_binning(stats: list[ColumnStats], pages: Mapping[int, list[HostArray]] = {}) -> Binning:
    """The columns in `pages` take their cuts from there."""
    binned = [
        (index, cuts)
        for index, own in enumerate(stats)
        if own.varies
        for cuts in pages.get(index, [own.cuts])
    ]
    # A tree needs one column to sum its root from, even if it has nothing to split on.
    columns, all_cuts = zip(*binned or [(0, np.empty(0))], strict=True)
    edges = np.full((len(columns), MAX_BINS + 1), np.inf)
    edges[:, 0] = -np.inf
    for row, cuts in zip(edges, all_cuts, strict=True):
        row[1 : 1 + len(cuts)] = cuts
    has_missing = np.array([stats[index].has_missing for index in columns])
    is_nominal = np.isin(columns, [*pages]) & bool(binned)
    sizes = (edges < np.inf).sum(axis=1) + 1
    return Binning(np.array(columns, np.uint32), edges, has_missing, is_nominal, sizes)


def snap_to_jumps(
    backend: Backend, stats: list[ColumnStats], on_device: Array, matrix: HostArray, y: HostArray
) -> list[ColumnStats]:
    """Move each cut that is near a clear jump of the target onto it.

    No tree can tell apart the rows of a bin, so a bin across a jump costs an error that stays.
    `matrix` and `y` are some of this worker's training rows, and `on_device` is the same matrix.
    """
    deviations = y - y.sum(dtype=np.float64) / max(1, len(y))
    deviations /= np.abs(deviations).max(initial=0) or 1  # so that squares stay in range
    cuts, places = [own.cuts for own in stats], np.arange(len(stats))
    if backend.fused and len(y):
        places = places[backend.fused.screen_jumps(on_device, deviations, cuts)]
    own = {j: find_jumps(cuts[j], matrix[:, j].copy(), deviations) for j in places.tolist()}
    stats = [*stats]
    for j, (strengths, below, above) in backend.comm.all_reduce(own, _join_columns).items():
        moved = np.where(strengths, midpoints(below, above), cuts[j])
        stats[j] = replace(stats[j], cuts=np.unique(moved))
    return stats


def find_jumps(cuts: HostArray, x: HostArray, y: HostArray) -> HostArray:
    """Shape (3, cuts): the strength of each cut's jump, if any, and the values on its two sides."""
    jumps = np.zeros((3, len(cuts)))
    if len(cuts) < 2:
        return jumps
    order = np.argsort(x)[: np.count_nonzero(x == x)]
    x, y = x[order], y[order]
    sums = np.append(0, y.cumsum())
    places = np.flatnonzero(x[1:] != x[:-1]) + 1
    if len(places) <= len(cuts):  # every value has a bin to itself
        return jumps

    # Score each place as a split of the two bins around the nearest cut.
    bounds = np.concatenate([[0], x.searchsorted(cuts, side="right"), [len(x)]])
    firsts = places.searchsorted((bounds[1:-2] + bounds[2:-1]) / 2, side="right")
    n_nearest = np.diff(firsts, prepend=0, append=len(places))
    nearest, start, stop, before, through = (
        each.repeat(n_nearest)
        for each in (
            np.arange(len(cuts)),
            bounds[:-2],
            bounds[2:],
            sums[bounds[:-2]],
            sums[bounds[2:]],
        )
    )
    n_left, n_right, left = places - start, stop - places, sums[places]
    contrast = (left - before) * n_right - (through - left) * n_left
    gains = contrast**2 / np.maximum(n_left * n_right * (stop - start), 1)

    clear = np.flatnonzero(gains > CLEAR_JUMP * gains.mean())
    if not len(clear):
        return jumps
    clear = clear[[_lasts(y, place) for place in places[clear]]]
    clear = clear[np.argsort(-gains[clear], kind="stable")]
    moved, strongest = np.unique(nearest[clear], return_index=True)
    chosen = clear[strongest]
    jumps[:, moved] = gains[chosen] / gains.mean(), x[places[chosen] - 1], x[places[chosen]]
    return jumps


def _join_columns(
    first: dict[int, HostArray], second: dict[int, HostArray]
) -> dict[int, HostArray]:
    return first | second | {j: _join_jumps(first[j], second[j]) for j in first.keys() & second}


def _join_jumps(first: HostArray, second: HostArray) -> HostArray:
    """Workers that have found the same jump narrow it down. Otherwise the stronger one counts."""
    below, above = np.maximum(first[1], second[1]), np.minimum(first[2], second[2])
    stronger = np.where(first[0] >= second[0], first, second)
    return np.where(below < above, [first[0] + second[0], below, above], stronger)


def _lasts(y: HostArray, place: int) -> bool:
    """Whether the means on the two sides differ by most of the range around the place."""
    left, right = y[max(place - JUMP_ROWS, 0) : place], y[place : place + JUMP_ROWS]
    return bool(abs(left.mean() - right.mean()) > np.ptp(np.append(left, right)) / 2)
