"""Kernels that turn the table's values into bin codes or scaled columns."""

import numpy as np

from gpuboost.cpu.jit import helper, kernel, lean_helper
from gpuboost.cpu.shares import share
from gpuboost.model.arrays import HostArray

# Rows that stay in the cache while each of their columns is read in turn.
TILE_ROWS = 256

Binning = tuple[HostArray, HostArray]  # the columns and edges that `Backend.bin` takes


@helper
def halve(edges: HostArray, step: int, code: np.uint64, x: float) -> np.uint64:
    """A step of binary search."""
    return code + np.uint64(step) * np.uint64(edges[code + np.uint64(step - 1)] < x)


@lean_helper
def bin_tile(matrix: HostArray, binning: Binning, by_column: HostArray, start: int) -> None:
    """Write the codes of `matrix` into `by_column`, from row `start` on."""
    columns, edges = binning
    for first in range(0, len(matrix), TILE_ROWS):
        tile = matrix[first : first + TILE_ROWS]
        last = np.uint64(len(tile) - 1)
        for j in range(len(columns)):
            column, own, codes = columns[j], edges[j], by_column[j, start + first :]
            longest_step = 128
            while longest_step > 1 and own[longest_step - 1] == np.inf:
                longest_step //= 2
            # Four searches side by side, since each step of one must wait for the last.
            for quad in range((len(tile) + 3) // 4):
                p, q = np.uint64(4 * quad), min(np.uint64(4 * quad + 1), last)
                r, s = min(np.uint64(4 * quad + 2), last), min(np.uint64(4 * quad + 3), last)
                w, x, y, z = tile[p, column], tile[q, column], tile[r, column], tile[s, column]
                a = b = c = d = np.uint64(0)
                for power in range(8):
                    step = 128 >> power
                    if step <= longest_step:
                        a, b = halve(own, step, a, w), halve(own, step, b, x)
                        c, d = halve(own, step, c, y), halve(own, step, d, z)
                codes[p], codes[q], codes[r], codes[s] = a, b, c, d


@kernel
def bin_values(
    matrix: HostArray, binning: Binning, by_column: HostArray, worker: int, n_workers: int
) -> None:
    begin, end = share(len(matrix), worker, n_workers)
    bin_tile(matrix[begin:end], binning, by_column, begin)


@kernel
def standardise(matrix: HostArray, scaling: tuple[HostArray, ...], z: HostArray) -> None:
    columns, low, high, centre, scale = scaling
    for first in range(0, len(matrix), TILE_ROWS):
        tile = matrix[first : first + TILE_ROWS]
        for j in range(len(columns)):
            out = z[j, first:]
            lowest, highest, middle, factor = low[j], high[j], centre[j], 1 / scale[j]
            for i in range(len(tile)):
                x = np.float64(tile[i, columns[j]])
                out[i] = (min(max(x, lowest), highest) - middle) * factor if x == x else 0.0
    for i in range(len(matrix)):
        z[len(columns), i] = 1.0
