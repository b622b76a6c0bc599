"""Kernels that turn gradients and Hessians into integers."""

import numpy as np

from gpuboost.cpu.jit import kernel
from gpuboost.cpu.shares import share
from gpuboost.model.arrays import HostArray

ALL_BUT_SIGN = 2**63 - 1

# Rows that stay in the cache while each of their channels is written in turn.
TILE_ROWS = 512


@kernel
def largest_bits(g: HostArray, h: HostArray, worker: int, n_workers: int) -> HostArray:
    """Row maxima of float64 bit patterns, which sort as magnitudes do, and vectorise better."""
    largest = np.empty((len(g), 2), np.int64)
    for k in range(len(g)):
        for side, bits in enumerate((g, h)):
            begin, end = share(bits.shape[1], worker, n_workers)
            part, found = bits[k, begin:end], 0
            for i in range(len(part)):
                found = max(found, part[i] & ALL_BUT_SIGN)
            largest[k, side] = found
    return largest


@kernel
def to_fixed_point(
    g: HostArray, h: HostArray, scales: HostArray, fixed: HostArray, worker: int, n_workers: int
) -> None:
    n_sets, width, n_rows = g.shape
    begin, end = share(n_rows, worker, n_workers)
    for first in range(begin, end, TILE_ROWS):
        last = min(first + TILE_ROWS, end)
        for k in range(n_sets):
            out = fixed[k, first:last]
            for channel in range(out.shape[1]):
                if channel < width:
                    part, scale, least = g[k, channel, first:last], scales[k, 0], -ALL_BUT_SIGN
                else:
                    part, scale, least = h[k, channel - width, first:last], scales[k, 1], 1
                for i in range(len(out)):
                    out[i, channel] = max(np.int64(np.rint(part[i] * scale)), least)
