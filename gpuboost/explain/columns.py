"""Which input columns a model reads, and the model of those alone."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuboost.data.reading.table import as_array
from gpuboost.data.sparse import SparseMatrix
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.columns import columns_read, narrowing
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import FitRecord
from gpuboost.model.schema import Schema
from gpuboost.model.terms import Term

# Past so many, trying every value of every column in every row would take long.
MANY_COLUMNS = 512


def columns_in_use(terms: Iterable[Term], sources: HostArray) -> HostArray:
    """Input columns, in rising order. No other can change the terms' scores."""
    is_used = np.zeros(sources[-1] + 1, bool)
    for term in terms:
        is_used[sources[columns_read(term, len(sources))]] = True
    return np.flatnonzero(is_used)


def without_unused_columns(record: FitRecord, model: Ensemble) -> FitRecord:
    """Most columns of a wide table may be in no term, and their quantiles would fill the file."""
    n_columns = len(model.schema.encodings)
    if n_columns <= MANY_COLUMNS or record.kept_columns is not None:
        return record
    sources = model.schema.sources
    kept = np.union1d(columns_in_use(model.merged_terms, sources), 0)
    if len(kept) == n_columns:
        return record
    return replace(
        record,
        kept_columns=kept,
        column_quantiles=record.column_quantiles.compress(np.isin(sources, kept), axis=-1),
        column_ranks=None if record.column_ranks is None else record.column_ranks[kept],
    )


class Focus(NamedTuple):
    """What explaining a model needs of it, for the columns that its record kept."""

    columns: HostArray | slice
    derived: HostArray | slice
    model: Ensemble
    quantiles: HostArray
    ranks: HostArray | None

    def rows(self, matrix: Array) -> HostArray:
        """From the derived columns of the whole model."""
        own: Array
        if isinstance(matrix, SparseMatrix) and not isinstance(self.derived, slice):
            own = matrix.columns(self.derived)
        else:
            own = as_array(matrix)[:, self.derived]
        # A row's type must not depend on its neighbours, and float32 fits into this.
        return np.require(as_array(own), np.float64, ["C", "W"])


def focus(model: Ensemble, record: FitRecord) -> Focus:
    summary = record.column_quantiles, record.column_ranks
    if record.kept_columns is None:
        return Focus(slice(None), slice(None), model, *summary)
    return Focus(record.kept_columns, *_narrowed(model, record.kept_columns), *summary)


@weak_cache
def _narrowed(model: Ensemble, columns: HostArray) -> tuple[HostArray, Ensemble]:
    is_kept = np.isin(model.schema.sources, columns)
    derived = np.flatnonzero(is_kept)
    terms = tuple(map(narrowing(derived, len(is_kept)), model.merged_terms))
    schema = Schema(None, tuple(model.schema.encodings[j] for j in columns))
    return derived, Ensemble(schema, model.base_score, terms, (1.0,) * len(terms))
