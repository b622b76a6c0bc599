"""`gpuboost.backend.Backend` on the CPU. The protocol documents each method."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np

from gpuboost.backend import (
    CodeColumns,
    Derivatives,
    GrownTrees,
    Item,
    KernelLoss,
    LibraryTree,
    Move,
    NetworkTask,
    Queries,
    Result,
    Sample,
    SplitRule,
    ceil_div,
    has_infinity,
    mixed_width,
    rounded_down,
)
from gpuboost.backend.communicator import LOCAL
from gpuboost.backend.memory import require_host_memory
from gpuboost.cpu import leaves as leaf_kernels
from gpuboost.cpu import mlp, ranking, roots, rounds, routing, sampling
from gpuboost.cpu.codes import gather_codes, transpose_codes, whole_words
from gpuboost.cpu.columns import bin_values, standardise
from gpuboost.cpu.cosine import cosine
from gpuboost.cpu.forest import forest_of
from gpuboost.cpu.growing import NO_LISTS, NO_PLACES, TreeKernels
from gpuboost.cpu.jit import read_only
from gpuboost.cpu.losses import loss_of
from gpuboost.cpu.survey import CpuSurvey
from gpuboost.cpu.threads import Threads, thread_count
from gpuboost.model.arrays import HostArray, Namespace
from gpuboost.model.terms import Scaling, Trees

# What a score's loss and derivatives cost, in the units of `Threads.run`.
LOSS_WORK = 8

NO_VECTOR, NO_MATRIX = np.empty(0), np.empty((0, 0))


class CpuBackend(TreeKernels, CpuSurvey):
    name = "cpu"
    xp: Namespace = np
    comm = LOCAL
    block_cells = 2**18  # about what a core's cache holds
    histogram_bytes = 2**25
    dense_depth = 6

    def __init__(self, n_jobs: int | None = None) -> None:
        super().__init__()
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

    def vet(
        self, matrix: HostArray, *along: HostArray
    ) -> tuple[HostArray, bool, *tuple[HostArray, ...]]:
        return matrix, has_infinity(matrix, self.map), *along

    def resident(self, part: Item) -> Item:
        return part

    def to_host(self, arrays: Sequence[HostArray]) -> list[HostArray]:
        return list(arrays)

    def to_host_later(self, arrays: Sequence[HostArray]) -> list[HostArray]:
        return list(arrays)

    def wait(self) -> None:
        pass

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
        by_column = np.zeros((whole_words(len(columns)), len(matrix)), np.uint8)
        edges = rounded_down(edges) if matrix.dtype == np.float32 else edges
        arguments = read_only(matrix), (columns, edges), by_column
        self._threads.run(bin_values, 3 * by_column.size, *arguments)
        return self._transposed(by_column), by_column

    def lay_out(self, columns: CodeColumns, rows: HostArray | None) -> tuple[HostArray, HostArray]:
        n_rows = columns.tables[0].shape[1] if rows is None else len(rows)
        by_column = self.empty((whole_words(len(columns.places)), n_rows), np.uint8)
        source = columns.padded_tables, columns.places, NO_PLACES if rows is None else rows
        self._shared_step(gather_codes, by_column.size, *source, by_column)
        return self._transposed(by_column), by_column

    def _transposed(self, by_column: HostArray) -> HostArray:
        by_row = self.empty(by_column.shape[::-1], np.uint8)
        self._shared_step(transpose_codes, by_column.size, by_column, by_row.view(np.uint32))
        return by_row

    def standardise(self, matrix: HostArray, scaling: Scaling) -> HostArray:
        z = np.empty((len(scaling.columns) + 1, len(matrix)))
        arrays = scaling.columns, scaling.low, scaling.high, scaling.centre, scaling.scale
        standardise(read_only(matrix), arrays, z)
        return z

    def add_trees(self, matrix: HostArray, trees: Trees, scores: HostArray) -> None:
        (edges, forest), work = forest_of(trees), 2 * len(matrix) * len(trees.roots)
        arguments = read_only(matrix), edges[matrix.dtype.char], forest, scores
        self._threads.run(routing.add_trees, work, *arguments)

    def end_round(
        self, parts: list[KernelLoss], move: Move, derivatives: Derivatives | None
    ) -> HostArray:
        update, leaves = move.update, NO_LISTS
        if isinstance(update, GrownTrees):
            update, leaves = update.values.reshape(1, -1), self.find_leaves(update)
        scores = move.before, np.ascontiguousarray(update), leaves, move.after
        losses = self.empty((len(parts),))
        for place, part in enumerate(parts):
            g, h, largest = (not place and derivatives) or (NO_MATRIX, NO_MATRIX, None)
            loss = loss_of(part.kind, part.floor, part.y, part.weights)
            rows = (part.rows.start, NO_PLACES) if isinstance(part.rows, slice) else (0, part.rows)
            findings = self.empty((ceil_div(loss.n_rows, rounds.TILE_ROWS), 3))
            arguments = loss, scores, float(move.step), *rows, (g, h), findings
            self._shared_step(
                rounds.end_part, LOSS_WORK * len(move.before) * loss.n_rows, *arguments
            )
            largest = NO_MATRIX if largest is None else largest
            self._step(rounds.sum_findings, findings, part.size, losses[place:], largest)
        return losses

    def rank_queries(
        self, queries: Queries, f: HostArray, g: HostArray | None, h: HostArray | None
    ) -> HostArray:
        found, work = np.empty(len(queries.weights)), len(queries.rows) * (4 if g is None else 64)
        derivatives = (NO_VECTOR, NO_VECTOR) if g is None else (g, h)
        self._threads.run(ranking.rank_queries, work, queries, f, *derivatives, found)
        return found

    def cosine(self, x: HostArray) -> HostArray:
        cosine(x.reshape(-1))
        return x

    def gate(self, x: HostArray) -> HostArray:
        values = np.empty((len(x) + 1, x.shape[1]), np.float32)
        mlp.gate(x.ravel(), values.ravel())
        return values

    def network_gradient(
        self, task: NetworkTask, parameters: HostArray, batch: HostArray
    ) -> HostArray:
        own, gradient = task.loss, self.empty((1, len(parameters)), np.float32)
        loss = loss_of(own.kind, own.floor, own.y, own.weights)
        scales = own.base_score, task.unit, task.gradient_unit
        settings = task.jitter, task.output_penalty, task.batch_rows
        arguments = task.inputs, loss, scales, settings, parameters, batch, gradient[0]
        self._step(mlp.network_gradient, *arguments)
        return gradient

    def descend(
        self,
        parameters: HostArray,
        gradient: HostArray,
        moments: HostArray,
        factors: HostArray,
        n_inputs: int,
    ) -> None:
        (whole,) = gradient
        self._step(mlp.descend, parameters, whole, moments, factors, n_inputs)

    def largest_magnitudes(self, g: HostArray, h: HostArray) -> HostArray:
        rows = (np.ascontiguousarray(own).reshape(len(g), own[0].size) for own in (g, h))
        largest = self.empty((len(g), 2))
        self._shared_step(roots.largest_magnitudes, g.size - g[0].size, *rows, largest)
        return largest

    def importance_sample(
        self, g: HostArray, h: HostArray, n_drawn: int, offset: HostArray
    ) -> Sample:
        sample = Sample(self.empty((n_drawn,), np.uint32), self.empty((n_drawn,)), self.empty((1,)))
        parts = self.empty((g.shape[1],))
        self._step(sampling.weigh_rows, g, h, n_drawn, parts, sample.curvature)
        self._step(sampling.pick_rows, parts, offset, sample.rows, sample.factors)
        return sample

    def mix_sample(
        self,
        sample: Sample,
        g: HostArray,
        h: HostArray,
        slope: HostArray | None,
        mixing: HostArray | None,
    ) -> Derivatives:
        width, n_rows = mixed_width(g, slope, mixing), len(sample.rows)
        mixed = self.empty((width, n_rows)), self.empty((n_rows,)), self.empty((1, 2))
        extras = NO_VECTOR if slope is None else slope, NO_MATRIX if mixing is None else mixing
        self._step(sampling.mix_sample, sample[:2], g, h, *extras, mixed)
        return Derivatives(mixed[0][None], mixed[1][None, None], mixed[2])

    def leaf_penalty(
        self, curvature: HostArray, factor: float, least: HostArray, share: float
    ) -> HostArray:
        penalty = self.empty((1,))
        self._step(sampling.leaf_penalty, curvature, factor, least, share, penalty)
        return penalty

    def take_rows(self, table: HostArray, places: HostArray) -> HostArray:
        taken = self.empty((len(places), table.shape[1]))
        self._step(table.take, places, 0, taken, "clip")  # a mode that needs no buffer
        return taken

    def leaf_scores(self, leaves: HostArray, values: HostArray, z: HostArray) -> HostArray:
        out = self.empty((len(leaves), values.shape[1], leaves.shape[1]))
        self._shared_step(leaf_kernels.leaf_scores, out.size * (1 + len(z)), leaves, values, z, out)
        return out

    def leaf_moments(
        self, leaves: HostArray, n_records: int, g: HostArray, h: HostArray, z: HostArray
    ) -> HostArray:
        moments = self.empty((n_records, len(z) + 1 + 2 * len(g), len(z) + 1))
        self._step(leaf_kernels.leaf_moments, leaves, g, h, z, moments)
        return moments

    def solve_leaves(
        self,
        moments: HostArray,
        penalty: HostArray,
        slope_factor: float,
        factors: HostArray | None = None,
    ) -> HostArray:
        n_records, n_sums, width = moments.shape
        values = self.empty((n_records, (n_sums - width) // 2, width))
        self._step(leaf_kernels.solve_leaves, moments, penalty, slope_factor, values)
        if factors is not None:
            self._step(np.multiply, values, factors[:, None], values)
        return values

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
            monotonic_cst=rule.directions,
            random_state=seed,
        )
        tree = regressor.fit(codes, response, sample_weight=weights).tree_
        splits = tree.children_left, tree.children_right, tree.feature, tree.threshold
        return LibraryTree(*splits, value=tree.value[:, 0, 0], count=tree.n_node_samples)
