"""Each training column's distribution, which stands in for the training rows.

Columns are sorted one by one, so nothing tells which values were in the same row.
"""

import numpy as np

from gpuboost.arrays import Array, HostArray
from gpuboost.backend import Backend
from gpuboost.data.survey import sample_rows
from gpuboost.explain.columns import spans
from gpuboost.model.schema import Schema

SAMPLE_ROWS = 2048
TYPICAL_ROWS = 32

# A sorted column is cut at these shares of its length, and the middle value of each part is kept.
# The tails are cut finer, so that a column with a rare value does not pass for a constant.
_TAIL = np.array([1 / 2048, 1 / 512, 1 / 128])
EDGES = np.sort(np.concatenate([np.linspace(0, 1, TYPICAL_ROWS + 1), _TAIL, 1 - _TAIL]))
SHARES = np.diff(EDGES)


def column_quantiles(backend: Backend, matrix: Array, schema: Schema) -> HostArray:
    """Shape (parts, derived columns), with gaps last."""
    if isinstance(matrix, np.ndarray):
        sample = sample_rows(np, matrix, SAMPLE_ROWS)
    else:
        (sample,) = backend.to_host([sample_rows(backend.xp, matrix, SAMPLE_ROWS)])
    ranks = ((EDGES[:-1] + SHARES / 2) * len(sample)).astype(np.intp)
    quantiles: HostArray = np.sort(sample, axis=0)[ranks]
    for span in spans(schema):
        if span.stop - span.start > 1:  # the parts of one category or date must stay together
            block = sample[:, span]
            quantiles[:, span] = block[np.lexsort((block.argmax(axis=1), block[:, 0]))[ranks]]
    return quantiles


def typical_rows(quantiles: HostArray, schema: Schema) -> HostArray:
    """Made-up rows, in which each column takes evenly spaced quantiles in an order of its own."""
    parts = EDGES.searchsorted((np.arange(TYPICAL_ROWS) + 0.5) / TYPICAL_ROWS) - 1
    rng = np.random.default_rng(0)
    return np.hstack([quantiles[rng.permutation(parts), span] for span in spans(schema)])
