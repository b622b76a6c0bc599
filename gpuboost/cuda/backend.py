"""`gpuboost.backend.Backend` on an NVIDIA GPU. The protocol documents each method."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import cupy
import numpy as np

from gpuboost.backend import (
    Item,
    LibraryTree,
    Result,
    SplitRule,
    ceil_div,
)
from gpuboost.backend.communicator import LOCAL
from gpuboost.backend.recording import Arena
from gpuboost.cuda import model_cache, transfers
from gpuboost.cuda.cuml_tree import fit_cuml_tree
from gpuboost.cuda.device import (
    BLOCK_THREADS,
    MEMORY_ADVICE,
    SUMMED_ROWS,
    WARP,
    open_device,
)
from gpuboost.cuda.growing import TreeKernels
from gpuboost.cuda.leaves import LeafKernels
from gpuboost.cuda.losses import LossKernels
from gpuboost.cuda.sampling import SamplingKernels
from gpuboost.cuda.survey import CudaSurvey
from gpuboost.cuda.vetting import FloatClass, inspect, widen
from gpuboost.model.arrays import Array, HostArray, Namespace
from gpuboost.model.terms import Scaling, Trees

# CuPy's pool is the caller's too, so it is emptied only after a call that added this share of the
# card to it.
POOL_GROWTH = 1 / 16

# To share a wait, arrays come through pinned memory, which is scarce and which CuPy then keeps.
MOST_PINNED_BYTES = 2**26

# The rows of a block walk the same trees at about the same time, so a larger block reads fewer from
# beyond its cache. With room for too few rows in shared memory, they are read where they lie.
PREDICTION_WARPS, FEWEST_STAGED_WARPS = 32, 8


class CudaBackend(TreeKernels, LeafKernels, SamplingKernels, LossKernels, CudaSurvey):
    xp: Namespace = cupy
    comm = LOCAL
    block_cells = 2**25
    dense_depth = 10

    def __init__(self, index: int | None = None, n_threads: int = 1) -> None:
        self.name = "cuda" if index is None else f"cuda:{index}"
        super().__init__(open_device(index))
        self._n_threads = n_threads
        self.histogram_bytes = self._device.memory_bytes // 32

    def __enter__(self) -> Self:
        self._scope = cupy.cuda.Device(self._device.index)
        self._scope.__enter__()
        self._pooled_bytes = cupy.get_default_memory_pool().total_bytes()
        return self

    def __exit__(self, *exception: object) -> None:
        if isinstance(error := exception[1], cupy.cuda.memory.OutOfMemoryError):
            error.add_note(MEMORY_ADVICE)
        try:
            if self._in_flight.replays or self._in_flight.downloads:  # after Ctrl-C, say
                self.wait()
            self._arena, pool = Arena(cupy), cupy.get_default_memory_pool()
            if pool.total_bytes() - self._pooled_bytes > POOL_GROWTH * self._device.memory_bytes:
                pool.free_all_blocks()
        finally:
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
        return self.vet(uploaded)[0] if is_single_matrix else uploaded

    def is_finite(self, array: Array) -> bool:
        found = FloatClass(inspect(self._device, cupy.ascontiguousarray(array)).item())
        return not found & ~FloatClass.SUBNORMAL

    def vet(self, matrix: Array, *along: Array) -> tuple[Array, bool, *tuple[HostArray, ...]]:
        bits, *fetched = self.to_host([inspect(self._device, matrix), *along])
        if FloatClass.SUBNORMAL in (found := FloatClass(bits.item())):
            matrix = widen(self._device, matrix)
        return matrix, FloatClass.INFINITE in found, *fetched

    def resident(self, part: Item) -> Item:
        return model_cache.resident(self._device, part)

    def to_host(self, arrays: Sequence[Array]) -> list[HostArray]:
        if all(isinstance(array, np.ndarray) for array in arrays):
            return list(arrays)
        if len(arrays) == 1 or sum(array.nbytes for array in arrays) > MOST_PINNED_BYTES:
            return [transfers.download(array, self._n_threads) for array in arrays]
        pinned = self.to_host_later(arrays)
        self.wait()
        return [array.copy() for array in pinned]  # since a model may keep them

    def to_host_later(self, arrays: Sequence[Array]) -> list[HostArray]:
        pinned = transfers.download_later(arrays)
        self._in_flight.downloads += pinned
        return pinned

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

    def cosine(self, x: Array) -> Array:
        return cupy.cos(x, out=x)

    def gate(self, x: Array) -> Array:
        values = cupy.empty((len(x) + 1, x.shape[1]), np.float32)
        grid = (self._device.blocks_for(values.size),)
        self._device.launch("gate", grid, x, x.size, values, values.size)
        return values

    def largest_magnitudes(self, g: Array, h: Array) -> Array:
        largest, g_length = self._clear(self.empty((len(g), 2))), g.size // len(g)
        n_blocks = self._device.blocks_for(g_length // SUMMED_ROWS, shared_by=largest.size)
        grid = n_blocks, largest.size
        self._device.launch("largest_magnitudes", grid, g, g_length, h, h.size // len(h), largest)
        return largest

    def fit_library_tree(
        self, codes: Array, response: Array, weights: Array, rule: SplitRule, seed: int
    ) -> LibraryTree:
        return fit_cuml_tree(codes, response, weights, rule, seed)
