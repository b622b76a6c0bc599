"""The histogram kernel, where a large fit spends most of its time.

`add_rows` is the plain way. The others are for one output and many rows. They add a run of rows
and a stripe of columns to a small packed table, where one 128-bit addition updates a bin.
"""

import numpy as np

from gpuboost.arrays import HostArray
from gpuboost.backend import HESSIAN_BITS
from gpuboost.cpu.jit import add_two, helper, inlined, kernel, prefetch
from gpuboost.cpu.shares import share_of_nodes

# In the packed table, the count rides in the low bits of the Hessian sum. Runs are short enough
# for both to fit, however long the table is.
RUN_ROWS = 2**15 - 1
COUNT_BITS = RUN_ROWS.bit_length()
assert HESSIAN_BITS + 2 * COUNT_BITS < 63

# The codes of four columns are read as one uint32.
WORD_COLUMNS = 4
# A stripe's bins fit in the second-level cache. At 256 bins apart, its columns would share sets.
STRIPE_COLUMNS = 32
COLUMN_BINS = 260

# With fewer rows than this, unpacking the sums costs more than packing them saves.
FEWEST_PACKED_ROWS = 256
TILE_ROWS = 4096
PREFETCH_ROWS = 16


def empty_codes(n_rows: int, n_columns: int) -> tuple[HostArray, HostArray]:
    """Zeros by row and by column, padded so that no row's stripe lies across two cache lines."""
    n_columns += -n_columns % WORD_COLUMNS
    width = n_columns + -n_columns % min(STRIPE_COLUMNS, 1 << (n_columns - 1).bit_length())
    space = np.zeros(n_rows * width + STRIPE_COLUMNS, np.uint8)
    by_row = space[-space.ctypes.data % STRIPE_COLUMNS :][: n_rows * width]
    return by_row.reshape(n_rows, width), np.zeros((n_columns, n_rows), np.uint8)


@helper
def add_rows(
    by_row: HostArray, offsets: HostArray, fixed: HostArray, rows: HostArray, histogram: HostArray
) -> None:
    n_columns, n_channels = len(offsets) - 1, histogram.shape[1]
    for row in rows:
        # Two channels at a time. The count is the last, alone or as the second of a pair.
        for channel in range(0, n_channels - 1, 2):
            first = fixed[row, channel]
            second = fixed[row, channel + 1] if channel + 2 < n_channels else 1
            for j in range(n_columns):
                at = (offsets[j] + by_row[row, j]) * n_channels + channel
                add_two(histogram, at, first, second)
        if n_channels % 2:
            for j in range(n_columns):
                histogram[offsets[j] + by_row[row, j], n_channels - 1] += 1


@inlined
def add_word(bins: HostArray, codes: int, g: int, h_and_count: int) -> None:
    """Add a row to the column that starts at `bins`, and to the next three."""
    for lane in range(WORD_COLUMNS):
        add_two(bins, 2 * (lane * COLUMN_BINS + (codes >> 8 * lane & 255)), g, h_and_count)


@helper
def add_scattered(
    words: HostArray, first: int, stop: int, fixed: HostArray, rows: HostArray, packed: HostArray
) -> None:
    """Add words `first` to `stop` a row at a time, while later rows are on their way."""
    for i in range(len(rows)):
        upcoming = rows[np.uint64(min(i + PREFETCH_ROWS, len(rows) - 1))]
        prefetch(words, upcoming * words.shape[1] + first)
        prefetch(fixed, upcoming * 2)
        row = rows[i]
        g, h_and_count = fixed[row, 0], (fixed[row, 1] << COUNT_BITS) + 1
        for word in range(stop - first):
            add_word(
                packed[WORD_COLUMNS * word], words[row, np.uint64(first + word)], g, h_and_count
            )


@helper
def add_neighbours(
    stripe: HostArray, fixed: HostArray, start: int, stop: int, packed: HostArray
) -> None:
    """Add consecutive rows four columns at a time, whose bins stay in the first-level cache."""
    pairs, codes = np.empty((TILE_ROWS, 2), np.int64), np.empty(TILE_ROWS, np.uint32)
    for first in range(start, stop, TILE_ROWS):
        own = fixed[first : min(first + TILE_ROWS, stop)]
        for i in range(len(own)):
            pairs[i, 0], pairs[i, 1] = own[i, 0], (own[i, 1] << COUNT_BITS) + 1
        for j in range(0, len(stripe), WORD_COLUMNS):
            a, b = stripe[j, first:], stripe[j + 1, first:]
            c, d = stripe[j + 2, first:], stripe[j + 3, first:]
            for i in range(len(own)):
                codes[i] = a[i] | b[i] << 8 | c[i] << 16 | d[i] << 24
            for i in range(len(own)):
                add_word(packed[j], codes[i], pairs[i, 0], pairs[i, 1])


@helper
def unpack(packed: HostArray, offsets: HostArray, histogram: HostArray) -> None:
    """Move a stripe's sums to the histogram, and leave `packed` empty."""
    for j in range(STRIPE_COLUMNS):
        sums = packed[j]
        if j + 1 < len(offsets):
            bins = histogram[offsets[j] : offsets[j + 1]]
            for b in range(len(bins)):
                bins[b, 0] += sums[b, 0]
                bins[b, 1] += sums[b, 1] >> COUNT_BITS
                bins[b, 2] += sums[b, 1] & RUN_ROWS
                sums[b, 0] = sums[b, 1] = 0
        sums[0, 0] = sums[0, 1] = 0  # where padding lands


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
    fewest_rows: int,
    histograms: HostArray,
    remainders: HostArray,
    worker: int,
    n_workers: int,
) -> int:
    """Skips the pairs whose larger sibling has under `fewest_rows`.

    Returns the slot to which `remainders[worker]` is still to be added, or -1.
    """
    packed = np.zeros((STRIPE_COLUMNS, COLUMN_BINS, 2), np.int64)
    continued_slot = -1
    is_wanted = np.empty(ids.shape[1], np.bool_)
    for slot in range(len(is_wanted)):
        is_wanted[slot] = nodes[ids[-1, slot]]["count"] >= fewest_rows
    pieces = share_of_nodes(nodes, ids[0], is_wanted, worker, n_workers)
    for p in range(len(pieces)):
        slot, piece = pieces[p, 0], rows[pieces[p, 1] : pieces[p, 2]]
        histogram = histograms[slot]
        if not pieces[p, 3]:
            histogram, continued_slot = remainders[worker], slot
        histogram.reshape(-1)[:] = 0
        fixed = derivatives[nodes[ids[0, slot]]["tree"] % len(derivatives)]
        if fixed.shape[1] > 2 or len(piece) < FEWEST_PACKED_ROWS:
            add_rows(by_row, offsets, fixed, piece, histogram)
            continue
        for start in range(0, len(piece), RUN_ROWS):
            run = piece[start : start + RUN_ROWS]
            consecutive = are_consecutive(run)
            for j in range(0, len(by_column), STRIPE_COLUMNS):
                stripe = by_column[j : j + STRIPE_COLUMNS]
                if consecutive:
                    add_neighbours(stripe, fixed, run[0], run[0] + len(run), packed)
                else:
                    first, stop = j // WORD_COLUMNS, (j + len(stripe)) // WORD_COLUMNS
                    add_scattered(words, first, stop, fixed, run, packed)
                unpack(packed, offsets[j:], histogram)
    return continued_slot
