"""Kernels that turn the table's values into bin codes or scaled columns."""

import numpy as np

from gpuboost.cpu.compiling import helper, kernel
from gpuboost.cpu.shares import share
from gpuboost.model.arrays import HostArray

# Rows that stay in the cache while each of their columns is read in turn.
TILE_ROWS = 256

Binning = tuple[HostArray, HostArray]  # the columns and edges that `Backend.bin` takes


@helper
def bin_tile(matrix: HostArray, binning: Binning, by_column: HostArray, start: int) -> None:
    """Write the codes of `matrix` into `by_column`, from row `start` on.

    A binary search takes each step for all rows in turn, so that none waits for the one before.
    """
    columns, edges = binning
    values, found = np.empty(TILE_ROWS), np.empty(TILE_ROWS, np.uint64)
    for first in range(0, len(matrix), TILE_ROWS):
        tile = matrix[first : first + TILE_ROWS]
        for j in range(len(columns)):
            column, own, codes = columns[j], edges[j], by_column[j, start + first :]
            if own[3] == np.inf:  # an indicator, say
                a, b, c = own[0], own[1], own[2]
                for i in range(len(tile)):
                    x = tile[i, column]
                    codes[i] = (a < x) + (b < x) + (c < x)
                continue
            for i in range(len(tile)):
                values[i] = tile[i, column]
            step = 32
            while step > 1 and own[4 * step - 1] == np.inf:
                step //= 2
            # The first three steps at once, as a count that vectorises.
            a, b, c, d = own[step - 1], own[2 * step - 1], own[3 * step - 1], own[4 * step - 1]
            e, f, g = own[5 * step - 1], own[6 * step - 1], own[7 * step - 1]
            for i in range(len(tile)):
                x = values[i]
                n_below = (a < x) + (b < x) + (c < x) + (d < x) + (e < x) + (f < x) + (g < x)
                found[i] = step * n_below
            while step > 1:
                step //= 2
                ahead = own[step - 1 :]
                for i in range(len(tile)):
                    found[i] += np.uint64(step) * np.uint64(ahead[found[i]] < values[i])
            for i in range(len(tile)):
                codes[i] = found[i]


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
