"""Shapley values as users get them."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import narwhals as nw
import numpy as np

from gpuboost.data.reading.columns import is_missing
from gpuboost.data.reading.names import match_columns
from gpuboost.data.reading.table import Table, as_array
from gpuboost.data.sparse import SparseMatrix
from gpuboost.model.arrays import HostArray
from gpuboost.model.schema import Schema

SHOWN_ENTRIES = 3  # of a vector


@dataclass(frozen=True, eq=False)
class Explanation:
    """A row's `base_values` plus the sum of its `values` over the columns is its raw score.

    It is indexed like `values`: by rows, then columns or their names, then scores.

    Attributes
    ----------
    values : array of shape (rows, columns), or (rows, columns, K) for several raw scores
    base_values : array of shape (rows,) or (rows, K)
    data : array of shape (rows, columns)
        The rows, with the columns in the order of `fit`. Dates and vectors are text. A gap is
        "missing" among text, and otherwise NaN.
    feature_names : list of str
    """

    values: HostArray
    base_values: HostArray
    data: HostArray
    feature_names: list[str]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> Self:
        parts = list(index) if isinstance(index, tuple) else [index]
        gap = next((i for i, part in enumerate(parts) if part is ...), len(parts))
        parts[gap : gap + 1] = [slice(None)] * (self.values.ndim - len(parts) + (gap < len(parts)))
        if len(parts) > self.values.ndim:
            raise IndexError(f"Too many indices for an explanation of shape {self.shape}.")
        # Earlier indexing may have removed axes, and the fields tell which are left.
        has_columns = not isinstance(self.feature_names, str)
        has_rows = np.ndim(self.data) > has_columns
        axes = "r" * has_rows + "c" * has_columns + "k"
        if has_columns:
            parts[has_rows] = self._places(parts[has_rows])

        def take(field: Any, own_axes: str) -> Any:
            own = [part for axis, part in zip(axes, parts, strict=False) if axis in own_axes]
            for place, part in reversed([*enumerate(own)]):  # so that two lists do not pair up
                field = field[(*[slice(None)] * place, part)]
            return field

        names = np.array(take(np.array(self.feature_names), "c")).tolist()
        arrays = take(self.values, "rck"), take(self.base_values, "rk"), take(self.data, "rc")
        return type(self)(*arrays, names)

    def _places(self, columns: Any) -> Any:
        """The index, with positions for names."""
        if isinstance(columns, str):
            if columns not in self.feature_names:
                raise KeyError(f"{columns!r} is not among the explanation's feature_names.")
            return self.feature_names.index(columns)
        is_list = not isinstance(columns, slice) and np.ndim(columns) == 1
        return [*map(self._places, columns)] if is_list else columns


def as_explanation(
    values: HostArray, base_values: HostArray, table: Table, schema: Schema
) -> Explanation:
    """From (rows, columns, K), (rows, K) and the table that was explained."""
    if values.shape[-1] == 1:
        values, base_values = values[..., 0], base_values[:, 0]
    names = schema.names or table.names or [f"x{j}" for j in range(table.n_columns)]
    # shap's plots take only its own class. Whoever calls them has imported it, which takes seconds.
    kind: type[Explanation] = getattr(sys.modules.get("shap"), "Explanation", Explanation)
    data = _cells(table, match_columns(table, schema, "explain"))
    return kind(values=values, base_values=base_values, data=data, feature_names=[*map(str, names)])


def _cells(table: Table, places: Sequence[int | None]) -> HostArray:
    """A copy: numbers if all columns hold them, and otherwise objects."""
    if table.is_numeric_array:
        return (
            as_array(table.source)
            if isinstance(table.source, SparseMatrix)
            else np.array(table.source)
        )
    source = table.source
    columns = [*(source.iter_columns() if isinstance(source, nw.DataFrame) else source.T)]
    absent = np.full(table.n_rows, np.nan)
    return np.column_stack([absent if j is None else _shown(columns[j]) for j in places])


def _shown(column: Any) -> HostArray:
    """All numbers or all text, since shap's plots can print and sort nothing else."""
    values = as_array(column)
    if values.dtype.kind in "biuf" and values.ndim == 1:
        return values
    cells = column.to_list() if isinstance(column, nw.Series) else values
    cells = [
        _vector(cell) if isinstance(cell, list | tuple | np.ndarray) else cell for cell in cells
    ]
    if all(is_missing(cell) or isinstance(cell, Real) for cell in cells):
        return np.fromiter((np.nan if is_missing(cell) else cell for cell in cells), object)
    return np.fromiter(("missing" if is_missing(cell) else str(cell) for cell in cells), object)


def _vector(cell: Any) -> str:
    entries = np.ravel(cell)
    shown = [f"{own:.3g}" if isinstance(own, Real) else str(own) for own in entries[:SHOWN_ENTRIES]]
    return f"[{', '.join(shown + ['...'] * (len(entries) > SHOWN_ENTRIES))}]"
