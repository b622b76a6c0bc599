"""How the training columns are related, as made-up rows of their quantiles.

Such a row takes its columns in turn from a few training rows that are alike, but are not copies of
each other, and each value is rounded to one of its column's quantiles. If it still comes out as a
copy of one of them, it is made again.
"""

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.quantiles import (
    SAMPLE_ROWS,
    column_keys,
    column_quantiles,
    host_sample,
    nearest_parts,
)
from gpuboost.data.sparse import SparseMatrix
from gpuboost.data.stats import sample_rows
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.record import RANKED_ROWS
from gpuboost.model.schema import NumberEncoding, Schema

DONORS = 3  # of a made-up row. More would be less alike, and blur how the columns are related
MOST_COMPARED, MOST_SPARSE_COLUMNS = 128, 512
ATTEMPTS = 6

COPIED_SHARE = 0.75  # of a row's information, which a copy has
# Rows of one subject may share only its fixed columns: rare values, with this much of it.
SUBJECT_SHARE, RARE_BITS = 0.3, 3
TOLERANCE = 0.01  # between equal values, as a share of the range of a column without its tails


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
    neighbours, places = distances.argsort(axis=1), np.zeros(count, np.intp)
    copies, keys = _Copies(quantiles, schema, len(sample)), column_keys(sample, schema)
    columns, pending = np.arange(len(schema.encodings)), np.arange(count)
    parts = np.empty((len(columns), count), np.uint8)
    for attempt in range(ATTEMPTS):
        donors = seeds[pending, None]
        for _ in range(DONORS - 1):
            places[pending] = _next(copies, keys, donors, neighbours[pending], places[pending])
            donors = np.c_[donors, neighbours[pending, places[pending] % len(sample)]]
        givers = rng.permuted(donors, axis=1)[:, columns % DONORS]
        if attempt == ATTEMPTS - 1:  # then no relation between the columns is kept
            givers = rng.integers(len(sample), size=givers.shape)
        rows = sample[givers[:, sources], np.arange(len(sources))]
        parts[:, pending] = nearest_parts(quantiles, rows, schema)
        made = copies.kept[parts[:, pending].T, columns]
        pending = pending[np.any([copies.of(keys[own], made) for own in donors.T], axis=0)]
        if not len(pending):
            break
    return parts + 1


class _Copies:
    """Tells copies by information, since agreeing on a common value says little."""

    def __init__(self, quantiles: HostArray, schema: Schema, n_rows: int) -> None:
        self.kept, shares = column_keys(quantiles[0], schema), quantiles[1][:, schema.first_columns]
        is_present = np.isfinite(self.kept)
        ordered, n_present = np.sort(np.where(is_present, self.kept, np.nan), 0), is_present.sum(0)
        ends = np.array([n_present // 6, n_present - 1 - n_present // 6])
        low, high = np.nan_to_num(np.take_along_axis(ordered, ends, axis=0))
        self._tolerances = TOLERANCE * high - TOLERANCE * low
        chances = np.array([(shares * self._agree(own, self.kept)).sum(0) for own in self.kept])
        bits = -np.log2(chances.clip(2.0**-32, 1))
        self._modes = self.kept[chances.argmax(axis=0), np.arange(shares.shape[1])]
        others = shares * ~self._agree(self._modes, self.kept)
        self._mode_bits = bits.min(axis=0)
        self._other_bits = (others * bits).sum(axis=0) / others.sum(axis=0).clip(2.0**-32)
        # Independent columns would give a likelier row anyway, so it tells nothing of anyone.
        self._plain_bits = np.log2(max(RANKED_ROWS, 2 * n_rows))

    def of(self, rows: HostArray, others: HostArray, by_subject: bool = False) -> HostArray:
        """For two sets of `column_keys`, whether each pair is alike enough to give a row away."""
        bits = np.where(self._agree(rows, self._modes), self._mode_bits, self._other_bits)
        total, shared = bits.sum(axis=1), bits * self._agree(rows, others)
        rare = (shared * (shared >= RARE_BITS)).sum(axis=1)
        is_copy = (total > self._plain_bits) & (shared.sum(axis=1) >= COPIED_SHARE * total)
        is_of_subject = rare > np.maximum(self._plain_bits, SUBJECT_SHARE * total)
        return np.asarray(is_copy | (is_of_subject & by_subject))

    def _agree(self, one: HostArray, other: HostArray) -> HostArray:
        with np.errstate(over="ignore", invalid="ignore"):
            is_near = np.abs(one - other) <= self._tolerances
        return np.asarray(is_near | (np.isnan(one) & np.isnan(other)))


def _next(
    copies: _Copies, keys: HostArray, donors: HostArray, neighbours: HostArray, places: HostArray
) -> HostArray:
    """For each row, a later place among its neighbours, where no copy of its donors is."""
    places, pending = places + 1, np.arange(len(places))
    for step in 2 ** np.arange(len(keys).bit_length()):  # since a row may have many copies
        found = keys[neighbours[pending, places[pending] % len(keys)]]
        are_copies = [copies.of(keys[own], found, by_subject=True) for own in donors[pending].T]
        pending = pending[np.any(are_copies, axis=0)]
        if not len(pending):
            break
        places[pending] += step
    return places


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
