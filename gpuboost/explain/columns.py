"""Which input column each derived column came from, and which of them a model reads."""

import numpy as np

from gpuboost.model import terms
from gpuboost.model.arrays import HostArray
from gpuboost.model.ensemble import Ensemble


def columns_in_use(model: Ensemble) -> HostArray:
    """Input columns, in rising order. No other can change a score."""
    origins = model.schema.sources
    is_used = np.zeros(len(model.schema.encodings), bool)
    for term in model.merged_terms:
        is_used[origins[_read_by(term, len(origins))]] = True
    return np.flatnonzero(is_used)


def _read_by(term: terms.Term, width: int) -> HostArray:
    match term:
        case terms.Trees(nodes):
            split_on = nodes["column"][nodes["child"] != np.arange(len(nodes))]
            columns = np.append(split_on, term.slope_columns)
            return columns[columns < width]
        case terms.WidenedTrees(extra, trees):
            scaling = extra.scaling if isinstance(extra, terms.Pairs) else extra
            return np.append(_read_by(trees, width), scaling.columns)
        case terms.Linear(scaling) | terms.HiddenLayer(scaling) | terms.MLP(scaling):
            return scaling.columns
        case terms.Kernel(basis):
            return basis.scaling.columns
    return np.arange(width)
