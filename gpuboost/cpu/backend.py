"""`gpuboost.backend.Backend` on the CPU. The protocol documents each method."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Any, Self

import numpy as np

from gpuboost.backend import (
    SHARINGS,
    CodeColumns,
    FusedKernels,
    GrownTrees,
    Growth,
    Item,
    Level,
    LibraryTree,
    Result,
    SplitRule,
    TreeInputs,
    as_nodes,
    row_blocks,
)
from gpuboost.backend.communicator import LOCAL
from gpuboost.backend.memory import require_host_memory
from gpuboost.cpu import leaves as leaf_kernels
from gpuboost.cpu import log_loss, mlp, roots, routing, sampling
from gpuboost.cpu.codes import codes_of, empty_codes, gather_codes, transpose_codes
from gpuboost.cpu.columns import bin_values, standardise
from gpuboost.cpu.cosine import cosine
from gpuboost.cpu.forest import Routes, forest_of
from gpuboost.cpu.histograms import build_histograms
from gpuboost.cpu.partition import partition
from gpuboost.cpu.splits import search_of, split_nodes
from gpuboost.cpu.subtrees import grow_small_subtrees
from gpuboost.cpu.survey import CpuSurvey
from gpuboost.cpu.threads import Threads, thread_count
from gpuboost.model.arrays import HostArray, Namespace
from gpuboost.model.terms import NO_SETS, Scaling, Trees


def _read_only(matrix: HostArray) -> HostArray:
    """Numba would compile a kernel once for writable input, and again for read-only input."""
    view = matrix.view()
    view.flags.writeable = False
    return view


def _rows_held(nodes: HostArray, ids: HostArray) -> int:
    return int((nodes["stop"][ids] - nodes["start"][ids]).sum())


class CpuBackend(CpuSurvey):
    name = "cpu"
    xp: Namespace = np
    comm = LOCAL
    block_cells = 2**18  # about what a core's cache holds
    histogram_bytes = 2**25
    dense_depth = 6
    fused: FusedKernels | None = None

    def __init__(self, n_jobs: int | None = None) -> None:
        self._n_jobs = n_jobs

    def __enter__(self) -> Self:
        self._threads = Threads(self._n_jobs)
        return self

    def __exit__(self, *exception: object) -> None:
        self._threads.close()

    def require_memory(self, n_bytes: int) -> None:
        require_host_memory(n_bytes)

    def adopt(self, array: Any) -> HostArray:
        return np.from_dlpack(array, device="cpu")

    def to_device(self, array: HostArray) -> HostArray:
        return array

    def is_finite(self, array: HostArray) -> bool:
        return bool(np.isfinite(array).all())

    def resident(self, part: Item) -> Item:
        return part

    def to_host(self, arrays: Sequence[HostArray]) -> list[HostArray]:
        return list(arrays)

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        n_threads: int | None = None,
    ) -> Iterable[Result]:
        if n_threads == 1 or len(items) == 1:
            return map(function, items)
        if n_threads is None:
            return self._threads.map(function, items)
        with ThreadPoolExecutor(thread_count(n_threads)) as pool:
            try:
                return list(pool.map(function, items))
            except BaseException:  # Ctrl-C, say. The others stop at their next kernel.
                self._threads.cancelled = True
                raise

    def map_on_host(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterable[Result]:
        return self.map(function, items)

    def bin(
        self, matrix: HostArray, columns: HostArray, edges: HostArray
    ) -> tuple[HostArray, HostArray]:
        by_row, by_column = empty_codes(len(matrix), len(columns))
        arguments = _read_only(matrix), (columns, edges), by_column
        self._threads.run(bin_values, 8 * by_column.size, *arguments)
        self._threads.run(transpose_codes, by_column.size, by_column, by_row.view(np.uint32))
        return by_row, by_column

    def lay_out(self, columns: list[CodeColumns], rows: HostArray) -> tuple[HostArray, HostArray]:
        firsts = [0, *accumulate(len(own) for _, own in columns)]
        by_row, by_column = empty_codes(len(rows), firsts[-1])
        for source, first in zip(columns, firsts, strict=False):
            work = len(source[1]) * len(rows)
            self._threads.run(gather_codes, work, source, rows, by_column[first:])
        self._threads.run(transpose_codes, by_column.size, by_column, by_row.view(np.uint32))
        return by_row, by_column

    def standardise(self, matrix: HostArray, scaling: Scaling) -> HostArray:
        z = np.empty((len(scaling.columns) + 1, len(matrix)))
        arrays = scaling.columns, scaling.low, scaling.high, scaling.centre, scaling.scale
        standardise(_read_only(matrix), arrays, z)
        return z

    def add_trees(self, matrix: HostArray, trees: Trees, scores: HostArray) -> None:
        work = 4 * len(matrix) * len(trees.roots)
        self._threads.run(routing.add_trees, work, _read_only(matrix), forest_of(trees), scores)

    def logistic_losses(
        self, y: HostArray, f: HostArray, update: HostArray, step: float
    ) -> HostArray:
        losses = np.empty(len(y))
        log_loss.logistic_losses(y, f, update, step, losses)
        return losses

    def logistic_derivatives(
        self, y: HostArray, f: HostArray, floor: float, g: HostArray, h: HostArray
    ) -> None:
        log_loss.logistic_derivatives(y, f, floor, g, h)

    def softmax_losses(self, y: HostArray, f: HostArray) -> HostArray:
        losses = np.empty(len(y))
        log_loss.softmax_losses(y, f, np.empty_like(f), losses)
        return losses

    def softmax_derivatives(self, y: HostArray, f: HostArray, floor: float) -> HostArray:
        terms = np.empty((2, *f.shape))
        log_loss.softmax_derivatives(y, f, floor, *terms)
        return terms

    def cosine(self, x: HostArray) -> HostArray:
        cosine(x.reshape(-1))
        return x

    def gate(self, x: HostArray) -> HostArray:
        values = np.empty((len(x) + 1, x.shape[1]), np.float32)
        mlp.gate(x.ravel(), values.ravel())
        return values

    def adam_step(
        self,
        parameters: HostArray,
        gradient: HostArray,
        moments: HostArray,
        factors: tuple[float, ...],
    ) -> None:
        mlp.adam_step(parameters, gradient, moments, factors)

    def largest_magnitudes(self, g: HostArray, h: HostArray) -> HostArray:
        bits = (array.reshape(len(g), array[0].size).view(np.int64) for array in (g, h))
        by_worker = self._threads.run(roots.largest_bits, g.size, *bits)
        largest: HostArray = np.maximum.reduce(by_worker).view(np.float64)
        return largest

    def importance_sample(
        self, g: HostArray, h: HostArray, n_drawn: int, offset: float
    ) -> tuple[HostArray, HostArray]:
        parts, rows = np.zeros(g.shape[1]), np.empty(n_drawn, np.uint32)
        sampling.weigh_rows(g, h, n_drawn, SHARINGS, parts)
        spacing = parts.sum() / n_drawn
        sampling.pick_rows(parts, spacing, offset, rows)
        return rows, spacing / np.maximum(parts.take(rows), 1)

    def init_growth(self, growth: Growth, inputs: TreeInputs) -> HostArray:
        return roots.init_growth(self._threads, growth, inputs)

    def grow_subtrees(self, growth: Growth, level: Level) -> HostArray:
        return grow_small_subtrees(self._threads, growth, level)

    def build_histograms(self, growth: Growth, level: Level) -> HostArray:
        bins, rows, nodes = growth.bins, growth.rows_at(level.depth), as_nodes(growth.nodes)
        shape = bins.n_bins, growth.derivatives.shape[2] + 1
        work = _rows_held(nodes, level.ids[0]) * len(bins.sizes) * (shape[1] // 2)
        histograms = np.empty((level.ids.size, *shape), np.int64)
        remainders = np.empty((self._threads.shares_for(work), *shape), np.int64)
        inputs = codes_of(bins), growth.derivatives, rows, nodes, level.ids[0]
        continued = self._threads.run(build_histograms, work, *inputs, histograms, remainders)
        for worker, slot in enumerate(continued):
            if slot >= 0:
                histograms[slot] += remainders[worker]
        return histograms

    def split(
        self, growth: Growth, level: Level, histograms: HostArray, first_child: int
    ) -> HostArray:
        children = np.empty((2, level.ids.size), np.uint32)
        parents = histograms if level.parent_histograms is None else level.parent_histograms
        inputs = search_of(growth), histograms, parents, level.ids
        self._threads.run(split_nodes, 2 * histograms.size, *inputs, first_child, children)
        return children

    def partition(self, growth: Growth, level: Level) -> None:
        source, target = growth.rows_at(level.depth), growth.rows_at(level.depth + 1)
        # Siblings in turn: smaller nodes cost more for each row, and must not all go to one thread.
        nodes, ids = as_nodes(growth.nodes), level.ids.T.ravel()
        ids = ids[nodes["gain"][ids] > 0]
        arguments = growth.bins.by_column, source, target, nodes, growth.nodes.view(np.int64), ids
        self._threads.run(partition, 2 * _rows_held(nodes, ids), *arguments)

    def find_leaves(self, trees: GrownTrees, columns: list[CodeColumns] | None = None) -> HostArray:
        nodes = as_nodes(trees.records)
        routes = Routes(nodes, nodes["rights"].copy() if trees.bins.is_nominal.any() else NO_SETS)

        def descend(codes: HostArray) -> HostArray:
            leaves = np.empty((trees.n_trees, codes.shape[1]), np.uint32)
            self._threads.run(routing.find_leaves, 4 * leaves.size, codes, routes, leaves)
            return leaves

        if not columns:
            return descend(trees.bins.by_column)
        blocks = row_blocks(self, columns[0][0].shape[1], 2)
        return np.hstack([descend(np.vstack([t[own, b] for t, own in columns])) for b in blocks])

    def leaf_scores(self, leaves: HostArray, values: HostArray, z: HostArray) -> HostArray:
        out = np.empty((len(leaves), values.shape[1], leaves.shape[1]))
        self._threads.run(leaf_kernels.leaf_scores, out.size * (1 + len(z)), leaves, values, z, out)
        return out

    def leaf_products(
        self, leaves: HostArray, n_records: int, a: HostArray, b: HostArray
    ) -> HostArray:
        sums = np.empty((n_records, len(a), len(b)))
        self._threads.run(leaf_kernels.leaf_products, a.size * len(b) // 4, leaves, a, b, sums)
        return sums

    def fit_library_tree(
        self, codes: HostArray, response: HostArray, weights: HostArray, rule: SplitRule, seed: int
    ) -> LibraryTree:
        from sklearn.tree import DecisionTreeRegressor  # slow to import, and seldom needed

        regressor = DecisionTreeRegressor(
            max_depth=rule.max_depth,
            min_samples_leaf=rule.min_samples_leaf,
            max_features=rule.columns_per_split,
            monotonic_cst=rule.directions if rule.directions.any() else None,
            random_state=seed,
        )
        tree = regressor.fit(codes, response, sample_weight=weights).tree_
        splits = tree.children_left, tree.children_right, tree.feature, tree.threshold
        return LibraryTree(*splits, value=tree.value[:, 0, 0], count=tree.n_node_samples)
