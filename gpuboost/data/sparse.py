"""A wide table that is mostly zeros. It stays on the host, and only parts of it are made dense."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from gpuboost.backend import Backend
from gpuboost.model.arrays import Array, HostArray, Namespace

# A table is wide if it is past both the columns and the cells of one of these. Any other, or one
# with more than this share of entries, is fitted about as fast when dense, and a little better.
WIDE_SHAPES, DENSE_SHARE = ((2048, 2**22), (512, 2**26)), 0.1
MAX_DENSIFIED_CELLS = 2**31


class SparseMatrix(scipy.sparse.csr_array):  # type: ignore[misc]
    """Of floats, with sorted entries, of which none is zero. It is never written to."""

    def __len__(self) -> int:
        return int(self.shape[0])

    @property
    def plain(self) -> Any:
        """For SciPy's functions, which would take anything with a length for a list of rows."""
        return scipy.sparse.csr_array(self)

    @cached_property
    def by_column(self) -> Any:
        return self.tocsc()

    def columns(self, columns: HostArray) -> "SparseMatrix":
        return SparseMatrix(self.by_column[:, columns])

    def entry_rows(self) -> HostArray:
        return np.arange(len(self)).repeat(np.diff(self.indptr))

    def on_device(self, backend: Backend) -> Array:
        """Dense. Only the entries travel."""
        values = backend.to_device(self.data[:, None])[:, 0]
        cells = backend.xp.zeros(len(self) * self.shape[1], values.dtype)
        cells[backend.to_device(self.entry_rows() * self.shape[1] + self.indices)] = values
        return cells.reshape(self.shape)

    def row_hashes(self) -> HostArray:
        """Shape (rows, 2): numbers that tell rows apart, by their even and their odd columns."""
        hashes = self.data.astype(np.float64).view(np.uint64) + self.indices.astype(np.uint64)
        for _ in range(2):
            hashes = (hashes ^ hashes >> 29) * np.uint64(0x9E3779B97F4A7C15)
        places = 2 * self.entry_rows() + self.indices % 2
        return np.bincount(places, hashes >> 32, 2 * len(self)).reshape(-1, 2)


def as_sparse(X: Any, dtype: Any = None) -> SparseMatrix:
    """Of a SciPy matrix or an array, whose memory it shares where nothing needs to change."""
    matrix = SparseMatrix(X)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix.astype(dtype or X.dtype, copy=False)  # type: ignore[no-any-return]


def is_wide(shape: tuple[int, ...]) -> bool:
    return any(shape[1] > columns and shape[0] * shape[1] > cells for columns, cells in WIDE_SHAPES)


def in_best_form(matrix: Array) -> Array:
    """By its values alone, so that a table on the host gives one model however it was stored."""
    if not isinstance(matrix, np.ndarray | SparseMatrix) or not is_wide(matrix.shape):
        return densified(matrix)
    most = DENSE_SHARE * matrix.shape[0] * matrix.shape[1]
    if isinstance(matrix, SparseMatrix):
        return matrix if matrix.nnz <= most else densified(matrix)
    for block in np.array_split(matrix, 16):  # a dense table shows itself early
        if (most := most - np.count_nonzero(block != 0)) < 0:
            return matrix
    return as_sparse(matrix)


def densified(X: Any) -> Any:
    if not scipy.sparse.issparse(X):
        return X
    if np.prod(X.shape, dtype=float) > MAX_DENSIFIED_CELLS:
        raise ValueError(
            f"X is a sparse matrix of shape {X.shape}. Here it has to be made dense, and the limit "
            f"for that is {MAX_DENSIFIED_CELLS:,} cells. Select or combine columns first."
        )
    return X.toarray()


def on_device(backend: Backend, matrix: Array) -> Array:
    """`Backend.to_device`, for a matrix that may be sparse."""
    return matrix if isinstance(matrix, SparseMatrix) else backend.to_device(matrix)


def stack_rows(xp: Namespace, matrices: list[Array]) -> Array:
    if isinstance(matrices[0], SparseMatrix):
        return SparseMatrix(scipy.sparse.vstack([own.plain for own in matrices]))
    return xp.concatenate(matrices)
