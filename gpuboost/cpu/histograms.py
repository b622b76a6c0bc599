"""The histogram kernel, where a large fit spends most of its time.

`add_rows` is the plain way. The others are for one output and many rows: they update a bin with one
128-bit addition, and take four columns at a time, whose bins stay in the first-level cache.
"""

import numpy as np

from gpuboost.arrays import HostArray
from gpuboost.backend import HESSIAN_BITS
from gpuboost.cpu.jit import add_two, helper, kernel, prefetch
from gpuboost.cpu.shares import share_of_nodes

# Within a run of rows, the count rides in the low bits of the Hessian sum. Runs are short enough
# for both to fit, however long the table is.
RUN_ROWS = 2**15 - 1
COUNT_BITS = RUN_ROWS.bit_length()
assert HESSIAN_BITS + 2 * COUNT_BITS < 63

# With fewer rows than this, unpacking the sums costs more than packing them saves.
FEWEST_PACKED_ROWS = 512
TILE_ROWS = 4096
PREFETCH_ROWS = 64

# The codes of four columns are read as one uint32, so both layouts are padded with zero columns.
WORD_COLUMNS = 4


@helper
def add_rows(
    by_row: HostArray, offsets: HostArray, fixed: HostArray, rows: HostArray, histogram: HostArray
) -> None:
    n_columns, n_channels = len(offsets) - 1, histogram.shape[1]
    for row in rows:
        for channel in range(0, n_channels - 1, 2):
            g, h = fixed[row, channel], fixed[row, channel + 1]
            for j in range(n_columns):
                add_two(histogram, (offsets[j] + by_row[row, j]) * n_channels + channel, g, h)
        for j in range(n_columns):
            histogram[offsets[j] + by_row[row, j], n_channels - 1] += 1


@helper
def copy_neighbours(
    by_column: HostArray, fixed: HostArray, rows: HostArray, tile: HostArray, pairs: HostArray
) -> None:
    """`copy_scattered` for consecutive rows, where reading along the columns vectorises."""
    first = rows[0]
    own = fixed[first:]
    for i in range(len(rows)):
        pairs[i, 0], pairs[i, 1] = own[i, 0], (own[i, 1] << COUNT_BITS) + 1
    for word in range(len(tile)):
        j = WORD_COLUMNS * word
        a, b = by_column[j, first:], by_column[j + 1, first:]
        c, d = by_column[j + 2, first:], by_column[j + 3, first:]
        for i in range(len(rows)):
            tile[word, i] = a[i] | b[i] << 8 | c[i] << 16 | d[i] << 24


@helper
def copy_scattered(
    words: HostArray, fixed: HostArray, rows: HostArray, tile: HostArray, pairs: HostArray
) -> None:
    """Put rows side by side: their codes in `tile`, and what they add to a bin in `pairs`."""
    n_words = words.shape[1]
    for i in range(len(rows)):
        upcoming = rows[np.uint64(min(i + PREFETCH_ROWS, len(rows) - 1))]
        prefetch(words, upcoming * n_words)
        prefetch(words, upcoming * n_words + n_words - 1)
        prefetch(fixed, upcoming * 2)
        row = rows[i]
        pairs[i, 0], pairs[i, 1] = fixed[row, 0], (fixed[row, 1] << COUNT_BITS) + 1
        for word in range(n_words):
            tile[word, i] = words[row, word]


@helper
def add_tile(tile: HostArray, pairs: HostArray, offsets: HostArray, packed: HostArray) -> None:
    padding = len(offsets) - 1  # its offset is that of a spare bin, past the last
    for word in range(len(tile)):
        j = WORD_COLUMNS * word
        a, b = packed[offsets[j] :], packed[offsets[j + 1] :]
        c, d = packed[offsets[min(j + 2, padding)] :], packed[offsets[min(j + 3, padding)] :]
        for i in range(len(pairs)):
            four, g, h = tile[word, i], pairs[i, 0], pairs[i, 1]
            add_two(a, 2 * (four & 255), g, h)
            add_two(b, 2 * (four >> 8 & 255), g, h)
            add_two(c, 2 * (four >> 16 & 255), g, h)
            add_two(d, 2 * (four >> 24), g, h)


@helper
def unpack(packed: HostArray, histogram: HostArray) -> None:
    """Move the sums of a run to the histogram, and leave `packed` empty."""
    for b in range(len(histogram)):
        histogram[b, 0] += packed[b, 0]
        histogram[b, 1] += packed[b, 1] >> COUNT_BITS
        histogram[b, 2] += packed[b, 1] & RUN_ROWS
        packed[b, 0] = packed[b, 1] = 0


@helper
def are_consecutive(rows: HostArray) -> bool:
    if rows[-1] != rows[0] + len(rows) - 1:
        return False
    in_order = True
    for i in range(len(rows)):
        in_order &= rows[i] == np.uint32(rows[0] + i)
    return in_order


@kernel
def build_histograms(
    by_row: HostArray,
    words: HostArray,
    by_column: HostArray,
    offsets: HostArray,
    derivatives: HostArray,
    rows: HostArray,
    nodes: HostArray,
    ids: HostArray,
    histograms: HostArray,
    remainders: HostArray,
    worker: int,
    n_workers: int,
) -> int:
    """Returns the slot to which `remainders[worker]` is still to be added, or -1."""
    packed = np.zeros((histograms.shape[1] + 1, 2), np.int64)
    pairs = np.empty((TILE_ROWS, 2), np.int64)
    # The odd length keeps the tile's rows from falling on the same cache sets.
    tile = np.empty((words.shape[1], TILE_ROWS + 16), np.uint32)
    continued_slot = -1
    pieces = share_of_nodes(nodes, ids, worker, n_workers)
    for p in range(len(pieces)):
        slot, piece = pieces[p, 0], rows[pieces[p, 1] : pieces[p, 2]]
        histogram = histograms[slot]
        if not pieces[p, 3]:
            histogram, continued_slot = remainders[worker], slot
        histogram.reshape(-1)[:] = 0
        fixed = derivatives[nodes[ids[slot]]["tree"]]
        if fixed.shape[1] > 2 or len(piece) < FEWEST_PACKED_ROWS:
            add_rows(by_row, offsets, fixed, piece, histogram)
            continue
        for run_start in range(0, len(piece), RUN_ROWS):
            run = piece[run_start : run_start + RUN_ROWS]
            for start in range(0, len(run), TILE_ROWS):
                some = run[start : start + TILE_ROWS]
                if are_consecutive(some):
                    copy_neighbours(by_column, fixed, some, tile, pairs)
                else:
                    copy_scattered(words, fixed, some, tile, pairs)
                add_tile(tile, pairs[: len(some)], offsets, packed)
            unpack(packed, histogram)
    return continued_slot
