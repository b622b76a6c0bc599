"""Columns of bin codes, from which each tree draws its own."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gpuboost.data.bins import Binning, offsets_of
from gpuboost.model.arrays import Array, HostArray


class DrawnColumns(NamedTuple):
    """What the device needs to know of one tree's columns."""

    places: Array
    offsets: Array
    is_nominal: Array | None
    directions: Array | None


@dataclass(frozen=True, eq=False)
class BinnedColumns:
    binning: Binning
    directions: HostArray
    tables: tuple[Array, ...]  # of codes, each (columns, rows)
    places: HostArray  # uint32: of each column, counted through all the tables

    def join(self, other: Self) -> Self:
        return type(self)(
            self.binning.join(other.binning),
            np.concatenate([self.directions, other.directions]),
            self.tables + other.tables,
            np.concatenate([self.places, other.places + sum(map(len, self.tables))]),
        )

    def draw(self, chosen: HostArray) -> DrawnColumns:
        is_nominal, _, directions = (own if own is None else own.take(chosen) for own in self.kinds)
        offsets = offsets_of(self.binning.sizes.take(chosen))
        return DrawnColumns(self.places.take(chosen), offsets, is_nominal, directions)

    @cached_property
    def most_bins(self) -> list[int]:
        """The most that any one column has, any two together, and so on."""
        return [*map(int, np.sort(self.binning.sizes)[::-1].cumsum())]

    @cached_property
    def kinds(self) -> list[HostArray | None]:
        """Which are nominal, which have many levels, and the directions. None stands for none."""
        kinds = self.binning.is_nominal, self.binning.has_many_levels, self.directions
        return [own if own.any() else None for own in kinds]
