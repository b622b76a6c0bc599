"""The depth-wise histogram grower. It grows a batch of trees together, a level at a time."""

from dataclasses import dataclass

import numpy as np

from gpuboost.arrays import Array, HostArray, Namespace
from gpuboost.backend import (
    HESSIAN_BITS,
    NODE,
    Backend,
    Bins,
    Growth,
    Level,
    SplitRule,
    across_workers,
    as_nodes,
    ceil_div,
    fixed_point_factors,
    node_word,
)
from gpuboost.data.bins import Binning
from gpuboost.data.dataset import FitSize
from gpuboost.model.terms import TREE_NODE, Trees

COUNT_WORD, TREE_WORD = node_word("count"), node_word("tree")

# Enough rows to tell what a split gains by chance.
NOISE_ROWS = 2**14


@dataclass(frozen=True)
class GrownTrees:
    """Trees still on the device. `read_trees` makes a term of the host copy of `arrays`.

    With a full Hessian, `values` heed only its diagonal, and are there to be replaced.
    """

    leaves: Array  # (trees, rows of the bins) uint32: each row's record
    records: Array
    values: Array  # (records, V)
    gain_units: Array  # (sets,)

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.records, self.values, self.gain_units

    def scores(self, backend: Backend) -> Array:
        """Shape (trees, V, rows of the bins)."""
        no_slopes = backend.xp.empty((0, self.leaves.shape[1]))
        return backend.leaf_scores(self.leaves, self.values[:, :, None], no_slopes)


@dataclass(frozen=True)
class _Census:
    """What the workers must agree on before they grow trees together."""

    n_drawn: int  # rows of a tree, over all workers
    scales: Array  # (sets, 2): the powers of two that make the most of int64 sums over those
    sample: slice  # this worker's part of `NOISE_ROWS` evenly spaced rows


def grow(
    backend: Backend, bins: Bins, rule: SplitRule, g: Array, h: Array, rows: Array | None, seed: int
) -> GrownTrees:
    """Fit trees to gradients (sets, V, training rows) and Hessians (sets, W, training rows).

    `Growth.derivatives` says what W may be. `rows`, of shape (trees or 1, drawn), lists the rows of
    each tree, with repeats if wanted; None is all. Tree t fits set `t % sets`. The training rows
    are the first rows of the bins. In a team, each worker passes its own, and all get one tree.
    """
    row_lists = _list_rows(backend.xp, rows, len(g), g.shape[2])
    census = _take_census(backend, g, h, row_lists.shape[2])
    scales = census.scales
    growth = _plant(backend, bins, rule, g, h, census, row_lists, seed)
    pending = _Frontier(backend, growth)
    while level := pending.pop():
        growth.reserve(backend.xp, 2 * level.ids.size)
        histograms = backend.build_histograms(growth, level)
        if not backend.team.is_alone:
            built = histograms[: level.ids.shape[1]]
            (built[...],) = across_workers(backend, [built])
        children = backend.split(growth, level, histograms, growth.n_nodes)
        growth.n_nodes += 2 * level.ids.size
        if level.depth + 1 < rule.max_depth:
            backend.partition(growth, level)
            pending.add(level.depth + 1, children, histograms)

    records, units = growth.nodes[: growth.n_nodes], scales[:, 1] / scales[:, 0]
    sets = records.view(np.uint32)[:, TREE_WORD] % len(g) if len(g) > 1 else ...
    values = growth.values[: growth.n_nodes] * units[sets][:, None]
    n_trees = growth.n_trees
    del growth, pending, row_lists  # a fit's memory is at its peak
    leaves = backend.find_leaves(bins, records, n_trees)
    return GrownTrees(leaves, records, values, units / scales[:, 0])


def _list_rows(xp: Namespace, rows: Array | None, n_sets: int, n_rows: int) -> Array:
    """The two buffers of `Growth.rows`, as (2, trees, drawn)."""
    rows = xp.arange(n_rows, dtype=np.uint32)[None] if rows is None else rows
    row_lists = xp.empty((2, max(n_sets, len(rows)), rows.shape[1]), np.uint32)
    row_lists[0] = rows
    return row_lists


def _take_census(backend: Backend, g: Array, h: Array, n_drawn: int) -> _Census:
    xp, team = backend.xp, backend.team
    rows, drawn = zip(*team.gather((g.shape[2], n_drawn)), strict=True)
    (largest,) = across_workers(backend, [backend.largest_magnitudes(g, h)], np.maximum)
    gradient_bits = 62 - sum(drawn).bit_length()
    bits = xp.asarray(np.array([gradient_bits, min(gradient_bits, HESSIAN_BITS)], np.int32))
    stride = ceil_div(sum(rows), NOISE_ROWS)
    sample = slice(-sum(rows[: team.rank]) % stride, None, stride)
    return _Census(sum(drawn), fixed_point_factors(xp, largest, bits), sample)


def _plant(
    backend: Backend,
    bins: Bins,
    rule: SplitRule,
    g: Array,
    h: Array,
    census: _Census,
    row_lists: Array,
    seed: int,
) -> Growth:
    xp, scales = backend.xp, census.scales
    (n_sets, width, _), (_, n_trees, n_drawn) = g.shape, row_lists.shape
    roots = np.zeros(n_trees, NODE)
    roots["tree"] = roots["child"] = trees = np.arange(n_trees)
    roots["start"], roots["stop"] = trees * n_drawn, (trees + 1) * n_drawn
    roots["lower"], roots["upper"] = -np.inf, np.inf
    roots["count"], roots["cut"], roots["key"] = census.n_drawn, 255, trees + seed

    penalties, noises = xp.empty((n_sets, min(width, h.shape[1]))), xp.zeros(n_sets)
    penalties[...] = rule.l2 * scales[:, 1:]
    if rule.noise:
        sample = census.sample
        squares = ((g[:, :, sample] * scales[:, :1, None]) ** 2).sum(axis=(1, 2))
        curvatures = h[:, :width, sample].sum(axis=(1, 2)) * scales[:, 1] / penalties.shape[1]
        squares, curvatures = across_workers(backend, [squares, curvatures])
        noises = rule.noise * squares / xp.maximum(curvatures, 1)

    growth = Growth(
        bins,
        rule,
        backend.to_fixed_point(g, h, scales),
        penalties,
        noises,
        n_trees,
        row_lists.reshape(2, -1),
        xp.asarray(roots.view(np.uint8).reshape(n_trees, -1)),
        xp.zeros((n_trees, width)),
        n_trees,
    )
    growth.reserve(xp, n_trees * 2 ** (1 + min(rule.max_depth, backend.dense_depth)))
    return growth


class _Frontier:
    """The nodes that are still to be searched."""

    def __init__(self, backend: Backend, growth: Growth) -> None:
        self._backend, self._growth = backend, growth
        # A stack: when a level is cut into batches, each is finished before the next takes memory.
        self._batches: list[Level] = []
        self.add(0, backend.xp.arange(growth.n_trees, dtype=np.uint32)[None], None)

    def pop(self) -> Level | None:
        return self._batches.pop() if self._batches else None

    def add(self, depth: int, ids: Array, parent_histograms: Array | None) -> None:
        backend, growth = self._backend, self._growth
        if backend.team.is_alone:  # or else a subtree's rows lie with all the workers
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
        slot_bytes = 8 * self._growth.bins.n_bins * (self._growth.derivatives.shape[2] + 1)
        size = max(1, self._backend.histogram_bytes // (len(ids) * slot_bytes))
        for first in range(0, ids.shape[1], size):
            batch = self._backend.xp.ascontiguousarray(ids[:, first : first + size])
            self._batches.append(Level(depth, batch, parent_histograms))


def grower_bytes(
    backend: Backend,
    size: FitSize,
    max_depth: int,
    min_samples_leaf: int,
    n_trees: int,
    n_derivatives: int = 2,
) -> int:
    """About the most that `grow` and the trees' scores hold at once."""
    most_nodes = max(2**backend.dense_depth, size.rows // min_samples_leaf)
    widths = [n_trees * min(2**depth, most_nodes) for depth in range(min(max_depth, 32))]
    slot_bytes = 8 * (n_derivatives + 1) * size.bins + 16 * size.columns
    budget = max(backend.histogram_bytes, 2 * slot_bytes)
    levels = [min(width * slot_bytes, budget) for width in widths]
    # A level needs its parents' histograms, and keeps those above if it is cut into batches.
    n_held = 2 + levels.count(budget)
    histograms = sum(levels[-n_held:])
    nodes = 6 * min(sum(widths), 4 * n_trees * most_nodes) * (NODE.itemsize + 4 * n_derivatives)
    return histograms + nodes + (12 + 12 * n_derivatives) * n_trees * size.rows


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
    roots = np.arange(trees.max() + 1, dtype=np.uint32)
    outputs = roots % len(gain_units) * values.shape[1]
    return Trees.flat(nodes, values.take(order, axis=0), roots, outputs)
