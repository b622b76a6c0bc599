"""Boosting on a sparse table: every so many rounds, a member takes a new shortlist of its columns.

Those are made dense, and its learners start anew on them. So learners and kernels know only dense
tables, and the work on all other columns is one pass over their entries.
"""

from collections.abc import Sequence

import numpy as np

from gpuboost.data.bags import Bag
from gpuboost.data.sparse import SparseMatrix
from gpuboost.data.view import DataView, Shortlist
from gpuboost.engine.config import TrainConfig
from gpuboost.engine.data import TrainData
from gpuboost.engine.streams import Stream
from gpuboost.learners.gains import draw_by_weight
from gpuboost.learners.planned import LOOK_ROUNDS, last_look
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import HostArray
from gpuboost.model.columns import Renumbering
from gpuboost.model.terms import Term, Trees

# A shortlist has so many columns, or more for more outputs. On a long table it has fewer, so as to
# take no more than a few cells for each entry.
COLUMNS, COLUMNS_PER_OUTPUT, MOST_COLUMNS = 192, 32, 512
FEWEST_COLUMNS, FREE_CELLS, CELLS_PER_ENTRY = 64, 2**22, 8
LASTING_COLUMNS, LASTING_CELLS = 1024, 2**24

# How far the list is filled with the fullest columns, those lately split on, and the best.
# The rest are drawn by their entries, since a common column may matter only below another's split.
FILLED_SHARES = 1 / 16, 5 / 16, 7 / 8

# A column's gain is shrunk as if it had so many more rows with no gradient.
PRIOR_ROWS = 5


class Shortlists:
    """One member's."""

    def __init__(
        self, data: TrainData, config: TrainConfig, bag: Bag, view: DataView, place: int
    ) -> None:
        self._data, self._max_bins, self._bag, self._view = data, config.max_bins, bag, view
        self._matrix: SparseMatrix = data.pieces[0].matrix
        self._stream = Stream(config.seed, 1 + place, 1 + len(config.pool))
        self._look: int | None = None
        self._counts = np.diff(self._matrix.by_column.indptr)
        wanted = min(COLUMNS + COLUMNS_PER_OUTPUT * len(data.objective.base_score), MOST_COLUMNS)
        room = max(FREE_CELLS, CELLS_PER_ENTRY * self._matrix.nnz) // len(self._matrix)
        self._size = min(wanted, max(room, FEWEST_COLUMNS))
        lasting = min(LASTING_COLUMNS, LASTING_CELLS // len(self._matrix))
        self._lasting_size = max(self._size, lasting)

    def is_due(self, number: int) -> bool:
        return last_look(number) != self._look

    def renew(
        self, step: NewtonStep, terms: Sequence[Term], *, is_lasting: bool
    ) -> tuple[DataView, Renumbering]:
        """A view of the best columns for this step, and the way back from its terms to the table's.

        `terms` are the member's so far. A list that is to last for the whole fit is longer.
        """
        self._look, data = last_look(step.number), self._data
        gains = column_gains(self._matrix, *data.backend.to_host([step.g, step.h]))
        size = self._lasting_size if is_lasting else self._size
        columns = self._choose(size, gains, terms, self._stream.at(step.number))
        dataset = data.upload(self._max_bins, columns)
        shortlist = Shortlist(self._view, gains[columns])
        view = DataView(dataset, self._bag, n_members=len(data.bags), shortlist=shortlist)
        return view, Renumbering(columns, len(gains))

    def _choose(
        self, size: int, gains: HostArray, terms: Sequence[Term], rng: np.random.Generator
    ) -> HostArray:
        lately, is_chosen = np.zeros(len(gains)), np.zeros(len(gains), bool)
        for term in terms[-LOOK_ROUNDS:]:
            if isinstance(term, Trees):
                np.add.at(lately, term.nodes["column"], term.nodes["gain"])
        for ranking, share in zip((self._counts, lately, gains), FILLED_SHARES, strict=True):
            others = np.flatnonzero((ranking > 0) & ~is_chosen)
            order = np.argsort(-ranking[others], kind="stable")
            is_chosen[others[order[: round(share * size) - is_chosen.sum()]]] = True
        others = np.flatnonzero((self._counts > 0) & ~is_chosen)
        is_chosen[others[draw_by_weight(self._counts[others], size - is_chosen.sum(), rng)]] = True
        is_chosen[0] |= not is_chosen.any()
        return np.flatnonzero(is_chosen)


def column_gains(matrix: SparseMatrix, g: HostArray, h: HostArray) -> HostArray:
    """What each column would gain alone: by a split on whether it is zero, or by a line."""
    entries, n_columns = matrix.by_column, matrix.shape[1]
    values, counts = np.nan_to_num(entries.data), np.diff(entries.indptr)
    reach = np.zeros(n_columns)
    reach[counts > 0] = np.maximum.reduceat(np.abs(values), entries.indptr[:-1][counts > 0])
    values = values / np.where(reach, reach, 1).repeat(counts)

    def sums(factors: HostArray, derivatives: HostArray) -> HostArray:
        """Shape (columns, outputs)."""
        turned = SparseMatrix((factors, entries.indices, entries.indptr), matrix.shape[::-1])
        return np.asarray(turned @ derivatives)

    h, largest = h / h.max(), np.abs(g).max() or 1.0  # so that squares stay in range
    total = h.sum(axis=1) + 1e-300
    g = (g - h * (g.sum(axis=1) / total)[:, None]) / largest
    g, h = np.ascontiguousarray(g.T), np.ascontiguousarray(h.T)
    prior, gains = PRIOR_ROWS * total / len(matrix), np.zeros(n_columns)
    for x in np.ones(len(values)), values:
        slopes, masses, squares = sums(x, g), sums(x, h), sums(x * x, h)
        spreads = (squares - masses**2 / total).clip(0) + prior * squares / (masses + 1e-300)
        gains = np.maximum(gains, (slopes**2 / (spreads + 1e-300)).sum(axis=1))
    return gains
