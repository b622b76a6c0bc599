"""The depth-wise histogram grower. It grows a batch of trees together, a level at a time."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from gpuboost.arrays import Array, HostArray
from gpuboost.backend import (
    HESSIAN_BITS,
    NODE,
    Backend,
    Bins,
    Growth,
    Level,
    SplitRule,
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


def grow(
    backend: Backend, bins: Bins, rule: SplitRule, g: Array, h: Array, rows: Array, seed: int
) -> GrownTrees:
    """Fit trees to gradients (sets, V, training rows) and Hessians (sets, W, training rows).

    `Growth.derivatives` says what W may be. `rows`, of shape (trees or 1, drawn), lists the rows of
    each tree, with repeats if wanted. Tree t fits set `t % sets`. The training rows are the first
    rows of the bins.
    """
    scales = fixed_point_scales(backend, g, h, rows.shape[1])
    growth = _plant(backend, bins, rule, g, h, scales, rows, seed)
    n_nodes, depth = growth.n_trees, 0
    pending = _Frontier(backend, growth)
    while level := pending.pop():
        first_child, n_nodes = n_nodes, n_nodes + 2 * level.ids.size
        _reserve(backend, growth, n_nodes)
        histograms = backend.build_histograms(growth, level)
        children = backend.split(growth, level, histograms, first_child)
        depth = max(depth, level.depth + 1)
        if level.depth + 1 < rule.max_depth:
            backend.partition(growth, level)
            pending.add(level.depth + 1, children, histograms)

    records, units = growth.nodes[:n_nodes], scales[:, 1] / scales[:, 0]
    sets = records.view(np.uint32)[:, TREE_WORD] % len(g) if len(g) > 1 else ...
    values = growth.values[:n_nodes] * units[sets][:, None]
    return GrownTrees(backend.find_leaves(growth, depth), records, values, units / scales[:, 0])


def fixed_point_scales(backend: Backend, g: Array, h: Array, n_rows: int) -> Array:
    """For each set, the powers of two that make the most of int64 sums over `n_rows` rows."""
    xp = backend.xp
    gradient_bits = 62 - n_rows.bit_length()
    bits = xp.asarray(np.array([gradient_bits, min(gradient_bits, HESSIAN_BITS)], np.int32))
    return fixed_point_factors(xp, backend.largest_magnitudes(g, h), bits)


def _plant(
    backend: Backend,
    bins: Bins,
    rule: SplitRule,
    g: Array,
    h: Array,
    scales: Array,
    rows: Array,
    seed: int,
) -> Growth:
    xp = backend.xp
    (n_sets, width, _), n_trees, n_drawn = g.shape, max(len(g), len(rows)), rows.shape[1]
    row_lists = xp.empty((2, n_trees, n_drawn), np.uint32)
    row_lists[0] = rows
    roots = np.zeros(n_trees, NODE)
    roots["tree"] = roots["child"] = trees = np.arange(n_trees)
    roots["start"], roots["stop"] = trees * n_drawn, (trees + 1) * n_drawn
    roots["lower"], roots["upper"] = -np.inf, np.inf
    roots["count"], roots["cut"], roots["key"] = n_drawn, 255, trees + seed

    penalties, noises = xp.empty((n_sets, min(width, h.shape[1]))), xp.zeros(n_sets)
    penalties[...] = rule.l2 * scales[:, 1:]
    if rule.noise:
        sample = slice(None, None, ceil_div(g.shape[2], NOISE_ROWS))
        squares = ((g[:, :, sample] * scales[:, :1, None]) ** 2).sum(axis=(1, 2))
        curvatures = h[:, :width, sample].sum(axis=(1, 2)) * scales[:, 1] / penalties.shape[1]
        noises = rule.noise * squares / xp.maximum(curvatures, 1)

    growth = Growth(
        bins,
        rule,
        backend.to_fixed_point(g, h, scales),
        penalties,
        noises,
        int(backend.few_rows_per_bin * bins.n_bins / len(bins.sizes)),
        n_trees,
        row_lists.reshape(2, -1),
        xp.asarray(roots.view(np.uint8).reshape(n_trees, -1)),
        xp.zeros((n_trees, width)),
    )
    _reserve(backend, growth, n_trees * 2 ** min(rule.max_depth, backend.dense_depth))
    return growth


def _reserve(backend: Backend, growth: Growth, n_nodes: int) -> None:
    """Make room for `n_nodes` records, and for as many again."""

    def extended(table: Array) -> Array:
        longer = backend.xp.zeros((2 * n_nodes, table.shape[1]), table.dtype)
        longer[: len(table)] = table
        return longer

    if n_nodes > len(growth.nodes):
        growth.nodes, growth.values = extended(growth.nodes), extended(growth.values)


class _Frontier:
    """The nodes that are still to be searched."""

    def __init__(self, backend: Backend, growth: Growth) -> None:
        self._backend, self._growth = backend, growth
        # A stack: when a level is cut into batches, each is finished before the next takes memory.
        self._batches: list[Level] = []
        # Small nodes take no histograms. They come last, so that a depth's all go together.
        self._small: dict[int, list[HostArray]] = defaultdict(list)
        self._add_batches(0, backend.xp.arange(growth.n_trees, dtype=np.uint32)[None], None)

    def pop(self) -> Level | None:
        if self._batches:
            return self._batches.pop()
        if not self._small:
            return None
        depth = min(self._small)
        ids = np.concatenate(self._small.pop(depth), axis=1)
        return Level(depth, self._backend.xp.asarray(ids), None, has_histograms=False)

    def add(self, depth: int, children: Array, parent_histograms: Array) -> None:
        backend, growth = self._backend, self._growth
        if depth >= backend.dense_depth:  # wait, to drop the pairs that are too small to be split
            larger = growth.nodes.view(np.int64)[:, COUNT_WORD][children[1]]
            ids, counts = backend.to_host([children, larger])
            can_split = counts >= 2 * growth.rule.min_samples_leaf
            is_small = counts <= growth.few_rows
            if (small := ids.compress(can_split & is_small, axis=1)).size:
                self._small[depth].append(small)
            children = backend.xp.asarray(ids.compress(can_split & ~is_small, axis=1))
        self._add_batches(depth, children, parent_histograms)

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


def read_trees(
    binning: Binning, records: HostArray, values: HostArray, gain_units: HostArray
) -> Trees:
    """Drop the unused records, and go from bins and fixed point to the data's own units."""
    is_used = as_nodes(records)["count"] > 0
    grown = as_nodes(records.compress(is_used, axis=0))
    columns = grown["column"].astype(np.intp)

    nodes = np.zeros(len(grown), TREE_NODE)
    nodes["threshold"] = binning.edges[columns, grown["cut"]]
    nodes["gain"] = grown["gain"] * gain_units[grown["tree"] % len(gain_units)]
    nodes["cover"] = grown["count"]
    nodes["column"] = binning.columns[columns]
    nodes["child"] = (is_used.cumsum() - 1)[grown["child"]]
    nodes["missing_right"] = grown["low"]
    roots = np.arange(grown["tree"].max() + 1, dtype=np.uint32)
    outputs = roots % len(gain_units) * values.shape[1]
    return Trees.flat(nodes, values.compress(is_used, axis=0), roots, outputs)
