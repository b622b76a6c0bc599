"""Weighted, made-up rows that stand in for the training table.

Each typical row stands for an equal slice of each sorted column, and has the value in its middle.
If another value in that slice moves the score much, a copy of the row takes that value, and that
value's share of the row's weight. This mends one column's distribution and changes no other's.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.quantiles import TYPICAL_ROWS, distinct
from gpuboost.explain.columns import MANY_COLUMNS, columns_in_use
from gpuboost.inference.scores import raw_scores
from gpuboost.model.arrays import HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.ensemble import Ensemble

MOST_COPIES = 32
LEAST_EFFECT = 0.002  # of a copy, as a share of the swings of all columns


class Background(NamedTuple):
    rows: HostArray
    weights: HostArray  # which sum to one


class Copy(NamedTuple):
    effect: float
    row: int
    span: slice
    value: HostArray
    weight: float


def made_up(backend: Backend, model: Ensemble, quantiles: HostArray, n_copies: int) -> Background:
    """The typical rows, and at most `n_copies` copies: those with the largest effects."""
    typical, copies = _rows_and_copies(model, backend, quantiles)
    rows, weights = [*typical], [1 / TYPICAL_ROWS] * TYPICAL_ROWS
    for copy in copies:
        if len(rows) < TYPICAL_ROWS + n_copies and copy.weight <= weights[copy.row]:
            rows.append(rows[copy.row].copy())
            rows[-1][copy.span] = copy.value
            weights[copy.row] -= copy.weight
            weights.append(copy.weight)
    return Background(np.array(rows), np.array(weights))


def profiles(
    backend: Backend, model: Ensemble, quantiles: HostArray, rows: HostArray
) -> Iterator[tuple[int, HostArray, HostArray]]:
    """Each column in use, its values' shares, and the centred scores (K, values, rows) for them."""
    grid, blocks = np.tile(rows, (quantiles.shape[1], 1, 1)), model.schema.spans
    for column in columns_in_use(model):
        span = blocks[column]
        values, shares = distinct(quantiles, span)
        varied = grid[: len(values)]
        varied[:, :, span] = values[:, None]
        scores = raw_scores(backend, model, varied.reshape(-1, rows.shape[1]))
        varied[:, :, span] = rows[:, span]
        by_value = scores.reshape(-1, len(values), len(rows))
        by_value = by_value - by_value[:, :1]  # so that no change is exactly zero
        yield column, shares, by_value - (shares @ by_value)[:, None]


@weak_cache
def _rows_and_copies(
    model: Ensemble, backend: Backend, quantiles: HostArray
) -> tuple[HostArray, list[Copy]]:
    rng, blocks = np.random.default_rng(0), model.schema.spans
    lows = [rng.permutation(TYPICAL_ROWS) / TYPICAL_ROWS for _ in blocks]  # of each row's slice
    values, shares = zip(*(distinct(quantiles, span) for span in blocks), strict=True)
    middles = [
        own.cumsum()[:-1].searchsorted(low + 0.5 / TYPICAL_ROWS)
        for own, low in zip(shares, lows, strict=True)
    ]
    rows = np.hstack([own[middle] for own, middle in zip(values, middles, strict=True)])
    if len(columns_in_use(model)) > MANY_COLUMNS:  # no one value then counts for much
        return rows, []
    copies, swings = [], 0.0
    for j, own, scores in profiles(backend, model, quantiles, rows):
        swings += (own @ np.abs(scores)).mean()
        ends, low = own.cumsum(), lows[j][:, None]
        overlaps = np.minimum(ends, low + 1 / TYPICAL_ROWS) - np.maximum(ends - own, low)
        for row, part in np.argwhere(overlaps > 0):
            if part != middles[j][row]:
                weight = overlaps[row, part]
                effect = weight * np.abs(scores[:, part] - scores[:, middles[j][row]]).mean()
                copies.append(Copy(effect, row, blocks[j], values[j][part], weight))
    copies.sort(key=lambda copy: -copy.effect)
    return rows, [copy for copy in copies[:MOST_COPIES] if copy.effect > LEAST_EFFECT * swings]
