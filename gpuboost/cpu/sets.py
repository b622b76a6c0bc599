"""Splits on sets of levels. cuda/kernels/sets.cuh makes the same sets.

For one output, the best set is a cut in the order of the levels' own values (Fisher, 1958). So a
node puts a nominal column's bins in that order, and then searches them like any other column.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.backend import FEWEST_LEVEL_ROWS, LEVEL_PRIOR_ROWS
from gpuboost.cpu.compiling import inlined, lean_helper
from gpuboost.model.arrays import HostArray


class Ranking(NamedTuple):
    """The bins of a column that hold rows of a node."""

    keys: HostArray
    ranks: HostArray
    bins: HostArray  # their sums, by rank


@inlined
def new_ranking(n_channels: int) -> Ranking:
    return Ranking(np.zeros(256), np.zeros(256, np.int64), np.zeros((256, n_channels), np.int64))


@lean_helper
def count_levels(bins: HostArray) -> int:
    """Those with enough rows to have a place of their own in the order."""
    count = 0
    for place in range(len(bins)):
        count += bins[place, -1] >= FEWEST_LEVEL_ROWS
    return count


@lean_helper
def most_gain(bins: HostArray, totals: HostArray, width: int, penalties: HostArray) -> float:
    """A little over what a leaf for each level would gain. No set gains more."""
    if len(totals) > 2 * width + 1:
        return np.inf
    gain = 0.0
    for v in range(width):
        w = v % len(penalties)
        g, h = float(totals[v]), float(totals[width + w])
        gain += g * g * (1 / h - 1 / (h + 2 * penalties[w]) + 1e-12 / h)
        for place in range(len(bins)):
            own_h = float(bins[place, width + w])
            gain += (float(bins[place, v]) - g / h * own_h) ** 2 / max(own_h, 1.0)
    return gain * (1 + 1e-6)


@lean_helper
def rank_levels(bins: HostArray, totals: HostArray, g_at: int, h_at: int, ranking: Ranking) -> None:
    """Order the bins by two of their channels."""
    mean = float(totals[g_at]) / float(totals[h_at])
    prior = LEVEL_PRIOR_ROWS * float(totals[h_at]) / float(totals[-1])
    n, keys = len(bins), ranking.keys
    for place in range(len(bins)):
        g, h, count = float(bins[place, g_at]), float(bins[place, h_at]), bins[place, -1]
        keys[place] = (g - mean * h) / (h + prior) if count >= FEWEST_LEVEL_ROWS else 0.0
    # Counting vectorises, and for so few keys beats a sort that branches.
    for i in range(n):
        rank, earlier, later = 0, keys[:i], keys[i:n]
        for j in range(len(earlier)):
            rank += earlier[j] <= later[0]
        for j in range(len(later)):
            rank += later[j] < later[0]
        ranking.ranks[i] = rank
        for channel in range(len(totals)):
            ranking.bins[rank, channel] = bins[i, channel]


@lean_helper
def mark_set(
    ranking: Ranking, n: int, last_left: int, listed_codes: HostArray, rights: HostArray
) -> None:
    """Set the bit of each ranked bin that goes right, and clear the others'."""
    for i in range(n):
        code = listed_codes[i]
        bit = 1 << code % 8
        rights[code // 8] = rights[code // 8] & ~bit | bit * (ranking.ranks[i] > last_left)
