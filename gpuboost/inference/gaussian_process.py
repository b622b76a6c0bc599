"""The mean of a Gaussian process, on either device. Points are the columns of their matrices."""

from gpuboost.model.arrays import Array, Namespace
from gpuboost.model.terms import GaussianProcess


def rational_quadratic(centres: Array, points: Array) -> Array:
    """1 / (1 + ‖c - p‖²) for each row c of `centres` and each point p."""
    kernel = (-2 * centres) @ points
    kernel += 1 + (centres * centres).sum(axis=1, keepdims=True)
    kernel += (points * points).sum(axis=0)
    kernel **= -1
    return kernel


def warp(xp: Namespace, term: GaussianProcess, z: Array) -> Array:
    """The term's u, from z without its row of ones."""
    return term.stretches[:, None] * xp.log1p(term.bends[:, None] * z)


def link(xp: Namespace, term: GaussianProcess, f: Array) -> Array:
    if term.ceiling is not None:
        f = xp.exp(xp.minimum(f, term.ceiling))
    return term.factor * f + term.intercept


def process_scores(xp: Namespace, term: GaussianProcess, z: Array) -> Array:
    u = warp(xp, term, z[:-1])
    lines = term.slopes @ z + term.warped_slopes @ u
    return link(xp, term, lines + term.coefficients @ rational_quadratic(term.centres, u))
