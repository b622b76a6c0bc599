"""The target column: which task it sets, and its values for that task."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.backend import LOCAL
from gpuboost.data.reading.columns import Column, Dates, Levels, Numbers, read_column
from gpuboost.data.reading.text import interpret
from gpuboost.data.wording import shorten
from gpuboost.model.arrays import HostArray

MOST_NUMBERED_CLASSES = 10


class Target(NamedTuple):
    task: str
    rows: HostArray  # those that have a value
    y: HostArray  # for those rows


def read_target(column: pa.ChunkedArray, name: str, task: str | None) -> Target:
    if pa.types.is_nested(column.type):
        raise ValueError(
            f"The target {name!r} must have one value in each row, but is {column.type}."
        )
    is_declared = pa.types.is_dictionary(column.type)
    column = column.cast(column.type.value_type) if is_declared else column
    rows = np.flatnonzero(pc.is_valid(column).to_numpy())
    if not len(rows):
        raise ValueError(f"The target {name!r} has no values.")
    cells = column.drop_null().to_numpy()
    values = read_column(cells)
    if isinstance(values, Levels):  # such as 12,5 or $1,200, which are read as in any other column
        values, _ = interpret(values, f"The target {name!r}", LOCAL)
    if isinstance(values, Dates) and task != "classification":
        raise ValueError(f"The target {name!r} holds dates. Make a duration of it.")
    task = task or ("classification" if is_declared or _are_classes(values) else "regression")

    has_value = _has_value(values)
    if task == "classification":
        return Target(task, rows[has_value], _labels(cells[has_value]))
    if not isinstance(values, Numbers):
        example = shorten(values.present[0])
        raise ValueError(f"Regression needs numbers, but {name!r} holds text, such as {example!r}.")
    return Target(task, rows[has_value], values.values[has_value].astype(np.float64))


def _are_classes(values: Column) -> bool:
    if not isinstance(values, Numbers):
        return True
    distinct = np.unique(values.present)
    return len(distinct) <= 2 or (len(distinct) <= MOST_NUMBERED_CLASSES and _are_whole(distinct))


def _are_whole(numbers: HostArray) -> bool:
    return bool(((numbers == np.trunc(numbers)) & (abs(numbers) < 2**53)).all())


def _has_value(values: Column) -> HostArray:
    match values:
        case Levels(codes, levels):
            is_missing: HostArray = np.array([level is None for level in levels])[codes]
        case Dates(instants):
            is_missing = np.isnat(instants)
        case Numbers(numbers, gaps):
            is_missing = numbers != numbers if gaps is None else gaps
    return ~is_missing


def _labels(cells: HostArray) -> HostArray:
    """As they were written, since that is how predictions are to come back."""
    if cells.dtype.kind in "biu":
        return cells
    if cells.dtype.kind == "f" and _are_whole(cells):
        return cells.astype(np.int64)
    return np.array([str(cell).strip() for cell in cells], object)
