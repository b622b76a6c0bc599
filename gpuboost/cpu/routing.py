"""Kernels that send blocks of rows along the `Routes` of trees."""

from typing import NamedTuple

import numpy as np

from gpuboost.cpu.codes import Tables, column_at
from gpuboost.cpu.columns import bin_tile
from gpuboost.cpu.compiling import inlined, kernel, leaf_helper, lean_helper
from gpuboost.cpu.forest import WIDE_LEAF, Forest
from gpuboost.cpu.jit import copy
from gpuboost.cpu.partition import is_in_set
from gpuboost.cpu.routes import (
    FIRST_MARK,
    FIRST_STEP,
    N_LANES,
    N_WALKS,
    STEP_PLACES,
    STEPPED_SPLITS,
    Routes,
)
from gpuboost.cpu.shares import share
from gpuboost.cpu.vectors import TABLE_BYTES, VECTOR_BYTES, find_places, mark_members
from gpuboost.model.arrays import HostArray

# Trees of one number for the same score are added so many at a time.
TOGETHER = 4

Forks = tuple[HostArray, HostArray, HostArray]  # as in `Routes`


class Block(NamedTuple):
    lanes: HostArray  # int8; a tree's marks lie before them
    places: HostArray  # (TOGETHER, rows)
    leaves: HostArray


@inlined
def new_block(routes: Routes) -> Block:
    n_marks, n_rows = min(STEPPED_SPLITS, routes.trees[-1, FIRST_MARK]), routes.block_rows
    room = np.empty((n_marks + max(1, routes.trees[-1, N_LANES])) * n_rows, np.int8)
    places, leaves = np.empty((TOGETHER, n_rows), np.uint8), np.empty(n_rows, np.uint32)
    return Block(room[n_marks * n_rows :], places, leaves)


@lean_helper
def fill_lanes(
    tables: Tables, places: HostArray, routes: Routes, rows: tuple[int, int], lanes: HostArray
) -> None:
    """From the columns at the `places`, or with none, from the first table's."""
    for number in range(routes.trees[-1, N_LANES]):
        column, low = routes.sources[number] // 2, routes.sources[number] % 2
        codes = column_at(tables, places[column] if len(places) else column)[rows[0] : rows[1]]
        lane, offset = lanes[number * routes.block_rows :], np.uint8(128 - low)
        for i in range(len(codes)):
            lane[i] = codes[i] + offset  # below the lowest code, a gap wraps around


@leaf_helper
def take_steps(steps: HostArray, lanes: HostArray, places: HostArray) -> None:
    for i in range(0, len(places), VECTOR_BYTES):
        find_places(places, i, lanes, i, steps)


@lean_helper
def place_rows(routes: Routes, tree: int, lanes: HostArray, places: HostArray) -> int:
    """Returns where the tree's places begin in `node_at`."""
    own, following = routes.trees[tree], routes.trees[tree + 1]
    for mark in range(following[FIRST_MARK] - own[FIRST_MARK]):
        node = routes.marked[own[FIRST_MARK] + mark]
        source, target = np.int64(routes.lane_of[node]), -(mark + 1) * routes.block_rows
        for i in range(0, len(places), TABLE_BYTES):
            mark_members(lanes, target + i, lanes, source + i, routes.sets[node])
    take_steps(routes.steps[own[FIRST_STEP] : following[FIRST_STEP]], lanes, places)
    return int(STEP_PLACES * own[FIRST_STEP])


@lean_helper
def follow(forks: Forks, lanes: HostArray, node: int, row: int) -> int:
    lane_of, cut_of, child_of = forks
    return child_of[node] + np.uint32(lanes[np.uint64(lane_of[node] + row)] > cut_of[node])  # type: ignore[no-any-return]


@leaf_helper
def walk_twice(forks: Forks, lanes: HostArray, leaves: HostArray) -> None:
    for i in range(len(leaves)):
        leaves[i] = follow(forks, lanes, follow(forks, lanes, leaves[i], i), i)


@leaf_helper
def walk(forks: Forks, sets: HostArray, lanes: HostArray, leaves: HostArray) -> None:
    """All rows take a level together, so that their loads overlap."""
    for i in range(len(leaves)):
        node = leaves[i]
        leaves[i] = follow(forks, lanes, node, i)
        if len(sets):
            leaves[i] += is_in_set(lanes[np.uint64(forks[0][node] + i)] + 128, sets[node])


@lean_helper
def descend(routes: Routes, tree: int, block: Block, leaves: HostArray) -> None:
    """Find the rows' `leaves`."""
    places, n_walks = block.places[0, : len(leaves)], routes.trees[tree, N_WALKS]
    node_at = routes.node_at[place_rows(routes, tree, block.lanes, places) :]
    for i in range(len(leaves)):
        leaves[i] = node_at[places[i]]
    forks = routes.lane_of, routes.cut_of, routes.child_of
    if not len(routes.sets):  # the leaves then stay in registers for two levels
        for _ in range(n_walks // 2):
            walk_twice(forks, block.lanes, leaves)
        n_walks %= 2
    for _ in range(n_walks):
        walk(forks, routes.sets, block.lanes, leaves)


@kernel
def find_leaves(
    tables: Tables,
    places: HostArray,
    routes: Routes,
    leaves: HostArray,
    worker: int,
    n_workers: int,
) -> None:
    (begin, end), block = share(leaves.shape[1], worker, n_workers), new_block(routes)
    for first in range(begin, end, routes.block_rows):
        n_rows = min(routes.block_rows, end - first)
        fill_lanes(tables, places, routes, (first, first + n_rows), block.lanes)
        for tree in range(len(leaves)):
            descend(routes, tree, block, leaves[tree, first : first + n_rows])


@lean_helper
def is_plain_run(forest: Forest, first: int) -> bool:
    """Whether `add_together` can take the trees from this one on."""
    is_plain = len(forest.value_at) > 0 and first + TOGETHER <= len(forest.outputs)
    for tree in range(first, first + TOGETHER * is_plain):
        is_plain &= (
            forest.outputs[tree] == forest.outputs[first] and not forest.routes.trees[tree, N_WALKS]
        )
    return is_plain


@lean_helper
def add_together(forest: Forest, tree: int, block: Block, out: HostArray) -> None:
    places, starts = block.places, block.leaves  # the leaves are not needed
    for k in range(TOGETHER):
        starts[k] = place_rows(forest.routes, tree + k, block.lanes, places[k, : len(out)])
    a, b = forest.value_at[starts[0] :], forest.value_at[starts[1] :]
    c, d = forest.value_at[starts[2] :], forest.value_at[starts[3] :]
    for i in range(len(out)):
        out[i] = out[i] + a[places[0, i]] + b[places[1, i]] + c[places[2, i]] + d[places[3, i]]


@lean_helper
def add_narrow(
    forest: Forest, tree: int, leaves: HostArray, tile: HostArray, scores: HostArray, first: int
) -> None:
    for v in range(forest.values.shape[1]):
        out = scores[forest.outputs[tree] + v, first:]
        for i in range(len(leaves)):
            out[i] += forest.values[leaves[i], v]
        for j in range(forest.slopes.shape[1]):
            column = forest.slope_columns[tree, j]
            for i in range(len(leaves)):
                out[i] += forest.slopes[leaves[i], j, v] * tile[i, column]


@lean_helper
def add_wide(
    forest: Forest, tree: int, leaves: HostArray, tile: HostArray, by_row: HostArray
) -> None:
    for i in range(len(leaves)):
        out, values = by_row[i, forest.outputs[tree] :], forest.values[leaves[i]]
        for v in range(len(values)):
            out[v] += values[v]
        for j in range(forest.slopes.shape[1]):
            slopes, x = forest.slopes[leaves[i], j], tile[i, forest.slope_columns[tree, j]]
            for v in range(len(slopes)):
                out[v] += slopes[v] * x


@kernel
def add_trees(
    matrix: HostArray,
    edges: HostArray,
    forest: Forest,
    scores: HostArray,
    worker: int,
    n_workers: int,
) -> None:
    """`edges` are the forest's, in the matrix's type."""
    (begin, end), routes = share(len(matrix), worker, n_workers), forest.routes
    block, size = new_block(routes), routes.block_rows
    is_wide = forest.values.shape[1] >= WIDE_LEAF
    by_column = np.empty((len(edges), size), np.uint8)
    by_row = np.empty((size, is_wide * len(scores)))
    # In the types that other kernels give the same helpers, which are then compiled once.
    tables, zero = (by_column, by_column, by_column), int(np.int64(0))
    for first in range(begin, end, size):
        tile = matrix[first : min(first + size, end)]
        n_rows, leaves = len(tile), block.leaves[: len(tile)]
        bin_tile(tile, (forest.columns, edges), by_column, zero)
        fill_lanes(tables, forest.columns[:0], routes, (zero, n_rows), block.lanes)
        for k in range(by_row.shape[1]):
            copy(scores[k, first:], n_rows, by_row[:, k])
        tree = zero
        while tree < len(forest.outputs):
            if is_plain_run(forest, tree):
                out = scores[forest.outputs[tree], first : first + n_rows]
                add_together(forest, tree, block, out)
                tree += TOGETHER
                continue
            descend(routes, tree, block, leaves)
            if is_wide:
                add_wide(forest, tree, leaves, tile, by_row)
            else:
                add_narrow(forest, tree, leaves, tile, scores, first)
            tree += 1
        for k in range(by_row.shape[1]):
            copy(by_row[:, k], n_rows, scores[k, first:])
