"""How much each input column moves the raw scores, with no data but the columns' quantiles."""

import numpy as np

from gpuboost.backend import Backend
from gpuboost.explain.background import MOST_COPIES, made_up, profiles
from gpuboost.model.arrays import HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.ensemble import Ensemble


def importances(backend: Backend, model: Ensemble, quantiles: HostArray) -> HostArray:
    """Each column's share of all swings, or zeros if the model is a constant."""
    swings = _swings(model, backend, quantiles)
    shares: HostArray = swings / (swings.sum() or 1)
    return shares


@weak_cache
def _swings(model: Ensemble, backend: Backend, quantiles: HostArray) -> HostArray:
    """The mean absolute deviation of a made-up row's scores as one column runs over its values."""
    rows, weights = made_up(backend, model, quantiles, MOST_COPIES)
    swings = np.zeros(len(model.schema.encodings))
    for column, shares, scores in profiles(backend, model, quantiles, rows):
        swings[column] = (shares @ np.abs(scores) @ weights).mean()
    return swings
