"""Each node's choice among its columns. cuda/kernels/splits.cu makes the same choice."""

import numpy as np

from gpuboost.arrays import HostArray
from gpuboost.backend import MOST_COUPLED
from gpuboost.cpu.cuts import best_scalar_cut, best_vector_cut, clear, list_occupied, sum_rows
from gpuboost.cpu.gains import leaf_value, toll
from gpuboost.cpu.jit import helper, kernel, lean_helper

# Slots that a thread takes at a time once there are many, so that threads write far apart.
MOST_SLOTS_PER_TURN = 64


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
def sum_bins(bins: HostArray, chosen: HostArray, sums: HostArray) -> None:
    for channel in range(len(sums)):
        total = 0
        for i in range(len(chosen)):
            total += bins[chosen[i], channel]
        sums[channel] = total


@lean_helper
def set_values(values: HostArray, sums: HostArray, penalties: HostArray, node: np.void) -> None:
    for v in range(len(values)):
        w = v % len(penalties)
        h = float(sums[len(values) + w]) + penalties[w]
        values[v] = leaf_value(float(sums[v]), h, node["lower"], node["upper"])


@lean_helper
def make_children(
    nodes: HostArray,
    values: HostArray,
    node: np.void,
    slot: int,
    sums: HostArray,
    penalties: HostArray,
    direction: int,
) -> None:
    first = np.int64(node["child"])
    for side in range(2):
        child = nodes[first + side]
        child["count"] = sums[side, -1]
        child["start"] = child["stop"] = node["stop"] if side else node["start"]
        child["lower"], child["upper"] = node["lower"], node["upper"]
        child["key"], child["tree"] = mix(node["key"], side), node["tree"]
        child["parent_slot"], child["child"], child["cut"] = slot, first + side, 255
        set_values(values[first + side], sums[side], penalties, node)
    if direction:
        # No leaf below one child may pass a leaf below the other.
        middle = (values[first, 0] + values[first + 1, 0]) / 2
        nodes[first + (direction < 0)]["upper"] = middle
        nodes[first + (direction > 0)]["lower"] = middle


@lean_helper
def subtract(parent: HostArray, sibling: HostArray, own: HostArray) -> None:
    for i in range(len(own)):
        own[i] = parent[i] - sibling[i]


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
def split_node(
    node: np.void,
    bins: HostArray,
    offsets: HostArray,
    by_column: HostArray,
    rows: HostArray,
    derivatives: HostArray,
    penalties: HostArray,
    noise: float,
    directions: HostArray,
    min_rows: int,
    n_wanted: int,
    sums: HostArray,
    room: tuple[HostArray, HostArray, HostArray, HostArray],
) -> None:
    """Write the best split into `node`, and its sides' sums into `sums`, whose last row has all.

    With `rows` to sum, `bins` is empty room for one column. With none, it is the histogram.
    """
    marks, all_occupied, running, matrix = room
    totals, n_columns = sums[2], len(directions)
    node_toll = toll(totals, len(matrix) - 1, penalties, node, matrix)
    best_score = -np.inf
    # The columns that were not drawn get their turn only if no other can split the node.
    for wants_drawn in (True, False):
        n_left_to_draw = n_wanted
        for column in range(n_columns):
            draw = mix(node["key"], 2 + column)
            drawn = is_drawn(draw, n_left_to_draw, n_columns - column)
            n_left_to_draw -= drawn
            if drawn != wants_drawn:
                continue
            if len(rows):
                origin = 0
                n = sum_rows(by_column[column], rows, derivatives, bins, marks, all_occupied)
            else:
                origin = offsets[column]
                n = list_occupied(bins, origin, offsets[column + 1], all_occupied)
            occupied, direction = all_occupied[:n], directions[column]
            has_missing = occupied[0] == origin

            gain, low, place = 0.0, 0, 0
            for first in range(1 + has_missing):  # missing values left, then right
                if len(totals) == 3:
                    found, at = best_scalar_cut(
                        bins, occupied[first:], totals, penalties[0], min_rows, node, direction
                    )
                else:
                    found, at = best_vector_cut(
                        bins, occupied[first:], totals, penalties, min_rows, running, matrix
                    )
                if found > gain:
                    gain, low, place = found, first, first + at

            score = gain + noise * bell(draw)
            if gain > node_toll and score > best_score:
                best_score = score
                sum_bins(bins, occupied[low : place + 1], sums[0])
                # Halfway to the next bin with rows, as far as can be from those on either side.
                last = np.int64(occupied[place])
                following = occupied[place + 1] if place + 1 < n else last + 1
                node["gain"], node["column"] = gain - node_toll, column
                node["cut"] = (last + following - 1) // 2 - origin
                # A gap first seen later goes with the larger side.
                node["low"] = low if has_missing else 2 * sums[0, -1] < totals[-1]
            if len(rows):
                clear(bins, occupied)
        if node["gain"] > 0 or n_wanted == n_columns:
            break
    subtract(totals, sums[0], sums[1])


@kernel
def split_nodes(
    histograms: HostArray,
    parent_histograms: HostArray,
    offsets: HostArray,
    by_column: HostArray,
    derivatives: HostArray,
    rows: HostArray,
    few_rows: int,
    nodes: HostArray,
    values: HostArray,
    ids: HostArray,
    penalties: HostArray,
    noises: HostArray,
    directions: HostArray,
    min_rows: int,
    columns_per_split: int,
    first_child: int,
    children: HostArray,
    worker: int,
    n_workers: int,
) -> None:
    (n_sides, n_built), n_channels, width = ids.shape, histograms.shape[2], values.shape[1]
    sums, one_column = np.zeros((3, n_channels), np.int64), np.zeros((256, n_channels), np.int64)
    own_derivatives = np.empty((few_rows, n_channels - 1), np.int64)
    room = (
        np.zeros(4, np.uint64),
        np.empty(257, np.uint32),
        np.empty((2, n_channels), np.int64),
        np.empty((width + 1, MOST_COUPLED)),
    )
    turn = min(MOST_SLOTS_PER_TURN, 1 + ids.size // (16 * n_workers))
    for slot in range(ids.size):
        if slot // turn % n_workers != worker:
            continue
        node_id, child = ids[slot // n_built, slot % n_built], first_child + 2 * slot
        node = nodes[node_id]
        children[0, slot], children[1, slot] = child, child + 1
        if n_sides == 2 and node["count"] < 2 * min_rows:
            continue
        own = node["tree"] % len(derivatives)
        if nodes[ids[-1, slot % n_built]]["count"] <= few_rows:
            bins, own_rows = one_column, rows[node["start"] : node["stop"]]
            gather(derivatives[own], own_rows, own_derivatives, sums[2])
        else:
            bins, own_rows = histograms[slot], rows[:0]
            if slot >= n_built:
                parent, sibling = parent_histograms[node["parent_slot"]], histograms[slot - n_built]
                subtract(parent.reshape(-1), sibling.reshape(-1), bins.reshape(-1))
            sum_bins(bins, room[1][: list_occupied(bins, 0, offsets[1], room[1])], sums[2])
        if n_sides == 1:  # any other node got its value from its parent
            set_values(values[node_id], sums[2], penalties[own], node)

        split_node(
            node,
            bins,
            offsets,
            by_column,
            own_rows,
            own_derivatives,
            penalties[own],
            noises[own],
            directions,
            min_rows,
            columns_per_split,
            sums,
            room,
        )
        if node["gain"] > 0:
            node["child"] = child
            direction = directions[node["column"]]
            make_children(nodes, values, node, slot, sums, penalties[own], direction)
            if sums[0, -1] >= sums[1, -1]:
                children[0, slot], children[1, slot] = child + 1, child
