"""Kernels that send rows down trees. None branches on a row's side, which is unpredictable."""

import numpy as np

from gpuboost.arrays import HostArray
from gpuboost.backend import NODE, node_word
from gpuboost.cpu.jit import fetch_add, helper, kernel
from gpuboost.cpu.shares import share, share_of_nodes

# Rows that descend a tree together, a level at a time, so that their loads overlap.
TILE_ROWS = 128
PARTITION_ROWS = 4096
SWEEP_ROWS = 4096
SWEEP_DEPTH = 6

# Where `start` and `stop` lie when the node table is seen as int64 words.
NODE_WORDS = NODE.itemsize // 8
START_WORD, STOP_WORD = node_word("start"), node_word("stop")


@helper
def goes_right(code: int, low: int, cut: int) -> bool:
    """Whether a bin is outside low..cut: below `low`, the difference wraps around."""
    return bool(np.uint8(code - low) > np.uint8(cut - low))


@kernel
def partition(
    by_column: HostArray,
    source: HostArray,
    target: HostArray,
    nodes: HostArray,
    node_words: HostArray,
    ids: HostArray,
    worker: int,
    n_workers: int,
) -> None:
    """Left children fill up from their parent's start, and right ones down from its stop."""
    lefts, rights = np.empty(PARTITION_ROWS, np.uint32), np.empty(PARTITION_ROWS, np.uint32)
    is_split = np.empty(len(ids), np.bool_)
    for slot in range(len(ids)):
        is_split[slot] = nodes[ids[slot]]["gain"] > 0
    pieces = share_of_nodes(nodes, ids, is_split, worker, n_workers)
    for p in range(len(pieces)):
        node, piece = nodes[ids[pieces[p, 0]]], source[pieces[p, 1] : pieces[p, 2]]
        codes, low, cut, child = by_column[node["column"]], node["low"], node["cut"], node["child"]
        for first in range(0, len(piece), PARTITION_ROWS):
            rows = piece[first : first + PARTITION_ROWS]
            n_right = 0
            for i in range(len(rows)):
                row = rows[i]
                right = goes_right(codes[row], low, cut)
                lefts[np.uint64(i - n_right)] = rights[np.uint64(n_right)] = row
                n_right += right
            n_left = len(rows) - n_right

            out = target[fetch_add(node_words, child * NODE_WORDS + STOP_WORD, n_left) :]
            for i in range(n_left):
                out[i] = lefts[i]
            stop = fetch_add(node_words, (child + 1) * NODE_WORDS + START_WORD, -n_right)
            out = target[stop - n_right :]
            for i in range(n_right):
                out[i] = rights[i]


@helper
def sweep(
    by_column: HostArray, first: int, nodes: HostArray, root: int, depth: int, at: HostArray
) -> None:
    """Take the rows from `first` on down `depth` levels, by trying each split on all of them.

    That vectorises, and so beats following each row while a level has few nodes.
    """
    # Place p of a full tree has the children 2p and 2p + 1. A leaf stands in for its own.
    node_at = np.empty(2 << depth, np.uint32)
    node_at[1] = root
    places = np.ones(len(at), np.uint8)
    for place in range(1, 1 << depth):
        node = nodes[node_at[place]]
        node_at[2 * place] = node["child"]
        node_at[2 * place + 1] = node["child"] + (node["gain"] > 0)
        codes, low, cut = by_column[node["column"], first:], node["low"], node["cut"]
        here, left = np.uint8(place), np.uint8(2 * place)
        for i in range(len(places)):
            below = np.uint8(left + goes_right(codes[i], low, cut))
            places[i] = below if places[i] == here else places[i]
    for i in range(len(at)):
        at[i] = node_at[places[i]]


@kernel
def find_leaves(
    by_row: HostArray,
    by_column: HostArray,
    nodes: HostArray,
    depth: int,
    leaves: HostArray,
    worker: int,
    n_workers: int,
) -> None:
    begin, end = share(len(by_row), worker, n_workers)
    descending = np.empty(SWEEP_ROWS, np.uint32)
    for tree in range(len(leaves)):
        for first in range(begin, end, SWEEP_ROWS):
            tile = by_row[first : min(first + SWEEP_ROWS, end)]
            at = leaves[tree, first : first + len(tile)]
            sweep(by_column, first, nodes, tree, min(depth, SWEEP_DEPTH), at)
            n_descending = len(tile) if depth > SWEEP_DEPTH else 0
            for i in range(n_descending):
                descending[i] = i
            for _ in range(SWEEP_DEPTH, depth):
                n_before, n_descending = n_descending, 0
                for place in range(n_before):
                    i = descending[place]
                    node = nodes[at[i]]
                    right = goes_right(tile[i, node["column"]], node["low"], node["cut"])
                    descending[np.uint64(n_descending)] = i
                    n_descending += node["child"] != at[i]
                    at[i] = node["child"] + right


@kernel
def add_trees(
    matrix: HostArray,
    nodes: HostArray,
    values: HostArray,
    roots: HostArray,
    outputs: HostArray,
    slopes: HostArray,
    slope_columns: HostArray,
    scores: HostArray,
    worker: int,
    n_workers: int,
) -> None:
    begin, end = share(len(matrix), worker, n_workers)
    at = np.empty(TILE_ROWS, np.uint32)
    for first in range(begin, end, TILE_ROWS):
        tile = matrix[first : min(first + TILE_ROWS, end)]
        for tree in range(len(roots)):
            at[: len(tile)] = roots[tree]
            descending = True
            while descending:
                descending = False
                for i in range(len(tile)):
                    node = nodes[at[i]]
                    x = tile[i, node["column"]]
                    right = (x > node["threshold"]) | ((x != x) & (node["missing_right"] != 0))
                    at[i] = node["child"] + right
                    descending |= nodes[at[i]]["child"] != at[i]
            for v in range(values.shape[1]):
                out = scores[outputs[tree] + v, first:]
                for i in range(len(tile)):
                    out[i] += values[at[i], v]
                for j in range(slopes.shape[2]):
                    column = slope_columns[tree, j]
                    for i in range(len(tile)):
                        out[i] += slopes[at[i], v, j] * tile[i, column]
