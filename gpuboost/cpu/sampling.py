"""Importance sampling of rows. cuda/kernels/sampling.cu draws the same ones."""

import numpy as np

from gpuboost.backend import SHARINGS
from gpuboost.cpu.compiling import kernel, summing_kernel
from gpuboost.cpu.roots import largest_magnitude
from gpuboost.cpu.rounds import total
from gpuboost.model.arrays import HostArray

# Chances are summed as integers, in these parts of a row, to come out alike on any device.
ROW_PARTS = 2**16


@summing_kernel
def weigh_rows(
    g: HostArray, h: HostArray, n_drawn: int, parts: HostArray, curvature_out: HostArray
) -> None:
    """Fill `parts` with whole numbers of `ROW_PARTS`."""
    for i in range(len(parts)):
        parts[i] = 0
    slope = curvature = 0.0
    for k in range(len(g)):
        for i in range(len(parts)):
            slope, curvature = slope + abs(g[k, i]), curvature + h[k, i]
    curvature_out[0] = curvature
    of_slope, of_curvature = 1 / max(slope, 1e-300), 2 / curvature
    for k in range(len(g)):
        for i in range(len(parts)):
            parts[i] += abs(g[k, i]) * of_slope + h[k, i] * of_curvature
    sum_of_parts = 3.0 if slope else 2.0
    for _ in range(SHARINGS):
        factor, sum_of_parts = n_drawn / sum_of_parts, 0.0
        for i in range(len(parts)):
            parts[i] = min(parts[i] * factor, 1.0)
            sum_of_parts += parts[i]
    for i in range(len(parts)):
        parts[i] = np.floor(parts[i] * ROW_PARTS) + 1 if parts[i] > 0 else 0.0  # and never NaN


@kernel
def pick_rows(parts: HostArray, offset: HostArray, rows: HostArray, factors: HostArray) -> None:
    """Mark k lies at (k + offset) * spacing, and picks the row in whose part it lies."""
    spacing, shift, n_marks = max(total(parts), 1.0) / len(rows), offset[0], len(rows)
    for k in range(n_marks):
        rows[k] = 0
    # The first mark past a row goes to a later row, so the marks' rows are a running maximum.
    end, per_part = np.int64(0), 1 / spacing
    for i in range(len(parts) - 1):
        end += np.int64(parts[i])
        mark = np.int64(np.ceil(end * per_part - shift))
        if mark < n_marks:
            rows[np.uint64(mark)] = i + 1
    row = np.uint32(0)
    for k in range(n_marks):
        row = max(row, rows[k])
        rows[k] = row
    for i in range(n_marks):
        factors[i] = spacing / max(parts[rows[i]], 1.0)


@kernel
def mix_sample(
    sample: tuple[HostArray, HostArray],
    g: HostArray,
    h: HostArray,
    slope: HostArray,
    mixing: HostArray,
    mixed: tuple[HostArray, HostArray, HostArray],
) -> None:
    """`slope` and `mixing` may be empty."""
    (rows, factors), (own_g, own_h, largest) = sample, mixed
    n_sources, source = len(g) * (2 if len(slope) else 1), np.empty(len(rows))
    for j in range(n_sources):
        gradients, out = g[j % len(g)], source if len(mixing) else own_g[j]
        for i in range(len(rows)):
            out[i] = gradients[rows[i]] * factors[i]
        if j + len(g) < n_sources:
            for i in range(len(rows)):
                out[i] *= slope[rows[i]]
        for v in range(len(mixing)):
            target, weight = own_g[v], mixing[v, j]
            for i in range(len(rows)):
                target[i] = (target[i] if j else 0.0) + weight * source[i]
    for k in range(len(h)):
        for i in range(len(rows)):
            own_h[i] = (own_h[i] if k else 0.0) + h[k, rows[i]]
    for i in range(len(rows)):
        own_h[i] *= factors[i] / len(h)
    largest[0, 0] = largest_magnitude(own_g.reshape(-1))
    largest[0, 1] = largest_magnitude(own_h)


@kernel
def leaf_penalty(
    curvature: HostArray, factor: float, least: HostArray, share: float, penalty: HostArray
) -> None:
    least[0] = least[0] or share * (factor * curvature[0])
    penalty[0] = max(factor * curvature[0], least[0])
