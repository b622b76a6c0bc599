"""A table's bin codes, laid out for the CPU's kernels.

Adding a row to a histogram costs the same for a column of 2 bins as for one of 256. So columns with
few bins, such as indicators, are bundled as the digits of one byte, and parted again in the sums.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.backend import Bins, CodeColumns
from gpuboost.cpu.jit import kernel
from gpuboost.cpu.shares import share
from gpuboost.model.arrays import HostArray
from gpuboost.model.caching import weak_cache

# The codes of four columns are read as one uint32.
WORD_COLUMNS = 4
TILE_ROWS = 256

# Parting a bundle's sums takes time for each of its values, in every node.
ROWS_PER_BUNDLE_VALUE = 48
# With fewer rows, making the bundles takes longer than growing one tree without them.
FEWEST_BUNDLED_ROWS = 4096


class Codes(NamedTuple):
    """A bundle's members are `members[starts[k] : starts[k + 1]]`, the highest digit first."""

    by_row: HostArray
    by_column: HostArray
    offsets: HostArray
    bundles_by_row: HostArray  # as uint32 words
    bundles_by_column: HostArray
    starts: HostArray
    members: HostArray  # (columns, 3): a column, its lowest code, and its digit's worth


def empty_codes(n_rows: int, n_columns: int) -> tuple[HostArray, HostArray]:
    """Zeros by row and by column, padded to whole words."""
    n_columns += -n_columns % WORD_COLUMNS
    return np.zeros((n_rows, n_columns), np.uint8), np.zeros((n_columns, n_rows), np.uint8)


@kernel
def gather_codes(
    source: CodeColumns, rows: HostArray, out: HostArray, worker: int, n_workers: int
) -> None:
    table, columns = source
    begin, end = share(len(rows), worker, n_workers)
    for first in range(begin, end, 16 * TILE_ROWS):
        tile = rows[first : min(first + 16 * TILE_ROWS, end)]
        for j in range(len(columns)):
            codes, target = table[columns[j]], out[j, first:]
            for i in range(len(tile)):
                target[i] = codes[tile[i]]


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


@weak_cache
def codes_of(bins: Bins) -> Codes:
    n_rows, n_columns = len(bins.by_row), len(bins.sizes)
    # A column without gaps needs no digit for them.
    lowest, groups = np.zeros(n_columns, np.int64), []
    if bins.serve_many_trees or n_rows >= FEWEST_BUNDLED_ROWS:
        most_values = min(256, n_rows // ROWS_PER_BUNDLE_VALUE)
        is_small = bins.sizes <= most_values // 2 + 1
        lowest[is_small] = [bins.by_column[j].min() > 0 for j in np.flatnonzero(is_small)]
        groups = _group((bins.sizes - lowest).tolist(), most_values)

    if not 0 < len(groups) <= n_columns - max(WORD_COLUMNS, n_columns // 8):  # not worth it
        members = np.zeros((n_columns, 3), np.int64)
        members[:, 0], members[:, 2] = np.arange(n_columns), 1
        by_row, by_column, starts = bins.by_row, bins.by_column, np.arange(n_columns + 1)
    else:
        by_row, by_column = empty_codes(n_rows, len(groups))
        for bundle, group in zip(by_column, groups, strict=False):
            for column, worth in group:
                bundle += (bins.by_column[column] - int(lowest[column])) * np.uint8(worth)
        transpose_codes(by_column, by_row.view(np.uint32), 0, 1)
        members = np.array([(j, lowest[j], worth) for group in groups for j, worth in group[::-1]])
        starts = np.cumsum([0, *map(len, groups)])
    bundles = by_row.view(np.uint32), by_column, starts, members
    return Codes(bins.by_row, bins.by_column, bins.offsets, *bundles)


def _group(radices: list[int], most_values: int) -> list[list[tuple[int, int]]]:
    """Each bundle's columns and their digits' worths. The largest is filled with the smallest."""
    waiting, groups = sorted(range(len(radices)), key=radices.__getitem__), []
    smallest = 0
    while smallest < len(waiting):
        column = waiting.pop()
        group, n_values = [(column, 1)], radices[column]
        while (
            smallest < len(waiting) and n_values * max(2, radices[waiting[smallest]]) <= most_values
        ):
            group.append((waiting[smallest], n_values))
            n_values, smallest = n_values * radices[waiting[smallest]], smallest + 1
        groups.append(group)
    return groups
