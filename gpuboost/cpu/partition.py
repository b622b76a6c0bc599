"""Handing a node's rows to its children, with no branch on a row's side, which is unpredictable."""

import numpy as np

from gpuboost.backend import NODE, node_word
from gpuboost.cpu.compiling import helper, kernel, lean_helper
from gpuboost.cpu.jit import copy, fetch_add, prefetch
from gpuboost.cpu.shares import share_of_nodes
from gpuboost.model.arrays import HostArray

PIECE_ROWS = 4096
PREFETCH_ROWS = 48
# Prefetching pays only in a column too long for the cache, and for rows that lie far apart.
CACHED_ROWS = 2**18
FAR_APART = 12

# Where `start` and `stop` lie when the node table is seen as int64 words.
NODE_WORDS = NODE.itemsize // 8
START_WORD, STOP_WORD = node_word("start"), node_word("stop")


@helper
def goes_right(code: int, low: int, cut: int) -> bool:
    """Whether a bin is outside low..cut: below `low`, the difference wraps around."""
    return bool(np.uint8(code - low) > np.uint8(cut - low))


@helper
def has_set(node: np.void) -> bool:
    """Of a node that is split."""
    return bool(node["cut"] - node["low"] == 255)


@lean_helper
def is_in_set(code: int, rights: HostArray) -> bool:
    return bool(rights[code >> 3] >> (code & 7) & 1)


@lean_helper
def divide(
    by_column: HostArray, node: np.void, rows: HostArray, lefts: HostArray, rights: HostArray
) -> int:
    """Returns how many go right. `lefts` may be `rows` itself."""
    codes, low, cut = by_column[node["column"]], node["low"], node["cut"]
    n_left = n_right = np.uint64(0)
    is_set, members = has_set(node), node["rights"]
    is_sparse = len(codes) > max(CACHED_ROWS, FAR_APART * (node["stop"] - node["start"]))
    for i in range(len(rows)):
        if is_sparse:
            prefetch(codes, rows[np.uint64(min(i + PREFETCH_ROWS, len(rows) - 1))])
        row = rows[i]
        code = codes[row]
        right = np.uint64(is_in_set(code, members) if is_set else goes_right(code, low, cut))
        lefts[n_left] = rights[n_right] = row
        n_left, n_right = n_left + (np.uint64(1) - right), n_right + right
    return int(np.int64(n_right))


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
    lefts, rights = np.empty(PIECE_ROWS, np.uint32), np.empty(PIECE_ROWS, np.uint32)
    pieces = share_of_nodes(nodes, ids, worker, n_workers)
    for p in range(len(pieces)):
        node, piece = nodes[ids[pieces[p, 0]]], source[pieces[p, 1] : pieces[p, 2]]
        left = node["child"] * NODE_WORDS
        for first in range(0, len(piece), PIECE_ROWS):
            rows = piece[first : first + PIECE_ROWS]
            n_right = divide(by_column, node, rows, lefts, rights)
            n_left = len(rows) - n_right
            copy(lefts, n_left, target[fetch_add(node_words, left + STOP_WORD, n_left) :])
            stop = fetch_add(node_words, left + NODE_WORDS + START_WORD, -n_right)
            copy(rights, n_right, target[stop - n_right :])
