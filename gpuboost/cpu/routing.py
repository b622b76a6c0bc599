"""Kernels that send rows down trees. None branches on a row's side, which is unpredictable."""

import numpy as np

from gpuboost.cpu.columns import bin_tile
from gpuboost.cpu.forest import Forest
from gpuboost.cpu.jit import inlined, kernel, lean_helper
from gpuboost.cpu.members import VECTOR_BYTES, move_vector
from gpuboost.cpu.partition import goes_right, has_set, is_in_set
from gpuboost.cpu.shares import share
from gpuboost.model.arrays import HostArray

TILE_ROWS = 8192
# Sweeping beats walking up to a level of this many nodes, and from one vector of rows on.
MOST_PLACES = 128
FEWEST_SWEPT_ROWS = 32


@inlined
def routing_room(n_rows: int) -> tuple[HostArray, HostArray, HostArray]:
    return np.empty(MOST_PLACES, np.uint32), np.empty(n_rows, np.uint8), np.empty(n_rows, np.uint32)


@lean_helper
def move_members(
    codes: HostArray, rights: HostArray, here: np.uint8, new: np.uint8, places: HostArray
) -> None:
    """Rows at the place `here` go to `new` if their codes are in a set."""
    n_whole = len(places) - len(places) % VECTOR_BYTES
    for first in range(0, n_whole, VECTOR_BYTES):
        move_vector(codes[first:], rights, here, new, places[first:])
    for i in range(n_whole, len(places)):
        if places[i] == here and is_in_set(codes[i], rights):
            places[i] = new


@lean_helper
def sweep(
    by_column: HostArray,
    first: int,
    nodes: HostArray,
    sets: HostArray,
    node_at: HostArray,
    places: HostArray,
) -> bool:
    """Try each of a tree's first splits on all rows, which vectorises. True if none is left.

    The root is `node_at[0]`, and row `first + i` ends at `node_at[places[i]]`.
    """
    for i in range(len(places)):
        places[i] = 0
    n_places, is_done = 1, False
    while not is_done:  # a level at a time
        is_done = True
        for place in range(n_places):
            node_id = node_at[place]
            node = nodes[node_id]
            if node["child"] == node_id:
                continue
            if n_places == MOST_PLACES or len(places) < FEWEST_SWEPT_ROWS:
                return False
            # The left child takes over its parent's place, and the right one gets a new one.
            node_at[place], node_at[n_places] = node["child"], node["child"] + 1
            codes, low, cut = by_column[node["column"], first:], node["low"], node["cut"]
            here, new = np.uint8(place), np.uint8(n_places)
            if has_set(node):
                move_members(codes, sets[node_id], here, new, places)
            else:
                for i in range(len(places)):
                    moves = (places[i] == here) & goes_right(codes[i], low, cut)
                    places[i] = new if moves else places[i]
            n_places, is_done = n_places + 1, False
    return True


@lean_helper
def descend(
    by_column: HostArray,
    first: int,
    nodes: HostArray,
    sets: HostArray,
    root: int,
    at: HostArray,
    room: tuple[HostArray, HostArray, HostArray],
) -> None:
    """Write the leaves of the rows from `first` on into `at`.

    `sets` has the nodes' `rights`, and may be empty if none has a set.
    """
    node_at, places, descending = room
    node_at[0] = root
    is_done = sweep(by_column, first, nodes, sets, node_at, places[: len(at)])
    for i in range(len(at)):
        at[i] = node_at[places[i]]
    # Further down, rows take each step together, so that their loads overlap.
    n_descending = 0 if is_done else len(at)
    for i in range(n_descending):
        descending[i] = i
    while n_descending:
        n_before, n_descending = n_descending, 0
        for place in range(n_before):
            i = descending[place]
            node, was_at = nodes[at[i]], at[i]
            code = by_column[node["column"], np.uint64(first + i)]
            is_right = goes_right(code, node["low"], node["cut"])
            if len(sets):
                is_right |= is_in_set(code, sets[was_at])
            at[i] = node["child"] + is_right
            descending[np.uint64(n_descending)] = i
            n_descending += node["child"] != was_at


@kernel
def find_leaves(
    by_column: HostArray,
    nodes: HostArray,
    sets: HostArray,
    leaves: HostArray,
    worker: int,
    n_workers: int,
) -> None:
    begin, end = share(leaves.shape[1], worker, n_workers)
    room = routing_room(TILE_ROWS)
    for first in range(begin, end, TILE_ROWS):
        for tree in range(len(leaves)):
            at = leaves[tree, first : min(first + TILE_ROWS, end)]
            descend(by_column, first, nodes, sets, tree, at, room)


@kernel
def add_trees(
    matrix: HostArray, forest: Forest, scores: HostArray, worker: int, n_workers: int
) -> None:
    begin, end = share(len(matrix), worker, n_workers)
    n_rows = min(forest.tile_rows, end - begin)
    room, leaves = routing_room(n_rows), np.empty(n_rows, np.uint32)
    by_column = np.empty((len(forest.columns), n_rows), np.uint8)
    for first in range(begin, end, forest.tile_rows):
        tile = matrix[first : min(first + n_rows, end)]
        bin_tile(tile, forest.columns, forest.edges, by_column, 0)
        at = leaves[: len(tile)]
        for tree in range(len(forest.roots)):
            descend(by_column, 0, forest.nodes, forest.sets, forest.roots[tree], at, room)
            for v in range(forest.values.shape[1]):
                out = scores[forest.outputs[tree] + v, first:]
                for i in range(len(at)):
                    out[i] += forest.values[at[i], v]
                for j in range(forest.slopes.shape[2]):
                    column = forest.slope_columns[tree, j]
                    for i in range(len(at)):
                        out[i] += forest.slopes[at[i], v, j] * tile[i, column]
