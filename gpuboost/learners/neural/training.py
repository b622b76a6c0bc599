"""Training the network of `inference.mlp`: by Muon for its hidden layers, and Adam for the rest.

A few directions dominate a layer's momentum X, and the others would learn slowly. Muon levels the
singular values. Here X is divided by their 4-norm, and then takes a few Newton-Schulz steps,

    X ← GAIN · (X - DAMPING · XXᵀX),

each of which raises the small ones and leaves none above one.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from gpuboost.backend import HIDDEN_UNITS, Backend
from gpuboost.model.arrays import Array, HostArray

BIAS_DEVIATION = 0.3

WEIGHT_DECAY = 0.03
MOMENTUM, MEMORY = 0.9, 0.99  # of the sums of gradients, and of their squares
MUON_RATE = 7  # times Adam's


class Training:
    """A network's float32 parameters, all in one vector so that a step is one call.

    Each input has a factor of its own, by which the network soon learns to ignore a useless one.
    """

    def __init__(
        self, backend: Backend, factors: HostArray, n_outputs: int, rng: np.random.Generator
    ) -> None:
        n_inputs = len(factors)
        self._backend, self._sizes = backend, (n_inputs, HIDDEN_UNITS, HIDDEN_UNITS, n_outputs)
        size = n_inputs + 1 + sum((inputs + 1) * units for inputs, units in pairwise(self._sizes))
        start = np.zeros(size, np.float32)
        first_factors, layers = self._views(start)
        first_factors[:] = np.append(factors, 1)
        for layer in layers[:-1]:
            layer[:] = rng.normal(0, layer.shape[1] ** -0.5, layer.shape)
            layer[:, -1] = rng.normal(0, BIAS_DEVIATION, len(layer))

        self.parameters = backend.xp.asarray(start)
        self._gradient = backend.xp.empty(size, np.float32)
        self._factors, self._layers = self._views(self.parameters)
        self._of_factors, self._of_layers = self._views(self._gradient)
        self.restart()

    @property
    def layers(self) -> list[Array]:
        """The factors are folded into the first layer. The others are views."""
        return [self._layers[0] * self._factors, *self._layers[1:]]

    def restart(self) -> None:
        """Forget the past gradients, and keep the parameters."""
        self._moments = self._backend.xp.zeros((2, len(self.parameters)), np.float32)

    def gradient(self, inputs: Array, of_outputs: Callable[[Array], Array]) -> Array:
        """The gradient in the parameters, as one part, given a function for that in the outputs."""
        layers, values, slopes = self.layers, [inputs], []
        for layer in layers[:-1]:
            slopes.append(layer @ values[-1])
            values.append(self._backend.gate(slopes[-1]))
        errors = of_outputs(layers[-1] @ values[-1])

        for layer, of_layer in zip(layers[::-1], self._of_layers[::-1], strict=True):
            errors.dot(values.pop().T, out=of_layer)
            if slopes:
                errors = layer[:, :-1].T.dot(errors)
                errors *= slopes.pop()
        self._of_factors[...] = (of_layer * self._layers[0]).sum(axis=0)
        of_layer *= self._factors
        return self._gradient[None]

    def descend(self, gradient: Array, factors: Array) -> None:
        """A step, which can be recorded. The `factors` are a row of `step_factors`."""
        self._backend.descend(self.parameters, gradient, self._moments, factors, len(self._factors))

    def _views(self, vector: Array) -> tuple[Array, list[Array]]:
        start, layers = self._sizes[0] + 1, []
        for inputs, units in pairwise(self._sizes):
            layer = vector[start : (start := start + (inputs + 1) * units)]
            layers.append(layer.reshape(units, inputs + 1))
        return vector[: self._sizes[0] + 1], layers


def step_factors(rates: HostArray) -> HostArray:
    """What `Backend.descend` takes, for each step from a restart on."""
    n_squares = (1 - MEMORY ** np.arange(1, len(rates) + 1)) / (1 - MEMORY)
    decay, length = 1 - rates * WEIGHT_DECAY, rates * (1 - MOMENTUM) * n_squares**0.5
    factors = MOMENTUM, MEMORY, decay, length, MUON_RATE * rates
    return np.stack(np.broadcast_arrays(*factors), axis=1, dtype=np.float32)
