"""How a large table's plain trees search fewer cells: a sample of the rows, or of the columns.

The choices rest on the model's earlier rounds alone, so a warm start makes the same ones.
"""

import numpy as np

from gpuboost.backend import LEAST_SAMPLE_SHARE, MOST_SCREENED_DEPTH, Screen, all_reduce
from gpuboost.data.view import DataView
from gpuboost.learners.gains import FeatureGains, draw_by_weight
from gpuboost.learners.planned import FIRST_LOOK, LOOK_ROUNDS, last_look
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Trees

# Rows times trees. A smaller table is searched in full.
FEWEST_SCORES = 2**18

# A level is screened if its average node has so many of the sample's rows. Half as many will do
# if all rows then take over, since the later levels make up for the earlier.
NODE_ROWS = 1500
# However shallow the tree, a sample has so many rows. Sets of many levels need so many times more.
FEWEST_ROWS, FOR_MANY_LEVELS = 2**16, 4
# Screening saves nothing with a larger sample, or with fewer levels before all rows take over.
MOST_SHARE, FEWEST_LEVELS = 1 / 3, 6
# Most of a class's gradient is in its own rows. So with many classes, small samples lose little.
MANY_CLASSES, FEWEST_CLASS_ROWS = 8, 8000

# A leaf's fewest rows must be in the sample, and so stand for several times as many. That is
# harmless up to this number of them, or to this share of a larger table.
MOST_LEAF_ROWS, MOST_LEAF_SHARE = 20, 1 / 8000
# But it would hide a value of under so many times that number, as in a rare indicator. So its rows
# are always drawn, unless a column has more than this share of such rows.
RARE_LEAVES, MOST_RARE_SHARE = 32, 0.01
MANY_BINS = 128  # a column with so many has about equal counts in them

# If the loss bears out less of what the trees gained on their samples, chance is steering them.
# From then on, nodes need so many times the rows.
LEAST_BORNE_OUT, CAUTION = 0.7, 4

# A wide table's trees each get a share of the columns, by what those have lately gained.
WIDE_COLUMNS, WIDE_CELLS, COLUMN_SHARE = 256, 2**22, 0.25
LEAST_GAIN = 0.1  # that a column counts as having, over the mean


class Screening:
    """For `DataView.shared`."""

    def __init__(self, data: DataView) -> None:
        self._n_rows, self._gains = data.training.size, FeatureGains(data.matrix.shape[1])
        self._data, self._rare_rows = data, dict[int, Array | None]()
        self._next_look, self._caution = FIRST_LOOK, 1
        # The model's gains must be of these columns, and must not know of rows that are held out.
        self._can_draw = data.trained is None and not data.shortlist

    def rows(
        self, step: NewtonStep, depth: int, min_rows: int, has_many_levels: bool
    ) -> Screen | None:
        n_rows, n_trees = self._n_rows, len(step.g)
        if step.past is None or step.rows is not None or n_rows * n_trees < FEWEST_SCORES:
            return None
        if min_rows > max(MOST_LEAF_ROWS, MOST_LEAF_SHARE * n_rows):
            return None
        self._look_back(step)
        for_levels = FOR_MANY_LEVELS if has_many_levels else 1
        caution = self._caution * for_levels
        node_share = caution * NODE_ROWS / n_rows
        least = max(for_levels * FEWEST_ROWS / n_rows, LEAST_SAMPLE_SHARE)
        if depth <= MOST_SCREENED_DEPTH:
            share = max(node_share * 2 ** (depth - 1), least)
            has_classes = n_trees >= MANY_CLASSES and n_rows >= FEWEST_CLASS_ROWS
            if share <= MOST_SHARE or (has_classes and caution == 1):
                return Screen(depth, min(share, 1))
        n_levels = min(int(2 * least / node_share).bit_length(), MOST_SCREENED_DEPTH, depth - 1)
        pays = n_levels >= FEWEST_LEVELS and least <= MOST_SHARE / 2
        return Screen(n_levels, least) if pays else None

    def rare_rows(self, min_rows: int) -> Array | None:
        """`Screen.always`."""
        if min_rows not in self._rare_rows:
            self._rare_rows[min_rows] = _find_rare_rows(self._data, RARE_LEAVES * min_rows)
        return self._rare_rows[min_rows]

    def columns(
        self, step: NewtonStep, columns: HostArray, rng: np.random.Generator
    ) -> HostArray | None:
        """Rising places among these derived columns, or None for all."""
        is_wide = len(columns) >= WIDE_COLUMNS and len(columns) * self._n_rows >= WIDE_CELLS
        if step.past is None or step.number < FIRST_LOOK or not (is_wide and self._can_draw):
            return None
        self._look_back(step)
        gains = self._gains.at(step.number).take(columns)
        weights = gains + LEAST_GAIN * gains.mean()
        return np.sort(draw_by_weight(weights, round(COLUMN_SHARE * len(columns)), rng))

    def _look_back(self, step: NewtonStep) -> None:
        assert step.past is not None
        while self._next_look <= last_look(step.number):
            promised = fallen = 0.0
            for number in range(max(0, self._next_look - LOOK_ROUNDS), self._next_look):
                trees, size, fall = step.past[number]
                if isinstance(trees, Trees):
                    self._gains.credit(number, trees)
                    # What so long a Newton step takes off a quadratic loss.
                    promised += trees.nodes["gain"].sum() * size * (1 - min(size, 1) / 2)
                    fallen += fall * self._n_rows
            if fallen < LEAST_BORNE_OUT * promised:
                self._caution = min(self._caution * CAUTION, self._n_rows)
            self._next_look += LOOK_ROUNDS


def _find_rare_rows(data: DataView, common: int) -> Array | None:
    """Those in a bin of fewer training rows than that."""
    backend, xp, binning = data.backend, data.backend.xp, data.binning
    uneven = np.flatnonzero((binning.sizes < MANY_BINS) | binning.has_missing | binning.is_nominal)
    if not len(uneven):
        return None
    codes = [data.bins.by_column[j, data.training.rows] for j in uneven.tolist()]
    ones, found = xp.ones((1, len(codes[0]))), None
    sums = [backend.leaf_products(own.astype(np.uint32), 256, ones, ones) for own in codes]
    (counts,) = backend.to_host(all_reduce(backend, [xp.stack(sums).reshape(-1, 256)]))
    for own, count in zip(codes, counts, strict=True):
        if 0 < count[is_rare := count < common].sum() <= MOST_RARE_SHARE * data.training.size:
            marks = backend.to_device(is_rare.astype(np.uint8)).take(own)
            found = marks if found is None else xp.maximum(found, marks)
    return found
