"""`gpuboost.backend.Backend` on an NVIDIA GPU. The protocol documents each method."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import cupy
import numpy as np

from gpuboost.arrays import Array, HostArray, Namespace
from gpuboost.backend import (
    Bins,
    Growth,
    Item,
    Level,
    LibraryTree,
    Result,
    SplitRule,
    ceil_div,
    fixed_point_factors,
)
from gpuboost.cuda.card import BLOCK_THREADS, open_card
from gpuboost.cuda.cuml_tree import fit_cuml_tree
from gpuboost.model.terms import Scaling, Trees
from gpuboost.team import ALONE

# As in the kernels.
WARP = 32
LANE_ROWS = 8
BIN_BYTES = 20
CANDIDATE_BYTES = 16
HISTOGRAM_THREADS = 1024

# A block clears and writes out a whole histogram, which takes this many rows to be worth it...
FEWEST_PIECE_ROWS = 2048
# ...and counts the cells of a piece in 32 bits.
MOST_PIECE_ROWS = 2**16
# Blocks that a level may launch for each multiprocessor, many of which will find no rows.
SPECULATIVE_BLOCKS = 32


def _bytes(array: Array) -> Array:
    """Unlike NumPy's, CuPy's `ravel` may keep a stride, which `view` refuses."""
    return cupy.ascontiguousarray(array).ravel().view(np.uint8)


def _table(matrix: Array) -> tuple[Array, int, int, int]:
    """The arguments by which kernels take a float32 or float64 matrix."""
    return matrix.view(np.uint8), matrix.dtype.itemsize, *matrix.shape


class CudaBackend:
    xp: Namespace = cupy
    team = ALONE
    block_cells = 2**25
    dense_depth = 10

    def __init__(self, index: int | None = None) -> None:
        self.name = "cuda" if index is None else f"cuda:{index}"
        self._card = open_card(index)
        self.histogram_bytes = self._card.memory_bytes // 32

    def __enter__(self) -> Self:
        self._device = cupy.cuda.Device(self._card.index)
        self._device.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        cupy.get_default_memory_pool().free_all_blocks()
        self._device.__exit__(*exception)

    def require_memory(self, n_bytes: int) -> None:
        pool = cupy.get_default_memory_pool()
        available = self._device.mem_info[0] + pool.free_bytes()
        if limit := pool.get_limit():
            available = min(available, limit - pool.used_bytes())
        if n_bytes > available:
            raise MemoryError(
                f"This needs about {n_bytes / 2**20:,.0f} MiB on GPU {self._card.index}, where "
                f"{available / 2**20:,.0f} MiB are available. Pass fewer rows or float32 "
                "columns, or use device='cpu'."
            )

    def adopt(self, array: Any) -> Array:
        adopted = cupy.from_dlpack(array)
        if adopted.device.id == self._card.index:
            return adopted
        # CuPy orders a copy between cards against no work on the source, before it or after it.
        with cupy.cuda.Device(adopted.device.id) as source:
            adopted = cupy.ascontiguousarray(adopted)
            source.synchronize()
        copied = adopted.copy()
        cupy.cuda.Device().synchronize()
        return copied

    def to_device(self, array: Array) -> Array:
        if isinstance(array, cupy.ndarray):
            return array
        # cupy.asarray would first pin a second copy of it on the host.
        uploaded = cupy.empty(array.shape, array.dtype)
        uploaded.set(array)
        return uploaded

    def to_host(self, arrays: Sequence[Array]) -> list[HostArray]:
        if len(arrays) == 1:
            return [arrays[0].get()]
        joined = cupy.concatenate([_bytes(array) for array in arrays]).get()
        pieces = np.split(joined, np.cumsum([array.nbytes for array in arrays[:-1]]))
        return [
            piece.copy().view(array.dtype).reshape(array.shape)
            for piece, array in zip(pieces, arrays, strict=True)
        ]

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        n_threads: int | None = None,
    ) -> Iterable[Result]:
        return map(function, items)  # one stream keeps the card busy

    def bin(self, matrix: Array, columns: HostArray, edges: HostArray) -> tuple[Array, Array]:
        by_row = cupy.empty((len(matrix), len(columns)), np.uint8)
        by_column = cupy.empty(by_row.shape[::-1], np.uint8)
        inputs = *_table(matrix), cupy.asarray(columns), len(columns), cupy.asarray(edges)
        grid = (self._card.blocks_for(by_row.size),)
        self._card.launch("bin_values", grid, *inputs, by_row, by_column)
        return by_row, by_column

    def lay_out(self, codes: Array) -> tuple[Array, Array]:
        return cupy.ascontiguousarray(codes.T), cupy.ascontiguousarray(codes)

    def standardise(self, matrix: Array, scaling: Scaling) -> Array:
        n_columns = len(scaling.columns)
        z = cupy.empty((n_columns + 1, len(matrix)))
        vectors = scaling.low, scaling.high, scaling.centre, scaling.scale
        inputs = *_table(matrix), scaling.columns, n_columns, *vectors
        self._card.launch("standardise", (self._card.blocks_for(len(matrix)),), *inputs, z)
        return z

    def add_trees(self, matrix: Array, trees: Trees, scores: Array) -> None:
        self._card.launch(
            "add_trees",
            (self._card.blocks_for(len(matrix)),),
            *_table(matrix),
            cupy.asarray(trees.nodes.view(np.uint8)),
            cupy.asarray(trees.values),
            trees.values.shape[1],
            cupy.asarray(trees.roots),
            cupy.asarray(trees.outputs),
            len(trees.roots),
            cupy.asarray(trees.slopes),
            cupy.asarray(trees.slope_columns),
            trees.slopes.shape[2],
            scores,
        )

    def logistic_losses(self, y: Array, f: Array, update: Array, step: float) -> Array:
        losses, grid = cupy.empty(len(y)), (self._card.blocks_for(len(y)),)
        self._card.launch("logistic_losses", grid, y, f, update, step, len(y), losses)
        return losses

    def logistic_terms(self, y: Array, f: Array, floor: float, g: Array, h: Array) -> None:
        grid = (self._card.blocks_for(len(y)),)
        self._card.launch("logistic_terms", grid, y, f, floor, len(y), g, h)

    def softmax_losses(self, y: Array, f: Array) -> Array:
        losses, grid = cupy.empty(len(y)), (self._card.blocks_for(len(y)),)
        self._card.launch("softmax_losses", grid, y, f, *f.shape, losses)
        return losses

    def softmax_terms(self, y: Array, f: Array, floor: float) -> Array:
        terms, grid = cupy.empty((2, *f.shape)), (self._card.blocks_for(len(y)),)
        self._card.launch("softmax_terms", grid, y, f, floor, *f.shape, terms[0], terms[1])
        return terms

    def cosine(self, x: Array) -> Array:
        return cupy.cos(x, out=x)

    def gate(self, x: Array) -> Array:
        values = cupy.empty((len(x) + 1, x.shape[1]), np.float32)
        self._card.launch(
            "gate", (self._card.blocks_for(values.size),), x, x.size, values, values.size
        )
        return values

    def adam_step(
        self, parameters: Array, gradient: Array, moments: Array, factors: tuple[float, ...]
    ) -> None:
        arguments = parameters, gradient, moments, len(parameters), *factors
        self._card.launch("adam_step", (self._card.blocks_for(len(parameters)),), *arguments)

    def largest_magnitudes(self, g: Array, h: Array) -> Array:
        largest, length = cupy.zeros((len(g), 2)), g.size // len(g)
        grid = self._card.blocks_for(length, shared_by=len(g)), len(g)
        self._card.launch("largest_magnitudes", grid, g, length, h, h.size // len(h), largest)
        return largest

    def to_fixed_point(self, g: Array, h: Array, scales: Array) -> Array:
        n_sets, width, n_rows = g.shape
        fixed = cupy.empty((n_sets, n_rows, width + h.shape[1]), np.int64)
        grid = self._card.blocks_for(n_rows, shared_by=n_sets), n_sets
        self._card.launch("to_fixed_point", grid, g, width, h, h.shape[1], scales, n_rows, fixed)
        return fixed

    def grow_subtrees(self, growth: Growth, level: Level) -> Array:
        return level.ids  # a card is best kept busy by a whole level

    def build_histograms(self, growth: Growth, level: Level) -> Array:
        bins, rows, built = growth.bins, growth.rows_at(level.depth), level.ids[0]
        n_derivatives = growth.derivatives.shape[2]
        histograms = cupy.empty((level.ids.size, bins.n_bins, n_derivatives + 1), np.int64)
        histograms[: len(built)].fill(0)

        n_columns, column_bytes = len(bins.sizes), BIN_BYTES * int(bins.sizes.max())
        n_tiles = ceil_div(n_columns, self._card.shared_bytes // column_bytes)
        tile_columns = ceil_div(n_columns, n_tiles)
        even_share = len(rows) * n_tiles // (4 * self._card.n_multiprocessors)
        piece_rows = min(max(even_share, FEWEST_PIECE_ROWS), MOST_PIECE_ROWS)
        n_parts = self._parts(growth, piece_rows, len(built) * n_tiles)
        self._card.launch(
            "build_histograms",
            (len(built) * n_parts, ceil_div(n_columns, tile_columns), ceil_div(n_derivatives, 2)),
            *(bins.by_row, bins.offsets, n_columns, tile_columns),
            *(growth.derivatives, *growth.derivatives.shape, rows, growth.nodes, built),
            *(n_parts, piece_rows, histograms),
            threads=HISTOGRAM_THREADS,
            shared_bytes=tile_columns * column_bytes,
        )
        return histograms

    def split(self, growth: Growth, level: Level, histograms: Array, first_child: int) -> Array:
        rule, ids, n_columns = growth.rule, level.ids, len(growth.bins.sizes)
        layout = growth.bins.offsets, n_columns, histograms.shape[2], growth.values.shape[1]
        penalties = growth.penalties, *growth.penalties.shape[::-1]
        parents = histograms if level.parent_histograms is None else level.parent_histograms
        candidates = cupy.empty((ids.size, n_columns, CANDIDATE_BYTES), np.uint8)
        children = cupy.empty((2, ids.size), np.uint32)
        self._card.launch(
            "search_coupled_columns" if growth.is_coupled else "search_columns",
            (self._card.blocks_for(WARP * ids.size * n_columns),),
            *(histograms, parents, *layout, *penalties, growth.nodes, ids, ids.size, ids.shape[1]),
            *(rule.directions, rule.min_samples_leaf, candidates),
        )
        self._card.launch(
            "choose_splits",
            (self._card.blocks_for(WARP * ids.size),),
            *(histograms, *layout, *penalties, growth.noises, candidates),
            *(growth.nodes, growth.values, ids, ids.size, level.depth == 0, rule.directions),
            *(rule.min_samples_leaf, rule.columns_per_split, first_child, children),
        )
        return children

    def partition(self, growth: Growth, level: Level) -> None:
        source, target = growth.rows_at(level.depth), growth.rows_at(level.depth + 1)
        codes, n_slots = growth.bins.by_column, level.ids.size
        n_parts = self._parts(growth, BLOCK_THREADS * LANE_ROWS, n_slots)
        arguments = codes, codes.shape[1], source, target, growth.nodes, level.ids, n_parts
        self._card.launch("partition_rows", (n_slots * n_parts,), *arguments)

    def _parts(self, growth: Growth, piece_rows: int, n_tasks: int) -> int:
        """Blocks for each of `n_tasks`, any of which might have all the rows of a tree."""
        tree_rows = growth.rows.shape[1] // growth.n_trees
        affordable = SPECULATIVE_BLOCKS * self._card.n_multiprocessors // n_tasks
        return max(1, min(ceil_div(tree_rows, piece_rows), affordable))

    def find_leaves(self, bins: Bins, records: Array, n_trees: int) -> Array:
        by_row = bins.by_row
        leaves = cupy.empty((n_trees, len(by_row)), np.uint32)
        grid = self._card.blocks_for(len(by_row), shared_by=n_trees), n_trees
        self._card.launch("find_leaves", grid, by_row, *by_row.shape, records, leaves)
        return leaves

    def leaf_scores(self, leaves: Array, values: Array, z: Array) -> Array:
        (n_trees, n_rows), width = leaves.shape, values.shape[1]
        out = cupy.empty((n_trees, width, n_rows))
        grid = self._card.blocks_for(n_rows, shared_by=n_trees), n_trees
        self._card.launch("leaf_scores", grid, leaves, n_rows, values, width, z, len(z), out)
        return out

    def leaf_products(self, leaves: Array, n_records: int, a: Array, b: Array) -> Array:
        if not len(leaves):  # a worker may have no rows, and so no largest
            return cupy.zeros((n_records, len(a), len(b)))
        largest = cupy.abs(a).max(axis=1)[:, None] * cupy.abs(b).max(axis=1)
        scales = fixed_point_factors(cupy, largest, 62 - len(leaves).bit_length())
        sums = cupy.zeros((n_records, len(a), len(b)), np.int64)
        grid = (self._card.blocks_for(a.size * len(b)),)
        inputs = leaves, len(leaves), a, len(a), b, len(b), scales
        self._card.launch("leaf_products", grid, *inputs, sums)
        return sums / scales

    def fit_library_tree(
        self, codes: Array, response: Array, weights: Array, rule: SplitRule, seed: int
    ) -> LibraryTree:
        return fit_cuml_tree(codes, response, weights, rule, seed)
