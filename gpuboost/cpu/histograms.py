"""The histogram kernel, where a large fit spends most of its time.

`add_rows` is the plain way. The others are for one output and many rows. They add a run of rows
and a stripe of columns to a small packed table, where one 128-bit addition updates a bin.
"""

import numpy as np

from gpuboost.backend import HESSIAN_BITS
from gpuboost.cpu.codes import WORD_COLUMNS, Codes
from gpuboost.cpu.jit import add_two, inlined, kernel, lean_helper, prefetch
from gpuboost.cpu.shares import share_of_nodes
from gpuboost.model.arrays import HostArray

# In the packed table, the count rides in the low bits of the Hessian sum. Runs are short enough
# for both to fit, however long the table is.
RUN_ROWS = 2**15 - 1
COUNT_BITS = RUN_ROWS.bit_length()
assert HESSIAN_BITS + 2 * COUNT_BITS < 63

# A stripe's bins fit in the second-level cache. At 256 bins apart, its columns would share sets.
STRIPE_COLUMNS = 32
COLUMN_BINS = 260

TILE_ROWS = 8192
PREFETCH_ROWS = 24

Buffers = tuple[HostArray, HostArray]  # the packed table, and a tile's packed derivatives


@lean_helper
def add_rows(codes: Codes, fixed: HostArray, rows: HostArray, histogram: HostArray) -> None:
    by_row, offsets, n_channels = codes.by_row, codes.offsets, histogram.shape[1]
    for i in range(len(rows)):
        row = rows[i]
        # Two channels at a time. The count is the last, alone or as the second of a pair.
        for channel in range(0, n_channels - 1, 2):
            first = fixed[row, channel]
            second = fixed[row, channel + 1] if channel + 2 < n_channels else 1
            for j in range(len(offsets) - 1):
                at = (offsets[j] + by_row[row, j]) * n_channels + channel
                add_two(histogram, at, first, second)
        if n_channels % 2:
            for j in range(len(offsets) - 1):
                histogram[offsets[j] + by_row[row, j], np.uint64(n_channels - 1)] += 1


@lean_helper
def add_scattered(
    words: HostArray, first: int, stop: int, fixed: HostArray, rows: HostArray, packed: HostArray
) -> None:
    """Add words `first` to `stop` a row at a time, while later rows are on their way."""
    for i in range(len(rows)):
        upcoming = rows[np.uint64(min(i + PREFETCH_ROWS, len(rows) - 1))]
        prefetch(words, upcoming * words.shape[1] + first)
        prefetch(words, upcoming * words.shape[1] + stop - 1)
        prefetch(fixed, upcoming * 2)
        row = rows[i]
        g, h_and_count = fixed[row, 0], (fixed[row, 1] << COUNT_BITS) + 1
        for word in range(STRIPE_COLUMNS // WORD_COLUMNS):  # a fixed count, so that it unrolls
            if first + word == stop:
                break
            bins, four = packed[WORD_COLUMNS * word], words[row, np.uint64(first + word)]
            for lane in range(WORD_COLUMNS):
                add_two(bins, 2 * (lane * COLUMN_BINS + (four >> 8 * lane & 255)), g, h_and_count)


@lean_helper
def add_neighbours(
    stripe: HostArray, fixed: HostArray, start: int, stop: int, packed: HostArray, pairs: HostArray
) -> None:
    """Add consecutive rows four columns at a time, whose bins stay in the first-level cache."""
    for first in range(start, stop, TILE_ROWS):
        n_rows = min(TILE_ROWS, stop - first)
        for i in range(n_rows):
            row = np.uint64(first + i)
            pairs[i, 0], pairs[i, 1] = fixed[row, 0], (fixed[row, 1] << COUNT_BITS) + 1
        for j in range(0, len(stripe), WORD_COLUMNS):
            bins, four = packed[j], stripe[j : j + WORD_COLUMNS]
            for i in range(n_rows):
                g, h_and_count = pairs[i, 0], pairs[i, 1]
                for lane in range(WORD_COLUMNS):
                    code = four[lane, np.uint64(first + i)]
                    add_two(bins, 2 * (lane * COLUMN_BINS + code), g, h_and_count)


@lean_helper
def deposit(bins: HostArray, b: int, g: int, h_and_count: int, is_first: bool) -> None:
    h, count = h_and_count >> COUNT_BITS, h_and_count & RUN_ROWS
    if not is_first:
        g, h, count = g + bins[b, 0], h + bins[b, 1], count + bins[b, 2]
    bins[b, 0], bins[b, 1], bins[b, 2] = g, h, count


@lean_helper
def unpack(
    packed: HostArray, codes: Codes, starts: HostArray, histogram: HostArray, is_first: bool
) -> None:
    """Move a stripe's sums to the histogram, and leave `packed` empty."""
    for k in range(min(STRIPE_COLUMNS, len(starts) - 1)):
        sums = packed[k]
        for member in range(starts[k], starts[k + 1]):
            column, lowest = codes.members[member, 0], codes.members[member, 1]
            worth, origin = codes.members[member, 2], codes.offsets[column]
            deposit(histogram, origin, 0, 0, is_first)
            bins = histogram[origin + lowest : codes.offsets[column + 1]]
            if member + 1 == starts[k + 1]:
                for b in range(len(bins)):
                    deposit(bins, b, sums[b, 0], sums[b, 1], is_first)
                    sums[b, 0] = sums[b, 1] = 0
                continue
            # Each value of the highest digit has a block. Summing the blocks removes that digit.
            for b in range(len(bins)):
                block, g, h_and_count = sums[b * worth :], 0, 0
                for i in range(worth):
                    own_g, own_h = block[i, 0], block[i, 1]
                    g, h_and_count = g + own_g, h_and_count + own_h
                    block[i, 0] = block[i, 1] = 0
                    add_two(sums, 2 * i, own_g, own_h)
                deposit(bins, b, g, h_and_count, is_first)
    for k in range(len(starts) - 1, STRIPE_COLUMNS):
        packed[k, 0, 0] = packed[k, 0, 1] = 0  # where padding lands


@lean_helper
def are_consecutive(rows: HostArray) -> bool:
    if rows[-1] != rows[0] + len(rows) - 1:
        return False
    in_order = True
    for i in range(len(rows)):
        in_order &= rows[i] == np.uint32(rows[0] + i)
    return in_order


@inlined
def packing_room() -> Buffers:
    return np.zeros((STRIPE_COLUMNS, COLUMN_BINS, 2), np.int64), np.empty((TILE_ROWS, 2), np.int64)


@lean_helper
def fill_histogram(
    codes: Codes, fixed: HostArray, rows: HostArray, histogram: HostArray, buffers: Buffers
) -> None:
    (packed, pairs), bundles = buffers, codes.bundles_by_column
    is_bundled = len(codes.starts) < len(codes.offsets)
    n_cells = 256 * len(bundles) if is_bundled else len(histogram)
    # With few rows for each bin, unpacking the sums costs more than packing them saves.
    if fixed.shape[1] > 2 or 2 * len(rows) * len(codes.offsets) <= n_cells:
        for i in range(histogram.size):
            histogram.flat[i] = 0
        add_rows(codes, fixed, rows, histogram)
        return
    for start in range(0, len(rows), RUN_ROWS):
        run = rows[start : start + RUN_ROWS]
        consecutive = are_consecutive(run)
        for j in range(0, len(bundles), STRIPE_COLUMNS):
            stripe = bundles[j : j + STRIPE_COLUMNS]
            if consecutive:
                add_neighbours(stripe, fixed, run[0], run[0] + len(run), packed, pairs)
            else:
                first, stop = j // WORD_COLUMNS, (j + len(stripe)) // WORD_COLUMNS
                add_scattered(codes.bundles_by_row, first, stop, fixed, run, packed)
            unpack(packed, codes, codes.starts[j:], histogram, start == 0)


@kernel
def build_histograms(
    codes: Codes,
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
    buffers, continued_slot = packing_room(), -1
    pieces = share_of_nodes(nodes, ids, worker, n_workers)
    for p in range(len(pieces)):
        slot, piece = pieces[p, 0], rows[pieces[p, 1] : pieces[p, 2]]
        histogram = histograms[slot]
        if not pieces[p, 3]:
            histogram, continued_slot = remainders[worker], slot
        fixed = derivatives[nodes[ids[slot]]["tree"] % len(derivatives)]
        fill_histogram(codes, fixed, piece, histogram, buffers)
    return continued_slot
