"""Shapley values of terms that have no closed form, from the scores of mixed rows.

A *walk* goes from a background row to the explained one, a player at a time, and each player gains
what its step changes. Every order is also walked backwards, which is exact for two columns.
"""

from collections.abc import Iterator, Sequence
from math import comb
from typing import NamedTuple

import numpy as np

from gpuboost.backend import Backend
from gpuboost.device import Steps, mix_rows, project_rows
from gpuboost.explain.background import Background
from gpuboost.explain.columns import columns_in_use
from gpuboost.explain.representatives import representatives
from gpuboost.explain.smooth import SMOOTH_TERMS, Smooth, as_smooth
from gpuboost.inference.scores import add_term
from gpuboost.model.arrays import HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.terms import Term

FEWEST_ORDERS = 28

# So many rows try every background row, if that takes no more steps than this. One always does.
MOST_PROBES, PROBED_STEPS = 64, 2**19

# The most cells of mixed rows and of units that a thread holds at once.
MIXED_CELLS, UNIT_CELLS = 2**18, 2**16


class Scorer:
    """The sum of some terms. Its players are the input columns that they read."""

    def __init__(self, backend: Backend, model: Ensemble, terms: Sequence[Term]) -> None:
        self._backend, self._terms, self.n_outputs = backend, terms, len(model.base_score)
        sources = model.schema.sources
        self.players = columns_in_use(terms, sources)
        # A column that is not in use may follow any player.
        self.bounds = np.append(sources.searchsorted(self.players), len(sources))
        self._smooth = [as_smooth(backend, own) for own in terms if isinstance(own, SMOOTH_TERMS)]
        self._others = [own for own in terms if not isinstance(own, SMOOTH_TERMS)]

    def scores(self, rows: HostArray, terms: Sequence[Term] | None = None) -> HostArray:
        """Shape (rows, K)."""
        scores = np.zeros((self.n_outputs, len(rows)))
        for term in terms or self._terms:
            add_term(self._backend, term, rows, scores)
        return scores.T

    def along(self, steps: Steps, firsts: HostArray, lasts: HostArray) -> HostArray:
        """Shape (points, K)."""
        scores = np.zeros((len(steps.walks), self.n_outputs))
        if self._others:
            for part, own in _parts(steps, MIXED_CELLS // firsts.shape[1]):
                mixed = np.empty((len(own.walks), firsts.shape[1]))
                mix_rows(own, self.bounds, firsts, lasts, mixed)
                scores[part] = self.scores(mixed, self._others)
        for smooth in self._smooth:
            self._add_smooth(smooth, steps, firsts, lasts, scores)
        return scores

    def _add_smooth(
        self, smooth: Smooth, steps: Steps, firsts: HostArray, lasts: HostArray, scores: HostArray
    ) -> None:
        firsts, lasts = smooth.features(firsts), smooth.features(lasts)
        bounds, first_sums = smooth.columns.searchsorted(self.bounds), smooth.sums(firsts)
        # A part repeats the steps of its first walk that came before it, so it must outweigh them.
        for part, own in _parts(steps, max(UNIT_CELLS // len(smooth.biases), len(bounds))):
            sums = np.empty((len(own.walks), len(smooth.biases)), smooth.precision)
            project_rows(own, bounds, firsts, lasts, smooth.weights, first_sums, sums)
            scores[part] += smooth.finish(sums)


def _parts(steps: Steps, size: int) -> Iterator[tuple[slice, Steps]]:
    for part in _slices(len(steps.walks), size):
        yield part, steps._replace(walks=steps.walks[part], turns=steps.turns[part])


def _slices(count: int, size: int) -> list[slice]:
    size = max(1, size)
    return [slice(first, first + size) for first in range(0, count, size)]


class EnumeratedGame:
    """The definition: each player's gains on joining every set of the others."""

    block_rows = 1

    def __init__(self, scorer: Scorer, background: Background) -> None:
        self._scorer, self._background = scorer, background
        n_players = len(scorer.players)
        members = np.arange(2**n_players)[:, None] >> np.arange(n_players) & 1 > 0
        widths = np.diff([0, *scorer.bounds[1:]])
        self._masks, self._sizes = members.repeat(widths, axis=1), members.sum(axis=1)
        self._chances = np.array([1 / comb(n_players - 1, n) for n in range(n_players)]) / n_players

    def add_values(self, rows: HostArray, values: HostArray) -> None:
        sets, parts = np.arange(len(self._masks)), MIXED_CELLS // self._background.rows.size
        for i, row in enumerate(rows):
            worths = np.vstack([self._worths(row, own) for own in _slices(len(sets), parts)])
            for place, player in enumerate(self._scorer.players):
                others = sets[sets >> place & 1 == 0]
                gains = worths[others | 1 << place] - worths[others]
                values[player, :, i] += self._chances[self._sizes[others]] @ gains

    def _worths(self, row: HostArray, sets: slice) -> HostArray:
        mixed = np.where(self._masks[sets, None], row, self._background.rows)
        scores = self._scorer.scores(mixed.reshape(-1, len(row)))
        return self._background.mean(scores.reshape(*mixed.shape[:2], -1))


class _Plan(NamedTuple):
    """The walks of every row: each starts from one of `rows`, with an order and a weight."""

    rows: HostArray
    origins: HostArray
    orders: HostArray
    weights: HostArray
    offset: HostArray  # (players, K), added to their weighted gains


class SampledGame:
    """A row gets about `n_orders` orders, shared among the background rows."""

    block_rows = 64

    def __init__(self, scorer: Scorer, background: Background, n_orders: int) -> None:
        plans, n_orders = _plans(background), max(n_orders, FEWEST_ORDERS)
        plan = plans.get(n_orders) or _plan(scorer, background, n_orders)
        if n_orders < len(background.rows):  # any other is quick to make, and may be large
            plans[n_orders] = plan
        self._scorer, self._plan = scorer, plan

    def add_values(self, rows: HostArray, values: HostArray) -> None:
        players, plan = self._scorer.players, self._plan
        for batch, walks, gains in _walk(self._scorer, plan, rows):
            values[players, :, batch] += np.einsum("w,rwpk->pkr", plan.weights[walks], gains)
        values[players] += plan.offset[:, :, None]


@weak_cache
def _plans(background: Background) -> dict[int, _Plan]:
    """A background serves one model."""
    return {}


def _plan(scorer: Scorer, background: Background, n_orders: int) -> _Plan:
    rows, n_players = background.rows, len(scorer.players)
    origins = np.arange(len(rows)).repeat(each := max(1, n_orders // len(rows)))
    orders = np.random.default_rng(0).random((len(origins), n_players)).argsort(axis=1)
    orders = np.stack([orders, orders[:, ::-1]], axis=1).reshape(-1, n_players)
    origins, offset = origins.repeat(2), np.zeros((n_players, scorer.n_outputs))
    plan = _Plan(rows, origins, orders, background.weights[origins] / (2 * each), offset)
    return plan if n_orders >= len(rows) else _thinned(scorer, plan, background.weights, n_orders)


def _thinned(scorer: Scorer, plan: _Plan, weights: HostArray, count: int) -> _Plan:
    """From an order for each background row, to the few that best give some probes' values.

    The offset is what those lack on average. So the values still add up, and the part of a term
    that is a sum over columns is still exact.
    """
    n_probes = np.clip(PROBED_STEPS // plan.orders.size, 1, min(MOST_PROBES, len(plan.rows)))
    probes = plan.rows[np.arange(n_probes) * len(plan.rows) // n_probes]
    by_walk = np.empty((n_probes, len(plan.origins), *plan.offset.shape))
    for batch, walks, gains in _walk(scorer, plan, probes):
        by_walk[batch, walks] = gains
    by_row = ((by_walk[:, ::2] + by_walk[:, 1::2]) / 2).swapaxes(0, 1)
    means = by_row.mean(axis=1)
    points = by_row - means[:, None] if n_probes > 1 else by_row
    chosen, shares = representatives(points.reshape(len(weights), -1), weights, count)
    offset = np.tensordot(weights, means, 1) - np.tensordot(shares, means[chosen], 1)
    kept = (2 * chosen[:, None] + [0, 1]).ravel()
    return _Plan(plan.rows, plan.origins[kept], plan.orders[kept], shares.repeat(2) / 2, offset)


def _walk(scorer: Scorer, plan: _Plan, rows: HostArray) -> Iterator[tuple[slice, slice, HostArray]]:
    """Some of the rows, some of the walks, and their gains (rows, walks, players, K)."""
    for walks in _slices(len(plan.origins), MIXED_CELLS // rows.shape[1]):
        used, origins = np.unique_inverse(plan.origins[walks])
        firsts, orders = plan.rows[used], plan.orders[walks]
        for batch in _slices(len(rows), MIXED_CELLS // (len(orders) * rows.shape[1])):
            last, order = np.divmod(np.arange(len(rows[batch]) * len(orders)), len(orders))
            gains = _gains(scorer, np.c_[origins[order], last, order], orders, firsts, rows[batch])
            yield batch, walks, gains.reshape(-1, len(orders), *gains.shape[1:])


def _gains(
    scorer: Scorer, routes: HostArray, orders: HostArray, firsts: HostArray, lasts: HostArray
) -> HostArray:
    """Shape (walks, players, K)."""
    first, last, order = routes.T
    # A step that changes no bit gains nothing, and need not be scored.
    changes = firsts.view(np.int64)[first] != lasts.view(np.int64)[last]
    differs = np.logical_or.reduceat(changes, scorer.bounds[:-1], axis=1)
    walks, turns = np.nonzero(np.take_along_axis(differs, orders[order], axis=1))
    is_first, is_last = np.diff(walks, prepend=-1) != 0, np.diff(walks, append=-1) != 0
    after = np.empty((len(walks), scorer.n_outputs))
    # The ends are scored as in prediction, so that the gains add up whatever the rounding.
    after[is_last] = scorer.scores(lasts)[last[walks[is_last]]]
    steps = Steps(routes, orders, walks[~is_last], turns[~is_last])
    after[~is_last] = scorer.along(steps, firsts, lasts)
    before = np.roll(after, 1, axis=0)
    before[is_first] = scorer.scores(firsts)[first[walks[is_first]]]
    gains = np.zeros((*differs.shape, scorer.n_outputs))
    gains[walks, orders[order[walks], turns]] = after - before
    return gains
