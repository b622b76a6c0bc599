"""Infinity as a number just beyond all those of fit, which every learner can take."""

from dataclasses import replace

import numpy as np

from gpuboost.backend import has_infinity
from gpuboost.data.reading.table import Table, as_array
from gpuboost.data.sparse import SparseMatrix, as_sparse
from gpuboost.data.stats import sample_places
from gpuboost.model.arrays import Array, HostArray, Namespace, namespace_of
from gpuboost.model.schema import NumberEncoding, Schema

# A column that has no infinity in fit takes its bounds from this many rows.
SAMPLE_ROWS = 8192
# Of the column's range. Far enough for trees to cut before it, and near enough for a line.
MARGIN = 1 / 16


def fit_bounds(table: Table, schema: Schema, matrix: Array) -> tuple[Schema, Array]:
    """The schema with each number's bounds, and the derived columns with those for infinity."""
    comm, xp = table.comm, namespace_of(matrix, table.xp)
    rows = sample_places(len(matrix), SAMPLE_ROWS, comm)
    given = matrix
    matrix, is_infinite, *fetched = _scan(table, given, _reach(table, given, rows))
    (reach,) = fetched
    if comm.any(is_infinite):
        reach = as_array(
            _reach(table, _with(xp, matrix, *np.full((2, matrix.shape[1]), np.nan)), None)
        )
    elif matrix is not given:  # which the device has misread
        reach = as_array(_reach(table, matrix, rows))
    lows, highs = _beyond(comm.all_reduce(reach, np.maximum)).tolist()
    encodings = tuple(
        replace(each, bounds=(lows[first], highs[first]))
        if isinstance(each, NumberEncoding)
        else each
        for each, first in zip(schema.encodings, schema.first_columns, strict=True)
    )
    schema = replace(schema, encodings=encodings)
    return schema, _replaced(table, schema, matrix) if is_infinite else matrix


def bound(table: Table, schema: Schema, matrix: Array) -> Array:
    """The derived columns of new rows, with the bounds of fit for infinity."""
    matrix, is_infinite, *_ = _scan(table, matrix)
    return _replaced(table, schema, matrix) if is_infinite else matrix


def _scan(table: Table, matrix: Array, *along: Array) -> tuple[Array, bool, *tuple[HostArray, ...]]:
    """The matrix as the backend takes it, whether it holds infinity, and `along` on the host."""
    if isinstance(matrix, SparseMatrix):
        return matrix, bool(np.isinf(matrix.data).any()), *along
    backend = table.backend
    if backend and isinstance(matrix, backend.xp.ndarray):
        return backend.vet(matrix, *along)
    return matrix, has_infinity(matrix, backend.map_on_host if backend else map), *along


def _reach(table: Table, matrix: Array, rows: HostArray | None) -> Array:
    """`Backend.column_reach`, wherever the matrix is."""
    if (backend := table.backend) and isinstance(matrix, backend.xp.ndarray):
        xp = backend.xp
        own = xp.arange(len(matrix), dtype=np.uint32) if rows is None else xp.asarray(rows)
        return backend.column_reach(matrix, own)
    if isinstance(matrix, SparseMatrix):
        sample = matrix if rows is None else matrix[rows]
        has_zeros = np.bincount(sample.indices, minlength=matrix.shape[1]) < len(sample)
        reach = np.tile(np.where(has_zeros, 0.0, -np.inf), (2, 1))
        for own, sign in zip(reach, (-1.0, 1.0), strict=True):
            np.fmax.at(own, sample.indices, sign * sample.data.astype(float))
        return reach
    sample = matrix if rows is None else matrix.take(rows, 0)
    lowest = np.fmin.reduce(sample, initial=np.inf)
    highest = np.fmax.reduce(sample, initial=-np.inf)
    return np.array([-lowest, highest], np.float64)


def _beyond(reach: HostArray) -> HostArray:
    reach = np.where(reach > -np.inf, reach, 0)
    # At least a step of float32, which new rows may come in.
    margin = np.maximum((MARGIN * reach).sum(axis=0), abs(reach).max(axis=0) / 2**22)
    with np.errstate(over="ignore"):
        beyond = np.minimum(reach + np.where(margin, margin, 1), np.finfo(float).max)
    return np.array([-beyond[0], beyond[1]])


def _replaced(table: Table, schema: Schema, matrix: Array) -> Array:
    xp = namespace_of(matrix, table.xp)
    bounds, largest = np.zeros((2, matrix.shape[1])), np.finfo(matrix.dtype).max
    infinite = {*_infinite_columns(xp, matrix).tolist()}
    for place, (each, first) in enumerate(zip(schema.encodings, schema.first_columns, strict=True)):
        if isinstance(each, NumberEncoding) and each.bounds:
            bounds[:, first] = each.bounds
        elif first in infinite:
            raise ValueError(
                f"Column {schema.names[place] if schema.names else place!r} holds infinity, and a "
                "model from a format 1 file has no value for it. Fit it again, or use a number."
            )
    return _with(xp, matrix, *bounds.clip(-largest, largest))


def _infinite_columns(xp: Namespace, matrix: Array) -> HostArray:
    if isinstance(matrix, SparseMatrix):
        return np.unique(matrix.indices[np.isinf(matrix.data)])
    return np.flatnonzero(as_array(xp.isinf(matrix).any(axis=0)))


def _with(xp: Namespace, matrix: Array, low: HostArray, high: HostArray) -> Array:
    """With these values of each column for the two infinities."""
    if isinstance(matrix, SparseMatrix):
        values = _with(xp, matrix.data, low[matrix.indices], high[matrix.indices])
        return as_sparse(SparseMatrix((values, matrix.indices, matrix.indptr), matrix.shape))
    low, high = xp.asarray(np.array([low, high], matrix.dtype))
    return xp.where(matrix == np.inf, high, xp.where(matrix == -np.inf, low, matrix))
