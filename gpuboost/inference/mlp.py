"""The forward pass of a network with gated hidden layers.

A layer is a matrix (units, inputs + 1). Its input ends in a row of ones, which carries the biases.
"""

from collections.abc import Sequence

import numpy as np

from gpuboost.backend import Backend
from gpuboost.model.arrays import Array, Namespace
from gpuboost.model.terms import SQUASH


def squash(xp: Namespace, z: Array) -> Array:
    """Unlike clipping, this keeps the order of a long tail. The last row stays at one."""
    squashed = z / xp.sqrt(1 + (z / SQUASH) ** 2)
    squashed[-1] = 1
    return squashed


def forward(backend: Backend, layers: Sequence[Array], values: Array) -> Array:
    """Outputs of shape (K, rows). Products have the precision of the layers."""
    for layer in layers[:-1]:
        values = backend.gate((layer @ values).astype(np.float32, copy=False))
    return layers[-1] @ values
