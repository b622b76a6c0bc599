"""From gradients and Hessians to roots that can be split, as in cuda/kernels/roots.cu."""

import numpy as np

from gpuboost.backend import HESSIAN_BITS, Growth, TreeInputs, as_nodes
from gpuboost.cpu.jit import kernel
from gpuboost.cpu.shares import share
from gpuboost.cpu.threads import Threads
from gpuboost.model.arrays import HostArray

# Keeps the scale of vanishing derivatives within float64.
LARGEST_SHIFT = 1000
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


def init_growth(threads: Threads, growth: Growth, inputs: TreeInputs) -> HostArray:
    """`Backend.init_growth`."""
    g, h, bits = inputs.g, inputs.h, inputs.gradient_bits
    # The powers of two that bring the largest magnitudes just within their bits.
    shifts = np.array([bits, min(bits, HESSIAN_BITS)], np.int32) - np.frexp(inputs.largest)[1]
    scales = np.ldexp(1.0, np.minimum(shifts, LARGEST_SHIFT))
    threads.run(to_fixed_point, 3 * g.size, g, h, scales, growth.derivatives)

    g_scales, h_scales = scales.T
    growth.units[0] = h_scales / g_scales
    growth.units[1] = growth.units[0] / g_scales
    growth.penalties[...] = growth.rule.l2 * scales[:, 1:]
    squares = ((g[:, :, inputs.sample] * scales[:, :1, None]) ** 2).sum(axis=(1, 2))
    curvatures = h[:, : g.shape[1], inputs.sample].sum(axis=(1, 2)) * h_scales
    growth.spreads[:, 0], growth.spreads[:, 1] = squares, curvatures / growth.penalties.shape[1]

    trees, n_drawn = np.arange(growth.n_trees), growth.rows.shape[1] // growth.n_trees
    drawn = np.arange(n_drawn, dtype=np.uint32) if inputs.rows is None else inputs.rows
    growth.rows[0].reshape(growth.n_trees, n_drawn)[...] = drawn
    growth.nodes[...] = growth.values[...] = 0
    roots = as_nodes(growth.nodes)[: growth.n_trees]
    roots["tree"] = roots["child"] = trees
    roots["start"], roots["stop"] = trees * n_drawn, (trees + 1) * n_drawn
    roots["lower"], roots["upper"] = -np.inf, np.inf
    roots["count"], roots["cut"], roots["key"] = inputs.n_drawn, 255, trees + inputs.seed
    return trees.astype(np.uint32)[None]
