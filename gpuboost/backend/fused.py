"""Kernels that set a fit up, which a GPU offers because its launches and waits are dear.

Each stands in for array code, which the CPU runs, and which is its test's oracle.
"""

from typing import NamedTuple, Protocol

from gpuboost.model.arrays import Array, HostArray

# `cut_columns` sorts so many values at a time, and takes this much memory for each.
SORTED_CELLS, SORTING_BYTES = 2**23, 36


class ColumnCuts(NamedTuple):
    """Where a column is cut into bins."""

    below: HostArray  # the values on the two sides of each cut
    above: HostArray
    extremes: HostArray  # the lowest and highest value; empty if all are missing
    n_missing: int


class FusedKernels(Protocol):
    def vet(self, matrix: Array) -> tuple[Array, bool]:
        """A contiguous float matrix as `Backend.to_device` leaves it, and if it has infinity."""

    def cut_columns(self, matrix: Array, columns: HostArray, max_bins: int) -> list[ColumnCuts]:
        """What `data.stats.cut_column` gives for each of these columns, with one wait for many."""

    def screen_jumps(self, matrix: Array, y: HostArray, cuts: list[HostArray]) -> HostArray:
        """False for each column in which `data.bins.find_jumps` is sure to find none."""
