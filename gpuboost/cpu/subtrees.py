"""Which subtrees `depth_first` grows, and on which threads."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from gpuboost.backend import Bins, Growth, Level, TreeSize, as_nodes
from gpuboost.cpu.codes import codes_of
from gpuboost.cpu.crew import Thrift
from gpuboost.cpu.depth_first import NEXT_RECORD, NEXT_TASK, Subtrees, grow_apart, grow_with_crew
from gpuboost.cpu.splits import search_of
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

# Subtrees that are grown whole cannot be pruned early, which pays for trees of more cells.
MOST_OVERGROWN_CELLS = 4_000_000

# These bound a thread's memory: records are set aside for every leaf that a subtree might get.
MOST_LEAVES = 2**17
MOST_HISTOGRAM_BYTES = 2**28
# A replay clears and copies the records of all those leaves.
MOST_RECORDED_LEAVES = 2**12
# A recording keeps all its arrays at once, which take about 50 bytes for each score.
MOST_RECORDED_SCORES = 2**19

# Each of a crew should get so many cells of a tree. It waits a look for so many to assemble.
CREW_CELLS, CELLS_PER_LOOK = 100_000, 8
# Each partitions all rows, so with more of them, threads do better to divide the rows.
MOST_CREW_ROWS = 2**17

NO_PARENTS = np.empty((0, 0, 0), np.int64)


def grows_whole(size: TreeSize, n_threads: int) -> bool:
    """Whether one call of the kernel can grow these trees."""
    cells = size.n_rows * size.n_columns * size.n_derivatives // 2 * size.depth
    is_crew = n_threads == 2 and size.n_rows <= MOST_CREW_ROWS
    is_fair = n_threads == 1 or is_crew or size.n_trees >= SUBTREES_PER_THREAD * n_threads
    return (
        not size.is_handed_out
        and not (size.is_pruned_early and size.n_trees * cells > MOST_OVERGROWN_CELLS)
        and size.n_trees << min(size.depth, 32) <= MOST_RECORDED_LEAVES
        and size.n_scores <= MOST_RECORDED_SCORES
        and size.n_trees * cells <= MOST_CELLS * min(n_threads, 2)
        and (is_fair or cells < LEAST_SHARED_CELLS)
        and 8 * (size.depth + 1) * size.n_bins * size.n_derivatives <= MOST_HISTOGRAM_BYTES
    )


def whole_trees(threads: Threads, growth: Growth) -> Callable[[], None]:
    """A step that grows the trees from their roots. There must be records for all nodes."""
    bins, depth, counters = growth.bins, growth.rule.max_depth, np.empty(2, np.int64)
    n_trees, n_derivatives = growth.n_trees, growth.derivatives.shape[2]
    roots, limits = np.arange(n_trees, dtype=np.uint32)[None], (depth, _few_rows(bins), depth + 1)
    trees = Subtrees(growth.rows_at(0), growth.rows_at(1), roots, NO_PARENTS, *limits, counters)
    cells = growth.rows.shape[1] * bins.n_columns * n_derivatives // 2 * depth
    is_shared = n_trees >= SUBTREES_PER_THREAD * threads.count or n_trees % threads.count == 0
    work, most = 2 * cells * is_shared, 1 if is_shared else min(threads.count, cells // CREW_CELLS)
    search, thrift = search_of(growth, codes_of(bins)) if bins.serve_many_trees else None, Thrift()

    def step() -> None:
        counters[NEXT_TASK], counters[NEXT_RECORD] = 0, n_trees
        own = search or search_of(growth, codes_of(bins, n_derivatives))
        has_crew, started = most > 1 and thrift.pays, time.perf_counter()
        if has_crew:
            threads.call_crew(most)
            grow_with_crew(own, trees, threads.board, most, int(cells / CELLS_PER_LOOK))
        else:
            threads.run(grow_apart, work, own, trees)
        thrift.note(time.perf_counter() - started, had_crew=has_crew)

    return step


def grow_small_subtrees(threads: Threads, growth: Growth, level: Level) -> HostArray:
    """`Backend.grow_subtrees`."""
    bins, n_levels = growth.bins, growth.rule.max_depth - level.depth
    row_cells = bins.n_columns * growth.derivatives.shape[2] // 2 * min(n_levels, 32)
    cells = growth.rows.shape[1] * bins.n_columns * growth.rule.max_depth
    if growth.rule.is_pruned_early and cells > MOST_OVERGROWN_CELLS:
        return np.asarray(level.ids)
    few_rows = _few_rows(bins)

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
        trees = Subtrees(*rows, tops, parents, *limits, counters)
        search = search_of(growth, growth.workspace)
        threads.run(grow_apart, work, search, trees)
        growth.n_nodes = int(counters[NEXT_RECORD])
    return np.ascontiguousarray(ids[:, :n_large])


def _few_rows(bins: Bins) -> int:
    return int(FEW_ROWS_PER_BIN * bins.n_bins / bins.n_columns)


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
