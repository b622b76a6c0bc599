"""From gradients and Hessians to roots that can be split, as in cuda/kernels/roots.cu."""

import numpy as np

from gpuboost.backend import HESSIAN_BITS, Growth, TreeInputs, as_nodes
from gpuboost.cpu.fixed_point import to_fixed_point
from gpuboost.cpu.threads import Threads
from gpuboost.model.arrays import HostArray

# Keeps the scale of vanishing derivatives within float64.
LARGEST_SHIFT = 1000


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
    return _init_roots(growth, inputs)


def _init_roots(growth: Growth, inputs: TreeInputs) -> HostArray:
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
