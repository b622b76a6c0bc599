"""Columns made of two others, so that one split can follow a slanted or curved border."""

import numpy as np

from gpuboost.backend import Backend
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Scaling

# Of two columns as they are (x), and as they are scaled (z). The kernels know them by their places.
OPERATIONS = ("x1 - x2", "x1 * x2", "x1 / x2", "z1 + z2", "z1 - z2")


def n_pair_columns(n_columns: int) -> int:
    return len(OPERATIONS) * n_columns * (n_columns - 1) // 2


def pair_columns(
    backend: Backend, matrix: Array, on_device: Scaling, wanted: HostArray | None = None
) -> Array:
    """Each operation on each pair of the scaling's columns, as float64 (rows, pair columns).

    With `wanted`, only the columns at those places. A result that is not finite counts as missing.
    """
    z = backend.standardise(matrix, on_device)
    n_made = n_pair_columns(len(on_device.columns)) if wanted is None else len(wanted)
    places = None if wanted is None else backend.xp.asarray(wanted, np.uint32)
    return backend.pair_columns(matrix, on_device.columns, z, places, n_made)
