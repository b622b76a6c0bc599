"""Networks, Fourier features and kernels, as a function of sums to which each column adds its own.

A change to one column then costs one column's work, however wide the table is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuboost.backend import Backend
from gpuboost.inference.activations import ACTIVATIONS, LOWEST_EXPONENT
from gpuboost.inference.gaussian_process import kernel_points, level_effects, link
from gpuboost.inference.mlp import squash
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import MLP, GaussianProcess, HiddenLayer, Kernel, Scaling, Term

SMOOTH_TERMS = MLP, HiddenLayer, Kernel, GaussianProcess


@dataclass(frozen=True)
class Smooth:
    """A term's scores (rows, K) are `finish(features(rows) @ weights + biases)`, to rounding."""

    features: Callable[[HostArray], HostArray]
    columns: HostArray  # the derived column of each feature, rising
    weights: HostArray  # (features, units)
    biases: HostArray
    finish: Callable[[HostArray], HostArray]  # which may overwrite the sums
    precision: type[np.floating] = np.float32  # of the sums that it takes

    def sums(self, features: HostArray) -> HostArray:
        sums: HostArray = features @ self.weights + self.biases
        return sums


def as_smooth(backend: Backend, term: Term) -> Smooth:
    """For one of the `SMOOTH_TERMS`."""
    if isinstance(term, GaussianProcess):
        return _process(backend, term)

    def scaled(scaling: Scaling, rows: HostArray) -> HostArray:
        z = backend.standardise(rows, scaling)
        z = (squash(np, z) if isinstance(term, MLP) else z)[:-1].T
        if isinstance(term, Kernel):
            z = np.stack([z, z * z], axis=2).reshape(len(z), -1)
        return np.ascontiguousarray(z)

    if isinstance(term, Kernel):  # -γ‖z - c‖² is 2γ c·z - γ z·z - γ c·c
        scaling, centres, gamma = term.basis.scaling, term.basis.centres, term.basis.gamma
        weights = np.full((2 * centres.shape[1], len(centres)), -gamma)
        weights[::2], biases = 2 * gamma * centres.T, -gamma * np.square(centres).sum(axis=1)
        features, columns = partial(scaled, scaling), scaling.columns.repeat(2)
        return Smooth(features, columns, weights, biases, partial(_kernel, term), np.float64)
    if isinstance(term, MLP):
        # The last layer is in the target's units, which float32 may not hold.
        *hidden, last = term.layers[1:]
        sizes = np.abs(last).max(axis=1).astype(np.float64)
        last = last / np.where(sizes, sizes, 1)[:, None]
        layers = [layer.astype(np.float32) for layer in (*hidden, last)]
        first, finish = term.layers[0], partial(_network, backend, layers, sizes)
    else:
        assert isinstance(term, HiddenLayer)
        first, finish = term.projection, partial(_hidden_layer, backend, term)
    weights = np.array(first[:, :-1].T, np.float64, order="C")
    return Smooth(
        partial(scaled, term.scaling), term.scaling.columns, weights, first[:, -1], finish
    )


def _process(backend: Backend, term: GaussianProcess) -> Smooth:
    """The features are z, u, u² and the effects. The sums are each 1 + ‖u - c‖², and the lines."""

    def features(rows: HostArray) -> HostArray:
        z = backend.standardise(rows, term.scaling)
        u = kernel_points(np, term, z)
        return np.vstack([z[:-1], u, u * u, *level_effects(np, term, z)]).T.take(order, axis=1)

    def finish(sums: HostArray) -> HostArray:
        f = np.reciprocal(sums[:, :n]) @ term.coefficients.T + sums[:, n:]
        scores: HostArray = link(np, term, f)
        return scores

    own, centres, n_outputs = term.scaling.columns, term.centres, len(term.slopes)
    n, width = centres.shape
    coded = own[len(own) - len(term.edges) :]
    columns = np.r_[own, np.tile(own[:width], 2), coded.repeat(n_outputs)]
    weights = np.zeros((len(columns), n + n_outputs))
    on_z, on_u, on_squares, on_effects = np.split(weights, len(own) + width * np.arange(3))
    on_u[:, :n], on_squares[:, :n] = -2 * centres.T, 1
    on_z[:, n:], on_u[:, n:] = term.slopes[:, :-1].T, term.warped_slopes.T
    on_effects[:, n:] = np.tile(np.eye(n_outputs), (len(coded), 1))
    order = np.argsort(columns, kind="stable")
    biases = np.append(1 + np.vecdot(centres, centres), term.slopes[:, -1])
    return Smooth(features, columns[order], weights[order], biases, finish, np.float64)


def _kernel(term: Kernel, sums: HostArray) -> HostArray:
    basis = np.exp(sums.clip(LOWEST_EXPONENT, 0, out=sums), out=sums)
    scores: HostArray = basis @ term.coefficients[:, :-1].T + term.coefficients[:, -1]
    return scores


def _hidden_layer(backend: Backend, term: HiddenLayer, sums: HostArray) -> HostArray:
    name = term.activation
    units = backend.cosine(sums) if name == "cos" else ACTIVATIONS[name](np, sums)
    scores: HostArray = units @ term.coefficients.T
    return scores


def _network(
    backend: Backend, layers: list[HostArray], sizes: HostArray, sums: HostArray
) -> HostArray:
    for layer in layers:
        n_rows, n_units = sums.shape
        units = backend.gate(sums)[:n_rows]  # less the row of ones
        sums = units @ layer[:, :n_units].T
        sums += layer[:, n_units]
    scores: HostArray = sums * sizes
    return scores
