"""From gradients and Hessians to roots that can be split, as in cuda/kernels/roots.cu."""

import math

import numpy as np

from gpuboost.cpu.compiling import helper, kernel, lean_helper, summing_helper
from gpuboost.cpu.jit import copy
from gpuboost.cpu.shares import share
from gpuboost.model.arrays import HostArray

# Keeps the scale of vanishing derivatives within float64.
LARGEST_SHIFT = 1000
ALL_BUT_SIGN = 2**63 - 1

# Rows that stay in the cache while each of their channels is written in turn.
TILE_ROWS = 512


@lean_helper
def largest_magnitude(values: HostArray) -> float:
    """By their bit patterns, which sort as magnitudes do, and vectorise better."""
    bits, found = values.view(np.int64), 0
    for i in range(len(bits)):
        found = max(found, bits[i] & ALL_BUT_SIGN)
    return float(np.int64(found).view(np.float64))


@kernel
def largest_magnitudes(
    g: HostArray, h: HostArray, largest: HostArray, worker: int, n_workers: int
) -> None:
    for k in range(worker, len(g), n_workers):
        largest[k, 0], largest[k, 1] = largest_magnitude(g[k]), largest_magnitude(h[k])


@helper
def scales_for(largest: HostArray, bits: tuple[int, int]) -> tuple[float, float]:
    """The powers of two that bring the largest g and h just within their bits."""
    g_shift = min(bits[0] - math.frexp(largest[0])[1], LARGEST_SHIFT)
    h_shift = min(bits[1] - math.frexp(largest[1])[1], LARGEST_SHIFT)
    return math.ldexp(1.0, g_shift), math.ldexp(1.0, h_shift)


@kernel
def to_fixed_point(
    g: HostArray,
    h: HostArray,
    largest: HostArray,
    bits: tuple[int, int],
    fixed: HostArray,
    worker: int,
    n_workers: int,
) -> None:
    n_sets, width, n_rows = g.shape
    begin, end = share(n_rows, worker, n_workers)
    for k in range(n_sets):
        g_scale, h_scale = scales_for(largest[k], bits)
        for first in range(begin, end, TILE_ROWS):
            last = min(first + TILE_ROWS, end)
            out = fixed[k, first:last]
            for channel in range(out.shape[1]):
                if channel < width:
                    part, scale, least = g[k, channel, first:last], g_scale, -ALL_BUT_SIGN
                else:
                    part, scale, least = h[k, channel - width, first:last], h_scale, 1
                for i in range(len(out)):
                    out[i, channel] = max(np.int64(np.rint(part[i] * scale)), least)


@summing_helper
def sum_powers(values: HostArray, stride: int, scale: float) -> tuple[float, float]:
    """Of every `stride`th, scaled: the sums of their magnitudes and of their squares."""
    total = squares = 0.0
    if stride == 1:  # which vectorises
        for i in range(len(values)):
            total, squares = total + abs(values[i] * scale), squares + (values[i] * scale) ** 2
    else:
        for i in range(0, len(values), stride):
            total, squares = total + abs(values[i] * scale), squares + (values[i] * scale) ** 2
    return total, squares


@kernel
def set_units(
    g: HostArray,
    h: HostArray,
    largest: HostArray,
    bits: tuple[int, int],
    survey: tuple[int, int],
    l2: HostArray,
    by_set: tuple[HostArray, HostArray, HostArray],
) -> None:
    (start, stride), (penalties, spreads, units) = survey, by_set
    for k in range(len(g)):
        g_scale, h_scale = scales_for(largest[k], bits)
        units[0, k], units[1, k] = h_scale / g_scale, h_scale / g_scale / g_scale
        slopes = squares = curvatures = 0.0
        for v in range(g.shape[1]):
            own = sum_powers(g[k, v, start:], stride, g_scale)
            slopes, squares = slopes + own[0], squares + own[1]
        for w in range(penalties.shape[1]):
            penalties[k, w] = l2[w % len(l2)] * h_scale
            curvatures += sum_powers(h[k, w, start:], stride, h_scale)[0]
        spreads[k, 0], spreads[k, 1] = squares, curvatures / penalties.shape[1]
        spreads[k, 2] = slopes


@kernel
def set_roots(
    nodes: HostArray,
    words: tuple[HostArray, HostArray],
    lists: HostArray,
    rows: HostArray,
    n_drawn: int,
    seed: HostArray,
) -> None:
    """`rows` is (trees, this worker's rows of each). Without `lists` of them, they are all.

    With no `n_drawn`, the roots get only the room for them.
    """
    for table in words:  # the records and their values
        for i in range(len(table)):
            table[i] = 0
    for tree in range(len(rows)):
        root, own = nodes[tree], rows[tree, : n_drawn and rows.shape[1]]
        root["tree"] = root["child"] = tree
        root["start"], root["stop"] = tree * rows.shape[1], tree * rows.shape[1] + len(own)
        root["lower"], root["upper"] = -np.inf, np.inf
        root["count"], root["cut"], root["key"] = n_drawn, 255, tree + seed[0]
        if len(lists):
            copy(lists[tree % len(lists)], len(own), own)
        else:
            for i in range(len(own)):
                own[i] = i
