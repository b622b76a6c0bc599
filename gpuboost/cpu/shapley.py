"""Exact interventional Shapley values of trees, for many rows and a whole background at once.

A row *fails* a player at a leaf if one of the path's splits on that player sends it the other way.
A mix of x and a background row b reaches the leaf if it takes from x the players that b fails, and
from b those that x fails. So the leaf's Shapley values depend only on these two sets. The sets of
the background are counted once, and the values are worked out once for each set of the rows.

A path's players get *slots* in the order in which they come up, and a set is a mask of slots.
"""

from math import comb
from typing import Any, NamedTuple

import numba
import numpy as np

from gpuboost.cpu.compiling import kernel, leaf_helper, lean_helper
from gpuboost.cpu.jit import add_eight, intrinsic_of
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import Trees

MOST_SLOTS = 64

# A leaf's values are kept in a direct-mapped cache of at most so many places, and so many numbers.
CACHE_BITS, CACHED_CELLS = 11, 2**20
NONE, ONE = np.uint64(0), np.uint64(1)

# Python sees a Ctrl-C only between kernels.
TREES_PER_CALL = 64

# [a, c]: what each of a players gets if they must all be in, and c others must all be out.
_SHARES = np.array(
    [[a and 1 / (a * comb(a + c, c)) for c in range(MOST_SLOTS + 1)] for a in range(MOST_SLOTS + 1)]
)
_BITS = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(np.float64)


class _Sets(NamedTuple):
    """Those that the background rows fail at one leaf."""

    masks: HostArray
    weights: HostArray  # (1 + M, sets): of their rows, and then times each slope column
    chosen: HostArray  # scratch, as is the rest
    places: HostArray
    slot_values: HostArray


def add_tree_values(
    trees: Trees,
    depth: int,
    players: HostArray,
    columns: HostArray,
    weights: HostArray,
    values: HostArray,
) -> None:
    """Add to `values` (players, K, rows). No path may have over `MOST_SLOTS` players.

    `columns` is float64 (columns, rows), with first the background's rows, which have `weights`.
    `players` has the player of each column.
    """
    width, n_slopes = trees.slopes.shape[1:]
    n_slots = max(1, min(depth + n_slopes, len(values), MOST_SLOTS))
    n_lanes = max(8, -(-n_slots * width // 8) * 8)
    bits = min(n_slots, CACHE_BITS, (1 | CACHED_CELLS // (n_lanes * (1 + n_slopes))).bit_length())
    sets = _Sets(
        np.empty(len(weights), np.uint64),
        np.empty((1 + n_slopes, len(weights))),
        np.empty(len(weights), np.int64),
        np.zeros(2**bits, np.int64),
        np.empty(MOST_SLOTS),
    )
    cache = np.empty(2**bits, np.uint64), np.empty((2**bits, 1 + n_slopes, n_lanes))
    fails, sums = (
        np.empty((depth + 1, columns.shape[1]), np.uint64),
        np.zeros(values[0, 0].size * n_lanes),
    )
    # Numba would compile anew for another layout, and for arrays that are read-only.
    arrays = trees.nodes, trees.sets, trees.values, trees.slopes
    nodes, level_sets, *leaves = (np.require(own, requirements=["C", "W"]) for own in arrays)
    splits = nodes, level_sets, nodes["has_set"].cumsum() - 1, players
    by_tree = np.column_stack([trees.roots, trees.outputs, trees.slope_columns]).astype(np.int64)
    scratch = fails, sums, sets, cache
    for first in range(0, len(by_tree), TREES_PER_CALL):
        own = by_tree[first : first + TREES_PER_CALL]
        visit_trees(own, splits, (*leaves,), columns, weights, (_SHARES, _BITS), scratch, values)


@kernel
def visit_trees(
    by_tree: HostArray,
    splits: tuple[HostArray, HostArray, HostArray, HostArray],
    leaves: tuple[HostArray, ...],
    columns: HostArray,
    weights: HostArray,
    tables: tuple[HostArray, HostArray],
    scratch: tuple[HostArray, HostArray, _Sets, tuple[HostArray, HostArray]],
    values: HostArray,
) -> None:
    """Depth first. A row's `sums` are by slot, and go to a slot's player when its subtree ends."""
    nodes, level_sets, set_places, players = splits
    fails, sums, sets, cache = scratch
    width, n_slopes = leaves[1].shape[1:]
    owners, slope_bits = np.empty(MOST_SLOTS + 1, np.int64), np.empty(n_slopes, np.uint64)
    waiting, slots_above = np.empty(len(fails), np.int64), np.empty(len(fails), np.int64)
    for tree in by_tree:
        n_slots, sloped = 0, tree[2:]
        for m in range(n_slopes):
            slot = _slot_of(players[sloped[m]], owners, n_slots)
            slope_bits[m], n_slots = ONE << np.uint64(slot), max(n_slots, slot + 1)
        top, waiting[0], slots_above[0] = 0, tree[0], n_slots
        _clear(fails[0])
        while top >= 0:
            place = waiting[top]
            node = nodes[place]
            if node["child"] != place:
                slot = _slot_of(players[node["column"]], owners, n_slots)
                bit, n_slots = ONE << np.uint64(slot), max(n_slots, slot + 1)
                x, right, left = columns[node["column"]], fails[top], fails[top + 1]
                if node["has_set"]:
                    _split_on_set(
                        x, node["threshold"], level_sets[set_places[place]], bit, left, right
                    )
                else:
                    _split(x, node["threshold"], node["missing_right"] > 0, bit, left, right)
                waiting[top], waiting[top + 1] = node["child"] + 1, node["child"]
                slots_above[top] = slots_above[top + 1] = n_slots
                top += 1
                continue
            n_sets = _count_sets(fails[top], weights, columns, sloped, sets)
            leaf = leaves[0][place], leaves[1][place], slope_bits, n_slots, n_sets
            _add_leaf(leaf, fails[top, len(weights) :], columns, sloped, sets, tables, cache, sums)
            top -= 1
            while n_slots > (slots_above[top] if top >= 0 else 0):
                n_slots -= 1
                for k in range(width):
                    own = values[owners[n_slots], tree[1] + k]
                    _move(sums[n_slots * width + k :], cache[1].shape[2], own)


@lean_helper
def _slot_of(player: int, owners: HostArray, n_slots: int) -> int:
    """The next free one, if it has none yet."""
    slot, owners[n_slots] = 0, player
    while owners[slot] != player:
        slot += 1
    return slot


@lean_helper
def _clear(array: HostArray) -> None:
    for i in range(len(array)):
        array[i] = 0


@lean_helper
def _move(sums: HostArray, stride: int, values: HostArray) -> None:
    for i in range(len(values)):
        values[i] += sums[np.uint64(i * stride)]
        sums[np.uint64(i * stride)] = 0.0


@leaf_helper
def _split(
    x: HostArray,
    threshold: float,
    gaps_right: bool,
    bit: np.uint64,
    left: HostArray,
    right: HostArray,
) -> None:
    """`right` comes with the parent's masks."""
    for i in range(len(x)):
        failed = bit if (x[i] > threshold) | (gaps_right & (x[i] != x[i])) else NONE
        parent = right[i]
        left[i], right[i] = parent | failed, parent | (failed ^ bit)


@leaf_helper
def _split_on_set(
    x: HostArray,
    threshold: float,
    members: HostArray,
    bit: np.uint64,
    left: HostArray,
    right: HostArray,
) -> None:
    for i in range(len(x)):
        code = min(max(np.ceil(x[i] - threshold), 0.0), 254.0) + 1 if x[i] == x[i] else 0.0
        place = np.uint64(np.int64(code))
        failed = bit * (members[place >> np.uint64(3)] >> (place & np.uint64(7)) & ONE)
        parent = right[i]
        left[i], right[i] = parent | failed, parent | (failed ^ bit)


@lean_helper
def _place(mask: np.uint64, last: np.uint64) -> np.uint64:
    """In a cache. Short masks get a place each."""
    return (mask ^ (mask >> np.uint64(CACHE_BITS)) * np.uint64(0x9E5)) & last


@leaf_helper
def _count_sets(
    fails: HostArray, weights: HostArray, columns: HostArray, sloped: HostArray, sets: _Sets
) -> int:
    """Sets that share a place may be listed twice, which changes no sum."""
    n_sets, last = 0, np.uint64(len(sets.places) - 1)
    for b in range(len(weights)):
        place = _place(fails[b], last)
        j = sets.places[place]
        if j >= n_sets or sets.masks[j] != fails[b]:
            j = sets.places[place] = n_sets
            sets.masks[j] = fails[b]
            for m in range(len(sets.weights)):
                sets.weights[m, j] = 0.0
            n_sets += 1
        sets.weights[0, j] += weights[b]
        for m in range(len(sloped)):
            sets.weights[1 + m, j] += weights[b] * columns[sloped[m], b]
    return n_sets


Leaf = tuple[HostArray, HostArray, HostArray, int, int]  # values, slopes, their bits, slots, sets


@leaf_helper
def _add_leaf(
    leaf: Leaf,
    fails: HostArray,
    columns: HostArray,
    sloped: HostArray,
    sets: _Sets,
    tables: tuple[HostArray, HostArray],
    cache: tuple[HostArray, HostArray],
    sums: HostArray,
) -> None:
    (tags, entries), n_slots = cache, leaf[3]
    n_used, (_, n_parts, n_lanes) = n_slots * len(leaf[0]), entries.shape
    n_places, n_before = (
        min(len(tags), 1 << min(n_slots, CACHE_BITS)),
        columns.shape[1] - len(fails),
    )
    last = np.uint64(n_places - 1)
    for empty in range(n_places):  # a mask that belongs in another place
        tags[empty] = empty ^ 1
    for i in range(len(fails)):
        place = np.int64(_place(fails[i], last))
        if tags[np.uint64(place)] != fails[i]:
            tags[place] = fails[i]
            _fill(entries[place], fails[i], leaf, sets, tables)
        row, entry = i * n_lanes, place * n_parts * n_lanes
        add_eight(sums, row, 1.0, entries, entry)
        if n_used > 8 or n_parts > 1:
            for lane in range(8, n_used, 8):
                add_eight(sums, row + lane, 1.0, entries, entry + lane)
            for m in range(1, n_parts):
                z = columns[sloped[m - 1], n_before + i]
                for lane in range(0, n_used, 8):
                    add_eight(sums, row + lane, z, entries, entry + m * n_lanes + lane)


@leaf_helper
def _fill(
    entry: HostArray, mask: np.uint64, leaf: Leaf, sets: _Sets, tables: tuple[HostArray, HostArray]
) -> None:
    """The slots' values for rows that fail `mask`, and then their slopes on each slope column.

    A slope times a column is two games: x's value if that player is in, and b's if it is out.
    """
    values, slopes, slope_bits, n_slots, n_sets = leaf
    for part in range(len(entry)):
        _clear(entry[part])
    n_chosen = 0
    for j in range(n_sets):  # no mix reaches the leaf if both rows fail one player
        sets.chosen[n_chosen] = j
        n_chosen += sets.masks[j] & mask == NONE
    if not n_chosen:
        return
    sizes = n_slots, n_chosen
    _add_game(entry[0], values, mask, NONE, sets.weights[0], sizes, sets, tables)
    for m in range(len(slope_bits)):
        own, bit = slopes[:, m], slope_bits[m]
        _add_game(entry[1 + m], own, mask, bit, sets.weights[0], sizes, sets, tables)
        _add_game(entry[0], own, mask | bit, NONE, sets.weights[1 + m], sizes, sets, tables)


@lean_helper
def _add_game(
    lanes: HostArray,
    prizes: HostArray,
    out: np.uint64,
    also_in: np.uint64,
    weights: HostArray,
    sizes: tuple[int, int],
    sets: _Sets,
    tables: tuple[HostArray, HostArray],
) -> None:
    """Of winning the prizes if the players `out` are out, and those of a background set are in."""
    (n_slots, n_chosen), (shares, bits), gains = sizes, tables, sets.slot_values
    n_out, loss = count_ones(out), 0.0
    _clear(gains[: n_slots + 7 & -8])
    for j in sets.chosen[:n_chosen]:
        needed = sets.masks[j] | also_in
        n_in, weight = count_ones(needed), weights[j] * (needed & out == NONE)
        loss += weight * shares[n_out, n_in]
        for slot in range(0, n_slots, 8):
            byte = np.int64(needed >> np.uint64(slot) & np.uint64(255))
            add_eight(gains, slot, weight * shares[n_in, n_out], bits, 8 * byte)
    for slot in range(n_slots):
        value = gains[slot] - loss * (out >> np.uint64(slot) & ONE)
        for k in range(len(prizes)):
            lanes[slot * len(prizes) + k] += value * prizes[k]


@intrinsic_of
def count_ones(_typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.uint64), generate
