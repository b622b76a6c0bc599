"""`gpuboost.backend.Backend` on an NVIDIA GPU. The protocol documents each method."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import cupy
import numpy as np

from gpuboost.backend import (
    CodeColumns,
    FusedKernels,
    GrownTrees,
    Item,
    LibraryTree,
    LossKind,
    Result,
    SplitRule,
    ceil_div,
)
from gpuboost.backend.communicator import LOCAL
from gpuboost.cuda import model_cache, transfers
from gpuboost.cuda.cuml_tree import fit_cuml_tree
from gpuboost.cuda.device import (
    BLOCK_THREADS,
    DEFAULT_SHARED_BYTES,
    MEMORY_ADVICE,
    WARP,
    open_device,
)
from gpuboost.cuda.fused import CudaFusedKernels, FloatClass, loss_struct
from gpuboost.cuda.growing import TreeKernels
from gpuboost.cuda.survey import CudaSurvey
from gpuboost.model.arrays import Array, HostArray, Namespace
from gpuboost.model.terms import Scaling, Trees

# CuPy's pool is the caller's too, so it is emptied only after a call that added this share of the
# card to it.
POOL_GROWTH = 1 / 16

# A thread takes at least this many rows where its block ends in atomics.
SUMMED_ROWS = 8

# The rows of a block walk the same trees at about the same time, so a larger block reads fewer from
# beyond its cache. With room for too few rows in shared memory, they are read where they lie.
PREDICTION_WARPS, FEWEST_STAGED_WARPS = 32, 8

PADDED_COLUMNS = 16  # as in the kernels


class CudaBackend(TreeKernels, CudaSurvey):
    xp: Namespace = cupy
    comm = LOCAL
    block_cells = 2**25
    dense_depth = 10

    def __init__(self, index: int | None = None, n_threads: int = 1) -> None:
        self.name = "cuda" if index is None else f"cuda:{index}"
        self._device, self._n_threads = open_device(index), n_threads
        self.histogram_bytes = self._device.memory_bytes // 32
        self._fused = CudaFusedKernels(self._device)
        self.fused: FusedKernels | None = self._fused
        self.recordings = {}

    def __enter__(self) -> Self:
        self._scope = cupy.cuda.Device(self._device.index)
        self._scope.__enter__()
        self._pooled_bytes = cupy.get_default_memory_pool().total_bytes()
        return self

    def __exit__(self, *exception: object) -> None:
        if isinstance(error := exception[1], cupy.cuda.memory.OutOfMemoryError):
            error.add_note(MEMORY_ADVICE)
        self.recordings.clear()
        pool = cupy.get_default_memory_pool()
        if pool.total_bytes() - self._pooled_bytes > POOL_GROWTH * self._device.memory_bytes:
            pool.free_all_blocks()
        self._scope.__exit__(*exception)

    def require_memory(self, n_bytes: int) -> None:
        self._device.require_memory(n_bytes)

    def adopt(self, array: Any) -> Array:
        if isinstance(array, np.ndarray):
            return transfers.upload(array, self._n_threads)
        adopted = cupy.from_dlpack(array)
        if adopted.device.id == self._device.index:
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
        uploaded = transfers.upload(array, self._n_threads)
        is_single_matrix = array.dtype == np.float32 and array.ndim == 2
        return self._fused.vet(uploaded)[0] if is_single_matrix else uploaded

    def is_finite(self, array: Array) -> bool:
        return not self._fused.classify(cupy.ascontiguousarray(array)) & ~FloatClass.SUBNORMAL

    def resident(self, part: Item) -> Item:
        return model_cache.resident(self._device, part)

    def to_host(self, arrays: Sequence[Array]) -> list[HostArray]:
        if all(isinstance(array, np.ndarray) for array in arrays):
            return list(arrays)
        if len(arrays) == 1:
            return [transfers.download(arrays[0], self._n_threads)]
        return transfers.download_together(arrays)

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        n_threads: int | None = None,
    ) -> Iterable[Result]:
        return map(function, items)  # one stream keeps the card busy

    def map_on_host(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterable[Result]:
        if self._n_threads == 1 or len(items) < 2:
            return map(function, items)
        with ThreadPoolExecutor(self._n_threads) as pool:
            return list(pool.map(function, items))

    def bin(self, matrix: Array, columns: HostArray, edges: HostArray) -> tuple[Array, Array]:
        by_column = cupy.empty((len(columns), len(matrix)), np.uint8)
        by_row, grid = self._tiled_rows(*by_column.shape)
        binning = cupy.asarray(columns), len(columns), cupy.asarray(edges)
        table = self._device.table(matrix)
        self._device.launch("bin_values", grid, table, *binning, by_row, by_column)
        return by_row, by_column

    def lay_out(self, columns: list[CodeColumns], rows: Array | None) -> tuple[Array, Array]:
        own = [table[own] if rows is None else table[own[:, None], rows] for table, own in columns]
        by_column = own[0] if len(own) == 1 else cupy.concatenate(own)
        by_row, grid = self._tiled_rows(*by_column.shape)
        self._device.launch("lay_out", grid, by_column, *by_column.shape, by_row)
        return by_row, by_column

    def _tiled_rows(self, n_columns: int, n_rows: int) -> tuple[Array, tuple[int, int]]:
        """Room for codes by row, padded to whole tiles, and a grid to fill it."""
        n_tiles = ceil_div(n_columns, PADDED_COLUMNS)
        grid = n_tiles, self._device.blocks_for(n_rows, shared_by=n_tiles)
        return cupy.empty((n_rows, n_tiles * PADDED_COLUMNS), np.uint8), grid

    def standardise(self, matrix: Array, scaling: Scaling) -> Array:
        n_columns = len(scaling.columns)
        z = cupy.empty((n_columns + 1, len(matrix)))
        vectors = scaling.low, scaling.high, scaling.centre, scaling.scale
        inputs = self._device.table(matrix), scaling.columns, n_columns, *vectors
        self._device.launch("standardise", (self._device.blocks_for(len(matrix)),), *inputs, z)
        return z

    def add_trees(self, matrix: Array, trees: Trees, scores: Array) -> None:
        device, (n_rows, n_columns) = self._device, matrix.shape
        if has_sets := len(trees.sets) > 0:  # one form of the walk serves all trees with sets
            matrix = matrix.astype(np.float64, copy=False)
        n_warps = device.shared_bytes // (WARP * n_columns * matrix.dtype.itemsize)
        is_staged = (
            not has_sets
            and n_warps >= FEWEST_STAGED_WARPS
            and n_columns <= model_cache.MOST_STAGED_COLUMNS
            and len(trees.nodes) <= model_cache.MOST_STAGED_NODES
        )
        n_warps = min(n_warps, PREDICTION_WARPS) if is_staged else BLOCK_THREADS // WARP
        threads = WARP * max(1, min(n_warps, ceil_div(n_rows, WARP * device.n_multiprocessors)))
        forest = model_cache.forest_of(device, trees, matrix.dtype, is_staged)
        device.launch(
            "add_trees",
            (ceil_div(n_rows, threads),),
            *(device.table(matrix), forest, is_staged, scores),
            threads=threads,
            shared_bytes=is_staged * threads * n_columns * matrix.dtype.itemsize,
        )

    def logistic_losses(self, y: Array, f: Array, update: Array, step: float) -> Array:
        losses = cupy.empty(len(y))
        self._row_losses(LossKind.LOGISTIC, y, (f + step * update)[None], 0.0, losses, None, None)
        return losses

    def logistic_derivatives(self, y: Array, f: Array, floor: float, g: Array, h: Array) -> None:
        self._row_losses(LossKind.LOGISTIC, y, f[None], floor, None, g, h)

    def softmax_losses(self, y: Array, f: Array) -> Array:
        losses = cupy.empty(len(y))
        self._row_losses(LossKind.SOFTMAX, y, f, 0.0, losses, None, None)
        return losses

    def softmax_derivatives(self, y: Array, f: Array, floor: float) -> Array:
        terms = cupy.empty((2, *f.shape))
        self._row_losses(LossKind.SOFTMAX, y, f, floor, None, terms[0], terms[1])
        return terms

    def _row_losses(self, kind: LossKind, y: Array, f: Array, floor: float, *out: Array) -> None:
        loss = loss_struct(self._device, kind, len(f), floor, y)
        self._device.launch("row_losses", (self._device.blocks_for(len(y)),), loss, f, len(y), *out)

    def cosine(self, x: Array) -> Array:
        return cupy.cos(x, out=x)

    def gate(self, x: Array) -> Array:
        values = cupy.empty((len(x) + 1, x.shape[1]), np.float32)
        grid = (self._device.blocks_for(values.size),)
        self._device.launch("gate", grid, x, x.size, values, values.size)
        return values

    def adam_step(
        self, parameters: Array, gradient: Array, moments: Array, factors: tuple[float, ...]
    ) -> None:
        size = len(parameters)
        arguments = parameters, gradient, gradient.size // size, moments, size, *factors
        self._device.launch("adam_step", (ceil_div(size, WARP),), *arguments)

    def largest_magnitudes(self, g: Array, h: Array) -> Array:
        largest, g_length = cupy.zeros((len(g), 2)), g.size // len(g)
        n_blocks = self._device.blocks_for(g_length // SUMMED_ROWS, shared_by=largest.size)
        grid = n_blocks, largest.size
        self._device.launch("largest_magnitudes", grid, g, g_length, h, h.size // len(h), largest)
        return largest

    def importance_sample(
        self, g: Array, h: Array, n_drawn: int, offset: float
    ) -> tuple[Array, Array]:
        return self._fused.importance_sample(g, h, n_drawn, offset)

    def find_leaves(self, trees: GrownTrees, columns: list[CodeColumns] | None = None) -> Array:
        by_row = self.lay_out(columns, None)[0] if columns else trees.bins.by_row
        n_trees = trees.n_trees
        leaves = cupy.empty((n_trees, len(by_row)), np.uint32)
        grid = self._device.blocks_for(len(by_row), shared_by=n_trees), n_trees
        self._device.launch("find_leaves", grid, by_row, *by_row.shape, trees.records, leaves)
        return leaves

    def leaf_scores(self, leaves: Array, values: Array, z: Array) -> Array:
        (n_trees, n_rows), width = leaves.shape, values.shape[1]
        out = cupy.empty((n_trees, width, n_rows))
        grid = self._device.blocks_for(n_rows, shared_by=n_trees), n_trees
        self._device.launch("leaf_scores", grid, leaves, n_rows, values, width, z, len(z), out)
        return out

    def leaf_products(self, leaves: Array, n_records: int, a: Array, b: Array) -> Array:
        device, n_rows, shape = self._device, len(leaves), (n_records, len(a), len(b))
        staged_bytes = 8 * n_records * len(b)
        is_staged = staged_bytes <= DEFAULT_SHARED_BYTES
        exponents, sums = cupy.zeros(shape, np.uint32), cupy.zeros(shape, np.int64)
        arrays = {"a": a, "b": b, "leaves": leaves, "exponents": exponents, "sums": sums}
        sizes = {"n_a": len(a), "n_b": len(b), "n_rows": n_rows, "n_records": n_records}
        bits = 62 - n_rows.bit_length()  # the most that leave a leaf's sum within int64
        products = device.struct("Products", **arrays, **sizes, bits=bits, is_staged=is_staged)
        grid = device.blocks_for(n_rows // SUMMED_ROWS, shared_by=len(a)), len(a)
        for kernel in "product_exponents", "leaf_products":
            device.launch(kernel, grid, products, shared_bytes=is_staged * staged_bytes)
        out = cupy.empty(shape)
        device.launch("unscale_products", (device.blocks_for(out.size),), products, out)
        return out

    def fit_library_tree(
        self, codes: Array, response: Array, weights: Array, rule: SplitRule, seed: int
    ) -> LibraryTree:
        return fit_cuml_tree(codes, response, weights, rule, seed)
