"""Shapley values of the input columns.

The worth of a set of columns, for a row x, is the weighted mean raw score of the background rows
after each has taken x's values in those columns. The model is only asked for scores, so every kind
of term is treated alike.
"""

from collections.abc import Callable
from functools import cached_property
from math import comb

import numpy as np

from gpuboost.backend import Backend
from gpuboost.explain.background import Background
from gpuboost.explain.columns import columns_in_use
from gpuboost.inference.scores import raw_scores
from gpuboost.model.arrays import HostArray
from gpuboost.model.ensemble import Ensemble

# The most cells of mixed rows that a thread holds at once.
BATCH_CELLS = 2**21


class Game:
    """The players are the input columns in use. `n_coalitions` are scored for a background row."""

    def __init__(
        self, backend: Backend, model: Ensemble, background: Background, n_coalitions: int
    ) -> None:
        self._backend, self._model, self._n_coalitions = backend, model, n_coalitions
        # A row's type must not depend on its neighbours, and float32 fits into this.
        self._background, self._weights = background.rows.astype(np.float64), background.weights
        self._background_scores = raw_scores(backend, model, self._background).T
        self.base_value = self._mean(self._background_scores)
        self._players = columns_in_use(model)
        self._starts = model.schema.first_columns
        # A column that is not in use may follow any player.
        self._owners = self._players.searchsorted(model.schema.sources, side="right") - 1

    def shapley_values(self, row: HostArray) -> HostArray:
        """Shape (input columns, K), for one row of derived columns."""
        values = np.zeros((len(self._starts), len(self.base_value)))
        if n_players := len(self._players):
            is_cheap = 2**n_players <= self._n_coalitions
            values[self._players] = self._enumerate(row) if is_cheap else self._sample(row)
        return values

    def _mean(self, scores: HostArray) -> HostArray:
        """Over the background rows of (..., rows, K). Equal scores give exactly that score."""
        first = scores[..., :1, :]
        mean: HostArray = first[..., 0, :] + ((scores - first) * self._weights[:, None]).sum(-2)
        return mean

    def _enumerate(self, row: HostArray) -> HostArray:
        """The definition: each player's gains on joining every set of the others."""
        n_players, n_rows = len(self._players), len(self._background)
        sets, bits = np.arange(2**n_players), 1 << np.arange(n_players)
        members = sets[:, None] & bits != 0
        set_of, origins = np.divmod(np.arange(len(sets) * n_rows), n_rows)
        scores = self._mixed_scores(row, origins, lambda batch: members[set_of[batch]])
        worths = self._mean(scores.reshape(len(sets), n_rows, -1))
        chances = np.array([1 / (n_players * comb(n_players - 1, n)) for n in range(n_players)])
        sizes, values = members.sum(axis=1), []
        for bit in bits:
            others = sets[sets & bit == 0]
            values.append(chances[sizes[others]] @ (worths[others | bit] - worths[others]))
        return np.array(values)

    def _sample(self, row: HostArray) -> HostArray:
        """Walk from each background row to this one, a player at a time, and average the gains."""
        origins, orders, turns = self._walks
        is_same = (self._background == row) | (np.isnan(self._background) & np.isnan(row))
        differs = ~np.logical_and.reduceat(is_same, self._starts, axis=1)[:, self._players]
        # A step that changes nothing gains nothing, and need not be scored.
        walks, steps = np.nonzero(differs[origins[:, None], orders])
        after = self._mixed_scores(
            row, origins[walks], lambda batch: turns[walks[batch]] <= steps[batch, None]
        )
        before, is_first = np.roll(after, 1, axis=0), np.diff(walks, prepend=-1) != 0
        before[is_first] = self._background_scores[origins[walks[is_first]]]
        gains = np.zeros((len(self._players), len(self.base_value)))
        weighted = (after - before) * self._weights[origins[walks], None]
        np.add.at(gains, orders[walks, steps], weighted)
        return gains * (len(self._background) / len(origins))

    @cached_property
    def _walks(self) -> tuple[HostArray, HostArray, HostArray]:
        """Each walk's background row, its players in order, and each player's turn in it.

        Every order is also walked backwards, which makes the effects of one or two columns exact.
        """
        n_players = len(self._players)
        n_orders = max(1, self._n_coalitions // (2 * n_players))
        origins = np.arange(len(self._background)).repeat(n_orders)
        orders = np.random.default_rng(0).random((len(origins), n_players)).argsort(axis=1)
        orders = np.vstack([orders, orders[:, ::-1]])
        return np.tile(origins, 2), orders, orders.argsort(axis=1)

    def _mixed_scores(
        self, row: HostArray, origins: HostArray, members: Callable[[slice], HostArray]
    ) -> HostArray:
        """Scores (len(origins), K) of background rows that take `row`'s values for `members`."""
        scores = np.empty((len(origins), len(self.base_value)))
        size = max(1, BATCH_CELLS // len(row))
        for first in range(0, len(origins), size):
            batch = slice(first, first + size)
            mixed = self._background[origins[batch]]
            np.copyto(mixed, row, where=members(batch).take(self._owners, axis=1))
            scores[batch] = raw_scores(self._backend, self._model, mixed).T
        return scores
