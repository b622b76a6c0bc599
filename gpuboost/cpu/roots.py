"""From gradients and Hessians to roots that can be split, as in cuda/kernels/roots.cu."""

import numpy as np

from gpuboost.backend import HESSIAN_BITS, Growth, Seedbed, as_nodes
from gpuboost.cpu.fixed_point import to_fixed_point
from gpuboost.cpu.threads import Threads
from gpuboost.model.arrays import HostArray

# Keeps the scale of vanishing derivatives within float64.
LARGEST_SHIFT = 1000


def plant(threads: Threads, growth: Growth, seedbed: Seedbed) -> HostArray:
    """`Backend.plant`."""
    g, h, bits = seedbed.g, seedbed.h, seedbed.gradient_bits
    # The powers of two that bring the largest magnitudes just within their bits.
    shifts = np.array([bits, min(bits, HESSIAN_BITS)], np.int32) - np.frexp(seedbed.largest)[1]
    scales = np.ldexp(1.0, np.minimum(shifts, LARGEST_SHIFT))
    threads.run(to_fixed_point, 3 * g.size, g, h, scales, growth.derivatives)

    g_scales, h_scales = scales.T
    growth.units[0] = h_scales / g_scales
    growth.units[1] = growth.units[0] / g_scales
    growth.penalties[...] = growth.rule.l2 * scales[:, 1:]
    squares = ((g[:, :, seedbed.sample] * scales[:, :1, None]) ** 2).sum(axis=(1, 2))
    curvatures = h[:, : g.shape[1], seedbed.sample].sum(axis=(1, 2)) * h_scales
    growth.spreads[:, 0], growth.spreads[:, 1] = squares, curvatures / growth.penalties.shape[1]
    return _plant_roots(growth, seedbed)


def _plant_roots(growth: Growth, seedbed: Seedbed) -> HostArray:
    trees, n_drawn = np.arange(growth.n_trees), growth.rows.shape[1] // growth.n_trees
    drawn = np.arange(n_drawn, dtype=np.uint32) if seedbed.rows is None else seedbed.rows
    growth.rows[0].reshape(growth.n_trees, n_drawn)[...] = drawn
    growth.nodes[...] = growth.values[...] = 0
    roots = as_nodes(growth.nodes)[: growth.n_trees]
    roots["tree"] = roots["child"] = trees
    roots["start"], roots["stop"] = trees * n_drawn, (trees + 1) * n_drawn
    roots["lower"], roots["upper"] = -np.inf, np.inf
    roots["count"], roots["cut"], roots["key"] = seedbed.n_drawn, 255, trees + seedbed.seed
    return trees.astype(np.uint32)[None]
