"""How much each input column moves the raw scores, with no data but the columns' quantiles."""

import numpy as np

from gpuboost.backend import Backend
from gpuboost.explain.background import MOST_COPIES, made_up, profiles
from gpuboost.explain.columns import MANY_COLUMNS, columns_in_use, focus
from gpuboost.model.arrays import HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.ensemble import Ensemble

FEWEST_ROWS = 4


def importances(backend: Backend, model: Ensemble, quantiles: HostArray) -> HostArray:
    """Each column's share of all swings, or zeros if the model is a constant."""
    swings, own = np.zeros(len(model.schema.encodings)), focus(model, quantiles)
    swings[own.columns] = _swings(own.model, backend, own.quantiles)
    shares: HostArray = swings / (swings.sum() or 1)
    return shares


@weak_cache
def _swings(model: Ensemble, backend: Backend, quantiles: HostArray) -> HostArray:
    """The mean absolute deviation of a made-up row's scores as one column runs over its values."""
    rows, weights = made_up(backend, model, quantiles, MOST_COPIES)
    if (n_used := len(columns_in_use(model))) > MANY_COLUMNS:  # the work grows as their square
        n_rows = max(FEWEST_ROWS, len(rows) * MANY_COLUMNS // n_used)
        rows, weights = rows[:n_rows], np.full(n_rows, 1 / n_rows)
    swings = np.zeros(len(model.schema.encodings))
    for column, shares, scores in profiles(backend, model, quantiles, rows):
        swings[column] = (shares @ np.abs(scores) @ weights).mean()
    return swings
