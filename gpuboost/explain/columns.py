"""Which input columns a model reads."""

import numpy as np

from gpuboost.model.arrays import HostArray
from gpuboost.model.columns import columns_read
from gpuboost.model.ensemble import Ensemble


def columns_in_use(model: Ensemble) -> HostArray:
    """Input columns, in rising order. No other can change a score."""
    origins = model.schema.sources
    is_used = np.zeros(len(model.schema.encodings), bool)
    for term in model.merged_terms:
        is_used[origins[columns_read(term, len(origins))]] = True
    return np.flatnonzero(is_used)
