"""Each node's choice among its columns. cuda/kernels/splits.cuh makes the same choice."""

from typing import NamedTuple

import numpy as np

from gpuboost.backend import MOST_COUPLED, Growth, as_nodes
from gpuboost.cpu import bounds
from gpuboost.cpu.codes import Codes
from gpuboost.cpu.compiling import helper, inlined, kernel, lean_helper
from gpuboost.cpu.cuts import (
    BARRED,
    OTHERS,
    Scratch,
    best_scalar_cut,
    best_vector_cut,
    list_bins,
    sum_rows,
)
from gpuboost.cpu.gains import leaf_value, penalty_of
from gpuboost.cpu.histograms import sum_at
from gpuboost.cpu.paths import NO_MARKS, Paths, extend_paths, may_split
from gpuboost.cpu.sets import count_levels, mark_set, most_gain, new_ranking, rank_levels
from gpuboost.model.arrays import HostArray


class Search(NamedTuple):
    """What the search of every node reads and writes, from `Growth` and its rule."""

    codes: Codes
    derivatives: HostArray
    nodes: HostArray
    values: HostArray
    paths: Paths
    penalties: HostArray
    spreads: HostArray
    units: HostArray
    is_nominal: HostArray
    directions: HostArray
    min_rows: int
    columns_per_split: int
    noise: float
    level_penalty: float
    root_share: float


def search_of(growth: Growth, codes: Codes) -> Search:
    rule, tables = growth.rule, (growth.derivatives, as_nodes(growth.nodes), growth.values)
    by_set = growth.penalties, growth.spreads, growth.units
    n_columns, is_nominal = growth.bins.n_columns, growth.bins.is_nominal
    is_nominal = np.zeros(n_columns, bool) if is_nominal is None else is_nominal
    directions = np.zeros(n_columns, np.int8) if rule.directions is None else rule.directions
    limits = directions, rule.min_samples_leaf, rule.columns_per_split
    shares = map(float, (rule.noise, rule.level_penalty, rule.root_share))
    marks, collected = (NO_MARKS if own is None else own for own in (rule.marks, growth.paths))
    paths = Paths(marks, rule.most_marks, collected)
    return Search(codes, *tables, paths, *by_set, is_nominal, *limits, *shares)


@inlined
def new_scratch(search: Search, few_rows: int, columns: HostArray) -> Scratch:
    """For a thread that searches those `columns`."""
    turns = np.full(len(search.directions), OTHERS, np.int8)
    for i in range(len(columns)):
        turns[columns[i]] = 0
    n_channels = search.derivatives.shape[2] + 1
    return Scratch(
        np.zeros((4, n_channels), np.int64),
        np.zeros((2, n_channels), np.int64),
        np.zeros((256, n_channels), np.int64),
        np.zeros((256, n_channels), np.int64),
        np.zeros(256, np.int64),
        np.zeros(4, np.uint64),
        np.zeros((few_rows, n_channels - 1), np.int64),
        np.empty((search.values.shape[1] + 1, MOST_COUPLED)),
        new_ranking(n_channels),
        np.empty(len(search.directions)),
        turns,
        np.empty((search.values.shape[1], 2), np.float32),
    )


@helper
def mix(key: np.uint64, salt: int) -> np.uint64:
    """A hash, by the SplitMix64 finaliser."""
    x = key + np.uint64(salt + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@helper
def is_drawn(draw: np.uint64, n_wanted: int, n_remaining: int) -> bool:
    """Selection sampling: taking each column with this chance takes exactly the number wanted."""
    return bool((np.int64(draw >> np.uint64(33)) * n_remaining) >> 31 < n_wanted)


@helper
def bell(draw: np.uint64) -> float:
    """Roughly a standard normal, from the bits that `is_drawn` leaves."""
    bits = np.int64(draw)
    return float((bits & 2047) + (bits >> 11 & 2047) + (bits >> 22 & 2047)) / 1024 - 3


@lean_helper
def value_of(search: Search, sums: HostArray, v: int, node: np.void) -> float:
    """As a ratio of the fixed-point sums, within the range of `node`."""
    penalties = search.penalties[node["tree"] % len(search.penalties)]
    w = v % len(penalties)
    h = float(sums[search.values.shape[1] + w]) + penalties[w]
    return leaf_value(float(sums[v]), h, node["lower"], node["upper"])


@lean_helper
def set_values(search: Search, node_id: int, sums: HostArray, bounding: np.void) -> None:
    unit = search.units[0, bounding["tree"] % len(search.penalties)]
    for v in range(search.values.shape[1]):
        search.values[node_id, v] = value_of(search, sums, v, bounding) * unit


@lean_helper
def make_children(search: Search, node_id: int, first: int, slot: int, sums: HostArray) -> None:
    nodes, node = search.nodes, search.nodes[node_id]
    node["child"] = first
    extend_paths(search.paths, node_id, node_id == node["tree"], node["column"], first)
    for side in range(2):
        child = nodes[first + side]
        child["count"] = sums[side, -1]
        child["start"] = child["stop"] = node["stop"] if side else node["start"]
        child["lower"], child["upper"] = node["lower"], node["upper"]
        child["key"], child["tree"] = mix(node["key"], side), node["tree"]
        child["parent_slot"], child["child"], child["cut"] = slot, first + side, 255
        set_values(search, first + side, sums[side], node)
    direction = search.directions[node["column"]]
    if direction:
        # No leaf below one child may pass a leaf below the other.
        middle = (value_of(search, sums[0], 0, node) + value_of(search, sums[1], 0, node)) / 2
        nodes[first + (direction < 0)]["upper"] = middle
        nodes[first + (direction > 0)]["lower"] = middle


@lean_helper
def subtract(parent: HostArray, sibling: HostArray, own: HostArray, start: int, stop: int) -> None:
    """In a range of bins."""
    for channel in range(len(own)):
        whole = parent[channel, start:]
        part = sibling[channel, start:]
        rest = own[channel, start:stop]
        if own.ctypes.data == parent.ctypes.data:  # the other loop vectorises only if they differ
            for i in range(len(rest)):
                rest[i] -= part[i]
        else:
            for i in range(len(rest)):
                rest[i] = whole[i] - part[i]


@lean_helper
def gather(derivatives: HostArray, rows: HostArray, own: HostArray, totals: HostArray) -> None:
    for channel in range(derivatives.shape[1]):
        total = 0
        for i in range(len(rows)):
            own[i, channel] = derivatives[rows[i], channel]
            total += own[i, channel]
        totals[channel] = total
    totals[-1] = len(rows)


@lean_helper
def first_own(turns: HostArray) -> int:
    column = 0
    while turns[column] == OTHERS:
        column += 1
    return column


@lean_helper
def rate_columns(
    search: Search,
    node_id: int,
    histogram: HostArray,
    is_small: bool,
    min_rows: int,
    chance: float,
    scratch: Scratch,
) -> int:
    """Draw the node's columns and fill in their `hopes`. Returns the likeliest to be best."""
    offsets, totals, n_columns = search.codes.offsets, scratch.sums[2], len(search.directions)
    node, has_marks = search.nodes[node_id], len(search.paths.marks) > 0
    shares_hessian = len(totals) == len(scratch.matrix) + 1
    is_bounded = shares_hessian and not is_small and totals[-1] < bounds.MOST_ROWS
    rough = bounds.roughen(
        totals, search.penalties[node["tree"] % len(search.penalties), 0], min_rows, scratch.pulls
    )
    favourite, highest, n_left_to_draw = 0, -np.inf, search.columns_per_split
    for column in range(n_columns):
        draw, start, stop = mix(node["key"], 2 + column), offsets[column], offsets[column + 1]
        drawn = is_drawn(draw, n_left_to_draw, n_columns - column)
        n_left_to_draw, scratch.hopes[column] = n_left_to_draw - drawn, np.inf
        if scratch.turns[column] == OTHERS:
            continue
        if has_marks and not may_split(search.paths, node_id, node_id == node["tree"], column):
            scratch.turns[column] = BARRED
            continue
        scratch.turns[column] = not drawn
        if (
            not (drawn and is_bounded)
            or search.is_nominal[column]
            or stop - start < bounds.FEWEST_BINS
        ):
            continue
        most = bounds.most_column_gain(histogram, start, stop, rough, scratch.pulls)
        hope = scratch.hopes[column] = most + search.noise * chance * bell(draw)
        if hope > highest:
            favourite, highest = column, hope
    return favourite


@lean_helper
def split_node(
    search: Search, node_id: int, histogram: HostArray, rows: HostArray, scratch: Scratch
) -> tuple[int, float]:
    """Write the best split, if any, into the node, and its sides' sums into `scratch.sums`.

    The node is read from `rows` if they are given, and otherwise from its histogram. Returns the
    turn in which the split was found, and its score.
    """
    node, offsets, n_columns = search.nodes[node_id], search.codes.offsets, len(search.directions)
    own = node["tree"] % len(search.derivatives)
    penalties, min_rows = search.penalties[own], search.min_rows
    left, totals, found_left = scratch.sums[0], scratch.sums[2], scratch.sums[3]
    if len(rows):
        gather(search.derivatives[own], rows, scratch.own_derivatives, totals)
    else:
        last_bin = offsets[first_own(scratch.turns) + 1] - 1
        for channel in range(len(totals)):
            totals[channel] = sum_at(histogram, channel, last_bin, len(totals) - 1)
    if node_id == node["tree"]:  # any node but a root got its value from its parent
        set_values(search, node_id, totals, node)
        min_rows = max(min_rows, int(search.root_share * totals[-1]))
    width = len(scratch.matrix) - 1
    node_penalty = penalty_of(totals, width, penalties, node, scratch.matrix)

    best_score, chance = -np.inf, search.spreads[own, 0] / max(search.spreads[own, 1], 1.0)
    favourite = rate_columns(search, node_id, histogram, len(rows) > 0, min_rows, chance, scratch)
    # The columns that were not drawn get their turn only if no other can split the node.
    for turn in range(2):
        for visit in range(-1, n_columns):  # the favourite sets a bar that most others cannot reach
            column = visit if visit >= 0 else favourite
            if (
                visit == favourite
                or scratch.turns[column] != turn
                or scratch.hopes[column] < best_score
            ):
                continue
            draw, listed_codes = mix(node["key"], 2 + column), scratch.listed_codes
            if len(rows):
                n_listed = sum_rows(search.codes.by_row, column, rows, scratch)
            else:
                n_listed = list_bins(histogram, offsets[column], offsets[column + 1], scratch)
            bins, has_missing = scratch.listed[:n_listed], listed_codes[0] == 0

            is_nominal, level_penalty = search.is_nominal[column], 0.0
            if is_nominal:
                n_cuts = max(count_levels(bins) - 1, 1)
                level_penalty = search.level_penalty * n_cuts * chance / width
            bonus = search.noise * chance * bell(draw) - level_penalty
            needed = best_score - bonus - 1e-12 * (abs(best_score) + abs(bonus))
            gain, low, place = max(needed, node_penalty + level_penalty, 0.0), 0, -1
            if is_nominal:
                if most_gain(bins, totals, width, penalties) <= gain:
                    continue
                # The outputs take turns to give the order, by chance.
                v = int(np.int64(draw >> np.uint64(33))) % width
                rank_levels(bins, totals, v, width + v % len(penalties), scratch.ranking)
                bins, has_missing = scratch.ranking.bins[:n_listed], False
            for first in range(1 + has_missing):  # missing values left, then right
                if len(totals) == 3:
                    limits = min_rows, node, search.directions[column]
                    gain, at = best_scalar_cut(
                        bins[first:], totals, penalties[0], *limits, gain, found_left
                    )
                else:
                    gain, at = best_vector_cut(bins[first:], penalties, min_rows, gain, scratch)
                if at >= 0:
                    low, place = first, first + at
            if place < 0 or gain + bonus < best_score:
                continue
            if gain + bonus == best_score and column > node["column"]:
                continue

            best_score = gain + bonus
            for channel in range(len(left)):
                left[channel] = found_left[channel]
            node["gain"], node["column"] = gain - node_penalty, column
            # A gap or a level that is first seen later goes with the larger side.
            others_right = 2 * left[-1] < totals[-1]
            for i in range(len(node["rights"])):
                node["rights"][i] = 255 * (is_nominal and others_right)
            if is_nominal:
                node["low"], node["cut"] = 0, 255
                mark_set(scratch.ranking, len(bins), place, listed_codes, node["rights"])
            else:
                node["low"] = low if has_missing else others_right
                # Halfway to the next bin with rows, as far as can be from those on either side.
                following = (
                    listed_codes[place + 1] - 1 if place + 1 < n_listed else listed_codes[place]
                )
                node["cut"] = (listed_codes[place] + following) // 2
        if node["gain"] > 0 or search.columns_per_split == n_columns:
            break
    for channel in range(len(left)):
        scratch.sums[1, channel] = totals[channel] - left[channel]
    return (turn if node["gain"] > 0 else OTHERS), best_score


@kernel
def split_nodes(
    search: Search,
    histograms: HostArray,
    parent_histograms: HostArray,
    ids: HostArray,
    first_child: int,
    children: HostArray,
    worker: int,
    n_workers: int,
) -> None:
    scratch = new_scratch(search, 0, np.arange(len(search.directions)))
    n_built = ids.shape[1]
    no_rows = ids[0, :0]
    offsets = search.codes.offsets
    for slot in range(worker, ids.size, n_workers):
        node_id, child = int(np.int64(ids.flat[slot])), first_child + 2 * slot
        node = search.nodes[node_id]
        children[0, slot], children[1, slot] = child, child + 1
        if len(ids) == 2 and node["count"] < 2 * search.min_rows:
            continue
        if slot >= n_built:
            parent = parent_histograms[node["parent_slot"]]
            subtract(parent, histograms[slot - n_built], histograms[slot], offsets[0], offsets[-1])
        split_node(search, node_id, histograms[slot], no_rows, scratch)
        if node["gain"] > 0:
            make_children(search, node_id, child, slot, scratch.sums)
            if scratch.sums[0, -1] >= scratch.sums[1, -1]:
                children[0, slot], children[1, slot] = child + 1, child
