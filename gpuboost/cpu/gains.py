"""What a split gains. cuda/kernels/gains.cuh does the same arithmetic in the same order.

Sums are laid out as `Growth.derivatives` is, with a count of rows after them.
"""

import numpy as np

from gpuboost.cpu.compiling import fused_helper, helper, lean_helper
from gpuboost.model.arrays import HostArray

# Gains below these shares of the parent's strength are rounding errors, as in a pure node.
ROUNDING, COUPLED_ROUNDING = 1e-18, 1e-12


@helper
def leaf_value(g: float, h: float, lower: float, upper: float) -> float:
    return min(max(-g / h, lower), upper)


@helper
def strength(g: float, h: float, lower: float, upper: float) -> float:
    """Twice the fall in loss that a leaf brings: g²/h, unless its value is held to a range."""
    value = leaf_value(g, h, lower, upper)
    return -value * (2 * g + h * value)


@helper
def bounded_gain(
    gl: float, hl: float, gr: float, hr: float, lower: float, upper: float, direction: int
) -> float:
    """The gain when values are held to a range, and the right one must lie in `direction`."""
    left, right = leaf_value(gl, hl, lower, upper), leaf_value(gr, hr, lower, upper)
    if left == right or direction * (right - left) < 0:
        return 0.0
    parent = leaf_value(gl + gr, hl + hr, lower, upper)
    left_gain = (parent - left) * (2 * gl + hl * (parent + left))
    return left_gain + (parent - right) * (2 * gr + hr * (parent + right))


@helper
def free_gain(gl: float, hl: float, gr: float, hr: float) -> float:
    """gl²/hl + gr²/hr - g²/h, in a form that subtracts no large terms and divides once."""
    cross = gl * hr - gr * hl
    return cross * cross / (hl * hr * (hl + hr))


@helper
def bar_for(gain: float, g: float, h: float) -> tuple[float, float, float, float]:
    """What `falls_short` needs to compare cuts with `gain`, in a node whose sides sum to g and h.

    The margins are far above any rounding, so that it never changes which cut is best.
    """
    return g / h, (1e-12 * g) ** 2, (1 - 1e-6) * gain / h, (1 - 1e-14) * h


@fused_helper
def falls_short(gl: float, hl: float, bar: tuple[float, float, float, float]) -> bool:
    """`free_gain`, which no constraint can raise, with no division. Nearly all cuts end here."""
    mean, slack, height, span = bar
    excess = gl - mean * hl
    return excess * excess + slack < height * hl * (span - hl)


@lean_helper
def vector_gain(left: HostArray, totals: HostArray, width: int, penalties: HostArray) -> float:
    """`free_gain`, summed over outputs that have a Hessian each, or share one."""
    gain, n_sharing = 0.0, width // len(penalties)
    for w in range(len(penalties)):
        hl = float(left[width + w]) + penalties[w]
        hr = float(totals[width + w] - left[width + w]) + penalties[w]
        squares = 0.0
        for v in range(w * n_sharing, (w + 1) * n_sharing):
            cross = float(left[v]) * hr - float(totals[v] - left[v]) * hl
            squares += cross * cross
        gain += squares / (hl * hr * (hl + hr))
    return gain


@lean_helper
def coupled_strength(sums: HostArray, penalties: HostArray, matrix: HostArray) -> float:
    """gᵀA⁻¹g for a full Hessian A, by elimination. `matrix` is room for A with g below it."""
    width, coupling = len(penalties), 2 * len(penalties)
    # Each row's entries are off by up to a unit, which must not make A indefinite.
    margin = float(width * sums[-1])
    for i in range(width):
        for j in range(i):
            matrix[i, j] = -float(sums[coupling])
            coupling += 1
        matrix[i, i] = float(sums[width + i]) + penalties[i] + margin
        matrix[width, i] = float(sums[i])
    total = 0.0
    for j in range(width):
        inverse = 1 / matrix[j, j]
        total += matrix[width, j] * matrix[width, j] * inverse
        for k in range(j + 1, width):
            factor = matrix[k, j] * inverse
            for i in range(k, width + 1):
                matrix[i, k] -= matrix[i, j] * factor
    return total


@lean_helper
def penalty_of(
    totals: HostArray, width: int, penalties: HostArray, node: np.void, matrix: HostArray
) -> float:
    """What the gains above overstate for every split of a node.

    They count the penalty once for each child, and so twice in the parent. A coupled gain leaves
    the parent out altogether.
    """
    if len(totals) > 2 * width + 1:
        return coupled_strength(totals, penalties, matrix) * (1 + COUPLED_ROUNDING)
    total, lower, upper = 0.0, node["lower"], node["upper"]
    for v in range(width):
        w = v % len(penalties)
        g, h = float(totals[v]), float(totals[width + w]) + penalties[w]
        excess = strength(g, h, lower, upper) - strength(g, h + penalties[w], lower, upper)
        total += excess + ROUNDING * (g * g / h)
    return total
