"""The depth-wise histogram grower. It grows a batch of trees together, a level at a time."""

from dataclasses import replace

import numpy as np

from gpuboost.backend import (
    NODE,
    Backend,
    Bins,
    GrownTrees,
    Growth,
    Level,
    Screen,
    SplitRule,
    TreeInputs,
    all_reduce,
    ceil_div,
    node_word,
)
from gpuboost.model.arrays import Array

COUNT_WORD = node_word("count")

# Enough rows to tell what a split gains by chance.
SURVEYED_ROWS = 2**14


def grow(
    backend: Backend,
    bins: Bins,
    rule: SplitRule,
    g: Array,
    h: Array,
    rows: Array | None,
    seed: Array,
    largest: Array | None = None,
    screen: Screen | None = None,
) -> GrownTrees:
    """Fit trees to gradients (sets, V, training rows) and Hessians (sets, W, training rows).

    `Growth.derivatives` says what W may be. `rows`, of shape (trees or 1, drawn), lists the rows of
    each tree, with repeats if wanted; None is all. Tree t fits set `t % sets`. The training rows
    are the first rows of the bins. On a cluster, each worker passes its own, and all get one tree.
    `largest` is the derivatives' `Backend.largest_magnitudes`, if those are known. `seed` is an
    array of one int64. A `screen` needs all rows, and leaves of one value.
    """
    largest = backend.largest_magnitudes(g, h) if largest is None else largest
    inputs = _tree_inputs(backend, g, h, rows, largest, seed, screen)
    growth = _make_room(backend, bins, rule, inputs)
    roots = backend.init_growth(growth, inputs)
    if (rule.noise or screen or bins.is_nominal is not None) and not backend.comm.is_local:
        (growth.spreads[...],) = all_reduce(backend, [growth.spreads])
    if screen:
        backend.draw_sample(growth, inputs)
        # If all rows take over, they may split any leaf, and so only they can say what to prune.
        uncut = replace(rule, max_depth=screen.depth, max_leaves=None, min_gain=0.0)
        growth.rule = uncut if screen.depth < rule.max_depth else rule
        _grow_levels(backend, growth, 0, roots)
        growth.rule, sums = rule, backend.sum_leaves(growth, inputs)
        backend.settle(growth, inputs, *all_reduce(backend, [sums]))
        if screen.depth < rule.max_depth:
            _grow_levels(backend, growth, screen.depth, backend.hand_out(growth, inputs, sums))
    else:
        _grow_levels(backend, growth, 0, roots)
    return growth.trees


def _grow_levels(backend: Backend, growth: Growth, depth: int, ids: Array) -> None:
    """From nodes of one depth that have their rows, down to the rule's."""
    pending = _Frontier(backend, growth)
    pending.add(depth, ids, None)
    while level := pending.pop():
        growth.reserve(backend.xp, 2 * level.ids.size)
        histograms = backend.build_histograms(growth, level)
        if not backend.comm.is_local:
            built = histograms[: level.ids.shape[1]]
            (built[...],) = all_reduce(backend, [built])
        children = backend.split(growth, level, histograms, growth.n_nodes)
        growth.n_nodes += 2 * level.ids.size
        if level.depth + 1 < growth.rule.max_depth:
            if growth.rule.is_pruned_early and 2 << level.depth > growth.most_leaves:
                backend.prune(growth)
            backend.partition(growth, level)
            pending.add(level.depth + 1, children, histograms)
    if growth.rule.is_pruned:
        backend.prune(growth)


def tree_scores(backend: Backend, trees: GrownTrees, leaves: Array | None = None) -> Array:
    """Shape (trees, V, rows of the bins). Pass the trees' `leaves` if those are known."""
    leaves = backend.find_leaves(trees) if leaves is None else leaves
    no_slopes = backend.empty((0, leaves.shape[1]))
    return backend.leaf_scores(leaves, trees.values[:, :, None], no_slopes)


def _tree_inputs(
    backend: Backend,
    g: Array,
    h: Array,
    rows: Array | None,
    largest: Array,
    seed: Array,
    screen: Screen | None,
) -> TreeInputs:
    comm, n_own = backend.comm, g.shape[2]
    own = n_own, n_own if rows is None else rows.shape[1]
    n_rows, n_drawn = zip(*comm.gather(own), strict=True)
    (largest,) = all_reduce(backend, [largest], np.maximum)
    stride, first_row = ceil_div(sum(n_rows), SURVEYED_ROWS), sum(n_rows[: comm.rank])
    survey = slice(-first_row % stride, None, stride), ceil_div(sum(n_rows), stride)
    return TreeInputs(g, h, rows, largest, sum(n_drawn), *survey, first_row, seed, screen)


def _make_room(backend: Backend, bins: Bins, rule: SplitRule, inputs: TreeInputs) -> Growth:
    empty, n_hessians = backend.empty, inputs.h.shape[1]
    n_sets, width, n_rows = inputs.g.shape
    n_lists, n_drawn = (1, n_rows) if inputs.rows is None else inputs.rows.shape
    n_trees = max(n_sets, n_lists)
    # Recorded trees cannot ask for more room later.
    depth = rule.max_depth if backend.is_recording else min(rule.max_depth, backend.dense_depth)
    capacity = n_trees << depth + 1
    return Growth(
        bins,
        rule,
        derivatives=empty((n_sets, n_rows, width + n_hessians), np.int64),
        penalties=empty((n_sets, min(width, n_hessians))),
        spreads=empty((n_sets, 3)),
        units=empty((2, n_sets)),
        n_trees=n_trees,
        rows=empty((2, n_trees * n_drawn), np.uint32),
        nodes=empty((capacity, NODE.itemsize), np.uint8),
        values=empty((capacity, width)),
        paths=None if rule.marks is None else empty((capacity, rule.marks.shape[1]), np.uint32),
        n_nodes=n_trees,
    )


class _Frontier:
    """The nodes that are still to be searched."""

    def __init__(self, backend: Backend, growth: Growth) -> None:
        self._backend, self._growth = backend, growth
        # A stack: when a level is cut into batches, each is finished before the next takes memory.
        self._batches: list[Level] = []

    def pop(self) -> Level | None:
        return self._batches.pop() if self._batches else None

    def add(self, depth: int, ids: Array, parent_histograms: Array | None) -> None:
        backend, growth = self._backend, self._growth
        if backend.comm.is_local and ids.size:  # or else a subtree's rows lie with all the workers
            ids = backend.grow_subtrees(growth, Level(depth, ids, parent_histograms))
        if not ids.size:
            return
        if depth >= max(1, backend.dense_depth):  # wait, to drop the pairs that cannot be split
            larger = growth.nodes.view(np.int64)[:, COUNT_WORD][ids[-1]]
            ids, counts = backend.to_host([ids, larger])
            can_split = counts >= 2 * growth.rule.min_samples_leaf
            ids = backend.xp.asarray(ids.compress(can_split, axis=1))
        self._add_batches(depth, ids, parent_histograms)

    def _add_batches(self, depth: int, ids: Array, parent_histograms: Array | None) -> None:
        """Cut the nodes of a depth into levels whose histograms fit the backend's budget."""
        size = max(1, self._backend.histogram_bytes // (len(ids) * self._growth.slot_bytes))
        if size >= ids.shape[1] > 0:
            self._batches.append(Level(depth, ids, parent_histograms))
            return
        for first in range(0, ids.shape[1], size):
            batch = self._backend.xp.ascontiguousarray(ids[:, first : first + size])
            self._batches.append(Level(depth, batch, parent_histograms))
