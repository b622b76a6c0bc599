"""Each training column's distribution, which stands in for the training rows.

Columns are sorted one by one, so nothing here tells which values were in the same row.
Vectors and text have made-up values instead: see `data.stand_ins`.
"""

import numpy as np

from gpuboost.backend import Backend, ceil_div
from gpuboost.data.sparse import SparseMatrix
from gpuboost.data.stand_ins import nearest_stand_ins, stand_ins
from gpuboost.data.stats import sample_places, sample_rows
from gpuboost.model.arrays import Array, HostArray, namespace_of
from gpuboost.model.schema import (
    MOST_INDICATORS,
    CategoryEncoding,
    Encoding,
    Schema,
    TextEncoding,
    VectorEncoding,
)

SAMPLE_ROWS = 2048
COUNTED_ROWS, SORTED_CELLS = 2**17, 2**22
TYPICAL_ROWS = 32
FEWEST_STORED_VALUES = 3

# A sorted column is cut at these shares of its length, and the middle value of each part is kept.
# The tails are cut finer, so that a column with a rare value does not pass for a constant.
_TAIL = np.array([1 / 2048, 1 / 512, 1 / 128])
EDGES = np.sort(np.concatenate([np.linspace(0, 1, TYPICAL_ROWS + 1), _TAIL, 1 - _TAIL]))
SHARES = np.diff(EDGES)
MIDDLES = EDGES[:-1] + SHARES / 2


def host_sample(backend: Backend, matrix: Array) -> HostArray:
    xp = namespace_of(matrix, backend.xp)
    return backend.to_host([sample_rows(xp, matrix, SAMPLE_ROWS)])[0]


def column_quantiles(
    backend: Backend, matrix: Array, schema: Schema, sample: HostArray | None = None
) -> HostArray:
    """Shape (2, parts, derived columns): values with gaps last, and their shares of the rows.

    A caller that has the `host_sample` passes it, which saves a GPU a wait.
    """
    if isinstance(matrix, SparseMatrix):
        return _sparse_quantiles(matrix)
    sample = host_sample(backend, matrix) if sample is None else sample
    own = [(len(matrix), _own_quantiles(backend, matrix, schema, sample))] if len(matrix) else []
    counts, tables = zip(*backend.comm.sum(own), strict=True)
    if len(tables) == 1:
        return np.array(tables[0])
    merged, stacked = np.empty(tables[0].shape), np.concatenate(tables, axis=1)
    stacked[1] *= np.repeat(counts, len(SHARES))[:, None] / sum(counts)
    for span, encoding in zip(schema.spans, schema.encodings, strict=True):
        own_column = stacked[:, :, span]
        step = 1 if isinstance(encoding, TextEncoding | VectorEncoding) else -1  # a fit is last
        ordered = own_column[:, np.lexsort(own_column[0].T[::step])]
        values, shares = distinct(ordered, slice(None))
        if len(shares) > len(SHARES):
            values, shares = values[shares.cumsum().searchsorted(MIDDLES)], SHARES
        merged[0, :, span] = values.take(np.arange(len(SHARES)), axis=0, mode="clip")
        merged[1, :, span] = np.pad(shares, (0, len(SHARES) - len(shares)))[:, None]
    return merged


def _own_quantiles(backend: Backend, matrix: Array, schema: Schema, sample: HostArray) -> HostArray:
    xp = namespace_of(matrix, backend.xp)
    ranks = (MIDDLES * len(sample)).astype(np.intp)
    ordered = sample.copy(order="F")
    ordered.sort(axis=0)
    values, shares = quantiles = np.empty((2, len(SHARES), matrix.shape[1]))
    values[:], shares[:] = ordered[ranks], SHARES[:, None]
    has_few = _changes(ordered).sum(axis=0) < len(SHARES)
    spans = []
    for span, encoding in zip(schema.spans, schema.encodings, strict=True):
        if isinstance(encoding, TextEncoding | VectorEncoding):
            values[:, span], shares.T[span] = stand_ins(sample[:, span], encoding, len(SHARES))
        else:
            spans.append((span, _level_codes(encoding)))
    # A column with few values is counted in far more rows, since a rare one may matter most.
    counted = [(span, codes) for span, codes in spans if codes is not None or has_few[span.start]]
    for span in (span for span, codes in spans if codes is None and span.stop - span.start > 1):
        block = sample[:, span]  # the parts of one category or date must stay together
        values[:, span] = block[np.lexsort((block.argmax(axis=1), block[:, 0]))[ranks]]

    if not counted:
        return quantiles
    rows = sample_places(len(matrix), COUNTED_ROWS)
    n_rows, parts = min(len(matrix), COUNTED_ROWS), np.arange(len(SHARES))
    if xp is np:
        own = slice(None) if rows is None else rows
        runs = [_runs(matrix[own, span], codes) for span, codes in counted]
    else:  # where every column is a plain number
        runs = _runs_on_device(backend, matrix, rows, [span.start for span, _ in counted])
    for (span, _), (starts, found) in zip(counted, runs, strict=True):
        if len(starts) <= len(SHARES):
            # The parts left over repeat the last value, in no rows.
            values[:, span] = found.take(parts, axis=0, mode="clip")
            ends = np.append(starts, n_rows).take(parts + 1, mode="clip")
            shares[:, span] = (ends - np.append(0, ends[:-1]))[:, None] / n_rows
    return quantiles


def _sparse_quantiles(matrix: SparseMatrix) -> HostArray:
    """Zero has a part to itself. The others are a column's entries, at least a few of them."""
    entries, n_parts = matrix.by_column, len(SHARES) - 1
    counts, (values, shares) = np.diff(entries.indptr), np.zeros((2, len(SHARES), matrix.shape[1]))
    ranks = np.empty(entries.nnz, np.int64)
    ranks[entries.data.argsort()] = np.arange(entries.nnz)
    order = (np.arange(len(counts)).repeat(counts) * entries.nnz + ranks).argsort()  # as lexsort
    ordered, stored = np.append(entries.data[order], 0), counts / len(matrix)
    n_values = np.ceil(n_parts * stored).clip(FEWEST_STORED_VALUES).astype(int)
    for part in range(n_parts):
        middles = (part * n_values // n_parts + 0.5) / n_values * counts
        values[part] = ordered[np.where(counts, entries.indptr[:-1] + middles.astype(int), -1)]
    shares[:-1], shares[-1] = stored / n_parts, 1 - stored
    values[-1] = np.where(stored < 1, 0, values[-2])
    places = values.argsort(axis=0, kind="stable")
    return np.array([np.take_along_axis(own, places, axis=0) for own in (values, shares)])


def _runs(block: HostArray, codes: HostArray | None) -> tuple[HostArray, HostArray]:
    """Where the first distinct rows start once they are sorted, and those rows."""
    keys = block[:, 0].copy() if codes is None else block @ codes.astype(block.dtype)
    ordered = np.sort(keys)
    starts = np.flatnonzero(np.append(True, _changes(ordered)))[: len(SHARES) + 1]
    if block.shape[1] == 1:
        return starts, ordered[starts, None]
    return starts, block[[_first_row(keys, key) for key in ordered[starts]]]


def _runs_on_device(
    backend: Backend, matrix: Array, rows: HostArray | None, columns: list[int]
) -> list[tuple[HostArray, HostArray]]:
    """`_runs` of each of these columns, with one wait."""
    xp, n_rows = backend.xp, len(matrix if rows is None else rows)
    own, size = slice(None) if rows is None else xp.asarray(rows), SORTED_CELLS // n_rows

    def of_batch(batch: HostArray) -> list[Array]:
        chosen = xp.asarray(batch if rows is None else batch[:, None])
        keys = matrix.T[chosen, own]
        ordered = xp.sort(xp.where(keys == keys, keys, np.nan))  # CuPy puts a negative NaN first
        is_start = xp.ones(ordered.shape, bool)
        is_start[:, 1:] = _changes(ordered.T).T
        numbers = is_start.ravel().cumsum()  # of the runs, through all columns
        starts = xp.searchsorted(numbers, numbers[::n_rows, None] + xp.arange(len(SHARES) + 1))
        return [starts, ordered.ravel().take(xp.minimum(starts, ordered.size - 1))]

    batches = np.array_split(columns, ceil_div(len(columns), size))
    fetched = backend.to_host([array for batch in batches for array in of_batch(batch)])
    runs = []
    for all_starts, all_found in zip(fetched[::2], fetched[1::2], strict=True):
        for starts, found in zip(all_starts - all_starts[:, :1], all_found, strict=True):
            runs.append((starts[starts < n_rows], found[starts < n_rows, None]))
    return runs


def _first_row(keys: HostArray, key: float) -> int:
    return int((keys == key if key == key else keys != keys).argmax())


def _changes(ordered: Array) -> Array:
    """Whether each value differs from the one before. Gaps come last, and are all alike."""
    return (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])


def _level_codes(encoding: Encoding) -> HostArray | None:
    """Factors that turn a row's indicators into a number for its level, if all levels have one."""
    if not isinstance(encoding, CategoryEncoding) or encoding.n_tabled > MOST_INDICATORS:
        return None
    is_indicator = np.isin(encoding.table[:-1], (0, 1)).all(axis=0)  # the last row can be gaps
    factors: HostArray = is_indicator * np.arange(1, encoding.table.shape[1] + 1)
    return np.pad(factors, (0, int(encoding.is_coded)))


def distinct(quantiles: HostArray, span: slice) -> tuple[HostArray, HostArray]:
    """One input column's values without repeats, and the share of the rows that each stands for."""
    parts, shares = distinct_parts(quantiles, span)
    return quantiles[0, parts, span], shares


def distinct_parts(quantiles: HostArray, span: slice) -> tuple[HostArray, HostArray]:
    """The same, with each value's first part in its place."""
    values, shares = quantiles[:, :, span]
    firsts = np.flatnonzero(np.append(True, _changes(values).any(axis=1)))
    return firsts, np.add.reduceat(shares[:, 0], firsts)


def nearest_parts(quantiles: HostArray, rows: HostArray, schema: Schema) -> HostArray:
    """Shape (input columns, rows): for each value, a part that has the nearest one."""
    values, own = quantiles[0][:, schema.first_columns], rows[:, schema.first_columns]
    parts = np.zeros(own.shape, np.uint8)
    for border in values[:-1] / 2 + values[1:] / 2:
        parts += own > border
    parts[own != own] = len(SHARES) - 1
    for j, (span, encoding) in enumerate(zip(schema.spans, schema.encodings, strict=True)):
        if isinstance(encoding, TextEncoding | VectorEncoding):
            parts[:, j] = nearest_stand_ins(quantiles[0, :, span], rows[:, span], encoding)
        elif encoding.width > 1:  # its parts may be in any order
            keys, known = (_key(block[:, span], encoding) for block in (rows, quantiles[0]))
            gaps = np.fmin(np.abs(keys[:, None] - known), np.inf)
            parts[:, j] = np.where(np.isnan(keys)[:, None], known == known, gaps).argmin(axis=1)
    return parts.T


def column_keys(rows: HostArray, schema: Schema) -> HostArray:
    """Shape (rows, input columns): a number for each value. Vectors and text have only zeros."""
    keys = rows[:, schema.first_columns]
    for j, (span, encoding) in enumerate(zip(schema.spans, schema.encodings, strict=True)):
        if encoding.width > 1:
            is_made_up = isinstance(encoding, TextEncoding | VectorEncoding)
            keys[:, j] = 0 if is_made_up else _key(rows[:, span], encoding)
    return keys


def _key(block: HostArray, encoding: Encoding) -> HostArray:
    codes = _level_codes(encoding)  # a level's mean differs between folds
    return block[:, 0] if codes is None else block @ codes
