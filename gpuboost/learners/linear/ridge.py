"""Weighted ridge regression on the Newton step, from features that exist a block at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuboost.backend import Backend, all_reduce, ceil_div, for_blocks, sum_blocks
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import Array, HostArray, Namespace

# A penalty below this many rounding errors of the Gram matrix would not keep it positive definite.
ROUNDING_MARGIN = 100

# A Gram product sums this many rows at most. Longer sums are left to float64.
PRODUCT_ROWS = 1024

ACTIVE_SET_PASSES = 8
TINY = float(np.finfo(np.float64).tiny)


@dataclass(frozen=True)
class Design:
    """Features of the table's rows. The last one is constant at 1, and is not penalised."""

    width: int
    row_cells: int  # the widest array that making a row of them needs
    dtype: type[np.floating]
    block: Callable[[slice], Array]  # (width, rows of the slice)


def fit_ridge(
    backend: Backend, design: Design, step: NewtonStep, alpha: float, signs: HostArray | None = None
) -> Array:
    """Coefficients (K, width) that minimise Σv(r - β·φ)² + α‖β‖² for each output.

    Here r = -g/h, and v is h scaled to a mean of one. A coefficient keeps its entry of `signs`.
    """
    backend.require_memory(24 * len(step.g) * design.width**2)  # the Gram matrices, in the solver
    xp = backend.xp
    g, h = step.masked(xp)
    # Unit magnitudes keep float32 in range, whatever the target's units.
    (largest,) = all_reduce(backend, [backend.largest_magnitudes(g, h)], np.maximum)
    largest = xp.maximum(largest, TINY)
    gram, moments = _normal_equations(backend, design, g, h, largest)

    identity = xp.eye(design.width)
    identity[-1, -1] = 0
    mean_weight = gram[:, -1:, -1:] / backend.comm.sum(step.n_drawn)
    rounding = ROUNDING_MARGIN * float(np.finfo(design.dtype).eps) * gram
    gram = gram + identity * xp.maximum(alpha * mean_weight, rounding)

    if signs is None or not signs.any():
        coefficients = xp.linalg.solve(gram, moments[:, :, None])[:, :, 0]
    else:
        systems = zip(gram, moments, strict=True)
        coefficients = xp.stack(
            [_solve_with_signs(xp, *each, xp.asarray(signs)) for each in systems]
        )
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
        together = max(1, backend.block_cells // max(1, features.size))
        for first in range(0, n_outputs, together):
            outputs = slice(first, first + together)
            sums[outputs, :width] = _gram_matrices(xp, features, roots[outputs])
        return sums

    (sums,) = all_reduce(backend, [sum_blocks(backend, n_rows, design.row_cells, block_sums)])
    return sums[:, :width], sums[:, width]


def _gram_matrices(xp: Namespace, features: Array, roots: Array) -> Array:
    """For each row of `roots`, the float64 Gram matrix of the features times it."""
    (width, n_rows), n_outputs = features.shape, len(roots)
    n_runs = max(1, ceil_div(n_rows, PRODUCT_ROWS))
    weighted = xp.empty((n_outputs, width, n_rows + -n_rows % n_runs), features.dtype)
    xp.multiply(features, roots[:, None, :], out=weighted[:, :, :n_rows])
    weighted[:, :, n_rows:] = 0
    runs = weighted.reshape(n_outputs, width, n_runs, ceil_div(n_rows, n_runs)).swapaxes(1, 2)
    return (runs @ runs.swapaxes(2, 3)).sum(axis=1, dtype=np.float64)


def _solve_with_signs(xp: Namespace, gram: Array, moments: Array, signs: Array) -> Array:
    """An active-set method with a fixed number of passes, so that the device is never asked."""
    identity, is_free = xp.eye(len(signs)), xp.ones(len(signs), bool)
    for _ in range(ACTIVE_SET_PASSES):
        system = xp.where(is_free & is_free[:, None], gram, identity)
        solution = xp.linalg.solve(system, moments * is_free)
        # Pin what has the wrong sign, and release what is pulled the right way.
        is_free = signs * xp.where(is_free, solution, moments - gram @ solution) >= 0
    # These two steps change nothing once the passes have settled, and otherwise ensure descent.
    solution = solution * (signs * solution >= 0)
    curvature = xp.maximum(solution @ gram @ solution, TINY)
    return solution * xp.clip(solution @ moments / curvature, 0, 1)


def ridge_scores(
    backend: Backend, design: Design, coefficients: Array, parts: list[slice]
) -> Array:
    """The fitted function on all rows, as (K, rows)."""
    xp = backend.xp
    size = xp.maximum(xp.abs(coefficients).max(axis=1, keepdims=True), TINY)
    unit_coefficients = (coefficients / size).astype(design.dtype)
    scores = xp.empty((len(coefficients), parts[-1].stop))

    def fill(start: int, block: slice) -> None:
        rows = slice(start + block.start, start + block.stop)
        scores[:, rows] = size * (unit_coefficients @ design.block(rows))

    # Part by part: rounding depends on the blocks, and validation rows must not change the fit.
    for part in parts:
        for_blocks(backend, part.stop - part.start, design.row_cells, partial(fill, part.start))
    return scores
