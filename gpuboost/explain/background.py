"""Weighted, made-up rows that stand in for the training table.

The record has the rows, and each column's distribution, which it knows far better than they do.
So a rare value that they lack, and that moves the score, gets a copy of a row. The weights are then
raked, until each column's mean effect is that under its distribution.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuboost.backend import Backend
from gpuboost.explain.columns import MANY_COLUMNS, Focus, columns_in_use
from gpuboost.explain.profiles import profiles
from gpuboost.explain.raking import raked
from gpuboost.model.arrays import HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import RANKED_ROWS

PROFILED_ROWS = 32  # on which each value of each column is tried
MOST_COPIES = 32
RARE_ROWS = 4  # a value is rare if fewer of the rows should have it
LEAST_EFFECT = 0.001  # of a copy, as a share of the swings of all columns


@dataclass(frozen=True, eq=False)
class Background:
    rows: HostArray  # float64, in C order
    weights: HostArray  # which sum to one

    def mean(self, values: HostArray) -> HostArray:
        """Over the rows of (..., rows, K). Equal values give exactly that value."""
        first = values[..., :1, :]
        mean: HostArray = first[..., 0, :] + ((values - first) * self.weights[:, None]).sum(-2)
        return mean


def made_up(backend: Backend, own: Focus, n_rows: int = RANKED_ROWS) -> Background:
    """So many of the record's rows, and then any copies."""
    made = _made(own.model)
    if n_rows not in made:
        made[n_rows] = _make(backend, own, n_rows)
    return made[n_rows]


@weak_cache
def _made(model: Ensemble) -> dict[int, Background]:
    return {}


def _make(backend: Backend, own: Focus, n_rows: int) -> Background:
    parts, weights = _parts(own, n_rows), np.full(n_rows, 1 / n_rows)
    # With many columns, no one value counts for much.
    if 0 < len(columns_in_use(own.model.merged_terms, own.model.schema.sources)) <= MANY_COLUMNS:
        effects = _effects(own.model, backend, own)
        parts, weights = _with_rare_values(parts, effects)
        by_column = np.array([each.scores[each.places(parts)] for each in effects])
        weights = raked(weights, np.hstack([*by_column, by_column.sum(axis=0)]))
    return Background(_rows(own, parts), weights)


def _parts(own: Focus, n_rows: int) -> HostArray:
    """Shape (input columns, rows): the place of each value among the quantiles.

    A column of which the record has no ranks is spread evenly, and independent of the others.
    """
    schema, rng = own.model.schema, np.random.default_rng(0)
    parts, firsts = np.full((len(schema.encodings), n_rows), -1), schema.first_columns
    if own.ranks is not None:
        parts += own.ranks[:, np.arange(n_rows) * RANKED_ROWS // n_rows]
    for j in np.flatnonzero(parts.min(axis=1) < 0):
        ends = own.quantiles[1, :-1, firsts[j]].cumsum()
        parts[j] = ends.searchsorted((rng.permutation(n_rows) + rng.random()) / n_rows)
    return parts


def _rows(own: Focus, parts: HostArray) -> HostArray:
    by_derived = parts[own.model.schema.sources].T
    return np.ascontiguousarray(np.take_along_axis(own.quantiles[0], by_derived, axis=0))


class _Effects(NamedTuple):
    """What each distinct value of one column adds to the scores, on average."""

    column: int
    parts: HostArray  # the first that has each
    shares: HostArray
    scores: HostArray  # (values, K)

    def places(self, parts: HostArray) -> HostArray:
        """Those of some rows' values."""
        places: HostArray = self.parts.searchsorted(parts[self.column], side="right") - 1
        return places


@weak_cache
def _effects(model: Ensemble, backend: Backend, own: Focus) -> list[_Effects]:
    found = profiles(backend, model, own.quantiles, _rows(own, _parts(own, PROFILED_ROWS)))
    return [_Effects(*each[:-1], each.scores.mean(axis=2).T) for each in found]


def _with_rare_values(parts: HostArray, effects: list[_Effects]) -> tuple[HostArray, HostArray]:
    """The parts with copies after them, and weights. A copy weighs its value's share."""
    n_rows, rng = parts.shape[1], np.random.default_rng(0)
    sizes = [each.shares * np.abs(each.scores).mean(axis=1) for each in effects]
    least, lacking = LEAST_EFFECT * sum(own.sum() for own in sizes), []
    for each, own in zip(effects, sizes, strict=True):
        is_lacking = (own > least) & (each.shares < RARE_ROWS / n_rows)
        is_lacking[each.places(parts)] = False
        lacking += [(own[place], each, place) for place in np.flatnonzero(is_lacking)]
    lacking.sort(key=lambda value: -value[0])
    rows, weights = [*parts.T], [1 / n_rows] * n_rows
    for _, each, place in lacking[:MOST_COPIES]:
        gaps = np.abs(each.places(parts) - place)  # a row with the nearest value is likeliest
        rows.append(rows[rng.choice(np.flatnonzero(gaps == gaps.min()))].copy())
        rows[-1][each.column] = each.parts[place]
        weights.append(each.shares[place])
    return np.array(rows).T, np.array(weights) / sum(weights)
