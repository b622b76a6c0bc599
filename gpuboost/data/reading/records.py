"""Dicts as tables: one row, a list of rows, or a list for each column."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import scipy.sparse

from gpuboost.model.arrays import HostArray

# The types of the values in JSON that are not nested.
SCALARS = frozenset({str, int, float, bool, type(None)})


@dataclass(frozen=True, eq=False)
class Records:
    """Named columns, which are not looked into before they are read. Any may go unused."""

    names: tuple[Hashable, ...]
    columns: Sequence[Any]  # each a list, an array or a series
    n_rows: int
    are_rows: bool  # if so, a key that is absent is a gap

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, len(self.names)

    def with_gaps(self, names: Sequence[Hashable]) -> Self:
        """With an empty column for each of these."""
        gaps = [[None] * self.n_rows] * len(names)
        return replace(self, names=(*self.names, *names), columns=[*self.columns, *gaps])

    def cells(self, index: int) -> Any:
        """An array or a series. A list within a list stays one cell."""
        column = self.columns[index]
        is_list = isinstance(column, Sequence)
        kinds = {*map(type, column)} if is_list else set()
        if kinds in ({int}, {float}, {float, type(None)}):  # far quicker to read than objects
            return np.array(column, float if float in kinds else None)
        if is_list or (isinstance(column, np.ndarray) and column.ndim > 1):
            return np.fromiter(column, object, self.n_rows)
        return column

    @property
    def T(self) -> list[Any]:
        """The columns, as those of an array are got."""
        return [*map(self.cells, range(len(self.names)))]

    def __getitem__(self, rows: slice | HostArray) -> Self:
        return self.shuffled([np.arange(self.n_rows)[rows]] * len(self.names))

    def shuffled(self, rows: Sequence[HostArray]) -> Self:
        """With these rows of each column."""
        columns = [_take(column, own) for column, own in zip(self.columns, rows, strict=True)]
        return replace(self, columns=columns, n_rows=len(rows[0]))

    def as_given(self) -> Any:
        if not self.are_rows:
            return dict(zip(self.names, self.columns, strict=True))
        return [dict(zip(self.names, row, strict=True)) for row in zip(*self.columns, strict=True)]


def read_records(X: Any) -> Records | None:
    """None if X is neither a dict nor a list of dicts."""
    if isinstance(X, Mapping) and not scipy.sparse.issparse(X):  # one format of which is a dict
        if X and all(map(_is_column, X.values())):
            return _of_columns(X)
        return Records(tuple(X), [[cell] for cell in X.values()], 1, are_rows=True)
    if getattr(X, "ndim", 0) == 1 and getattr(getattr(X, "dtype", None), "kind", "") == "O":
        X = [*X]  # an array or a series of dicts, perhaps
    if isinstance(X, Sequence) and X and isinstance(X[0], Mapping):
        return _of_rows(X)
    return X if isinstance(X, Records) else None


def _of_rows(rows: Sequence[Any]) -> Records:
    for place, row in enumerate(rows):
        if type(row) is not dict and not isinstance(row, Mapping):
            raise ValueError(
                f"X is a list of dicts, but row {place} is {row!r:.80}. Make each row a dict."
            )
    names = tuple(dict.fromkeys(chain.from_iterable(rows)))
    columns = [[row.get(name) for row in rows] for name in names]
    return Records(names, columns, len(rows), are_rows=True)


def _of_columns(columns: Mapping[Hashable, Any]) -> Records:
    first, n_rows = next((name, len(column)) for name, column in columns.items())
    for name, column in columns.items():
        if len(column) != n_rows:
            raise ValueError(
                f"X is a dict of columns, but {first!r} has {n_rows:,} values and {name!r} has "
                f"{len(column):,}. Give each as many, or if X is one row, pass [X]."
            )
    return Records(tuple(columns), [*columns.values()], n_rows, are_rows=False)


def _is_column(value: Any) -> bool:
    if type(value) in SCALARS or isinstance(value, str | bytes):
        return False
    return isinstance(value, Sequence) or (hasattr(value, "__array__") and np.ndim(value) > 0)


def _take(column: Any, rows: HostArray) -> Any:
    if isinstance(column, Sequence):
        return [column[row] for row in rows.tolist()]
    if isinstance(column, np.ndarray) or not hasattr(column, "take"):
        return column[rows]
    return column.take(rows)  # by position, whatever a series' index
