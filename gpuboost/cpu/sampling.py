"""Importance sampling of rows. cuda/kernels/sampling.cu draws the same ones."""

import numpy as np

from gpuboost.cpu.jit import kernel, summing_kernel
from gpuboost.model.arrays import HostArray

# Chances are summed as integers, in these parts of a row, to come out alike on any device.
ROW_PARTS = 2**16


@summing_kernel
def weigh_rows(g: HostArray, h: HostArray, n_drawn: int, n_sharings: int, parts: HostArray) -> None:
    """Fill `parts`, which comes as zeros, with whole numbers of `ROW_PARTS`."""
    slope = curvature = 0.0
    for k in range(len(g)):
        for i in range(len(parts)):
            slope, curvature = slope + abs(g[k, i]), curvature + h[k, i]
    of_slope, of_curvature = 1 / max(slope, 1e-300), 2 / curvature
    for k in range(len(g)):
        for i in range(len(parts)):
            parts[i] += abs(g[k, i]) * of_slope + h[k, i] * of_curvature
    total = 3.0 if slope else 2.0
    for _ in range(n_sharings):
        factor, total = n_drawn / total, 0.0
        for i in range(len(parts)):
            parts[i] = min(parts[i] * factor, 1.0)
            total += parts[i]
    for i in range(len(parts)):
        parts[i] = np.floor(parts[i] * ROW_PARTS) + (parts[i] > 0)


@kernel
def pick_rows(parts: HostArray, spacing: float, offset: float, rows: HostArray) -> None:
    """Mark k lies at (k + offset) * spacing, and picks the row in whose part it lies."""
    end, mark = 0.0, 0
    for i in range(len(parts)):
        if mark < len(rows):
            rows[mark] = i  # with no branch on whether it has a mark: if not, the next row follows
        end += parts[i]
        first, mark = mark, min(int(np.ceil(end / spacing - offset)), len(rows))
        for repeat in range(first + 1, mark):
            rows[repeat] = i
