"""Which input columns a model reads, and the model of those alone."""

from typing import NamedTuple

import numpy as np

from gpuboost.data.reading.table import as_array
from gpuboost.data.sparse import SparseMatrix
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.columns import columns_read, narrowing
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.schema import Schema
from gpuboost.model.terms import Opaque

# Past so many, trying every value of every column in every row would take long.
MANY_COLUMNS = 512


def columns_in_use(model: Ensemble) -> HostArray:
    """Input columns, in rising order. No other can change a score."""
    origins = model.schema.sources
    is_used = np.zeros(len(model.schema.encodings), bool)
    for term in model.merged_terms:
        is_used[origins[columns_read(term, len(origins))]] = True
    return np.flatnonzero(is_used)


class Focus(NamedTuple):
    """What explaining a model needs of it."""

    columns: HostArray | slice  # as input columns and as derived ones
    model: Ensemble
    quantiles: HostArray

    def rows(self, matrix: Array) -> Array:
        """From the derived columns of the whole model."""
        if isinstance(self.columns, slice):
            return as_array(matrix)
        return as_array(
            matrix.columns(self.columns)
            if isinstance(matrix, SparseMatrix)
            else matrix[:, self.columns]
        )


def focus(model: Ensemble, quantiles: HostArray) -> Focus:
    """Of a wide table of numbers, only the columns in use count. Most may be in no tree."""
    is_wide = len(model.schema.encodings) > MANY_COLUMNS and model.schema.is_plain
    if is_wide and not any(isinstance(term, Opaque) for term in model.merged_terms):
        return _narrowed(model, quantiles)
    return Focus(slice(None), model, quantiles)


@weak_cache
def _narrowed(model: Ensemble, quantiles: HostArray) -> Focus:
    columns, encodings = np.union1d(columns_in_use(model), 0), model.schema.encodings
    terms = tuple(map(narrowing(columns, len(encodings)), model.merged_terms))
    schema = Schema(None, tuple(encodings[j] for j in columns))
    return Focus(
        columns,
        Ensemble(schema, model.base_score, terms, (1.0,) * len(terms)),
        quantiles[..., columns],
    )
