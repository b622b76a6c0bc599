"""How much each input column moves the raw scores, with no data but the model's record."""

import numpy as np

from gpuboost.backend import Backend
from gpuboost.explain.background import PROFILED_ROWS, made_up
from gpuboost.explain.columns import MANY_COLUMNS, Focus, columns_in_use, focus
from gpuboost.explain.profiles import profiles
from gpuboost.model.arrays import HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import FitRecord

FEWEST_ROWS = 4


def importances(backend: Backend, model: Ensemble, record: FitRecord) -> HostArray:
    """Each column's share of all swings, or zeros if the model is a constant."""
    swings, own = np.zeros(len(model.schema.encodings)), focus(model, record)
    swings[own.columns] = _swings(own.model, backend, own)
    shares: HostArray = swings / (swings.sum() or 1)
    return shares


@weak_cache
def _swings(model: Ensemble, backend: Backend, own: Focus) -> HostArray:
    """The mean absolute deviation of a made-up row's scores as one column runs over its values."""
    n_used = len(columns_in_use(model.merged_terms, model.schema.sources))
    n_rows = max(FEWEST_ROWS, PROFILED_ROWS * MANY_COLUMNS // max(n_used, MANY_COLUMNS))
    background = made_up(backend, own, n_rows)
    swings = np.zeros(len(model.schema.encodings))
    for column, _, shares, scores in profiles(backend, model, own.quantiles, background.rows):
        swings[column] = (shares @ np.abs(scores) @ background.weights).mean()
    return swings
