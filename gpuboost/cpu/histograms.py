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
PREFETCH_ROWS = 16


@helper
def add_rows(
    codes: HostArray, offsets: HostArray, fixed: HostArray, rows: HostArray, histogram: HostArray
) -> None:
    """Add rows with any number of outputs."""
    n_channels = histogram.shape[1]
    for row in rows:
        for channel in range(0, n_channels - 1, 2):
            g, h = fixed[row, channel], fixed[row, channel + 1]
            for j in range(codes.shape[1]):
                add_two(histogram, (offsets[j] + codes[row, j]) * n_channels + channel, g, h)
        for j in range(codes.shape[1]):
            histogram[offsets[j] + codes[row, j], n_channels - 1] += 1


@helper
def add_run(
    codes: HostArray, offsets: HostArray, fixed: HostArray, rows: HostArray, packed: HostArray
) -> None:
    """Add at most RUN_ROWS rows with one output to `packed`."""
    n_columns = codes.shape[1]
    for i in range(len(rows)):
        upcoming = rows[min(i + PREFETCH_ROWS, len(rows) - 1)]
        prefetch(codes, upcoming * n_columns)
        prefetch(codes, upcoming * n_columns + n_columns - 1)
        prefetch(fixed, upcoming * 2)
        row = rows[i]
        g, h_and_count = fixed[row, 0], (fixed[row, 1] << COUNT_BITS) + 1
        for j in range(n_columns):
            add_two(packed, 2 * (offsets[j] + codes[row, j]), g, h_and_count)


@helper
def unpack(packed: HostArray, histogram: HostArray) -> None:
    """Move the sums of a run to the histogram, and leave `packed` empty."""
    for b in range(len(packed)):
        histogram[b, 0] += packed[b, 0]
        histogram[b, 1] += packed[b, 1] >> COUNT_BITS
        histogram[b, 2] += packed[b, 1] & RUN_ROWS
        packed[b, 0] = packed[b, 1] = 0


@kernel
def build_histograms(
    codes: HostArray,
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
    packed = np.zeros((histograms.shape[1], 2), np.int64)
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
            add_run(codes, offsets, fixed, piece[first : first + RUN_ROWS], packed)
            unpack(packed, histogram)
    return continued_slot
