"""What each column has lately gained in a member's trees."""

import numpy as np

from gpuboost.data.view import DataView
from gpuboost.learners.planned import last_look
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import Trees

# A column with fewer bins is more of a category than an amount.
FEWEST_NUMERIC_BINS = 13
MEMORY = 0.98


class FeatureGains:
    """Shares of each tree's gain, which fade, for `n_columns` columns from `first` on."""

    def __init__(self, n_columns: int, first: int = 0) -> None:
        self._values, self._first = np.full(n_columns, 1e-12), first
        self._unheeded: dict[int, Trees] = {}

    def credit(self, number: int, trees: Trees) -> None:
        self._unheeded[number] = trees

    def add(self, gains: HostArray) -> None:
        self._values *= MEMORY
        if 0 < (total := gains.sum()) < np.inf:
            self._values += gains[self._first :] / total

    def at(self, number: int) -> HostArray:
        """As a round may know them."""
        for earlier in sorted(filter(last_look(number).__gt__, self._unheeded)):
            nodes = self._unheeded.pop(earlier).nodes
            self.add(np.bincount(nodes["column"], nodes["gain"], self._first + len(self._values)))
        return self._values


def feature_gains(data: DataView, targets: range | None) -> FeatureGains:
    """For `DataView.shared`, which keeps those of different `targets` apart."""
    gains = FeatureGains(data.matrix.shape[1])
    if data.shortlist:
        gains.add(data.shortlist.gains)
    return gains


def numeric_columns(data: DataView) -> HostArray:
    """The derived columns that are amounts, and are free of constraints."""
    binned = data.binned_columns
    is_free = (binned.directions == 0) & ~binned.binning.is_nominal
    columns = binned.binning.columns[is_free & (binned.binning.sizes >= FEWEST_NUMERIC_BINS)]
    # The bins are the whole table's, but a column may be constant in this member's rows.
    return np.intersect1d(columns, data.scaling_in_range(fenced=False).columns)


def best_columns(columns: HostArray, gains: HostArray, count: int) -> HostArray:
    """Up to `count` of them, in the table's order."""
    if len(columns) <= count:
        return columns
    return np.sort(columns[np.argsort(-gains[columns], kind="stable")[:count]])


def draw_by_weight(weights: HostArray, count: int, rng: np.random.Generator) -> HostArray:
    """Up to `count` distinct places, each drawn in proportion to its weight."""
    return np.argsort(rng.exponential(size=len(weights)) / weights)[:count]
