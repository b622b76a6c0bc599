"""Trees as steps that a block of rows takes together, with no branch on any row's side.

A *lane* is a column's codes in the block, as signed bytes in which a gap lies on the side that it
goes to. A row's *place* is a byte too. A step takes the rows at one place through a split and the
two below it, to four new places. Below a tree's first splits, rows walk from fork to fork.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuboost.cpu.compiling import kernel, lean_helper
from gpuboost.cpu.jit import copy
from gpuboost.cpu.partition import has_set
from gpuboost.cpu.vectors import VECTOR_BYTES
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import SET_BYTES

# A block's lanes should stay in the first-level cache. But a longer one is quicker to fill for one
# tree, and where rows walk, it shares the cost of fetching the forks.
BLOCK_ROWS, LONG_BLOCK_ROWS = 2 * VECTOR_BYTES, 17 * VECTOR_BYTES

# So many splits make at most 64 steps, whose places fit in a byte.
STEPPED_SPLITS, STEP_PLACES = 127, 4
NEVER, ALL_RIGHT = 127, -128  # a cut that no code is above, and a bound that none is below

# The fields of a step. Each of its three splits has a lane, and a bound below which codes go left.
LANES, BOUNDS, HERE, LAST_PLACE, STEP_FIELDS = 0, 3, 6, 7, 8
# Of a tree. The row after the last tree's has the totals, and the lanes that all of them need.
FIRST_STEP, FIRST_MARK, N_WALKS, N_LANES = range(4)


class Routes(NamedTuple):
    """Lanes are given by where they start in a block's codes."""

    sources: HostArray  # of each lane: twice its column, and one more if its gaps go right
    lane_of: HostArray  # these three are each node's fork. A leaf is its own child
    cut_of: HostArray
    child_of: HostArray
    sets: HostArray  # each node's `rights`; empty if none has a set
    steps: HostArray
    node_at: HostArray  # for each step's places
    marked: HostArray  # the steps' nodes with sets. Lanes before the first mark their members
    trees: HostArray
    block_rows: int


def new_routes(
    empty: Callable[..., HostArray], n_nodes: int, n_trees: int, n_columns: int, has_sets: bool
) -> Routes:
    n_steps = min(n_nodes // 4, n_trees * (STEPPED_SPLITS // 2)) + n_trees
    n_sets = has_sets * n_nodes
    return Routes(
        empty((2 * n_columns,), np.uint32),
        empty((n_nodes,), np.uint32),
        empty((n_nodes,), np.int8),
        empty((n_nodes,), np.uint32),
        empty((n_sets, SET_BYTES), np.uint8),
        empty((n_steps, STEP_FIELDS), np.int32),
        empty((n_steps * STEP_PLACES,), np.uint32),
        empty((n_sets,), np.uint32),
        empty((n_trees + 1, 4), np.int64),
        LONG_BLOCK_ROWS if n_trees == 1 or n_nodes > 4 * STEPPED_SPLITS * n_trees else BLOCK_ROWS,
    )


# What `plan_routes` notes of each node of a tree, in breadth-first order.
ID, DEPTH, LEFT, ROLE, PLACE, N_NOTES = range(6)
END, BELOW, TOP = range(3)  # of a step


@lean_helper
def list_nodes(
    nodes: HostArray, root: int, routes: Routes, numbers: HostArray, notes: HostArray
) -> int:
    """Returns how many the tree has, and makes their forks."""
    n_listed, place, totals = 1, 0, routes.trees[-1]
    notes[0, ID], notes[0, DEPTH] = root, 0
    while place < n_listed:
        own, place = notes[place], place + 1
        node_id, node, own[LEFT] = own[ID], nodes[own[ID]], 0
        routes.lane_of[node_id], routes.cut_of[node_id] = 0, NEVER
        routes.child_of[node_id], is_split = node["child"], node["child"] != node_id
        for i in range(SET_BYTES * (len(routes.sets) > 0)):
            routes.sets[node_id, i] = node["rights"][i] * (is_split and has_set(node))
        if not is_split:
            continue
        source = 2 * node["column"] + node["low"]
        if not numbers[source]:
            routes.sources[totals[N_LANES]] = source
            numbers[source] = totals[N_LANES] = totals[N_LANES] + 1
        routes.lane_of[node_id] = (numbers[source] - 1) * routes.block_rows
        routes.cut_of[node_id], own[LEFT] = np.int64(node["cut"]) - node["low"] - 128, n_listed
        for side in range(2):
            notes[n_listed, ID], notes[n_listed, DEPTH] = node["child"] + side, own[DEPTH] + 1
            n_listed += 1
    return n_listed


@lean_helper
def give_roles(notes: HostArray) -> int:
    """From the bottom up, so that steps are full. Returns how far rows may have to walk."""
    n_walks = 0
    for place in range(len(notes) - 1, -1, -1):
        own, left = notes[place], notes[place, LEFT]
        own[ROLE] = END
        if left > 2 * STEPPED_SPLITS:
            n_walks = notes[-1, DEPTH] - own[DEPTH]
        elif left:
            own[ROLE] = TOP if BELOW in (notes[left, ROLE], notes[left + 1, ROLE]) else BELOW
    notes[0, ROLE], notes[0, PLACE] = TOP, 0
    return n_walks


@lean_helper
def write_step(nodes: HostArray, notes: HostArray, top: int, routes: Routes, tree: int) -> None:
    """The next of a tree, whose counts so far are where the following tree's will begin."""
    start, end = routes.trees[tree], routes.trees[tree + 1]
    step, first = routes.steps[end[FIRST_STEP]], STEP_PLACES * (end[FIRST_STEP] - start[FIRST_STEP])
    step[HERE], step[LAST_PLACE] = notes[top, PLACE], first + STEP_PLACES - 1
    for k in range(3):
        split = notes[top, LEFT] + k - 1 if k and notes[top, LEFT] else top
        node_id, is_taken = notes[split, ID], not k or notes[split, ROLE] == BELOW
        step[LANES + k] = routes.lane_of[node_id]
        step[BOUNDS + k] = routes.cut_of[node_id] + 1 if is_taken else ALL_RIGHT
        if is_taken and notes[split, LEFT] and has_set(nodes[node_id]):
            routes.marked[end[FIRST_MARK]] = node_id
            end[FIRST_MARK] += 1
            step[LANES + k] = (start[FIRST_MARK] - end[FIRST_MARK]) * routes.block_rows
            step[BOUNDS + k] = 1
        for side in range(2 * (k > 0)):
            reached, place = notes[split, LEFT] + side if is_taken else split, 2 * k - 2 + side
            routes.node_at[STEP_PLACES * end[FIRST_STEP] + place] = notes[reached, ID]
            notes[reached, PLACE] = first + place  # the right one stays, if the split is not taken
    end[FIRST_STEP] += 1


@kernel
def plan_routes(nodes: HostArray, roots: HostArray, routes: Routes) -> None:
    """From records of `NODE`."""
    numbers = np.zeros(len(routes.sources), np.int64)  # of the sources' lanes, from one
    notes, trees = np.empty((len(nodes), N_NOTES), np.int64), routes.trees
    trees[0, FIRST_STEP] = trees[0, FIRST_MARK] = trees[-1, N_LANES] = 0
    for tree in range(len(roots)):
        n_listed = list_nodes(nodes, roots[tree], routes, numbers, notes)
        trees[tree, N_WALKS] = give_roles(notes[:n_listed])
        copy(trees[tree], N_WALKS, trees[tree + 1])
        for place in range(n_listed):
            if notes[place, ROLE] == TOP:
                write_step(nodes, notes, place, routes, tree)
