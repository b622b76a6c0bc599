"""The depth-wise histogram grower. It grows a batch of trees together, a level at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpuboost.arrays import Array, HostArray
from gpuboost.backend import HESSIAN_BITS, NODE, Backend, Bins, Growth, Level, SplitRule, as_nodes
from gpuboost.data.bins import Binning
from gpuboost.data.dataset import FitSize
from gpuboost.model.terms import TREE_NODE, Trees

# Keeps the scale of vanishing derivatives within float64.
LARGEST_SHIFT = 1000


@dataclass(frozen=True)
class GrownTrees:
    """Trees still on the device. `read_trees` makes a term of the host copy of `arrays`."""

    scores: Array  # (trees, V, rows of the bins)
    arrays: tuple[Array, Array, Array]


def grow(
    backend: Backend, bins: Bins, rule: SplitRule, g: Array, h: Array, rows: Array, seed: int
) -> GrownTrees:
    """Fit trees to gradients and Hessians of shape (trees, V, training rows).

    `rows`, of shape (trees or 1, drawn), lists the rows of each tree, with repeats if wanted. The
    training rows are the first rows of the bins.
    """
    growth, scales = _plant(backend, bins, rule, g, h, rows, seed)
    n_nodes, depth = len(g), 0
    # A stack: when a level is cut into batches, each is finished before the next takes memory.
    pending = list(
        _batches(backend, growth, 0, backend.xp.arange(n_nodes, dtype=np.uint32)[None], None)
    )
    while pending:
        level = pending.pop()
        first_child, n_nodes = n_nodes, n_nodes + 2 * level.ids.size
        _reserve(backend, growth, n_nodes)
        histograms = backend.build_histograms(growth, level)
        children = backend.split(growth, level, histograms, first_child)
        depth = max(depth, level.depth + 1)
        if level.depth + 1 < rule.max_depth:
            backend.partition(growth, level)
            if level.depth + 1 >= backend.dense_depth:
                children = _splittable(backend, growth, children)
            pending += _batches(backend, growth, level.depth + 1, children, histograms)

    scores = backend.leaf_values(growth, scales[:, 1] / scales[:, 0], depth)
    return GrownTrees(scores, (growth.nodes[:n_nodes], growth.values[:n_nodes], scales))


def fixed_point_scales(backend: Backend, g: Array, h: Array, n_rows: int) -> Array:
    """For each tree, the powers of two that make the most of int64 sums over `n_rows` rows."""
    xp = backend.xp
    gradient_bits = 62 - n_rows.bit_length()
    bits = xp.asarray(np.array([gradient_bits, min(gradient_bits, HESSIAN_BITS)], np.int32))
    _, exponents = xp.frexp(backend.largest_magnitudes(g, h))
    return xp.ldexp(np.float64(1), xp.minimum(bits - exponents, LARGEST_SHIFT))


def _plant(
    backend: Backend, bins: Bins, rule: SplitRule, g: Array, h: Array, rows: Array, seed: int
) -> tuple[Growth, Array]:
    xp = backend.xp
    (n_trees, width, _), n_drawn = g.shape, rows.shape[1]
    scales = fixed_point_scales(backend, g, h, n_drawn)

    row_lists = xp.empty((2, n_trees, n_drawn), np.uint32)
    row_lists[0] = rows
    roots = np.zeros(n_trees, NODE)
    roots["tree"] = roots["child"] = trees = np.arange(n_trees)
    roots["start"], roots["stop"] = trees * n_drawn, (trees + 1) * n_drawn
    roots["lower"], roots["upper"] = -np.inf, np.inf
    roots["count"], roots["cut"], roots["key"] = n_drawn, 255, trees + seed

    growth = Growth(
        bins,
        rule,
        backend.to_fixed_point(g, h, scales),
        row_lists.reshape(2, -1),
        xp.asarray(roots.view(np.uint8).reshape(n_trees, -1)),
        xp.zeros((n_trees, width)),
    )
    _reserve(backend, growth, n_trees * 2 ** min(rule.max_depth, backend.dense_depth))
    return growth, scales


def _reserve(backend: Backend, growth: Growth, n_nodes: int) -> None:
    """Make room for `n_nodes` records, and for as many again."""

    def extended(table: Array) -> Array:
        longer = backend.xp.zeros((2 * n_nodes, table.shape[1]), table.dtype)
        longer[: len(table)] = table
        return longer

    if n_nodes > len(growth.nodes):
        growth.nodes, growth.values = extended(growth.nodes), extended(growth.values)


def _splittable(backend: Backend, growth: Growth, children: Array) -> Array:
    """The pairs of siblings whose larger one has rows enough to be split. This waits."""
    ids, larger = backend.to_host([children, growth.nodes[children[1]]])
    counts = as_nodes(larger)["count"]
    return backend.xp.asarray(ids[:, counts >= 2 * growth.rule.min_samples_leaf])


def _batches(
    backend: Backend, growth: Growth, depth: int, ids: Array, parent_histograms: Array | None
) -> Iterator[Level]:
    """Cut the nodes of a depth into levels whose histograms fit the backend's budget."""
    slot_bytes = 8 * int(growth.bins.sizes.sum()) * (growth.derivatives.shape[2] + 1)
    size = max(1, backend.histogram_bytes // (len(ids) * slot_bytes))
    for first in range(0, ids.shape[1], size):
        batch = backend.xp.ascontiguousarray(ids[:, first : first + size])
        yield Level(depth, batch, parent_histograms)


def grower_bytes(backend: Backend, size: FitSize, max_depth: int, min_samples_leaf: int) -> int:
    """About the most that `grow` holds at once, for a tree with scalar leaves for each output."""
    most_nodes = max(2**backend.dense_depth, size.rows // min_samples_leaf)
    widths = [size.outputs * min(2**depth, most_nodes) for depth in range(min(max_depth, 32))]
    slot_bytes = 24 * size.bins + 16 * size.columns
    budget = max(backend.histogram_bytes, 2 * slot_bytes)
    levels = [min(width * slot_bytes, budget) for width in widths]
    # A level needs its parents' histograms, and keeps those above if it is cut into batches.
    n_held = 2 + levels.count(budget)
    histograms = sum(levels[-n_held:])
    nodes = 6 * sum(widths) * (NODE.itemsize + 8)
    return histograms + nodes + 32 * size.outputs * size.rows


def read_trees(binning: Binning, records: HostArray, values: HostArray, scales: HostArray) -> Trees:
    """Drop the unused records, and go from bins and fixed point to the data's own units."""
    grown = as_nodes(records)
    is_used = grown["count"] > 0
    grown = grown[is_used]
    g_scale, h_scale = scales[grown["tree"]].T

    nodes = np.zeros(len(grown), TREE_NODE)
    nodes["threshold"] = binning.edges[grown["column"], grown["cut"]]
    nodes["gain"] = grown["gain"] * (h_scale / g_scale / g_scale)
    nodes["cover"] = grown["count"]
    nodes["column"] = binning.columns[grown["column"]]
    nodes["child"] = (is_used.cumsum() - 1)[grown["child"]]
    nodes["missing_right"] = grown["low"]
    roots = np.arange(len(scales), dtype=np.uint32)
    values = values[is_used] * (h_scale / g_scale)[:, None]
    return Trees(nodes, values, roots, outputs=roots * values.shape[1])
