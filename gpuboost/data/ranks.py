"""How the training columns are related, as made-up rows of their quantiles.

Such a row takes its columns in turn from a few training rows that are alike, and each value is
rounded to one of its column's quantiles. So it is like real rows, and is not copied from one.
"""

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.quantiles import SAMPLE_ROWS, column_quantiles, host_sample, nearest_parts
from gpuboost.data.sparse import SparseMatrix
from gpuboost.data.stats import sample_rows
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.record import RANKED_ROWS
from gpuboost.model.schema import NumberEncoding, Schema

DONORS = 3  # of a made-up row. More would be less alike, and blur how the columns are related
MOST_COMPARED, MOST_SPARSE_COLUMNS = 128, 512


def quantiles_and_ranks(
    backend: Backend, matrix: Array, schema: Schema
) -> tuple[HostArray, HostArray]:
    """`column_quantiles`, and uint8 ranks of shape (input columns, `RANKED_ROWS`).

    A rank is one more than a value's place among the quantiles. Zero tells nothing.
    """
    if isinstance(matrix, SparseMatrix):
        quantiles = column_quantiles(backend, matrix, schema)
        return quantiles, _sparse_ranks(matrix, quantiles)
    sample, (before, n_rows) = host_sample(backend, matrix), backend.comm.locate(len(matrix))
    quantiles = column_quantiles(backend, matrix, schema, sample)
    count = RANKED_ROWS * (before + len(matrix)) // n_rows - RANKED_ROWS * before // n_rows
    own = [_ranks(sample, quantiles, schema, count)] if count else []
    return quantiles, np.hstack(backend.comm.sum(own))


def _sparse_ranks(matrix: SparseMatrix, quantiles: HostArray) -> HostArray:
    """Of only the fullest columns."""
    fullest = (-np.diff(matrix.by_column.indptr)).argsort(kind="stable")[:MOST_SPARSE_COLUMNS]
    sample = sample_rows(np, matrix, SAMPLE_ROWS)[:, fullest].toarray()
    schema = Schema(None, (NumberEncoding(),) * len(fullest))
    ranks = np.zeros((matrix.shape[1], RANKED_ROWS), np.uint8)
    ranks[fullest] = _ranks(sample, quantiles[..., fullest], schema, RANKED_ROWS)
    return ranks


def _ranks(sample: HostArray, quantiles: HostArray, schema: Schema, count: int) -> HostArray:
    rng, sources = np.random.default_rng(0), schema.sources
    compared = np.unique(np.linspace(0, len(sources) - 1, MOST_COMPARED).astype(int))
    points = _points(sample[:, compared], sources[compared])
    seeds = np.resize(rng.permutation(len(sample)), count)
    distances = (-2 * points[seeds]) @ points.T
    # The noise breaks ties, so that the first rows of a table are not everyone's neighbours.
    distances += np.square(points).sum(axis=1) + 1e-3 * rng.random(len(points), np.float32)
    donors = np.empty((count, min(DONORS, len(sample))), np.intp)
    for nearest in donors.T:
        nearest[:] = distances.argmin(axis=1)
        distances[np.arange(count), nearest] = np.inf
    donors = rng.permuted(donors, axis=1)[:, sources % donors.shape[1]]
    rows = sample[donors, np.arange(len(sources))]
    return (1 + nearest_parts(quantiles, rows, schema)).astype(np.uint8)


def _points(rows: HostArray, sources: HostArray) -> HostArray:
    """For distances that heed neither units nor outliers. Each input column has unit variance.

    A value becomes its place among its column's distinct ones. Gaps come last.
    """
    by_column = np.ascontiguousarray(rows.T)
    order = by_column.argsort(axis=1)
    ordered = np.take_along_axis(by_column, order, axis=1)
    is_new = (ordered[:, 1:] != ordered[:, :-1]) & (ordered[:, :-1] == ordered[:, :-1])
    points = np.zeros(by_column.shape, np.float32)
    np.put_along_axis(points, order[:, 1:], is_new.cumsum(axis=1), axis=1)
    points /= points.max(axis=1, keepdims=True).clip(1)
    points -= points.mean(axis=1, keepdims=True)
    variances = np.bincount(sources, points.var(axis=1))[sources]
    return (points.T / np.sqrt(np.where(variances, variances, 1))).astype(np.float32)
