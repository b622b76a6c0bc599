"""Weighted ridge regression on the Newton step, with the Gaussian kernel of all training rows.

Let M be the kernel matrix, and S a diagonal of the square roots s of the weights. The coefficients
are a = Su, where (SMS + αI)u = S(r - c), and the intercept c is what makes s·u zero. Factorising
that takes n³ operations for each output. Conjugate gradients take a few products of n² instead,
and all outputs share each pass over M.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from gpuboost.backend import Backend, for_blocks
from gpuboost.data.stats import sample_rows
from gpuboost.inference.activations import gaussian
from gpuboost.learners.linear.ridge import ROUNDING_MARGIN, TINY
from gpuboost.learners.step import NewtonStep
from gpuboost.losses import EPSILON
from gpuboost.model.arrays import Array

# The most that the fitted values may be off, as a share of the response's weighted deviation.
TOLERANCE = 1e-6


# Landmarks whose differences are smaller than this add only rounding errors.
LANDMARK_JITTER = 1e-8


@dataclass(frozen=True)
class KernelMatrix:
    """M, and a cheap approximation of it: FᵀF off the diagonal, where F is from landmark rows."""

    values: Array  # (rows, rows)
    features: Array  # (landmarks + 1, rows): F, and then ones for the intercept
    shortfall: Array  # (rows,) what FᵀF lacks on the diagonal


def kernel_matrix(backend: Backend, centres: Array, gamma: float) -> KernelMatrix:
    xp, n_rows = backend.xp, len(centres)
    values = xp.empty((n_rows, n_rows))

    def fill(block: slice) -> None:
        together = max(1, backend.block_cells // n_rows)
        for first in range(block.start, block.stop, together):
            rows = slice(first, min(first + together, block.stop))
            values[rows] = gaussian(xp, centres[rows], centres, gamma)

    for_blocks(backend, n_rows, n_rows, fill)

    landmarks = sample_rows(xp, xp.arange(n_rows), _n_landmarks(n_rows))
    similarities = values[landmarks]
    spectrum, vectors = xp.linalg.eigh(similarities[:, landmarks])
    nystrom = (vectors / xp.sqrt(xp.abs(spectrum) + LANDMARK_JITTER)).T @ similarities
    shortfall = xp.maximum(1 - (nystrom * nystrom).sum(axis=0), 0.0)
    return KernelMatrix(values, xp.concatenate([nystrom, xp.ones((1, n_rows))]), shortfall)


def fit_kernel_ridge(
    backend: Backend, kernel: KernelMatrix, step: NewtonStep, alpha: float
) -> tuple[Array, Array]:
    """For each output, the a and c that minimise Σv(r - c - Ma)² + α·aᵀMa.

    Here r = -g/h, and v is h scaled to a mean of one. Returns a and then c, as (K, rows + 1), and
    the fitted values c + Ma, as (K, rows).
    """
    xp = backend.xp
    g, h = step.masked(xp)
    # Unit magnitudes keep squares in range, whatever the target's units.
    largest = xp.maximum(backend.largest_magnitudes(g, h), TINY)
    g, h = g / largest[:, :1], h / largest[:, 1:]
    mean_weight = h.sum(axis=1, keepdims=True) / step.n_drawn
    roots = xp.sqrt(h / mean_weight)
    response = -g / (mean_weight * xp.where(roots > 0, roots, 1.0))
    alpha = max(alpha, ROUNDING_MARGIN * EPSILON * step.n_drawn)

    system = _System(backend, kernel, roots, alpha)
    solution = _conjugate_gradients(system, response)
    if solution is None:
        solution = xp.stack([system.solve_directly(k, response[k]) for k in range(len(g))])
    coefficients = roots * solution
    fitted = _times_kernel(backend, kernel, coefficients)
    intercepts = _dots(roots, response - roots * fitted) / _dots(roots, roots)
    unit = largest[:, :1] / largest[:, 1:]
    return unit * xp.concatenate([coefficients, intercepts], axis=1), unit * (fitted + intercepts)


def _n_landmarks(n_rows: int) -> int:
    """So many that preparing one output's preconditioner takes about as long as a pass over M."""
    return 6 * math.isqrt(n_rows)


@dataclass(frozen=True)
class _System:
    """SMS + αI for each output, on the vectors that are orthogonal to its s."""

    backend: Backend
    kernel: KernelMatrix
    roots: Array  # (K, rows)
    alpha: float

    def centre(self, vectors: Array) -> Array:
        """Take out what the intercept explains."""
        roots = self.roots
        return vectors - roots * (_dots(roots, vectors) / _dots(roots, roots))

    def times(self, vectors: Array) -> Array:
        products = _times_kernel(self.backend, self.kernel, self.roots * vectors)
        return self.centre(self.roots * products + self.alpha * vectors)

    def preconditioner(self) -> Callable[[Array], Array]:
        """Solves the same problem for the approximation of M, by Woodbury's identity."""
        xp, features, roots = self.backend.xp, self.kernel.features, self.roots
        diagonal = self.alpha + roots**2 * self.kernel.shortfall
        identity, penalty = xp.eye(len(features)), xp.eye(len(features))
        penalty[-1, -1] = 0

        def invert(output: int) -> Array:
            weighted = features * (roots[output] / xp.sqrt(diagonal[output]))
            return xp.linalg.solve(weighted @ weighted.T + penalty, identity)

        inverses = xp.stack(list(self.backend.map(invert, range(len(roots)))))

        def precondition(vectors: Array) -> Array:
            moments = (roots * vectors / diagonal) @ features.T
            explained = (inverses @ moments[:, :, None])[:, :, 0] @ features
            return self.centre((vectors - roots * explained) / diagonal)

        return precondition

    def solve_directly(self, output: int, response: Array) -> Array:
        xp, roots = self.backend.xp, self.roots[output]
        matrix = self.kernel.values * roots
        matrix *= roots[:, None]
        diagonal = matrix.reshape(-1)[:: len(roots) + 1]
        diagonal += self.alpha
        free, constant = xp.linalg.solve(matrix, xp.stack([response, roots], axis=1)).T
        return free - constant * (roots @ free / (roots @ constant))


def _conjugate_gradients(system: _System, response: Array) -> Array | None:
    """None once a direct solve would have been quicker, as it is for a very small α."""
    xp, precondition = system.backend.xp, system.preconditioner()
    residual = system.centre(response)
    goal = TOLERANCE**2 * _dots(residual, residual) + EPSILON**2 * _dots(response, response)
    solution, direction, progress = xp.zeros_like(residual), xp.zeros_like(residual), 1.0
    n_outputs, n_rows = response.shape
    # Each output would need a direct solve of its own, but adds less than that to a pass.
    for _ in range(math.isqrt(n_outputs) * (20 + n_rows // 20)):
        is_solved = _dots(residual, residual) <= goal
        if is_solved.all():
            return solution
        guess = xp.where(is_solved, 0.0, precondition(residual))
        previous, progress = progress, _dots(residual, guess)
        direction = guess + _ratio(progress, previous) * direction
        change = system.times(direction)
        length = _ratio(progress, _dots(direction, change))
        solution += length * direction
        residual -= length * change
    return None


def _times_kernel(backend: Backend, kernel: KernelMatrix, vectors: Array) -> Array:
    products, n_rows = backend.xp.empty(vectors.shape), len(kernel.values)

    def fill(rows: slice) -> None:
        products[:, rows] = vectors @ kernel.values[rows].T

    for_blocks(backend, n_rows, n_rows, fill)
    return products


def _dots(left: Array, right: Array) -> Array:
    return (left * right).sum(axis=1, keepdims=True)


def _ratio(dividend: Array, divisor: Array) -> Array:
    """Zero for an output that is solved, where both are zero."""
    return dividend / (divisor + (divisor == 0))
