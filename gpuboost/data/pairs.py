"""Columns made of two others, so that one split can follow a slanted or curved border."""

from collections.abc import Callable

import numpy as np

from gpuboost.backend import Backend
from gpuboost.model.arrays import Array, HostArray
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


def pair_columns(
    backend: Backend, matrix: Array, on_device: Scaling, wanted: HostArray | None = None
) -> Array:
    """Each operation on each pair of the scaling's columns, as float64 (rows, pair columns).

    With `wanted`, only the columns at those places. A result that is not finite counts as missing.
    """
    xp = backend.xp
    x = xp.ascontiguousarray(matrix.T[on_device.columns], np.float64)
    z = backend.standardise(matrix, on_device)
    first, second = np.triu_indices(len(x), 1)
    with np.errstate(all="ignore"):
        if wanted is None:
            i, j = xp.asarray(first), xp.asarray(second)
            operands = x[i], x[j], z[i], z[j]
            made = xp.concatenate([operation(*operands) for operation in OPERATIONS])
        else:
            pairs = [*zip(first.tolist(), second.tolist(), strict=True)]
            chosen = [(OPERATIONS[k // len(pairs)], *pairs[k % len(pairs)]) for k in wanted]
            made = xp.stack([operation(x[a], x[b], z[a], z[b]) for operation, a, b in chosen])
        made += 0 * made  # turns infinity into NaN
    return xp.ascontiguousarray(made.T)
