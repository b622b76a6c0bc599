"""Work over all rows: in blocks on one device, and summed across workers."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import add

import numpy as np

from gpuboost.backend.protocol import Backend
from gpuboost.backend.recording import Draws
from gpuboost.model.arrays import Array, HostArray

# Shorter blocks of rows would spend their time on calls.
FEWEST_BLOCK_ROWS = 1024

# An array on the host is searched for infinity in blocks of so many cells, which threads share.
CHECKED_CELLS = 2**20


def all_reduce(
    backend: Backend, arrays: Sequence[Array], combine: np.ufunc = np.add
) -> Sequence[Array]:
    """Each array combined with the other workers', in one exchange. Alone, nothing is fetched."""
    if backend.comm.is_local:
        return arrays
    own = [np.array(array) for array in backend.to_host(arrays)]  # copies: callers reuse theirs
    totals = backend.comm.all_reduce(own, lambda first, second: [*map(combine, first, second)])
    return [backend.to_device(np.asarray(total)) for total in totals]


def upload_draws(backend: Backend, draws: Draws) -> list[Array | None]:
    """For work that is run, and not recorded."""
    return [None if array is None else backend.to_device(array) for array in draws]


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def block_rows(backend: Backend, width: int) -> int:
    return max(FEWEST_BLOCK_ROWS, backend.block_cells // width)


def row_blocks(backend: Backend, n_rows: int, width: int) -> list[slice]:
    """Cut rows of `width` elements into even blocks, which do not depend on the thread count."""
    n_blocks = max(1, ceil_div(n_rows, block_rows(backend, width)))
    return [slice(n_rows * i // n_blocks, n_rows * (i + 1) // n_blocks) for i in range(n_blocks)]


def for_blocks(backend: Backend, n_rows: int, width: int, work: Callable[[slice], None]) -> None:
    for _ in backend.map(work, row_blocks(backend, n_rows, width)):
        pass


def sum_blocks(backend: Backend, n_rows: int, width: int, part: Callable[[slice], Array]) -> Array:
    return reduce(add, backend.map(part, row_blocks(backend, n_rows, width)))


def has_infinity(matrix: HostArray, apply: Callable[..., Iterable[object]]) -> bool:
    """`apply` is a `map`."""
    n_rows = max(1, CHECKED_CELLS // matrix.shape[1])
    blocks = [matrix[first : first + n_rows] for first in range(0, len(matrix), n_rows)]
    return any(apply(lambda block: np.isinf(block).any(), blocks))
