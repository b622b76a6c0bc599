"""From the ways in which users point at columns, to positions in a table."""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from gpuboost.data.reading.table import Table
from gpuboost.model.arrays import HostArray

# -1, 0 or 1 for each column, or by name.
Constraints: TypeAlias = list[int] | dict[Hashable, int]


def constraint_signs(constraints: Constraints, table: Table) -> HostArray:
    """A sign for each column."""
    if isinstance(constraints, dict):
        names = table.names or range(table.n_columns)
        if unknown := [name for name in constraints if name not in names]:
            raise ValueError(f"monotonic_cst names {unknown[0]!r}, which is not a column of X.")
        constraints = [constraints.get(name, 0) for name in names]
    if len(constraints) != table.n_columns:
        raise ValueError(
            f"monotonic_cst must be a dict, or a sign for each of {table.n_columns} columns, but "
            f"is {constraints!r}."
        )
    return np.array(constraints, np.int8)


def categorical_places(entries: Sequence[Any], table: Table) -> frozenset[int]:
    """The columns that a list gives by name, by position or as a mask."""
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        if len(entries) != table.n_columns:
            raise ValueError(
                f"categorical_features must be a mask with an entry for each of {table.n_columns} "
                f"columns, but is {entries!r}."
            )
        return frozenset(np.flatnonzero(entries).tolist())
    return frozenset(column_places("categorical_features", entries, table))


def column_places(parameter: str, entries: Sequence[Any], table: Table) -> list[int]:
    """Of columns that are given by name or by position. Where names are integers, a name wins."""
    named = {label: place for place, label in enumerate(table.names or ())}

    def place_of(entry: Any) -> int:
        if isinstance(entry, Hashable) and entry in named:
            return named[entry]
        is_number = isinstance(entry, Real) and not isinstance(entry, bool)
        if is_number and 0 <= entry < table.n_columns and entry % 1 == 0:
            return int(entry)
        raise ValueError(
            f"{parameter} names {entry!r}, which is not a column of X. Give "
            f"{'its name, or ' if named else ''}a position from 0 to {table.n_columns - 1}."
        )

    return [*map(place_of, entries)]
