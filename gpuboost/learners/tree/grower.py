"""The depth-wise histogram grower. It grows a batch of trees together, a level at a time."""

import numpy as np

from gpuboost.backend import (
    NODE,
    Backend,
    Bins,
    GrownTrees,
    Growth,
    Level,
    SplitRule,
    TreeInputs,
    all_reduce,
    as_nodes,
    ceil_div,
    node_word,
)
from gpuboost.data.bins import Binning
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import NO_SETS, SET_BYTES, TREE_NODE, Trees

COUNT_WORD = node_word("count")

# Enough rows to tell what a split gains by chance.
NOISE_ROWS = 2**14


def grow(
    backend: Backend,
    bins: Bins,
    rule: SplitRule,
    g: Array,
    h: Array,
    rows: Array | None,
    seed: int,
    largest: Array | None = None,
) -> GrownTrees:
    """Fit trees to gradients (sets, V, training rows) and Hessians (sets, W, training rows).

    `Growth.derivatives` says what W may be. `rows`, of shape (trees or 1, drawn), lists the rows of
    each tree, with repeats if wanted; None is all. Tree t fits set `t % sets`. The training rows
    are the first rows of the bins. On a cluster, each worker passes its own, and all get one tree.
    `largest` is the derivatives' `Backend.largest_magnitudes`, if those are known.
    """
    largest = backend.largest_magnitudes(g, h) if largest is None else largest
    inputs = _tree_inputs(backend, g, h, rows, largest, seed)
    growth = _make_room(backend, bins, rule, inputs)
    pending = _Frontier(backend, growth)
    roots = backend.init_growth(growth, inputs)
    if (rule.noise or bins.is_nominal.any()) and not backend.comm.is_local:
        (growth.spreads[...],) = all_reduce(backend, [growth.spreads])
    pending.add(0, roots, None)
    while level := pending.pop():
        growth.reserve(backend.xp, 2 * level.ids.size)
        histograms = backend.build_histograms(growth, level)
        if not backend.comm.is_local:
            built = histograms[: level.ids.shape[1]]
            (built[...],) = all_reduce(backend, [built])
        children = backend.split(growth, level, histograms, growth.n_nodes)
        growth.n_nodes += 2 * level.ids.size
        if level.depth + 1 < rule.max_depth:
            backend.partition(growth, level)
            pending.add(level.depth + 1, children, histograms)
    used = slice(growth.n_nodes)
    return GrownTrees(
        bins, growth.n_trees, growth.nodes[used], growth.values[used], growth.units[1]
    )


def tree_scores(backend: Backend, trees: GrownTrees, leaves: Array | None = None) -> Array:
    """Shape (trees, V, rows of the bins). Pass the trees' `leaves` if those are known."""
    leaves = backend.find_leaves(trees) if leaves is None else leaves
    no_slopes = backend.xp.empty((0, leaves.shape[1]))
    return backend.leaf_scores(leaves, trees.values[:, :, None], no_slopes)


def _tree_inputs(
    backend: Backend, g: Array, h: Array, rows: Array | None, largest: Array, seed: int
) -> TreeInputs:
    comm, n_own = backend.comm, g.shape[2]
    own = n_own, n_own if rows is None else rows.shape[1]
    n_rows, n_drawn = zip(*comm.gather(own), strict=True)
    (largest,) = all_reduce(backend, [largest], np.maximum)
    stride = ceil_div(sum(n_rows), NOISE_ROWS)
    sample = slice(-sum(n_rows[: comm.rank]) % stride, None, stride)
    return TreeInputs(g, h, rows, largest, sum(n_drawn), sample, seed)


def _make_room(backend: Backend, bins: Bins, rule: SplitRule, inputs: TreeInputs) -> Growth:
    empty, n_hessians = backend.xp.empty, inputs.h.shape[1]
    n_sets, width, n_rows = inputs.g.shape
    n_lists, n_drawn = (1, n_rows) if inputs.rows is None else inputs.rows.shape
    n_trees = max(n_sets, n_lists)
    capacity = 2 * n_trees * (1 + 2 ** min(rule.max_depth, backend.dense_depth))
    return Growth(
        bins,
        rule,
        derivatives=empty((n_sets, n_rows, width + n_hessians), np.int64),
        penalties=empty((n_sets, min(width, n_hessians))),
        spreads=empty((n_sets, 2)),
        units=empty((2, n_sets)),
        n_trees=n_trees,
        rows=empty((2, n_trees * n_drawn), np.uint32),
        nodes=empty((capacity, NODE.itemsize), np.uint8),
        values=empty((capacity, width)),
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
        if backend.comm.is_local:  # or else a subtree's rows lie with all the workers
            ids = backend.grow_subtrees(growth, Level(depth, ids, parent_histograms))
        if not ids.size:
            return
        if depth >= max(1, backend.dense_depth):  # wait, to drop the pairs that cannot be split
            larger = growth.nodes.view(np.int64)[:, COUNT_WORD][ids[1]]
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


def node_order(records: HostArray) -> HostArray:
    """The records in use, in an order that depends on no thread, device or worker.

    The roots come first, and siblings come together, after their parent.
    """
    nodes = as_nodes(records)
    parents = as_nodes(records.compress(nodes["gain"] > 0, axis=0))
    # A node has fewer rows than its parent, and a key that follows from its path.
    lefts = parents["child"][np.lexsort((parents["key"], -parents["count"], parents["tree"]))]
    n_trees = np.count_nonzero(nodes["count"]) - 2 * len(lefts)
    order = np.arange(n_trees + 2 * len(lefts))
    order[n_trees::2], order[n_trees + 1 :: 2] = lefts, lefts + 1
    return order


def read_trees(
    binning: Binning, records: HostArray, values: HostArray, gain_units: HostArray
) -> Trees:
    """Put the records in `node_order`, and go from bins and fixed point to the data's own units."""
    order, places = node_order(records), np.empty(len(records), np.uint32)
    places[order] = np.arange(len(order))
    grown = as_nodes(records.take(order, axis=0))
    columns, trees = grown["column"].astype(np.intp), grown["tree"]

    nodes = np.zeros(len(grown), TREE_NODE)
    nodes["threshold"] = binning.edges[columns, grown["cut"]]
    nodes["gain"] = grown["gain"] * gain_units[trees % len(gain_units)]
    nodes["cover"] = grown["count"]
    nodes["column"] = binning.columns[columns]
    nodes["child"] = places.take(grown["child"])
    nodes["missing_right"] = grown["low"]
    sets = _read_sets(binning, grown, nodes) if binning.is_nominal.any() else NO_SETS
    roots = np.arange(trees.max() + 1, dtype=np.uint32)
    outputs = roots % len(gain_units) * values.shape[1]
    return Trees.flat(nodes, values.take(order, axis=0), roots, outputs, sets)


def _read_sets(binning: Binning, grown: HostArray, nodes: HostArray) -> HostArray:
    """Also marks the `nodes` that have them."""
    has_set = nodes["has_set"] = (grown["gain"] > 0) & binning.is_nominal[grown["column"]]
    if not len(columns := grown["column"][has_set]):
        return NO_SETS
    nodes["threshold"][has_set] = binning.edges[columns, 1]
    # A short page's last bin holds all later codes.
    bins = np.minimum(np.arange(8 * SET_BYTES), binning.sizes[columns, None] - 1)
    bits = np.unpackbits(grown["rights"][has_set], axis=1, bitorder="little")
    return np.packbits(np.take_along_axis(bits, bins, axis=1), axis=1, bitorder="little")
