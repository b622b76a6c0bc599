"""The launches over rows and their leaves."""

import math

import numpy as np

from gpuboost.backend import CodeColumns, GrownTrees, ceil_div
from gpuboost.cuda.device import DEFAULT_SHARED_BYTES, SUMMED_ROWS
from gpuboost.cuda.recording import Recorder
from gpuboost.cuda.sampling import columns_struct
from gpuboost.model.arrays import Array


class LeafKernels(Recorder):
    """A part of `CudaBackend`."""

    def find_leaves(self, trees: GrownTrees, columns: CodeColumns | None = None) -> Array:
        device, n_trees, by_row = self._device, trees.n_trees, trees.bins.by_row
        n_rows = columns.tables[0].shape[1] if columns else len(by_row)
        leaves = self.empty((n_trees, n_rows), np.uint32)
        grid = device.blocks_for(n_rows, shared_by=n_trees), n_trees
        if columns:
            source = columns_struct(device, columns)
            device.launch("find_leaves_by_column", grid, source, trees.records, leaves)
        else:
            device.launch("find_leaves", grid, by_row, *by_row.shape, trees.records, leaves)
        return leaves

    def leaf_scores(self, leaves: Array, values: Array, z: Array) -> Array:
        (n_trees, n_rows), width = leaves.shape, values.shape[1]
        out = self.empty((n_trees, width, n_rows))
        grid = self._device.blocks_for(n_rows, shared_by=n_trees), n_trees
        self._device.launch("leaf_scores", grid, leaves, n_rows, values, width, z, len(z), out)
        return out

    def leaf_moments(self, leaves: Array, n_records: int, g: Array, h: Array, z: Array) -> Array:
        return self._products(leaves, (n_records, len(z) + 1 + 2 * len(g), len(z) + 1), g, z, h)

    def solve_leaves(
        self, moments: Array, penalty: Array, slope_factor: float, factors: Array | None = None
    ) -> Array:
        n_records, n_sums, width = moments.shape
        values = self.empty((n_records, n_outputs := (n_sums - width) // 2, width))
        arguments = moments, n_records, n_outputs, width - 1, penalty, slope_factor, factors, values
        self._device.launch(
            "solve_leaves", (self._device.blocks_for(n_records * n_outputs),), *arguments
        )
        return values

    def leaf_products(self, leaves: Array, n_records: int, a: Array, b: Array) -> Array:
        return self._products(leaves, (n_records, len(a), len(b)), a, b, None)

    def _products(
        self, leaves: Array, shape: tuple[int, int, int], a: Array, b: Array, h: Array | None
    ) -> Array:
        device = self._device
        n_rows = a.shape[1]
        n_records, n_a, n_b = shape
        size = math.prod(shape)
        staged_bytes = 8 * n_records * n_b
        is_staged = staged_bytes <= DEFAULT_SHARED_BYTES
        words = self._clear(self.empty((size + ceil_div(size, 2),), np.int64))
        products = device.struct(
            "Products",
            {"a": a, "b": b, "h": h, "leaves": leaves},
            sums=words[:size],
            exponents=words[size:].view(np.uint32),
            n_a=n_a,
            n_b=n_b,
            n_rows=n_rows,
            b_stride=b.shape[1],
            n_records=n_records,
            bits=62 - n_rows.bit_length(),  # the most that leave a leaf's sum within int64
            is_staged=is_staged,
        )
        grid = device.blocks_for(n_rows // SUMMED_ROWS, shared_by=n_a), n_a
        for kernel in "product_exponents", "leaf_products":
            device.launch(kernel, grid, products, shared_bytes=is_staged * staged_bytes)
        out = self.empty(shape)
        device.launch("unscale_products", (device.blocks_for(size),), products, out)
        return out
