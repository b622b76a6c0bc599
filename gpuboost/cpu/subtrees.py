"""The steps of a level, taken depth first by one thread, once nodes are too small to share.

A subtree's rows and histograms then stay in that core's cache, and Python has no part in it.
"""

from collections.abc import Callable, Iterator

import numpy as np

from gpuboost.backend import Growth, Level, TreeSize, as_nodes
from gpuboost.cpu.codes import codes_of
from gpuboost.cpu.histograms import RUN_ROWS, fill_histogram, packing_room
from gpuboost.cpu.jit import copy, fetch_add, kernel
from gpuboost.cpu.partition import divide
from gpuboost.cpu.splits import Search, make_children, new_scratch, search_of, split_node, subtract
from gpuboost.cpu.threads import Threads
from gpuboost.model.arrays import HostArray

# A node of under this many rows for each bin of the average column is searched with no histogram.
FEW_ROWS_PER_BIN = 0.15

# A subtree of fewer cells over all its levels is done before threads could share it out...
LEAST_SHARED_CELLS = 7_500_000
# ...and one of more would keep a Ctrl-C waiting.
MOST_CELLS = 2**26
# Between the two, each thread should get several, so that all end at about the same time.
SUBTREES_PER_THREAD = 2

# These bound a thread's memory: records are set aside for every leaf that a subtree might get.
MOST_LEAVES = 2**17
MOST_HISTOGRAM_BYTES = 2**28
# A replay clears and copies the records of all those leaves.
MOST_RECORDED_LEAVES = 2**12

NEXT_TASK, NEXT_RECORD = 0, 1
NO_PARENTS = np.empty((0, 0, 0), np.int64)


def grows_whole(size: TreeSize, n_threads: int) -> bool:
    """Whether one call of the kernel can grow these trees."""
    cells = size.n_rows * size.n_columns * size.n_derivatives // 2 * size.depth
    is_fair = n_threads == 1 or size.n_trees >= SUBTREES_PER_THREAD * n_threads
    return (
        size.n_trees << min(size.depth, 32) <= MOST_RECORDED_LEAVES
        and size.n_trees * cells <= MOST_CELLS
        and (is_fair or cells < LEAST_SHARED_CELLS)
        and 8 * (size.depth + 1) * size.n_bins * size.n_derivatives <= MOST_HISTOGRAM_BYTES
    )


def whole_trees(threads: Threads, growth: Growth) -> Callable[[], None]:
    """A step that grows the trees from their roots. There must be records for all nodes."""
    bins, depth, counters = growth.bins, growth.rule.max_depth, np.empty(2, np.int64)
    few_rows = int(FEW_ROWS_PER_BIN * bins.n_bins / bins.n_columns)
    roots = np.arange(growth.n_trees, dtype=np.uint32)[None]
    cells = growth.rows.shape[1] * bins.n_columns * growth.derivatives.shape[2] // 2 * depth
    work = 2 * cells * (growth.n_trees - 1) // growth.n_trees
    rows, limits = (growth.rows_at(0), growth.rows_at(1)), (depth, few_rows, depth + 1)
    search = search_of(growth, codes_of(bins)) if bins.serve_many_trees else None

    def step() -> None:
        counters[NEXT_TASK], counters[NEXT_RECORD] = 0, len(roots[0])
        own = search or search_of(growth, codes_of(bins, growth.derivatives.shape[2]))
        threads.run(grow_subtrees, work, own, rows, roots, NO_PARENTS, limits, counters)

    return step


def grow_small_subtrees(threads: Threads, growth: Growth, level: Level) -> HostArray:
    """`Backend.grow_subtrees`."""
    bins, n_levels = growth.bins, growth.rule.max_depth - level.depth
    row_cells = bins.n_columns * growth.derivatives.shape[2] // 2 * min(n_levels, 32)
    few_rows = int(FEW_ROWS_PER_BIN * bins.n_bins / bins.n_columns)

    counts = as_nodes(growth.nodes)["count"][level.ids].sum(axis=0)
    order = counts.argsort()[::-1]  # the largest first, so that threads end together
    sizes, ids = counts[order].tolist(), level.ids.take(order, axis=1)
    # Only a smaller sibling takes a new histogram, and it has at most half its parent's rows.
    n_slots = min(n_levels, sizes[0].bit_length()) + 1
    most_rows = MOST_CELLS // row_cells
    if 2**n_levels > MOST_LEAVES // len(sizes):
        most_rows = min(most_rows, MOST_LEAVES * growth.rule.min_samples_leaf)
    if 8 * n_slots * bins.n_bins * growth.derivatives.shape[2] > MOST_HISTOGRAM_BYTES:
        most_rows = min(most_rows, few_rows)

    n_large = _count_large(sizes, threads.count, LEAST_SHARED_CELLS // row_cells, most_rows)
    rows = growth.rows_at(level.depth), growth.rows_at(level.depth + 1)
    parents, limits = level.parent_histograms, (n_levels, few_rows, n_slots)
    parents = NO_PARENTS if parents is None else parents
    for turn in _turns(sizes, n_large, SUBTREES_PER_THREAD * threads.count * most_rows):
        tops, n_rows = ids[:, turn].copy(), sum(sizes[turn])
        growth.reserve(np, 2 * min(n_rows // growth.rule.min_samples_leaf, tops.size << n_levels))
        counters = np.array([0, growth.n_nodes])
        work = min(2 * (n_rows - sizes[turn.start]) * row_cells, MOST_CELLS)
        threads.run(
            grow_subtrees,
            work,
            search_of(growth, growth.workspace),
            rows,
            tops,
            parents,
            limits,
            counters,
        )
        growth.n_nodes = int(counters[NEXT_RECORD])
    return np.ascontiguousarray(ids[:, :n_large])


def _turns(sizes: list[int], start: int, most_rows: int) -> Iterator[slice]:
    """Cut the sizes from `start` on into runs of at most so many rows."""
    n_rows = 0
    for place in range(start, len(sizes)):
        n_rows += sizes[place]
        if place + 1 == len(sizes) or n_rows + sizes[place + 1] > most_rows:
            yield slice(start, place + 1)
            start, n_rows = place + 1, 0


def _count_large(sizes: list[int], n_threads: int, least_shared: int, most_rows: int) -> int:
    """How many of these subtrees, by their falling counts of rows, are too large for one thread."""
    remaining = sum(sizes)
    for place, size in enumerate(sizes):
        is_fair = n_threads == 1 or size * n_threads * SUBTREES_PER_THREAD <= remaining
        if size <= most_rows and (is_fair or size < least_shared):
            return place
        remaining -= size
    return len(sizes)


@kernel
def grow_subtrees(
    search: Search,
    row_buffers: tuple[HostArray, HostArray],
    ids: HostArray,
    parent_histograms: HostArray,
    limits: tuple[int, int, int],
    counters: HostArray,
    worker: int,
    n_workers: int,
) -> None:
    """Threads take the columns of `ids`, and records for new nodes, from shared `counters`."""
    (rows, spare_rows), (n_levels, few_rows, n_slots) = row_buffers, limits
    nodes, codes = search.nodes, search.codes
    n_bins, n_derivatives = np.int64(codes.offsets[-1]), search.derivatives.shape[2]
    is_compact = not len(parent_histograms) and nodes[ids[0, 0]]["count"] <= RUN_ROWS
    histograms = np.empty((n_slots, n_derivatives + (not is_compact), n_bins), np.int64)
    packing, scratch = packing_room(codes, n_derivatives), new_scratch(search, few_rows)
    # Each entry is a pair of siblings, their level, and the slot with their parent's histogram.
    # The larger sibling's takes the place of the parent's, and the smaller's goes in the next slot.
    stack = np.zeros((n_slots, 4), np.int64)
    while True:
        task = fetch_add(counters, NEXT_TASK, 1)
        if task >= ids.shape[1]:
            return
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = ids[0, task], ids[-1, task], 0, 0
        height = 1
        while height:
            height -= 1
            smaller, larger, level, slot = stack[height]
            built = nodes[smaller]
            if nodes[larger]["count"] > few_rows:
                fixed = search.derivatives[built["tree"] % len(search.derivatives)]
                own_slot = slot + (smaller != larger)  # a root is its own sibling
                own_rows = rows[built["start"] : built["stop"]]
                fill_histogram(codes, fixed, own_rows, histograms[own_slot], packing)
                if smaller != larger:
                    parent = histograms[slot] if level else parent_histograms[built["parent_slot"]]
                    subtract(parent, histograms[own_slot], histograms[slot])

            for side in range(1 + (smaller != larger)):
                node_id = smaller if side else larger
                node = nodes[node_id]
                if node["count"] < 2 * search.min_rows and smaller != larger:
                    continue
                own_rows = rows[node["start"] : node["stop"]]
                listed = own_rows if len(own_rows) <= few_rows else own_rows[:0]
                split_node(search, node_id, histograms[slot + side], listed, scratch)
                if not node["gain"] > 0:
                    continue
                left = fetch_add(counters, NEXT_RECORD, 2)
                make_children(search, node, left, 0, scratch.sums)
                n_left, n_right = scratch.sums[0, -1], scratch.sums[1, -1]
                if level + 1 == n_levels or max(n_left, n_right) < 2 * search.min_rows:
                    continue
                rights = spare_rows[node["start"] :]
                divide(codes.by_column, node, own_rows, own_rows, rights)
                copy(rights, n_right, own_rows[n_left:])
                nodes[left]["stop"] = nodes[left + 1]["start"] = node["start"] + n_left
                entry = stack[height]
                entry[0], entry[1] = left + (n_left >= n_right), left + (n_left < n_right)
                entry[2], entry[3] = level + 1, slot + side
                height += 1
