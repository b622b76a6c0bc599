"""Kernels that turn the table's values into bin codes or scaled columns."""

import numpy as np

from gpuboost.cpu.compiling import helper, kernel
from gpuboost.cpu.shares import share
from gpuboost.cpu.vectors import COUNTED_EDGES, count_below
from gpuboost.model.arrays import HostArray

# Rows that stay in the cache while each of their columns is read in turn.
TILE_ROWS = 256

Binning = tuple[
    HostArray, HostArray
]  # the columns and edges that `Backend.bin` takes, in the matrix's type


@helper
def bin_tile(matrix: HostArray, binning: Binning, by_column: HostArray, start: int) -> None:
    """Write the codes of `matrix` into `by_column`, from row `start` on.

    A column's values are compared with every eighth edge, and then each with the eight that follow.
    """
    columns, edges = binning
    values, found = np.empty(TILE_ROWS, matrix.dtype), np.empty(TILE_ROWS, np.uint32)
    for first in range(0, len(matrix), TILE_ROWS):
        tile = matrix[first : first + TILE_ROWS]
        for j in range(len(columns)):
            column, own, codes = columns[j], edges[j], by_column[j, start + first :]
            if own[COUNTED_EDGES] == np.inf:  # an indicator, say
                for i in range(len(tile)):
                    codes[i] = count_below(own, 0, tile[i, column])
                continue
            for i in range(len(tile)):
                values[i], found[i] = tile[i, column], 0
            for quarter in range(4):
                ahead = own[64 * quarter :]
                a, b, c, d = ahead[7], ahead[15], ahead[23], ahead[31]
                e, f, g, h = ahead[39], ahead[47], ahead[55], ahead[63]
                for i in range(len(tile) * (a < np.inf)):
                    x = values[i]
                    found[i] += (
                        (a < x)
                        + (b < x)
                        + (c < x)
                        + (d < x)
                        + (e < x)
                        + (f < x)
                        + (g < x)
                        + (h < x)
                    )
            for i in range(len(tile)):
                n_below = COUNTED_EDGES * found[i]
                codes[i] = n_below + count_below(own, n_below, values[i])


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
