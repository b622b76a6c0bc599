"""Kernels that turn gradients and Hessians into integers."""

import numpy as np

from gpuboost.arrays import HostArray
from gpuboost.cpu.jit import kernel
from gpuboost.cpu.shares import share

ALL_BUT_SIGN = 2**63 - 1


@kernel
def largest_bits(g: HostArray, h: HostArray, worker: int, n_workers: int) -> HostArray:
    """Row maxima of float64 bit patterns, which sort as magnitudes do, and vectorise better."""
    begin, end = share(g.shape[1], worker, n_workers)
    largest = np.empty((len(g), 2), np.int64)
    for k in range(len(g)):
        g_part, h_part = g[k, begin:end], h[k, begin:end]
        largest_g = largest_h = 0
        for i in range(len(g_part)):
            largest_g = max(largest_g, g_part[i] & ALL_BUT_SIGN)
            largest_h = max(largest_h, h_part[i] & ALL_BUT_SIGN)
        largest[k, 0], largest[k, 1] = largest_g, largest_h
    return largest


@kernel
def to_fixed_point(
    g: HostArray, h: HostArray, scales: HostArray, fixed: HostArray, worker: int, n_workers: int
) -> None:
    n_trees, width, n_rows = g.shape
    begin, end = share(n_rows, worker, n_workers)
    for tree in range(n_trees):
        g_scale, h_scale, out = scales[tree, 0], scales[tree, 1], fixed[tree, begin:end]
        for v in range(width):
            g_part, h_part = g[tree, v, begin:end], h[tree, v, begin:end]
            for i in range(len(out)):
                out[i, 2 * v] = np.int64(np.rint(g_part[i] * g_scale))
                out[i, 2 * v + 1] = max(np.int64(np.rint(h_part[i] * h_scale)), 1)
