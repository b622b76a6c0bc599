"""Kernels over rows whose leaves are known."""

import numpy as np

from gpuboost.backend import MOST_SLOPES
from gpuboost.cpu.compiling import fused_kernel, kernel, lean_helper
from gpuboost.cpu.jit import add_eight, copy
from gpuboost.cpu.shares import share
from gpuboost.model.arrays import HostArray

TILE_ROWS, PADDED_WIDTH = 256, 8
assert MOST_SLOPES < PADDED_WIDTH


@kernel
def leaf_scores(
    leaves: HostArray, values: HostArray, z: HostArray, out: HostArray, worker: int, n_workers: int
) -> None:
    begin, end = share(leaves.shape[1], worker, n_workers)
    for tree in range(len(leaves)):
        at = leaves[tree, begin:end]
        for v in range(values.shape[1]):
            scores = out[tree, v, begin:end]
            for i in range(len(at)):
                scores[i] = values[at[i], v, len(z)]
            for j in range(len(z)):
                inputs = z[j, begin:end]
                for i in range(len(at)):
                    scores[i] += values[at[i], v, j] * inputs[i]


@lean_helper
def sum_by_leaf(leaves: HostArray, g: HostArray, h: HostArray, moments: HostArray) -> None:
    """`leaf_moments` with no slopes."""
    for i in range(moments.size):
        moments.flat[i] = 0
    n_outputs = np.uint64(len(g))
    for i in range(g.shape[1]):
        sums, largest = moments[leaves[i]], 0.0
        for k in range(n_outputs):
            sums[k + np.uint64(1), 0] += g[k, i]
            sums[k + np.uint64(1) + n_outputs, 0] += h[k, i]
            largest = max(largest, h[k, i])
        sums[0, 0] += largest


@fused_kernel
def leaf_moments(
    leaves: HostArray, g: HostArray, h: HostArray, z: HostArray, moments: HostArray
) -> None:
    n_outputs, width = len(g), len(z) + 1
    if width == 1:
        sum_by_leaf(leaves, g, h, moments)
        return
    # Padded to a fixed width, a row of sums is two vectors.
    sums = np.zeros((len(moments), width + n_outputs, PADDED_WIDTH))
    curvatures, inputs = np.zeros((len(moments), n_outputs)), np.zeros((TILE_ROWS, PADDED_WIDTH))
    for first in range(0, g.shape[1], TILE_ROWS):
        n = min(TILE_ROWS, g.shape[1] - first)
        for j in range(width):
            for i in range(n):
                inputs[i, j] = z[j, np.uint64(first + i)] if j < len(z) else 1.0
        for i in range(n):
            row = np.uint64(first + i)
            leaf, largest = leaves[row], 0.0
            at = leaf * sums.shape[1] * PADDED_WIDTH
            for k in range(n_outputs):
                add_eight(
                    sums, at + (width + k) * PADDED_WIDTH, g[k, row], inputs, i * PADDED_WIDTH
                )
                curvatures[leaf, k] += h[k, row]
                largest = max(largest, h[k, row])
            for j in range(width):
                factor = largest * inputs[i, j]
                add_eight(sums, at + j * PADDED_WIDTH, factor, inputs, i * PADDED_WIDTH)
    for leaf in range(len(moments)):
        for a in range(width + n_outputs):
            copy(sums[leaf, a], width, moments[leaf, a])
        for k in range(n_outputs):
            for j in range(width):
                moments[leaf, width + n_outputs + k, j] = curvatures[leaf, k] * (j == len(z))


@kernel
def solve_leaves(
    moments: HostArray, penalty: HostArray, slope_factor: float, values: HostArray
) -> None:
    """By Gauss-Jordan elimination. A positive definite matrix needs no pivoting."""
    n_outputs, m = values.shape[1], values.shape[2] - 1
    system, centres = np.empty((m, m + n_outputs)), np.empty(m)
    for leaf in range(len(moments)):
        own = moments[leaf]
        g, h = own[m + 1 :], own[m + 1 + n_outputs :]
        for i in range(m):
            centres[i] = own[m, i] / (own[m, m] or 1.0)
        for i in range(m):
            for j in range(m):
                system[i, j] = own[i, j] - own[i, m] * centres[j]
            system[i, i] += slope_factor * penalty[0]
            for k in range(n_outputs):
                system[i, m + k] = g[k, m] * centres[i] - g[k, i]
        for j in range(m):
            for i in range(m):
                factor = system[i, j] / system[j, j] if i != j else 0.0
                for column in range(j + 1, m + n_outputs):
                    system[i, column] -= factor * system[j, column]
        for k in range(n_outputs):
            constant = -g[k, m] / (h[k, m] + penalty[0])
            for i in range(m):
                values[leaf, k, i] = system[i, m + k] / system[i, i]
                constant -= values[leaf, k, i] * centres[i]
            values[leaf, k, m] = constant


@fused_kernel
def leaf_products(
    leaves: HostArray, a: HostArray, b: HostArray, sums: HostArray, worker: int, n_workers: int
) -> None:
    """Threads share out the rows of `a`, so that each sum is made in one order."""
    begin, end = share(len(a), worker, n_workers)
    own = np.zeros((len(sums), len(b), end - begin))
    a_row = np.empty(end - begin)
    for i in range(len(leaves)):
        for j in range(len(a_row)):
            a_row[j] = a[np.uint64(begin + j), i]
        for k in range(len(b)):
            factor = b[k, i]
            for j in range(len(a_row)):
                own[leaves[i], k, j] += a_row[j] * factor
    for node in range(len(sums)):
        for j in range(len(a_row)):
            for k in range(len(b)):
                sums[node, begin + j, k] = own[node, k, j]
