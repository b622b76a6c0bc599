"""The best cut of one column in one node.

A column is a list of the bins that hold rows, with their sums. A large node reads it from its
histogram, and a small one sums it from its rows.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.cpu import gains
from gpuboost.cpu.compiling import lean_helper
from gpuboost.cpu.histograms import COUNT_BITS, RUN_ROWS
from gpuboost.cpu.jit import trailing_zeros
from gpuboost.cpu.sets import Ranking
from gpuboost.model.arrays import HostArray

# The turn of a column that another thread searches, and of one that the node's path rules out.
OTHERS, BARRED = 2, 3


class Scratch(NamedTuple):
    """A thread's working memory."""

    sums: HostArray  # of the best split's two sides, of the node, and of a candidate's left side
    running: HostArray
    one_column: HostArray
    listed: HostArray
    listed_codes: HostArray
    marks: HostArray
    own_derivatives: HostArray
    matrix: HostArray
    ranking: Ranking
    hopes: HostArray  # for each column, the most that it may score
    turns: HostArray  # and in which it is searched: 0 if drawn, 1 if not, OTHERS or BARRED
    pulls: HostArray  # see `bounds.roughen`


@lean_helper
def sum_rows(by_row: HostArray, column: int, rows: HostArray, scratch: Scratch) -> int:
    """Sum the rows by bin into `scratch.listed`. Returns how many bins they occupy."""
    derivatives, bins, marks = scratch.own_derivatives, scratch.one_column, scratch.marks
    counts = np.uint64(derivatives.shape[1])
    for i in range(len(rows)):
        b = np.uint64(by_row[rows[i], np.uint64(column)])
        marks[b >> np.uint64(6)] |= np.uint64(1) << (b & np.uint64(63))
        bins[b, 0] += derivatives[i, 0]
        bins[b, 1] += derivatives[i, 1]
        for channel in range(2, derivatives.shape[1]):
            bins[b, channel] += derivatives[i, channel]
        bins[b, counts] += 1

    # Move the marked bins to the start of the list, and leave `bins` and `marks` empty again.
    n, listed, codes = np.uint64(0), scratch.listed, scratch.listed_codes
    for word in range(len(marks)):
        bits, marks[word] = marks[word], 0
        while bits:
            b = codes[n] = np.uint64(64 * word + trailing_zeros(bits))
            listed[n, 0], listed[n, 1], listed[n, 2] = bins[b, 0], bins[b, 1], bins[b, 2]
            bins[b, 0] = bins[b, 1] = bins[b, 2] = 0
            for channel in range(3, bins.shape[1]):
                listed[n, channel], bins[b, channel] = bins[b, channel], 0
            n += np.uint64(1)
            bits &= bits - np.uint64(1)
    return int(np.int64(n))


@lean_helper
def list_bins(histogram: HostArray, start: int, stop: int, scratch: Scratch) -> int:
    """The same from a histogram's running sums."""
    n = np.uint64(0)
    before = 0
    codes = scratch.listed_codes
    n_derivatives = scratch.listed.shape[1] - 1
    lasts = histogram[-1, start:stop]  # which rise with each row
    for b in range(len(lasts)):
        codes[n] = b
        n, before = n + np.uint64(lasts[b] > before), lasts[b]
    for channel in range(len(histogram)):
        sums, before = histogram[channel, start:stop], 0
        for i in range(n):
            through = sums[np.uint64(codes[i])]
            scratch.listed[i, channel], before = through - before, through
    for i in range(n * np.uint64(len(histogram) == n_derivatives)):
        both = scratch.listed[i, -2]
        scratch.listed[i, -2], scratch.listed[i, -1] = both >> COUNT_BITS, both & RUN_ROWS
    return int(np.int64(n))


@lean_helper
def best_scalar_cut(
    bins: HostArray,
    totals: HostArray,
    penalty: float,
    min_rows: int,
    node: np.void,
    direction: int,
    best_gain: float,
    best_left: HostArray,
) -> tuple[float, int]:
    """The gain and place of the best last bin to send left, along with all before it.

    The place is -1 unless that cut beats `best_gain`. If it does, its sums go into `best_left`.
    """
    lower, upper = node["lower"], node["upper"]
    is_free = direction == 0 and lower == -np.inf and upper == np.inf
    g_total, h_total, most_left = totals[0], totals[1], totals[2] - min_rows
    span = float(h_total) + 2 * penalty
    best_place, g, h, n_left = -1, 0, 0, 0
    bar = gains.bar_for(best_gain, float(g_total), span)
    for place in range(len(bins)):
        g, h, n_left = g + bins[place, 0], h + bins[place, 1], n_left + bins[place, 2]
        gl, hl = float(g), float(h) + penalty
        if gains.falls_short(gl, hl, bar) or n_left < min_rows:
            continue
        if n_left > most_left:
            break
        gr, hr = float(g_total - g), float(h_total - h) + penalty
        if is_free:
            gain = gains.free_gain(gl, hl, gr, hr)
        else:
            gain = gains.bounded_gain(gl, hl, gr, hr, lower, upper, direction)
        if gain > best_gain:
            best_gain, best_place, bar = gain, place, gains.bar_for(gain, float(g_total), span)
            best_left[0], best_left[1], best_left[2] = g, h, n_left
    return best_gain, best_place


@lean_helper
def best_vector_cut(
    bins: HostArray, penalties: HostArray, min_rows: int, best_gain: float, scratch: Scratch
) -> tuple[float, int]:
    """The same for leaves of several values, with `totals` and `best_left` in `scratch.sums`."""
    totals, best_left, matrix = scratch.sums[2], scratch.sums[3], scratch.matrix
    left, right, width = scratch.running[0], scratch.running[1], len(matrix) - 1
    best_place = -1
    for channel in range(len(left)):
        left[channel] = 0
    for place in range(len(bins)):
        for channel in range(len(left)):
            left[channel] += bins[place, channel]
        if left[-1] > totals[-1] - min_rows:
            break
        if left[-1] < min_rows:
            continue
        if len(totals) <= 2 * width + 1:
            gain = gains.vector_gain(left, totals, width, penalties)
        else:
            for channel in range(len(left)):
                right[channel] = totals[channel] - left[channel]
            gain = gains.coupled_strength(left, penalties, matrix)
            gain += gains.coupled_strength(right, penalties, matrix)
        if gain > best_gain:
            best_gain, best_place = gain, place
            for channel in range(len(left)):
                best_left[channel] = left[channel]
    return best_gain, best_place
