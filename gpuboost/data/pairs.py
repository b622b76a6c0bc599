"""Columns made of two others, so that one split can follow a slanted or curved border."""

from collections.abc import Callable

import numpy as np

from gpuboost.backend import Backend
from gpuboost.model.arrays import Array
from gpuboost.model.terms import Scaling

# Of two columns as they are (x), and as they are scaled (z).
OPERATIONS: tuple[Callable[[Array, Array, Array, Array], Array], ...] = (
    lambda x1, x2, z1, z2: x1 - x2,
    lambda x1, x2, z1, z2: x1 * x2,
    lambda x1, x2, z1, z2: x1 / x2,
    lambda x1, x2, z1, z2: z1 + z2,
    lambda x1, x2, z1, z2: z1 - z2,
)


def n_pair_columns(n_columns: int) -> int:
    return len(OPERATIONS) * n_columns * (n_columns - 1) // 2


def pair_columns(backend: Backend, matrix: Array, on_device: Scaling) -> Array:
    """Each operation on each pair of the scaling's columns, as float64 (rows, pair columns).

    A result that is not finite counts as missing.
    """
    xp = backend.xp
    x = xp.ascontiguousarray(matrix.T[on_device.columns], np.float64)
    z = backend.standardise(matrix, on_device)
    first, second = map(xp.asarray, np.triu_indices(len(x), 1))
    operands = x[first], x[second], z[first], z[second]
    with np.errstate(all="ignore"):
        made = xp.concatenate([operation(*operands) for operation in OPERATIONS])
        made += 0 * made  # turns infinity into NaN
    return xp.ascontiguousarray(made.T)
