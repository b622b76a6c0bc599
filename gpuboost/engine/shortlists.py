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

# How far the list is filled from each ranking in turn. The rest are drawn by their entries, since
# a common column may matter only below another's split.
FULLEST, LATELY_SPLIT, HIGHEST_GAIN = 1 / 16, 5 / 16, 7 / 8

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
        self._lasting_size = max(
            self._size, min(LASTING_COLUMNS, LASTING_CELLS // len(self._matrix))
        )

    def is_due(self, number: int) -> bool:
        return last_look(number) != self._look

    def renew(
        self, step: NewtonStep, terms: Sequence[Term], *, is_lasting: bool
    ) -> tuple[DataView, Renumbering]:
        """A view of the best columns for this step, and the way back from its terms to the table's.

        `terms` are the member's so far. A list that is to last for the whole fit is longer.
        """
        self._look, width = last_look(step.number), len(self._counts)
        gains = column_gains(self._matrix, *self._data.backend.to_host([step.g, step.h]))
        lately = np.zeros(width)
        for term in terms[-LOOK_ROUNDS:]:
            if isinstance(term, Trees):
                np.add.at(lately, term.nodes["column"], term.nodes["gain"])

        is_chosen, size = np.zeros(width, bool), self._lasting_size if is_lasting else self._size
        for ranking, share in (
            (self._counts, FULLEST),
            (lately, LATELY_SPLIT),
            (gains, HIGHEST_GAIN),
        ):
            others = np.flatnonzero((ranking > 0) & ~is_chosen)
            order = np.argsort(-ranking[others], kind="stable")
            is_chosen[others[order[: round(share * size) - is_chosen.sum()]]] = True
        weights = self._counts * ~is_chosen + 1e-9
        is_chosen[draw_by_weight(weights, size - is_chosen.sum(), self._stream.at(step.number))] = (
            True
        )

        columns = np.flatnonzero(is_chosen)
        dataset, shortlist = (
            self._data.upload(self._max_bins, columns),
            Shortlist(self._view, gains[columns]),
        )
        view = DataView(dataset, self._bag, n_members=len(self._data.bags), shortlist=shortlist)
        return view, Renumbering(columns, width)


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
