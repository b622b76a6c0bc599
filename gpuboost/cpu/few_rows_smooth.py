"""Networks and Gaussian processes for `few_rows`, a row at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost.cpu.compiling import kernel, summing_helper
from gpuboost.cpu.mlp import gated
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import MLP, SQUASH, GaussianProcess


def smooth_kernel(term: MLP | GaussianProcess) -> tuple[Callable[..., None], tuple[Any, ...]]:
    """It takes z, the place of the term's first, the scores to add to, and then these."""
    if isinstance(term, MLP):
        weights = np.concatenate([layer.ravel() for layer in term.layers], dtype=np.float64)
        return add_network, (np.array([layer.shape for layer in term.layers]), weights)
    warps = np.array([term.bends, *term.fences, term.stretches])
    by_feature = term.slopes[:, :-1], term.warped_slopes, term.coefficients, term.slopes[:, -1:]
    constants = np.array([*term.limits, term.is_exponential, term.factor, term.intercept])
    weights = np.hstack(by_feature).ravel()
    effects = np.hstack([np.empty((len(term.slopes), 0)), *term.effects]).copy(order="C")
    steps = np.concatenate([[], *term.edges]), np.cumsum([0, *map(len, term.edges)]), effects
    return add_process, (warps, term.centres.T.copy(), weights, *steps, constants)


@summing_helper
def unit_sum(weights: HostArray, first: int, inputs: HostArray, n_inputs: int) -> float:
    """Only this may be reordered. `gated` would inherit the flag from a summing kernel."""
    total: float = weights[first + n_inputs]
    for j in range(n_inputs):
        total += weights[np.uint64(first + j)] * inputs[j]
    return total


@kernel
def add_network(
    z: HostArray, first_z: int, scores: HostArray, shapes: HostArray, weights: HostArray
) -> None:
    """As `gpuboost.inference.mlp.forward`, with sums in float64 and hidden units in float32."""
    size = 0
    for layer in range(len(shapes)):
        size = max(size, shapes[layer, 0], shapes[layer, 1])
    inputs, sums = np.empty(size), np.empty(size)
    for row in range(z.shape[1]):
        for j in range(shapes[0, 1] - 1):
            value = z[first_z + j, row]
            inputs[j] = value / np.sqrt(1 + (value / SQUASH) * (value / SQUASH))
        first = 0
        for layer in range(len(shapes)):
            n_units, n_inputs = shapes[layer, 0], shapes[layer, 1] - 1
            for unit in range(n_units):
                sums[unit] = unit_sum(weights, first, inputs, n_inputs)
                first += n_inputs + 1
            for unit in range(n_units):
                inputs[unit] = gated(np.float32(sums[unit]))[0]
        for k in range(len(scores)):
            scores[k, row] += sums[k]


@kernel
def add_process(
    z: HostArray,
    first_z: int,
    scores: HostArray,
    warps: HostArray,
    centres: HostArray,
    weights: HostArray,
    edges: HostArray,
    starts: HostArray,
    effects: HostArray,
    constants: HostArray,
) -> None:
    """As `process_scores`. A score has `weights` on z, on u, on the kernel, and an intercept."""
    width, features = len(centres), np.empty(len(weights) // len(scores) - 1)
    lowest, highest, is_exponential, factor, shift = constants
    n_z = len(features) - width - centres.shape[1]
    spans = features[n_z + width :]
    for row in range(z.shape[1]):
        for j in range(n_z):
            features[j] = z[first_z + j, row]
        for c in range(len(spans)):
            spans[c] = 1.0
        for j in range(width):
            bend, low, high, stretch = warps[:, j]
            features[n_z + j] = u = stretch * np.log1p(bend * min(max(features[j], low), high))
            for c in range(len(spans)):
                spans[c] += (u - centres[j, c]) * (u - centres[j, c])
        for c in range(len(spans)):
            spans[c] = 1 / spans[c]
        for k in range(len(scores)):
            f = unit_sum(weights, k * (len(features) + 1), features, len(features))
            for j in range(len(starts) - 1):
                value, own = features[n_z - len(starts) + 1 + j], edges[starts[j] : starts[j + 1]]
                f += effects[k, starts[j] + j + np.searchsorted(own, value)]
            f = min(max(f, lowest), highest)
            scores[k, row] += factor * (np.exp(f) if is_exponential else f) + shift
