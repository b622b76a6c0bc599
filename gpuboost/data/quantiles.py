"""Each training column's distribution, which stands in for the training rows.

Columns are sorted one by one, so nothing tells which values were in the same row.
"""

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.stats import sample_rows
from gpuboost.model.arrays import Array, HostArray, namespace_of
from gpuboost.model.schema import MOST_INDICATORS, CategoryEncoding, Encoding, Schema

SAMPLE_ROWS = 2048
COUNTED_ROWS = 2**17
TYPICAL_ROWS = 32

# A sorted column is cut at these shares of its length, and the middle value of each part is kept.
# The tails are cut finer, so that a column with a rare value does not pass for a constant.
_TAIL = np.array([1 / 2048, 1 / 512, 1 / 128])
EDGES = np.sort(np.concatenate([np.linspace(0, 1, TYPICAL_ROWS + 1), _TAIL, 1 - _TAIL]))
SHARES = np.diff(EDGES)
MIDDLES = EDGES[:-1] + SHARES / 2


def column_quantiles(backend: Backend, matrix: Array, schema: Schema) -> HostArray:
    """Shape (2, parts, derived columns): values with gaps last, and their shares of the rows."""
    own = [(len(matrix), _own_quantiles(backend, matrix, schema))] if len(matrix) else []
    counts, tables = zip(*backend.comm.sum(own), strict=True)
    if len(tables) == 1:
        return np.array(tables[0])
    merged, stacked = np.empty(tables[0].shape), np.concatenate(tables, axis=1)
    stacked[1] *= np.repeat(counts, len(SHARES))[:, None] / sum(counts)
    for span in schema.spans:
        own_column = stacked[:, :, span]
        ordered = own_column[:, np.lexsort(own_column[0].T[::-1])]
        values, shares = distinct(ordered, slice(None))
        if len(shares) > len(SHARES):
            values, shares = values[shares.cumsum().searchsorted(MIDDLES)], SHARES
        merged[0, :, span] = values.take(np.arange(len(SHARES)), axis=0, mode="clip")
        merged[1, :, span] = np.pad(shares, (0, len(SHARES) - len(shares)))[:, None]
    return merged


def _own_quantiles(backend: Backend, matrix: Array, schema: Schema) -> HostArray:
    xp = namespace_of(matrix, backend.xp)
    (sample,) = backend.to_host([sample_rows(xp, matrix, SAMPLE_ROWS)])
    ranks = (MIDDLES * len(sample)).astype(np.intp)
    ordered = np.sort(sample, axis=0)
    values, shares = quantiles = np.empty((2, len(SHARES), matrix.shape[1]))
    values[:], shares[:] = ordered[ranks], SHARES[:, None]
    has_few = _changes(ordered).sum(axis=0) < len(SHARES)
    rows: Array = slice(None)
    if len(matrix) > COUNTED_ROWS:
        drawn = np.random.default_rng(0).choice(len(matrix), COUNTED_ROWS, False, shuffle=False)
        rows = xp.asarray(np.sort(drawn))

    for span, encoding in zip(schema.spans, schema.encodings, strict=True):
        if encoding.width > 1:  # the parts of one category or date must stay together
            block = sample[:, span]
            values[:, span] = block[np.lexsort((block.argmax(axis=1), block[:, 0]))[ranks]]
        codes = _level_codes(encoding)
        if codes is None and not has_few[span.start]:
            continue
        # A column with few values is counted in far more rows, since a rare one may matter most.
        block = matrix[rows, span]
        keys = block[:, 0] if codes is None else block @ xp.asarray(codes.astype(block.dtype))
        if xp is not np:  # CuPy would sort a negative NaN first
            keys = xp.where(keys == keys, keys, np.nan)
        order = xp.argsort(keys) if encoding.width > 1 else None
        keys = xp.sort(keys) if order is None else keys[order]
        starts = xp.flatnonzero(_changes(keys)) + 1
        if len(starts) < len(SHARES):
            starts = xp.concatenate([xp.zeros(1, starts.dtype), starts])
            found = keys[starts] if order is None else block[order[starts]]
            starts, found = backend.to_host([starts, found])
            parts = np.arange(len(SHARES))  # those left over repeat the last value, in no rows
            values[:, span] = found.reshape(len(starts), -1).take(parts, axis=0, mode="clip")
            ends = np.append(starts, len(keys)).take(parts + 1, mode="clip")
            shares[:, span] = np.diff(ends, prepend=0)[:, None] / len(keys)
    return quantiles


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
    values, shares = quantiles[:, :, span]
    firsts = np.flatnonzero(np.append(True, _changes(values).any(axis=1)))
    return values[firsts], np.add.reduceat(shares[:, 0], firsts)
