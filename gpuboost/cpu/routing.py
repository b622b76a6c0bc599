"""Kernels that send rows down trees. None branches on a row's side, which is unpredictable."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir

from gpuboost.cpu.codes import Tables, column_at
from gpuboost.cpu.columns import bin_tile
from gpuboost.cpu.compiling import inlined, kernel, lean_helper
from gpuboost.cpu.forest import Forest, Routes
from gpuboost.cpu.jit import copy, intrinsic_of, repeat
from gpuboost.cpu.partition import goes_right, has_set, is_in_set
from gpuboost.cpu.shares import share
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import SET_BYTES

TILE_ROWS = 8192
# Sweeping beats walking up to a level of this many nodes, and from one vector of rows on.
MOST_PLACES = 128
FEWEST_SWEPT_ROWS = 32

# A set is tried on a vector of codes at once, which Numba's loops cannot be made to do.
VECTOR_BYTES = 32  # as many as a set has
_BYTE, _LANE = ir.IntType(8), ir.IntType(32)
_VECTOR = ir.VectorType(_BYTE, VECTOR_BYTES)

Buffers = tuple[HostArray, HostArray, HostArray]


def _look_up(builder: Any, table: Any, indices: Any) -> Any:
    """`table[indices]`, in the form that LLVM turns into byte shuffles."""
    found = _VECTOR(ir.Undefined)
    for lane in map(_LANE, range(VECTOR_BYTES)):
        byte = builder.extract_element(table, builder.extract_element(indices, lane))
        found = builder.insert_element(found, byte, lane)
    return found


@intrinsic_of
def move_vector(_typing: Any, codes: Any, rights: Any, here: Any, new: Any, places: Any) -> Any:
    """Where the first `places` are `here` and the set `rights` has their `codes`, write `new`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def start_of(i: int) -> Any:
            array = context.make_array(signature.args[i])(context, builder, arguments[i])
            return builder.bitcast(array.data, _VECTOR.as_pointer())

        codes, rights, places = (builder.load(start_of(i), align=1) for i in (0, 1, 4))
        here, new = (repeat(builder, _VECTOR, byte) for byte in arguments[2:4])
        found = _look_up(builder, rights, builder.lshr(codes, _VECTOR(3)))
        bits = builder.and_(found, builder.shl(_VECTOR(1), builder.and_(codes, _VECTOR(7))))
        is_member = builder.icmp_unsigned("!=", bits, _VECTOR(0))
        moves = builder.and_(is_member, builder.icmp_unsigned("==", places, here))
        builder.store(builder.select(moves, new, places), start_of(4), align=1)

    return numba.void(codes, rights, numba.uint8, numba.uint8, places), generate


@inlined
def routing_buffers(n_rows: int) -> Buffers:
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
    by_column: HostArray, first: int, routes: Routes, node_at: HostArray, places: HostArray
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
            node = routes.nodes[node_id]
            if node["child"] == node_id:
                continue
            if n_places == MOST_PLACES or len(places) < FEWEST_SWEPT_ROWS:
                return False
            # The left child takes over its parent's place, and the right one gets a new one.
            node_at[place], node_at[n_places] = node["child"], node["child"] + 1
            codes, low, cut = by_column[node["column"], first:], node["low"], node["cut"]
            here, new = np.uint8(place), np.uint8(n_places)
            if has_set(node):
                move_members(codes, routes.sets[node_id], here, new, places)
            else:
                for i in range(len(places)):
                    moves = (places[i] == here) & goes_right(codes[i], low, cut)
                    places[i] = new if moves else places[i]
            n_places, is_done = n_places + 1, False
    return True


@lean_helper
def descend(
    by_column: HostArray, first: int, routes: Routes, root: int, at: HostArray, buffers: Buffers
) -> None:
    """Write the leaves of the rows from `first` on into `at`."""
    (nodes, sets), (node_at, places, descending) = routes, buffers
    node_at[0] = root
    is_done = sweep(by_column, first, routes, node_at, places[: len(at)])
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
    tables: Tables,
    places: HostArray,
    nodes: HostArray,
    has_sets: bool,
    leaves: HostArray,
    worker: int,
    n_workers: int,
) -> None:
    """Of the columns at the `places`, or with none, of the first table's."""
    begin, end = share(leaves.shape[1], worker, n_workers)
    n_rows = min(TILE_ROWS, end - begin)
    buffers, gathered = routing_buffers(n_rows), np.empty((len(places), n_rows), np.uint8)
    routes = Routes(nodes, np.empty((has_sets * len(nodes), SET_BYTES), np.uint8))
    for i in range(len(routes.sets)):
        copy(nodes[i]["rights"], SET_BYTES, routes.sets[i])
    for first in range(begin, end, TILE_ROWS):
        n_rows = min(TILE_ROWS, end - first)
        for j in range(len(places)):
            copy(column_at(tables, places[j])[first:], n_rows, gathered[j])
        codes, start = (gathered, 0) if len(places) else (tables[0], first)
        for tree in range(len(leaves)):
            descend(codes, start, routes, tree, leaves[tree, first : first + n_rows], buffers)


@kernel
def add_trees(
    matrix: HostArray, forest: Forest, scores: HostArray, worker: int, n_workers: int
) -> None:
    begin, end = share(len(matrix), worker, n_workers)
    n_rows = min(forest.tile_rows, end - begin)
    buffers, leaves = routing_buffers(n_rows), np.empty(n_rows, np.uint32)
    by_column = np.empty((len(forest.columns), n_rows), np.uint8)
    for first in range(begin, end, forest.tile_rows):
        tile = matrix[first : min(first + n_rows, end)]
        bin_tile(tile, (forest.columns, forest.edges), by_column, 0)
        at = leaves[: len(tile)]
        for tree in range(len(forest.roots)):
            descend(by_column, 0, forest.routes, forest.roots[tree], at, buffers)
            for v in range(forest.values.shape[1]):
                out = scores[forest.outputs[tree] + v, first:]
                for i in range(len(at)):
                    out[i] += forest.values[at[i], v]
                for j in range(forest.slopes.shape[2]):
                    column = forest.slope_columns[tree, j]
                    for i in range(len(at)):
                        out[i] += forest.slopes[at[i], v, j] * tile[i, column]
