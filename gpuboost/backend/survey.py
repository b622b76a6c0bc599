"""The part of `Backend` that looks over a table's columns, all at once, and pairs them."""

from typing import NamedTuple, Protocol, Self

import numpy as np

from gpuboost.model.arrays import Array, HostArray

MOST_CUTS = 254

# A jump is clear if it explains this many times what the average place does: about 4.5σ.
CLEAR_JUMP = 20
# It must also last for this many rows on either side, or each row of a rare class would make one.
JUMP_ROWS = 16


def rounded_down(thresholds: HostArray) -> HostArray:
    """To the float32 that the same float32 values lie above."""
    with np.errstate(over="ignore", under="ignore"):
        nearest = thresholds.astype(np.float32)
        np.nextafter(nearest, -np.inf, out=nearest, where=nearest > thresholds)
    return nearest


class ColumnCuts(NamedTuple):
    """Where columns are cut into bins. Each array has a row for each column."""

    below: HostArray  # the values on the two sides of each cut, and then infinity
    above: HostArray
    extremes: HostArray  # the lowest and highest value; NaN if all are missing
    n_missing: HostArray

    @classmethod
    def read(cls, found: HostArray, n_rows: int) -> Self:
        """From a kernel's `max_bins + 1` pairs for each column.

        They are its counts of values and of cuts, its extremes, and the two sides of each cut.
        """
        n_present, n_cuts = found[:, 0].T
        is_cut = np.arange(found.shape[1] - 2) < n_cuts[:, None]
        below, above = (np.where(is_cut, found[:, 2:, side], np.inf) for side in (0, 1))
        extremes = np.where(n_present[:, None], found[:, 1], np.nan)
        return cls(below, above, extremes, n_rows - n_present)


class SurveyKernels(Protocol):
    """Row and column numbers are uint32."""

    def cut_columns(self, matrix: Array, columns: HostArray, max_bins: int) -> ColumnCuts:
        """What `data.stats.cut_in_order` gives for these columns, with one wait."""

    def column_reach(self, matrix: Array, rows: Array) -> Array:
        """Shape (2, columns): minus the lowest value in these rows, and the highest; or -inf."""

    def screen_jumps(
        self, matrix: Array, columns: HostArray, cuts: HostArray, y: HostArray
    ) -> Array:
        """Zero for each of these columns in which `data.jumps.find_jumps` is sure to find none.

        `cuts` is (columns, MOST_CUTS), padded with infinity. `y` is float64, within ±1.
        """

    def pair_columns(
        self, matrix: Array, columns: Array, z: Array, places: Array | None, n_made: int
    ) -> Array:
        """Shape (rows, n_made): the first of `data.pairs.pair_columns`, or those at the `places`.

        `z` is the `columns` as they are scaled.
        """
