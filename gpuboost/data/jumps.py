"""Cuts that move onto a jump of the target.

No tree can tell apart the rows of a bin, so a bin across a jump costs an error that stays.
"""

from dataclasses import replace

import numpy as np

from gpuboost.backend import Communicator
from gpuboost.backend.survey import CLEAR_JUMP, JUMP_ROWS
from gpuboost.data.stats import ColumnStats, midpoints, without_repeats
from gpuboost.model.arrays import HostArray


def deviations_of(y: HostArray) -> HostArray:
    """From the mean, as float64 within ±1, so that squares stay in range."""
    deviations: HostArray = y - y.sum(dtype=np.float64) / max(1, len(y))
    deviations /= np.abs(deviations).max(initial=0) or 1
    return deviations


def snap_to_jumps(
    comm: Communicator, stats: ColumnStats, columns: HostArray, matrix: HostArray, y: HostArray
) -> ColumnStats:
    """Move each cut that is near a clear jump onto it. With none, `stats` itself is returned.

    `matrix` is some of this worker's training rows, and `y` is their `deviations_of`. It searches
    only the `columns`.
    """
    found = {}
    for j in columns.tolist():
        jumps = find_jumps(stats.cuts[j, stats.cuts[j] < np.inf], matrix[:, j].copy(), y)
        if jumps.any():
            found[j] = jumps
    if not (found := comm.all_reduce(found, _join_columns)):
        return stats
    cuts = stats.cuts.copy()
    for j, (strengths, below, above) in found.items():
        own = cuts[j, : len(strengths)]
        own[:] = np.sort(np.where(strengths, midpoints(below, above), own))
    return replace(stats, cuts=without_repeats(cuts))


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
