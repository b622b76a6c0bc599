"""How much each input column moves the raw scores, with no data but the columns' quantiles."""

from weakref import WeakKeyDictionary

import numpy as np

from gpuboost.arrays import HostArray
from gpuboost.backend import Backend
from gpuboost.explain.columns import columns_in_use, spans
from gpuboost.explain.quantiles import SHARES, typical_rows
from gpuboost.model.ensemble import Ensemble
from gpuboost.prediction import raw_scores

# Kept outside the estimator, so that looking at it changes neither it nor its file.
_known: WeakKeyDictionary[Ensemble, HostArray] = WeakKeyDictionary()


def importances(backend: Backend, model: Ensemble, quantiles: HostArray) -> HostArray:
    """Each column's share of all swings, or zeros if the model is a constant."""
    if (swings := _known.get(model)) is None:
        swings = _known[model] = _swings(backend, model, quantiles.astype(np.float64))
    shares: HostArray = swings / (swings.sum() or 1)
    return shares


def _swings(backend: Backend, model: Ensemble, quantiles: HostArray) -> HostArray:
    """The mean absolute deviation of a typical row's scores as one column runs over its values."""
    rows, blocks = typical_rows(quantiles, model.schema), spans(model.schema)
    grid, swings = np.tile(rows, (len(quantiles), 1, 1)), np.zeros(len(blocks))
    for column in columns_in_use(model):
        span = blocks[column]
        values, shares = _distinct(quantiles[:, span])
        varied = grid[: len(values)]
        varied[:, :, span] = values[:, None]
        scores = raw_scores(backend, model, varied.reshape(-1, rows.shape[1]))
        varied[:, :, span] = rows[:, span]
        by_value = scores.reshape(-1, len(values), len(rows))
        by_value = by_value - by_value[:, :1]  # so that no change is exactly zero
        swings[column] = (shares @ np.abs(by_value - (shares @ by_value)[:, None])).mean()
    return swings


def _distinct(ordered: HostArray) -> tuple[HostArray, HostArray]:
    """A column's quantiles without repeats, and the share of the rows that each stands for."""
    firsts = np.flatnonzero(np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1)))
    return ordered[firsts], np.add.reduceat(SHARES, firsts)
