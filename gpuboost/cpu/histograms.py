"""The histogram kernel, where a large fit spends most of its time."""

import numpy as np

from gpuboost.arrays import HostArray
from gpuboost.backend import HESSIAN_BITS
from gpuboost.cpu.jit import add_two, helper, kernel, prefetch
from gpuboost.cpu.shares import share_of_nodes

# Within a run of rows, the count rides in the low bits of the Hessian sum, so that one 128-bit
# addition updates a bin. Runs are short enough for both to fit, however long the table is.
RUN_ROWS = 2**15 - 1
COUNT_BITS = RUN_ROWS.bit_length()
assert HESSIAN_BITS + 2 * COUNT_BITS < 63

# With fewer rows than this, unpacking the sums costs more than packing them saves.
FEWEST_PACKED_ROWS = 512
PREFETCH_ROWS = 64

# The codes of this many columns are read as one uint32. Rows of codes are padded to whole words.
WORD_COLUMNS = 4
TILE_ROWS = 4096


@helper
def add_rows(
    codes: HostArray, offsets: HostArray, fixed: HostArray, rows: HostArray, histogram: HostArray
) -> None:
    """Add rows with any number of outputs."""
    n_columns, n_channels = len(offsets) - 1, histogram.shape[1]
    for row in rows:
        for channel in range(0, n_channels - 1, 2):
            g, h = fixed[row, channel], fixed[row, channel + 1]
            for j in range(n_columns):
                add_two(histogram, (offsets[j] + codes[row, j]) * n_channels + channel, g, h)
        for j in range(n_columns):
            histogram[offsets[j] + codes[row, j], n_channels - 1] += 1


@helper
def gather(
    words: HostArray, fixed: HostArray, rows: HostArray, tile: HostArray, pairs: HostArray
) -> None:
    """Copy scattered rows side by side: their codes to `tile`, and what they add to `pairs`."""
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
    """Add four columns at a time, whose bins together stay in the first-level cache."""
    for word in range(len(tile)):
        codes, starts = tile[word], offsets[WORD_COLUMNS * word :]
        padding = len(starts) - 1  # its offset is that of a spare bin, past the last
        first, second = packed[starts[0] :], packed[starts[1] :]
        third, fourth = packed[starts[min(2, padding)] :], packed[starts[min(3, padding)] :]
        for i in range(len(pairs)):
            four, g, h = codes[i], pairs[i, 0], pairs[i, 1]
            add_two(first, 2 * (four & 255), g, h)
            add_two(second, 2 * (four >> 8 & 255), g, h)
            add_two(third, 2 * (four >> 16 & 255), g, h)
            add_two(fourth, 2 * (four >> 24), g, h)


@helper
def unpack(packed: HostArray, histogram: HostArray) -> None:
    """Move the sums of a run to the histogram, and leave `packed` empty."""
    for b in range(len(histogram)):
        histogram[b, 0] += packed[b, 0]
        histogram[b, 1] += packed[b, 1] >> COUNT_BITS
        histogram[b, 2] += packed[b, 1] & RUN_ROWS
        packed[b, 0] = packed[b, 1] = 0


@kernel
def build_histograms(
    codes: HostArray,
    words: HostArray,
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
    # The odd length keeps the tile's rows from falling on the same cache sets.
    tile = np.empty((words.shape[1], TILE_ROWS + 16), np.uint32)
    pairs = np.empty((TILE_ROWS, 2), np.int64)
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
            add_rows(codes, offsets, fixed, piece, histogram)
            continue
        for first in range(0, len(piece), RUN_ROWS):
            run = piece[first : first + RUN_ROWS]
            for start in range(0, len(run), TILE_ROWS):
                tile_rows = run[start : start + TILE_ROWS]
                gather(words, fixed, tile_rows, tile, pairs)
                add_tile(tile, pairs[: len(tile_rows)], offsets, packed)
            unpack(packed, histogram)
    return continued_slot
