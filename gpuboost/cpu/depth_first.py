"""The steps of a level, taken depth first within one kernel, once nodes are too small to share.

A subtree's rows and histograms then stay in a core's cache, and Python has no part in it. Threads
either take whole subtrees, or are a crew that divides the columns. Each of a crew has its own
copy of the nodes and of their rows, so that only each one's best split passes between cores.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.cpu.compiling import inlined, kernel, lean_helper
from gpuboost.cpu.crew import new_board, own_entry, publish, run_job, wait_for
from gpuboost.cpu.cuts import Scratch
from gpuboost.cpu.histograms import RUN_ROWS, Portion, fill_histogram, new_portion
from gpuboost.cpu.jit import copy, fetch_add
from gpuboost.cpu.partition import NODE_WORDS, divide
from gpuboost.cpu.paths import Paths
from gpuboost.cpu.splits import Search, make_children, new_scratch, split_node, subtract
from gpuboost.model.arrays import HostArray

NEXT_TASK, NEXT_RECORD = 0, 1

# The words of a post, in which one of a crew tells its best split. The sides' sums follow the node.
NUMBER, TURN, SCORE, COLUMN, RECORD = range(5)
SUMS, LINE_WORDS = RECORD + NODE_WORDS, 16

NO_BOARD, NO_POSTS = new_board(), np.empty((0, 0, 0), np.int64)


class Subtrees(NamedTuple):
    rows: HostArray
    spare_rows: HostArray
    ids: HostArray  # as in `Level`
    parent_histograms: HostArray
    n_levels: int
    few_rows: int  # a node with no more is searched with no histogram
    n_slots: int
    counters: HostArray  # threads take the columns of `ids`, and records for new nodes, from these


class Crew(NamedTuple):
    board: HostArray
    posts: HostArray  # (2, threads, words): none can be more than one post ahead of another
    rank: int
    size: int


@lean_helper
def meet(crew: Crew, number: int) -> bool:
    """Wait until all have made their post of that number. False if one has failed."""
    posts = crew.posts[number % 2]
    publish(posts[crew.rank], NUMBER, number)
    are_here = True
    for rank in range(crew.size):
        are_here &= wait_for(crew.board, posts[rank], NUMBER, number)
    return are_here


@lean_helper
def agree(
    crew: Crew, number: int, record: HostArray, found: tuple[int, float, int], sums: HostArray
) -> bool:
    """Give a node's `record` and `sums` the split that one thread would have found."""
    posts = crew.posts[number % 2]
    own, scores = posts[crew.rank], posts.view(np.float64)[:, SCORE]
    own[TURN], scores[crew.rank], own[COLUMN] = found
    copy(record, NODE_WORDS, own[RECORD:])
    for side in range(2):
        copy(sums[side], sums.shape[1], own[SUMS + side * sums.shape[1] :])
    if not meet(crew, number):
        return False
    best = 0
    for rank in range(1, crew.size):
        rival, held = posts[rank], posts[best]
        if (rival[TURN], -scores[rank], rival[COLUMN]) < (held[TURN], -scores[best], held[COLUMN]):
            best = rank
    copy(posts[best, RECORD:], NODE_WORDS, record)
    for side in range(2):
        copy(posts[best, SUMS + side * sums.shape[1] :], sums.shape[1], sums[side])
    return True


@lean_helper
def subtract_columns(
    offsets: HostArray, columns: HostArray, parent: HostArray, sibling: HostArray, own: HostArray
) -> None:
    first = 0
    for i in range(len(columns)):  # in runs of neighbours
        if i + 1 == len(columns) or columns[i + 1] != columns[i] + 1:
            start, stop = offsets[columns[first]], offsets[columns[i] + 1]
            subtract(parent, sibling, own, start, stop)
            first = i + 1


@inlined
def walk(
    search: Search, trees: Subtrees, crew: Crew, room: tuple[HostArray, HostArray, Portion, Scratch]
) -> None:
    """Each entry of the stack is a pair of siblings, their level, and their parent's slot.

    The larger sibling's histogram takes the place of the parent's, and the smaller's the next slot.
    """
    (histograms, stack, portion, scratch), nodes, codes = room, search.nodes, search.codes
    ids, rows, words, n_posts = trees.ids, trees.rows, nodes.view(np.int64), 1
    while True:
        task = fetch_add(trees.counters, NEXT_TASK, 1)
        if task >= ids.shape[1]:
            return
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = ids[0, task], ids[-1, task], 0, 0
        height = 1
        while height:
            height -= 1
            smaller, larger, level, slot = stack[height]
            built = nodes[smaller]
            if nodes[larger]["count"] > trees.few_rows:
                fixed = search.derivatives[built["tree"] % len(search.derivatives)]
                own = histograms[slot + (smaller != larger)]  # a root is its own sibling
                fill_histogram(codes, fixed, rows[built["start"] : built["stop"]], own, portion)
                if smaller != larger:
                    parent = (
                        histograms[slot] if level else trees.parent_histograms[built["parent_slot"]]
                    )
                    subtract_columns(codes.offsets, portion.columns, parent, own, histograms[slot])

            for side in range(1 + (smaller != larger)):
                node_id = smaller if side else larger
                node = nodes[node_id]
                if node["count"] < 2 * search.min_rows and smaller != larger:
                    continue
                own_rows = rows[node["start"] : node["stop"]]
                listed = own_rows if len(own_rows) <= trees.few_rows else own_rows[:0]
                turn, score = split_node(search, node_id, histograms[slot + side], listed, scratch)
                if crew.size > 1:
                    n_posts, found = n_posts + 1, (turn, score, node["column"])
                    if not agree(crew, n_posts, words[node_id * NODE_WORDS :], found, scratch.sums):
                        return
                if not node["gain"] > 0:
                    continue
                left = fetch_add(trees.counters, NEXT_RECORD, 2)
                make_children(search, node_id, left, 0, scratch.sums)
                n_left, n_right = scratch.sums[0, -1], scratch.sums[1, -1]
                if level + 1 == trees.n_levels or max(n_left, n_right) < 2 * search.min_rows:
                    continue
                rights = trees.spare_rows[node["start"] :]
                divide(codes.by_column, node, own_rows, own_rows, rights)
                copy(rights, n_right, own_rows[n_left:])
                nodes[left]["stop"] = nodes[left + 1]["start"] = node["start"] + n_left
                entry = stack[height]
                entry[0], entry[1] = left + (n_left >= n_right), left + (n_left < n_right)
                entry[2], entry[3] = level + 1, slot + side
                height += 1


@kernel
def grow_portion(
    search: Search, trees: Subtrees, board: HostArray, posts: HostArray, rank: int, size: int
) -> int:
    """For a crew of none, it returns its `own_entry`."""
    if not size:
        return int(own_entry())
    if rank:
        paths = Paths(search.paths.marks, search.paths.most_marks, search.paths.collected.copy())
        tables = search.nodes.copy(), search.values.copy(), paths
        search = Search(*(search[:2] + tables + search[5:]))
        rows = trees.rows.copy(), np.empty(len(trees.rows), np.uint32)
        trees = Subtrees(*(rows + trees[2:7] + (trees.counters.copy(),)))
    crew, n_derivatives = Crew(board, posts, rank, size), search.derivatives.shape[2]
    portion = new_portion(search.codes, n_derivatives, rank, size)
    is_compact = not len(trees.parent_histograms)
    for node_id in trees.ids[0]:
        is_compact &= search.nodes[node_id]["count"] <= RUN_ROWS
    shape = trees.n_slots, n_derivatives + (not is_compact), np.int64(search.codes.offsets[-1])
    stack = np.zeros((trees.n_slots, 4), np.int64)
    scratch = new_scratch(search, trees.few_rows, portion.columns)
    room = np.empty(shape, np.int64), stack, portion, scratch
    if size == 1 or meet(crew, 1):  # once all have their copies
        walk(search, trees, crew, room)
    return 0


def grow_apart(search: Search, trees: Subtrees, worker: int, n_workers: int) -> None:
    """For `Threads.run`: each thread takes whole subtrees."""
    grow_portion(search, trees, NO_BOARD, NO_POSTS, 0, 1)


def grow_with_crew(
    search: Search, trees: Subtrees, board: HostArray, most: int, patience: int
) -> None:
    most = min(most, search.codes.bundles_by_row.shape[1])
    n_words = SUMS + 2 * (search.derivatives.shape[2] + 1) + LINE_WORDS  # a cache line apart
    arguments = search, trees, board, np.zeros((2, most, n_words), np.int64)
    run_job(board, grow_portion(*arguments, 0, 0), arguments, most, patience)
