"""A table's bin codes, laid out for the CPU's kernels.

Adding a row to a histogram costs the same for a column of 2 bins as for one of 256. So columns with
few bins, such as indicators, are bundled as the digits of one byte, and parted again in the sums.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.backend import Bins
from gpuboost.cpu.compiling import inlined, kernel, lean_helper
from gpuboost.cpu.jit import copy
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


Tables = tuple[HostArray, ...]  # `CodeColumns.padded_tables`


@inlined
def column_at(tables: Tables, place: int) -> HostArray:
    table, column = 0, np.int64(place)
    while column >= len(tables[table]):
        table, column = table + 1, column - len(tables[table])
    return tables[table][column]  # type: ignore[no-any-return]


@kernel
def gather_codes(
    tables: Tables, places: HostArray, rows: HostArray, out: HostArray, worker: int, n_workers: int
) -> None:
    """Of all rows, if none are listed."""
    begin, end = share(out.shape[1], worker, n_workers)
    for first in range(begin, end, 16 * TILE_ROWS):
        n_rows, tile = min(16 * TILE_ROWS, end - first), rows[first:]
        for j in range(len(places)):
            codes, target = column_at(tables, places[j]), out[j, first:]
            if len(rows):
                for i in range(n_rows):
                    target[i] = codes[tile[i]]
            else:
                copy(codes[first:], n_rows, target)
        for j in range(len(places), len(out)):
            for i in range(n_rows):
                out[j, first + i] = 0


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


def codes_of(bins: Bins, n_derivatives: int = 2) -> Codes:
    """Bundles serve only trees of one output."""
    if bins.serve_many_trees:
        return _lasting_codes(bins, True)
    return _codes(bins, n_derivatives == 2 and len(bins.by_row) >= FEWEST_BUNDLED_ROWS)


def _codes(bins: Bins, is_worth_trying: bool) -> Codes:
    most_values = is_worth_trying * min(256, len(bins.by_row) // ROWS_PER_BUNDLE_VALUE)
    starts, members = choose_bundles(bins.by_column, bins.offsets, most_values)
    by_row, by_column = bins.by_row, bins.by_column
    if len(starts) < len(bins.offsets):
        by_column = np.zeros((whole_words(len(starts) - 1), len(by_row)), np.uint8)
        by_row = np.empty(by_column.shape[::-1], np.uint8)
        fill_bundles(bins.by_column, starts, members, by_column)
        transpose_codes(by_column, by_row.view(np.uint32), 0, 1)
    bundles = by_row.view(np.uint32), by_column, starts, members
    return Codes(bins.by_row, bins.by_column, bins.offsets, *bundles)


_lasting_codes = weak_cache(_codes)


def whole_words(n_columns: int) -> int:
    """Codes are padded with zeros to so many columns."""
    return n_columns + -n_columns % WORD_COLUMNS


@kernel
def choose_bundles(
    by_column: HostArray, offsets: HostArray, most_values: int
) -> tuple[HostArray, HostArray]:
    """`Codes.starts` and `members`. The largest column that is left is joined by the smallest."""
    n = len(offsets) - 1
    starts, members = np.empty(n + 1, np.int64), np.empty((n, 3), np.int64)
    lowest, radices = np.empty(n, np.int64), np.empty(n, np.int64)
    ends, order = np.zeros(258, np.int64), np.empty(n, np.int64)
    for j in range(n):
        size = np.int64(offsets[j + 1] - offsets[j])
        # A column without gaps needs no digit for them.
        lowest[j] = size <= most_values // 2 + 1 and not has_gaps(by_column[j])
        radices[j] = size - lowest[j]
        ends[radices[j] + 1] += 1
    for radix in range(1, len(ends)):  # a counting sort
        ends[radix] += ends[radix - 1]
    for j in range(n):
        order[ends[radices[j]]] = j
        ends[radices[j]] += 1

    n_bundles, smallest, starts[0] = 0, 0, 0
    while smallest < n - n_bundles:
        largest, first = order[n - 1 - n_bundles], smallest
        n_values, n_bundles = radices[largest], n_bundles + 1
        while (
            smallest < n - n_bundles and n_values * max(2, radices[order[smallest]]) <= most_values
        ):
            n_values, smallest = n_values * radices[order[smallest]], smallest + 1
        starts[n_bundles], worth = n_bundles + smallest, 1
        for digit in range(1 + smallest - first):
            j = order[first + digit - 1] if digit else largest
            member = members[starts[n_bundles] - 1 - digit]
            member[0], member[1], member[2] = j, lowest[j], worth
            worth *= radices[j]
    if n_bundles <= n - max(WORD_COLUMNS, n // 8):
        return starts[: n_bundles + 1], members
    for j in range(n):  # they are not worth it
        starts[j + 1], members[j, 0], members[j, 1], members[j, 2] = j + 1, j, 0, 1
    return starts, members


@lean_helper
def has_gaps(codes: HostArray) -> bool:
    found = False
    for i in range(len(codes)):
        found |= codes[i] == 0
    return found


@kernel
def fill_bundles(
    by_column: HostArray, starts: HostArray, members: HostArray, bundles: HostArray
) -> None:
    for k in range(len(starts) - 1):
        for member in range(starts[k], starts[k + 1]):
            codes, bundle = by_column[members[member, 0]], bundles[k]
            lowest, worth = np.uint8(members[member, 1]), np.uint8(members[member, 2])
            for i in range(len(codes)):
                bundle[i] += np.uint8(codes[i] - lowest) * worth
