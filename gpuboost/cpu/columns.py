"""Kernels that turn the table's values into bin codes or scaled columns."""

import numpy as np

from gpuboost.arrays import HostArray
from gpuboost.cpu.jit import kernel
from gpuboost.cpu.shares import share

# Rows that stay in the cache while each of their columns is read in turn.
TILE_ROWS = 256


@kernel
def bin_values(
    matrix: HostArray,
    columns: HostArray,
    edges: HostArray,
    by_row: HostArray,
    by_column: HostArray,
    worker: int,
    n_workers: int,
) -> None:
    begin, end = share(len(matrix), worker, n_workers)
    values = np.empty(TILE_ROWS, np.float64)
    codes = np.empty(TILE_ROWS, np.uint64)
    for first in range(begin, end, TILE_ROWS):
        tile = matrix[first : min(first + TILE_ROWS, end)]
        for j in range(len(columns)):
            for i in range(len(tile)):
                values[i], codes[i] = tile[i, columns[j]], 0
            # A whole tile takes each step of the binary search together: no step waits on the last.
            for power in range(7, -1, -1):
                step, probes = np.uint64(1 << power), edges[j, (1 << power) - 1 :]
                for i in range(len(tile)):
                    codes[i] += step * np.uint64(probes[codes[i]] < values[i])
            for i in range(len(tile)):
                row = np.uint64(first + i)
                by_row[row, j] = by_column[j, row] = codes[i]


@kernel
def transpose_codes(by_column: HostArray, words: HostArray, worker: int, n_workers: int) -> None:
    """Fill the rows, seen as words of four codes."""
    begin, end = share(len(words), worker, n_workers)
    packed = np.empty(TILE_ROWS, np.uint32)
    for first in range(begin, end, TILE_ROWS):
        tile = words[first : min(first + TILE_ROWS, end)]
        for word in range(len(by_column) // 4):
            a, b = by_column[4 * word, first:], by_column[4 * word + 1, first:]
            c, d = by_column[4 * word + 2, first:], by_column[4 * word + 3, first:]
            for i in range(len(tile)):
                packed[i] = a[i] | b[i] << 8 | c[i] << 16 | d[i] << 24
            for i in range(len(tile)):
                tile[i, word] = packed[i]


@kernel
def standardise(
    matrix: HostArray,
    columns: HostArray,
    low: HostArray,
    high: HostArray,
    centre: HostArray,
    scale: HostArray,
    z: HostArray,
) -> None:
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
