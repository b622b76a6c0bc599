"""The most that any cut of a column can gain, found in float32 for eight bins at a time.

A node then searches exactly only the one or two columns that may be its best. Every rounding is
allowed for, so this never changes which split is made.
"""

import math
from typing import NamedTuple

from gpuboost.cpu.compiling import lean_helper
from gpuboost.cpu.histograms import RUN_ROWS, count_bits
from gpuboost.cpu.lanes import (
    LANES,
    larger,
    largest_lane,
    load_lanes,
    magnitude,
    minus,
    over,
    plus,
    times,
    zero_if_positive,
)
from gpuboost.model.arrays import HostArray

# With fewer bins, the exact search is as quick. More rows would not be counted exactly.
FEWEST_BINS, MOST_ROWS = 12, 2**22

# A sum of gradients has 62 bits and a sign, of which the upper word is read.
G_SHIFT, H_BITS = 32, 30
ROUNDING = 2.0**-21  # a few of float32's
MARGIN = 1.0001


class Rough(NamedTuple):
    """A node whose outputs share a Hessian, in the units of the rough sums."""

    h_shift: int
    h_total: int
    penalty: float
    n_rows: int
    min_rows: int
    gain_unit: float


@lean_helper
def roughen(totals: HostArray, penalty: float, min_rows: int, pulls: HostArray) -> Rough:
    """`pulls` gets each output's mean, and how far off its excess can be."""
    h, count = totals[-2], totals[-1]
    shift = max(0, math.frexp(float(h))[1] - H_BITS)
    unit = float(1 << shift)
    span = (h + 2 * penalty) / unit
    for v in range(len(pulls)):
        g = totals[v] / 2.0**G_SHIFT
        pulls[v, 0], pulls[v, 1] = g / span, 2 + 2 * abs(g / span) + ROUNDING * abs(g)
    gain_unit = MARGIN * span * 4.0**G_SHIFT / unit
    return Rough(shift, h >> shift, penalty / unit, count, min_rows, gain_unit)


@lean_helper
def most_cut_gain(
    histogram: HostArray,
    start: int,
    stop: int,
    skips_gaps: bool,
    rough: Rough,
    pulls: HostArray,
    width: int,
) -> float:
    """For the bins from `start` to `stop`. With a constant `width`, the inner loop unrolls.

    A cut gains Σ(g - mean * h)² * span / (h * (span - h)), for the sums g and h on its left.
    """
    n_bins, bits = histogram.shape[1], count_bits(histogram, width + 1)
    shift, count_mask, counts = rough.h_shift + bits, RUN_ROWS if bits else -1, n_bins * (not bits)
    h_gaps = (histogram[width, start] >> shift) * skips_gaps
    middle = (histogram[-1, start] & count_mask) * skips_gaps + rough.n_rows / 2
    reach = rough.n_rows / 2 - rough.min_rows  # of a cut's count, from the middle
    left_penalty, right_penalty = rough.penalty - skips_gaps, rough.penalty - 2
    most = times(0.0, 0.0)
    for first in range(start, stop, LANES):
        at = min(first, stop - LANES)  # the last lanes may overlap those before
        hs = width * n_bins + at
        left = plus(load_lanes(histogram, hs, shift, -1, h_gaps), left_penalty)
        right = minus(right_penalty, load_lanes(histogram, hs, shift, -1, h_gaps + rough.h_total))
        squares = times(-0.0, 0.0)
        for v in range(width):
            g_gaps = (histogram[v, start] >> G_SHIFT) * skips_gaps
            g = load_lanes(histogram, v * n_bins + at, G_SHIFT, -1, g_gaps)
            excess = plus(magnitude(minus(g, times(left, pulls[v, 0]))), pulls[v, 1])
            squares = plus(squares, times(excess, excess))
        gains = over(squares, larger(times(left, right), 0.0))
        off_middle = magnitude(minus(load_lanes(histogram, hs + counts, 0, count_mask, 0), middle))
        most = larger(zero_if_positive(gains, minus(off_middle, reach)), most)
    return float(largest_lane(most)) * rough.gain_unit


@lean_helper
def most_column_gain(
    histogram: HostArray, start: int, stop: int, rough: Rough, pulls: HostArray
) -> float:
    if len(pulls) == 1 and not histogram[-1, start]:  # the usual case, for the compiler to simplify
        return most_cut_gain(histogram, start, stop, False, rough, pulls, 1)
    most = 0.0
    for way in range(1 + (histogram[-1, start] > 0)):  # missing values left, then right
        most = max(most, most_cut_gain(histogram, start, stop, way > 0, rough, pulls, len(pulls)))
    return most
