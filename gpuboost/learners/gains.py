"""What each column has lately gained in a member's trees."""

import numpy as np

from gpuboost.data.view import DataView
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import Trees

# A column with fewer bins is more of a category than an amount.
FEWEST_NUMERIC_BINS = 13
MEMORY = 0.98


class FeatureGains:
    """Shares of each tree's gain, which fade, for `n_columns` columns from `first` on."""

    def __init__(self, n_columns: int, first: int = 0) -> None:
        self.values, self._first = np.full(n_columns, 1e-12), first

    def credit(self, trees: Trees) -> None:
        gains = np.bincount(
            trees.nodes["column"], trees.nodes["gain"], self._first + len(self.values)
        )
        self.values *= MEMORY
        if 0 < (total := gains.sum()) < np.inf:
            self.values += gains[self._first :] / total


def feature_gains(data: DataView) -> FeatureGains:
    """For `DataView.shared`."""
    return FeatureGains(data.matrix.shape[1])


def best_numeric_columns(data: DataView, gains: FeatureGains, count: int) -> HostArray:
    """Up to `count` derived columns that are free of constraints, in the table's order."""
    binned = data.binned_columns
    is_free = (binned.directions == 0) & ~binned.binning.is_nominal
    columns = binned.binning.columns[is_free & (binned.binning.sizes >= FEWEST_NUMERIC_BINS)]
    # The bins are the whole table's, but a column may be constant in this member's rows.
    columns = np.intersect1d(columns, data.scaling_in_range(fenced=False).columns)
    return np.sort(columns[np.argsort(-gains.values[columns], kind="stable")[:count]])


def draw_by_weight(weights: HostArray, count: int, rng: np.random.Generator) -> HostArray:
    """Up to `count` distinct places, each drawn in proportion to its weight."""
    return np.argsort(rng.exponential(size=len(weights)) / weights)[:count]
