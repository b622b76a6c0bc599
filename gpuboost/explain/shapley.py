"""Shapley values of the input columns.

The worth of a set of columns, for a row x, is the weighted mean raw score of the background rows
after each has taken x's values in those columns. The values of a sum are the sum of its terms'
values, so each kind of term is taken in the way that suits it.
"""

import math
from functools import partial
from typing import Protocol

import numpy as np

from gpuboost.backend import Backend, ceil_div
from gpuboost.explain.background import Background
from gpuboost.explain.closed_forms import closed_form
from gpuboost.explain.sampling import EnumeratedGame, SampledGame, Scorer
from gpuboost.inference.scores import raw_scores
from gpuboost.model.arrays import HostArray
from gpuboost.model.ensemble import Ensemble

# The most cells of rows, or of their values, that are worked on at once.
BLOCK_CELLS = 2**22


class TermGame(Protocol):
    block_rows: int  # the most that a thread takes at a time

    def add_values(self, rows: HostArray, values: HostArray) -> None:
        """Add to `values`, which is (input columns, K, rows)."""


class Game:
    """Terms with no closed form are scored on about `n_coalitions` sets for each background row.

    They are exact if they have no more sets than `n_enumerated`.
    """

    def __init__(
        self,
        backend: Backend,
        model: Ensemble,
        background: Background,
        n_coalitions: int,
        n_enumerated: int,
    ) -> None:
        self.base_value = background.mean(raw_scores(backend, model, background.rows).T)
        self._shape = len(model.schema.encodings), len(model.base_score)
        sources, others = model.schema.sources, []
        self._games: list[TermGame] = []
        for term in model.merged_terms:
            if game := closed_form(backend, term, sources, background):
                self._games.append(game)
            else:
                others.append(term)
        scorer = Scorer(backend, model, others)
        if n_players := len(scorer.players):
            n_orders = n_coalitions * len(background.rows) // (2 * n_players)
            self._games.append(
                EnumeratedGame(scorer, background)
                if 2**n_players <= n_enumerated
                else SampledGame(scorer, background, n_orders)
            )
        self._most_rows = max(1, BLOCK_CELLS // max(len(sources), math.prod(self._shape)))

    def blocks(self, n_rows: int) -> list[slice]:
        """Of the rows to pass to `shapley_values` at a time."""
        return _even_blocks(n_rows, self._most_rows)

    def shapley_values(self, threads: Backend, rows: HostArray) -> HostArray:
        """Shape (rows, input columns, K). No block's bounds depend on the number of threads."""
        values = np.zeros((*self._shape, len(rows)))

        def add(game: TermGame, block: slice) -> None:
            own = np.zeros(values[..., block].shape)
            game.add_values(rows[block], own)
            values[..., block] += own

        for game in self._games:
            for _ in threads.map(partial(add, game), _even_blocks(len(rows), game.block_rows)):
                pass
        return values.transpose(2, 0, 1)


def _even_blocks(n_rows: int, most: int) -> list[slice]:
    n_blocks = ceil_div(n_rows, most)
    return [slice(n_rows * i // n_blocks, n_rows * (i + 1) // n_blocks) for i in range(n_blocks)]
