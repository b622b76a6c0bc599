"""The best cut of one column in one node.

A column is given as `bins`, a table of sums, and `occupied`, which lists in order those of its bins
that hold rows. A large node finds its bins in its histogram. A small one sums them from its rows,
and so never touches the many that stay empty.
"""

import numpy as np

from gpuboost.arrays import HostArray
from gpuboost.cpu.gains import bounded_gain, coupled_strength, free_gain, vector_gain
from gpuboost.cpu.jit import lean_helper, trailing_zeros


@lean_helper
def list_occupied(histogram: HostArray, start: int, stop: int, occupied: HostArray) -> int:
    n_occupied, counts = 0, np.uint64(histogram.shape[1] - 1)
    for b in range(start, stop):
        occupied[np.uint64(n_occupied)] = b
        n_occupied += histogram[np.uint64(b), counts] > 0
    return n_occupied


@lean_helper
def sum_rows(
    codes: HostArray,
    rows: HostArray,
    derivatives: HostArray,
    bins: HostArray,
    marks: HostArray,
    occupied: HostArray,
) -> int:
    """Add rows to empty `bins`. `marks` is a bit for each bin, and is left at zero."""
    counts = np.uint64(derivatives.shape[1])
    for i in range(len(rows)):
        b = np.uint64(codes[rows[i]])
        marks[b >> np.uint64(6)] |= np.uint64(1) << (b & np.uint64(63))
        if counts == 2:
            bins[b, 0] += derivatives[i, 0]
            bins[b, 1] += derivatives[i, 1]
        else:
            for channel in range(derivatives.shape[1]):
                bins[b, channel] += derivatives[i, channel]
        bins[b, counts] += 1
    n_occupied = 0
    for word in range(len(marks)):
        bits, marks[word] = marks[word], 0
        while bits:
            occupied[np.uint64(n_occupied)] = 64 * word + trailing_zeros(bits)
            n_occupied += 1
            bits &= bits - np.uint64(1)
    return n_occupied


@lean_helper
def clear(bins: HostArray, occupied: HostArray) -> None:
    for i in range(len(occupied)):
        b = occupied[i]
        bins[b, 0] = bins[b, 1] = bins[b, 2] = 0
        for channel in range(3, bins.shape[1]):
            bins[b, channel] = 0


@lean_helper
def best_scalar_cut(
    bins: HostArray,
    occupied: HostArray,
    totals: HostArray,
    penalty: float,
    min_rows: int,
    node: np.void,
    direction: int,
) -> tuple[float, int]:
    """The gain and place of the best last bin to send left, along with all before it."""
    lower, upper = node["lower"], node["upper"]
    is_free = direction == 0 and lower == -np.inf and upper == np.inf
    g_total, h_total, most_left = totals[0], totals[1], totals[2] - min_rows
    best_gain, best_place, g, h, n_left = 0.0, 0, 0, 0, 0
    for place in range(len(occupied)):
        b = occupied[place]
        g, h, n_left = g + bins[b, 0], h + bins[b, 1], n_left + bins[b, 2]
        if n_left > most_left:
            break
        gl, gr = float(g), float(g_total - g)
        hl, hr = float(h) + penalty, float(h_total - h) + penalty
        if is_free:
            gain = free_gain(gl, hl, gr, hr)
        else:
            gain = bounded_gain(gl, hl, gr, hr, lower, upper, direction)
        if (gain > best_gain) & (n_left >= min_rows):
            best_gain, best_place = gain, place
    return best_gain, best_place


@lean_helper
def best_vector_cut(
    bins: HostArray,
    occupied: HostArray,
    totals: HostArray,
    penalties: HostArray,
    min_rows: int,
    running: HostArray,
    matrix: HostArray,
) -> tuple[float, int]:
    """The same for leaves of several values. The last two arguments are room to work in."""
    left, right, width = running[0], running[1], len(matrix) - 1
    best_gain, best_place = 0.0, 0
    for channel in range(len(left)):
        left[channel] = 0
    for place in range(len(occupied)):
        b = occupied[place]
        for channel in range(len(left)):
            left[channel] += bins[b, channel]
        if left[-1] > totals[-1] - min_rows:
            break
        if left[-1] < min_rows:
            continue
        if len(totals) <= 2 * width + 1:
            gain = vector_gain(left, totals, width, penalties)
        else:
            for channel in range(len(left)):
                right[channel] = totals[channel] - left[channel]
            gain = coupled_strength(left, penalties, matrix)
            gain += coupled_strength(right, penalties, matrix)
        if gain > best_gain:
            best_gain, best_place = gain, place
    return best_gain, best_place
