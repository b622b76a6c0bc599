"""Weighted ridge regression on the Newton step, from features that exist a block at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear

from gpuboost.arrays import Array, HostArray
from gpuboost.backend import BLOCK_UNIT, Backend, for_blocks, sum_blocks
from gpuboost.newton import NewtonStep

# A penalty below this many rounding errors of the Gram matrix would not keep it positive definite.
ROUNDING_MARGIN = 100


@dataclass(frozen=True)
class Design:
    """Features of the table's rows. The last one is constant at 1, and is not penalised."""

    width: int
    dtype: type[np.floating]
    block: Callable[[slice], Array]  # (width, rows of the slice)


def fit_ridge(
    backend: Backend, design: Design, step: NewtonStep, alpha: float, signs: HostArray | None = None
) -> Array:
    """Coefficients (K, width) that minimise Σv(r - β·φ)² + α‖β‖² for each output.

    Here r = -g/h, and v is h scaled to a mean of one. A coefficient keeps its entry of `signs`.
    """
    xp = backend.xp
    g, h = step.masked(xp)
    # Unit magnitudes keep float32 in range, whatever the target's units.
    largest = xp.maximum(backend.largest_magnitudes(g, h), np.finfo(np.float64).tiny)
    gram, moments = _normal_equations(backend, design, g, h, largest)

    identity = xp.eye(design.width)
    identity[-1, -1] = 0
    mean_weight = gram[:, -1:, -1:] / step.n_drawn
    rounding = ROUNDING_MARGIN * float(np.finfo(design.dtype).eps) * gram
    gram = gram + identity * xp.maximum(alpha * mean_weight, rounding)

    if signs is None or not signs.any():
        coefficients = xp.linalg.solve(gram, moments[:, :, None])[:, :, 0]
    else:
        host_gram, host_moments = backend.to_host([gram[0], moments[0]])
        coefficients = xp.asarray(_solve_with_signs(host_gram, host_moments, signs)[None])
    return coefficients * (largest[:, :1] / largest[:, 1:])


def _normal_equations(
    backend: Backend, design: Design, g: Array, h: Array, largest: Array
) -> tuple[Array, Array]:
    """Σhφφᵀ as (K, width, width) and -Σgφ as (K, width), for g and h divided by `largest`."""
    xp, width = backend.xp, design.width
    n_outputs, n_rows = g.shape

    def block_sums(rows: slice) -> Array:
        features = design.block(rows)
        roots = xp.sqrt((h[:, rows] / largest[:, 1:]).astype(design.dtype))
        sums = xp.empty((n_outputs, width + 1, width))
        sums[:, width] = (g[:, rows] / -largest[:, :1]).astype(design.dtype) @ features.T
        # A product sums BLOCK_UNIT rows at most. Longer sums are left to float64.
        length = min(BLOCK_UNIT, features.shape[1])
        together = max(1, backend.block_cells // features.size)
        for first in range(0, n_outputs, together):
            outputs = slice(first, first + together)
            weighted = features * roots[outputs, None, :]
            runs = weighted.reshape(len(weighted), width, -1, length).swapaxes(1, 2)
            sums[outputs, :width] = (runs @ runs.swapaxes(2, 3)).sum(axis=1, dtype=np.float64)
        return sums

    sums = sum_blocks(backend, n_rows, width, block_sums)
    return sums[:, :width], sums[:, width]


def _solve_with_signs(gram: HostArray, moments: HostArray, signs: HostArray) -> HostArray:
    norms = np.sqrt(np.diagonal(gram))
    root = cholesky(gram / norms / norms[:, None])
    target = solve_triangular(root, moments / norms, trans="T")
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    solution: HostArray = lsq_linear(root, target, bounds, method="bvls").x
    return np.clip(solution, *bounds) / norms


def ridge_scores(backend: Backend, design: Design, coefficients: Array, n_rows: int) -> Array:
    """The fitted function on the first `n_rows` rows, as (K, n_rows)."""
    xp = backend.xp
    size = xp.maximum(xp.abs(coefficients).max(axis=1, keepdims=True), np.finfo(np.float64).tiny)
    unit_coefficients = (coefficients / size).astype(design.dtype)
    scores = xp.empty((len(coefficients), n_rows))

    def fill(rows: slice) -> None:
        scores[:, rows] = size * (unit_coefficients @ design.block(rows))

    for_blocks(backend, n_rows, design.width, fill)
    return scores
