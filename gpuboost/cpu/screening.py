"""The passes over all rows around a tree's screened levels, as in cuda/kernels/screening.cu."""

import math

import numpy as np

from gpuboost.backend import LEAST_SAMPLE_SHARE, node_word
from gpuboost.cpu.compiling import helper, kernel
from gpuboost.cpu.gains import leaf_value
from gpuboost.cpu.jit import add_lanes, fetch_add
from gpuboost.cpu.partition import NODE_WORDS, STOP_WORD
from gpuboost.cpu.roots import scales_for
from gpuboost.cpu.shares import share
from gpuboost.model.arrays import HostArray

COUNT_WORD = node_word("count")
TILE_ROWS = 2048

# Neighbouring rows are often in one leaf, and would wait for each other's additions.
COPIES = 4

# g, h, their `largest`, and their `bits`, as in `TreeInputs`.
Scaled = tuple[HostArray, HostArray, HostArray, tuple[int, int]]


@helper
def rounded_up(value: float) -> float:
    """To a few bits, so that it does not depend on the order in which its sums were taken."""
    fraction, exponent = math.frexp(value)
    return math.ldexp(np.floor(fraction * 64 + 1.37) / 64, exponent)


@helper
def chance_factors(spread: HostArray, n_surveyed: int, most_share: float) -> tuple[float, float]:
    """On a row's abs(g) and h, in fixed point."""
    squares, curvature, slope = max(spread[0], 1.0), max(spread[1], 1.0), max(spread[2], 1.0)
    least, most = LEAST_SAMPLE_SHARE * n_surveyed, most_share * n_surveyed
    third = min(max(0.75 * slope * slope / squares, least), most) / 3
    return rounded_up(2 * third / slope), rounded_up(third / curvature)


@helper
def lot(number: int) -> float:
    """A hash, from 0 up to 1."""
    x = np.uint32(np.uint32(number) * np.uint32(0x9E3779B1))
    x = np.uint32(np.uint32(x ^ x >> np.uint32(15)) * np.uint32(0x85EBCA6B))
    return float(np.int32(x >> np.uint32(1)) * 2.0**-31)


@kernel
def draw_sample(
    scaled: Scaled,
    survey: tuple[HostArray, int, float],
    always: HostArray,
    seed: HostArray,
    first_row: int,
    growth: tuple[HostArray, HostArray, HostArray],
    worker: int,
    n_workers: int,
) -> None:
    (g, h, largest, bits), (derivatives, node_words, rows) = scaled, growth
    is_drawn, drawn = np.empty(TILE_ROWS, np.uint8), np.empty(TILE_ROWS, np.uint32)
    begin, end = share(g.shape[2], worker, n_workers)
    for tree in range(len(g)):
        g_scale, h_scale = scales_for(largest[tree], bits)
        of_g, of_h = chance_factors(survey[0][tree], survey[1], survey[2])
        for first in range(begin, end, TILE_ROWS):
            gs, hs = g[tree, 0, first : min(first + TILE_ROWS, end)], h[tree, 0, first:]
            salt, n_drawn = seed[0] + tree * 0x632BE5AB + first_row + first, np.uint64(0)
            for i in range(len(gs)):
                is_drawn[i] = lot(salt + i) < abs(gs[i] * g_scale) * of_g + hs[i] * h_scale * of_h
            sure = always[first : first + len(gs)]  # which may be empty
            for i in range(len(sure)):
                is_drawn[i] |= sure[i]
            for i in range(len(gs)):
                drawn[n_drawn] = i
                n_drawn += is_drawn[i]
            fetch_add(node_words, tree * NODE_WORDS + COUNT_WORD, n_drawn)
            listed = rows[fetch_add(node_words, tree * NODE_WORDS + STOP_WORD, n_drawn) :]
            fixed = derivatives[tree, first:]
            for place in range(n_drawn):
                i = drawn[place]
                own_g, own_h, listed[place] = gs[i] * g_scale, hs[i] * h_scale, first + i
                chance = abs(own_g) * of_g + own_h * of_h + (sure[i] if len(sure) else 0)
                weight = 1 / min(chance, 1.0)
                fixed[i, 0], fixed[i, 1] = np.rint(own_g * weight), max(np.rint(own_h * weight), 1)


@kernel
def sum_leaves(
    scaled: Scaled, leaves: HostArray, sums: HostArray, worker: int, n_workers: int
) -> None:
    """Adds to `sums` of (records, 3)."""
    (g, h, largest, bits), own = scaled, np.zeros((len(sums), COPIES, 4), np.int64)
    begin, end = share(g.shape[2], worker, n_workers)
    for tree in range(len(g)):
        g_scale, h_scale = scales_for(largest[tree], bits)
        gs, hs, at = g[tree, 0, begin:end], h[tree, 0, begin:], leaves[tree, begin:]
        for i in range(len(gs)):
            own_g, own_h = np.int64(np.rint(gs[i] * g_scale)), np.int64(np.rint(hs[i] * h_scale))
            place = 4 * (COPIES * at[i] + (i & COPIES - 1))
            add_lanes(own, place, (own_g, max(own_h, 1)))
            own.flat[np.uint64(place + 2)] += 1
    for record in range(len(sums)):
        for channel in range(3):
            total = 0
            for copy in range(COPIES):
                total += own[record, copy, channel]
            if total:
                fetch_add(sums, 3 * record + channel, total)


@kernel
def settle(
    nodes: HostArray, values: HostArray, penalties: HostArray, units: HostArray, sums: HostArray
) -> None:
    for record in range(len(sums) - 1, -1, -1):  # children come after their parent
        node, own = nodes[record], sums[record]
        if node["gain"] > 0:
            for channel in range(3):
                own[channel] = sums[node["child"], channel] + sums[node["child"] + 1, channel]
        if own[2]:
            h, node["count"] = float(own[1]) + penalties[node["tree"], 0], own[2]
            value = leaf_value(float(own[0]), h, node["lower"], node["upper"])
            values[record, 0] = value * units[0, node["tree"]]


@kernel
def list_by_leaf(leaves: HostArray, n_rows: int, places: HostArray, rows: HostArray) -> None:
    """Each record's rows go into `rows`, from its place on."""
    for tree in range(len(leaves)):
        for row in range(n_rows):
            leaf = leaves[tree, row]
            rows[np.uint64(places[leaf])] = row
            places[leaf] += 1
