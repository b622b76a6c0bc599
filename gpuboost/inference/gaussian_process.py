"""The mean of a Gaussian process, on either device. Points are the columns of their matrices."""

from collections.abc import Iterator

from gpuboost.model.arrays import Array, Namespace
from gpuboost.model.terms import GaussianProcess


def rational_quadratic(centres: Array, points: Array) -> Array:
    """1 / (1 + ‖c - p‖²) for each row c of `centres` and each point p."""
    kernel = (-2 * centres) @ points
    kernel += 1 + (centres * centres).sum(axis=1, keepdims=True)
    kernel += (points * points).sum(axis=0)
    kernel **= -1
    return kernel


def warp(xp: Namespace, bends: Array, fences: Array, z: Array) -> Array:
    return xp.log1p(bends[:, None] * xp.clip(z, fences[0, :, None], fences[1, :, None]))


def kernel_points(xp: Namespace, term: GaussianProcess, z: Array) -> Array:
    """The term's u."""
    return term.stretches[:, None] * warp(xp, term.bends, term.fences, z[: len(term.bends)])


def level_effects(xp: Namespace, term: GaussianProcess, z: Array) -> Iterator[Array]:
    """Each is (K, rows)."""
    coded = z[-1 - len(term.edges) : -1]
    for edges, effects, own in zip(term.edges, term.effects, coded, strict=True):
        yield effects[:, xp.searchsorted(edges, own)]


def link(xp: Namespace, term: GaussianProcess, f: Array) -> Array:
    f = xp.clip(f, term.limits[:1], term.limits[1:])
    return term.factor * (xp.exp(f) if term.is_exponential else f) + term.intercept


def process_scores(xp: Namespace, term: GaussianProcess, z: Array) -> Array:
    u = kernel_points(xp, term, z)
    lines = term.slopes @ z + term.warped_slopes @ u
    lines = sum(level_effects(xp, term, z), lines)
    return link(xp, term, lines + term.coefficients @ rational_quadratic(term.centres, u))
