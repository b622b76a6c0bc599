"""The histogram kernel, where a large fit spends most of its time.

A histogram is (channels, bins), and holds running sums through each column's bins. Those subtract
as plain sums do, and the cuts of a column can then be judged side by side. In a tree of few
rows it is compact: the counts stay in the low bits of the last Hessians, and have no channel.

`add_rows` is the plain way. The others are for one output and many rows. They add a run of rows
and a stripe of columns to a small packed table, where one 128-bit addition updates a bin.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.backend import HESSIAN_BITS
from gpuboost.cpu.codes import WORD_COLUMNS, Codes
from gpuboost.cpu.compiling import inlined, kernel, lean_helper
from gpuboost.cpu.jit import add_lanes, prefetch
from gpuboost.cpu.shares import share, share_of_nodes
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

# The plain way adds so many channels with one instruction.
LANES = 4


class Portion(NamedTuple):
    """The columns that one thread sums, and its room for that."""

    first: int  # with `stop`: words of bundles, or columns for the plain way
    stop: int
    columns: HostArray
    packed: HostArray
    pairs: HostArray  # a tile's packed derivatives
    sums: HostArray  # the plain way's


@lean_helper
def count_bits(histogram: HostArray, n_derivatives: int) -> int:
    """By how many the last Hessians are shifted."""
    return COUNT_BITS * (len(histogram) == n_derivatives)


@lean_helper
def sum_at(histogram: HostArray, channel: int, b: int, n_derivatives: int) -> int:
    """As if the counts had their own channel."""
    bits = count_bits(histogram, n_derivatives)
    if channel == n_derivatives:
        return int(histogram[-1, b] & (RUN_ROWS if bits else -1))
    return int(histogram[channel, b] >> bits * (channel + 1 == n_derivatives))


@lean_helper
def deposit(hs: HostArray, counts: HostArray, b: int, h_and_count: int, is_first: bool) -> None:
    h, count = h_and_count >> COUNT_BITS, h_and_count & RUN_ROWS
    if hs.ctypes.data == counts.ctypes.data:  # it is compact
        hs[b] = h_and_count
    else:
        hs[b], counts[b] = (h, count) if is_first else (h + hs[b], count + counts[b])


@lean_helper
def add_rows(
    codes: Codes,
    fixed: HostArray,
    rows: HostArray,
    columns: tuple[int, int],
    sums: HostArray,
    histogram: HostArray,
    is_first: bool,
) -> None:
    """A range of `columns`, through `sums` of (bins, LANES), which are left as zeros."""
    by_row = codes.by_row
    offsets = codes.offsets[columns[0] : columns[1] + 1]
    last = fixed.shape[1] - 1
    for first in range(0, last + 1, LANES):
        # Lanes past the last channel repeat it. The count rides in the last lane.
        a, b, c, d = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
        has_count = d == last
        for i in range(len(rows)):
            own, row_codes = fixed[rows[i]], by_row[rows[i], columns[0] :]
            lanes = own[a], own[b], own[c], (own[d] << COUNT_BITS) + 1 if has_count else own[d]
            for j in range(len(offsets) - 1):
                add_lanes(sums, (offsets[j] + row_codes[j]) * LANES, lanes)
        for j in range(len(offsets) - 1):
            start, stop = offsets[j], offsets[j + 1]
            for channel in range(first, d + 1 - has_count):
                out, total = histogram[channel, start:stop], 0
                for k in range(len(out)):
                    total += sums[start + np.uint64(k), np.uint64(channel - first)]
                    out[k] = total if is_first else total + out[k]
            if has_count:
                hs, counts, total = histogram[last, start:stop], histogram[-1, start:], 0
                for k in range(len(hs)):
                    total += sums[start + np.uint64(k), LANES - 1]
                    deposit(hs, counts, k, total, is_first)
        for k in range(sums.size):
            sums.flat[k] = 0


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
                add_lanes(
                    bins, 2 * (lane * COLUMN_BINS + (four >> 8 * lane & 255)), (g, h_and_count)
                )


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
                    add_lanes(bins, 2 * (lane * COLUMN_BINS + code), (g, h_and_count))


@lean_helper
def unpack(
    packed: HostArray, codes: Codes, starts: HostArray, histogram: HostArray, is_first: bool
) -> None:
    """Move a stripe's sums to the histogram, and leave `packed` empty."""
    for k in range(len(starts) - 1):
        sums = packed[k]
        for member in range(starts[k], starts[k + 1]):
            column, lowest = codes.members[member, 0], codes.members[member, 1]
            worth, origin = codes.members[member, 2], codes.offsets[column]
            for channel in range(len(histogram) * is_first):
                histogram[channel, origin] = 0
            start, stop = origin + lowest, codes.offsets[column + 1]
            gs, hs, counts = histogram[0, start:stop], histogram[1, start:], histogram[-1, start:]
            g = h_and_count = 0
            if member + 1 == starts[k + 1]:
                is_compact = len(histogram) == 2
                for b in range(len(gs) * is_compact):
                    g, h_and_count = g + sums[b, 0], h_and_count + sums[b, 1]
                    gs[b], hs[b] = g, h_and_count
                for b in range(len(gs) * (not is_compact)):
                    g, h_and_count = g + sums[b, 0], h_and_count + sums[b, 1]
                    sums[b, 0], sums[b, 1] = g, h_and_count
                for b in range(len(gs) * (not is_compact)):  # apart, so that it vectorises
                    gs[b] = sums.flat[2 * b] if is_first else sums.flat[2 * b] + gs[b]
                    deposit(hs, counts, b, sums.flat[2 * b + 1], is_first)
                for i in range(2 * len(gs)):
                    sums.flat[i] = 0
                continue
            # Each value of the highest digit has a block. Summing the blocks removes that digit.
            for b in range(len(gs)):
                block = sums[b * worth :]
                for i in range(worth):
                    own_g, own_h = block[i, 0], block[i, 1]
                    g, h_and_count = g + own_g, h_and_count + own_h
                    block[i, 0] = block[i, 1] = 0
                    add_lanes(sums, 2 * i, (own_g, own_h))
                gs[b] = g if is_first else g + gs[b]
                deposit(hs, counts, b, h_and_count, is_first)
    for k in range(len(starts) - 1, len(packed)):
        packed[k, 0, 0] = packed[k, 0, 1] = 0  # where padding lands


@lean_helper
def are_consecutive(rows: HostArray) -> bool:
    if not len(rows) or rows[-1] != rows[0] + len(rows) - 1:
        return False
    in_order = True
    for i in range(len(rows)):
        in_order &= rows[i] == np.uint32(rows[0] + i)
    return in_order


@inlined
def new_portion(codes: Codes, n_derivatives: int, rank: int, size: int) -> Portion:
    is_plain = n_derivatives > 2
    first, stop = share(
        len(codes.members) if is_plain else codes.bundles_by_row.shape[1], rank, size
    )
    starts = codes.starts[WORD_COLUMNS * first : WORD_COLUMNS * stop + 1]
    columns = np.empty(stop - first if is_plain else starts[-1] - starts[0], np.int64)
    for i in range(len(columns)):
        columns[i] = first + i if is_plain else codes.members[starts[0] + i, 0]
    width = 0 if is_plain else min(STRIPE_COLUMNS, WORD_COLUMNS * (stop - first))
    packed, pairs = np.zeros((width, COLUMN_BINS, 2), np.int64), np.empty((TILE_ROWS, 2), np.int64)
    sums = np.zeros((is_plain * np.int64(codes.offsets[-1]), LANES), np.int64)
    return Portion(first, stop, columns, packed, pairs, sums)


@lean_helper
def fill_histogram(
    codes: Codes, fixed: HostArray, rows: HostArray, histogram: HostArray, own: Portion
) -> None:
    stripe_words = STRIPE_COLUMNS // WORD_COLUMNS
    for start in range(0, max(1, len(rows)), RUN_ROWS):
        run = rows[start : start + RUN_ROWS]
        if fixed.shape[1] > 2:
            add_rows(codes, fixed, run, (own.first, own.stop), own.sums, histogram, start == 0)
            continue
        consecutive = are_consecutive(run)
        for first in range(own.first, own.stop, stripe_words):
            stop = min(first + stripe_words, own.stop)
            if consecutive:
                stripe = codes.bundles_by_column[WORD_COLUMNS * first : WORD_COLUMNS * stop]
                add_neighbours(stripe, fixed, run[0], run[0] + len(run), own.packed, own.pairs)
            else:
                add_scattered(codes.bundles_by_row, first, stop, fixed, run, own.packed)
            starts = codes.starts[WORD_COLUMNS * first : WORD_COLUMNS * stop + 1]
            unpack(own.packed, codes, starts, histogram, start == 0)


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
    portion, continued_slot = new_portion(codes, derivatives.shape[2], 0, 1), -1
    pieces = share_of_nodes(nodes, ids, worker, n_workers)
    for p in range(len(pieces)):
        slot, piece = pieces[p, 0], rows[pieces[p, 1] : pieces[p, 2]]
        histogram = histograms[slot]
        if not pieces[p, 3]:
            histogram, continued_slot = remainders[worker], slot
        fixed = derivatives[nodes[ids[slot]]["tree"] % len(derivatives)]
        fill_histogram(codes, fixed, piece, histogram, portion)
    return continued_slot
