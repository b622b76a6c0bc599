"""The split search. cuda/kernels/splits.cu does the same arithmetic in the same order."""

import numpy as np

from gpuboost.arrays import HostArray
from gpuboost.cpu.jit import helper, kernel


@helper
def mix(key: np.uint64, salt: int) -> np.uint64:
    """A hash, by the SplitMix64 finaliser."""
    x = key + np.uint64(salt + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@helper
def is_drawn(key: np.uint64, column: int, n_wanted: int, n_remaining: int) -> bool:
    """Selection sampling: taking each column with this chance takes exactly the number wanted."""
    draw = np.int64(mix(key, 2 + column) >> np.uint64(33))
    return bool((draw * n_remaining) >> 31 < n_wanted)


@helper
def leaf_value(g: float, h: float, lower: float, upper: float) -> float:
    return min(max(-g / h, lower), upper)


@helper
def free_gain(gl: float, hl: float, gr: float, hr: float) -> float:
    """gl²/hl + gr²/hr - g²/h, in a form that subtracts no large terms and divides once."""
    cross = gl * hr - gr * hl
    return cross * cross / (hl * hr * (hl + hr))


@helper
def bounded_gain(
    gl: float, hl: float, gr: float, hr: float, lower: float, upper: float, direction: int
) -> float:
    """The gain when values are held to a range, and the right one must lie in `direction`."""
    left, right = leaf_value(gl, hl, lower, upper), leaf_value(gr, hr, lower, upper)
    if left == right or direction * (right - left) < 0:
        return 0.0
    parent = leaf_value(gl + gr, hl + hr, lower, upper)
    left_gain = (parent - left) * (2 * gl + hl * (parent + left))
    return left_gain + (parent - right) * (2 * gr + hr * (parent + right))


@helper
def sum_bins(bins: HostArray, sums: HostArray) -> None:
    for channel in range(len(sums)):
        total = 0
        for b in range(len(bins)):
            total += bins[b, channel]
        sums[channel] = total


@helper
def best_cut(
    bins: HostArray,
    totals: HostArray,
    node: np.void,
    direction: int,
    min_rows: int,
    gains: HostArray,
) -> tuple[float, int]:
    """The gain and index of the best last bin to send left, along with all before it."""
    lower, upper, counts = node["lower"], node["upper"], len(totals) - 1
    is_free = direction == 0 and lower == -np.inf and upper == np.inf
    for b in range(len(bins)):
        gains[b] = 0.0
    for v in range(counts // 2):
        g_total, h_total = totals[2 * v], totals[2 * v + 1]
        g = h = 0
        for b in range(len(bins)):
            g, h = g + bins[b, 2 * v], h + bins[b, 2 * v + 1]
            gl, hl, gr, hr = float(g), float(h), float(g_total - g), float(h_total - h)
            if is_free:
                gains[b] += free_gain(gl, hl, gr, hr)
            else:
                gains[b] += bounded_gain(gl, hl, gr, hr, lower, upper, direction)

    best_gain, best_bin, n_left, most_left = 0.0, 0, 0, totals[counts] - min_rows
    for b in range(len(bins)):
        n_left += bins[b, counts]
        if gains[b] > best_gain and min_rows <= n_left <= most_left:
            best_gain, best_bin = gains[b], b
    return best_gain, best_bin


@helper
def search(
    histogram: HostArray,
    offsets: HostArray,
    totals: HostArray,
    node: np.void,
    directions: HostArray,
    min_rows: int,
    n_wanted: int,
    gains: HostArray,
) -> None:
    """Write the best split into `node`. The first of equal gains wins."""
    for column in range(len(directions)):
        if not is_drawn(node["key"], column, n_wanted, len(directions) - column):
            continue
        n_wanted -= 1
        bins = histogram[offsets[column] : offsets[column + 1]]
        for low in range(2 if bins[0, -1] else 1):  # missing values left, then right
            gain, cut = best_cut(bins[low:], totals, node, directions[column], min_rows, gains)
            if gain > node["gain"]:
                node["gain"], node["column"] = gain, column
                node["low"], node["cut"] = low, low + cut


@helper
def make_children(
    nodes: HostArray,
    values: HostArray,
    node: np.void,
    slot: int,
    left: HostArray,
    totals: HostArray,
    direction: int,
) -> None:
    first, lower, upper = np.int64(node["child"]), node["lower"], node["upper"]
    for side in range(2):
        child = nodes[first + side]
        child["count"] = totals[-1] - left[-1] if side else left[-1]
        child["start"] = child["stop"] = node["stop"] if side else node["start"]
        child["lower"], child["upper"] = lower, upper
        child["key"], child["tree"] = mix(node["key"], side), node["tree"]
        child["parent_slot"], child["child"], child["cut"] = slot, first + side, 255
    for v in range(values.shape[1]):
        g, h = left[2 * v], left[2 * v + 1]
        values[first, v] = leaf_value(float(g), float(h), lower, upper)
        g, h = totals[2 * v] - g, totals[2 * v + 1] - h
        values[first + 1, v] = leaf_value(float(g), float(h), lower, upper)
    if direction:
        # No leaf below one child may pass a leaf below the other.
        middle = (values[first, 0] + values[first + 1, 0]) / 2
        nodes[first + (direction < 0)]["upper"] = middle
        nodes[first + (direction > 0)]["lower"] = middle


@kernel
def split_nodes(
    histograms: HostArray,
    parent_histograms: HostArray,
    offsets: HostArray,
    nodes: HostArray,
    values: HostArray,
    ids: HostArray,
    directions: HostArray,
    min_rows: int,
    columns_per_split: int,
    first_child: int,
    children: HostArray,
    worker: int,
    n_workers: int,
) -> None:
    n_sides, n_built = ids.shape
    totals = np.empty(histograms.shape[2], np.int64)
    left = np.empty(histograms.shape[2], np.int64)
    gains = np.empty(256, np.float64)
    for slot in range(worker, ids.size, n_workers):
        node_id = ids[slot // n_built, slot % n_built]
        node, histogram, child = nodes[node_id], histograms[slot], first_child + 2 * slot
        children[0, slot], children[1, slot] = child, child + 1
        if n_sides == 2 and node["count"] < 2 * min_rows:
            continue
        if slot >= n_built:
            own = histogram.reshape(-1)
            parent = parent_histograms[node["parent_slot"]].reshape(-1)
            sibling = histograms[slot - n_built].reshape(-1)
            for i in range(len(own)):
                own[i] = parent[i] - sibling[i]
        sum_bins(histogram[: offsets[1]], totals)
        if n_sides == 1:  # any other node got its value from its parent
            for v in range(values.shape[1]):
                values[node_id, v] = -float(totals[2 * v]) / float(totals[2 * v + 1])

        search(histogram, offsets, totals, node, directions, min_rows, columns_per_split, gains)
        if node["gain"] == 0:
            continue
        bins = histogram[offsets[node["column"]] :]
        sum_bins(bins[node["low"] : node["cut"] + 1], left)
        node["child"] = child
        make_children(nodes, values, node, slot, left, totals, directions[node["column"]])
        right_is_larger = 2 * left[-1] < totals[-1]
        if not right_is_larger:
            children[0, slot], children[1, slot] = child + 1, child
        if not bins[0, -1]:  # a gap first seen later goes with the larger side
            node["low"] = right_is_larger
