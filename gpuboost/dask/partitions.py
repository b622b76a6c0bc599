"""What workers do to the partitions of frames and arrays: describe, cut and join them."""

from collections import defaultdict
from typing import Any

import pandas as pd
from dask.array.dispatch import concatenate_lookup
from dask.dataframe.dispatch import concat


def outline(partition: Any) -> tuple[int, list[Any]]:
    n_rows, *width = partition.shape
    return n_rows, [*map(str, partition.columns)] if hasattr(partition, "columns") else width


def take(partition: Any, rows: slice) -> Any:
    return getattr(partition, "iloc", partition)[rows]


def join(*pieces: Any) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], pd.DataFrame):
        pieces = _with_one_type_of_category(pieces)
    if hasattr(pieces[0], "iloc"):
        return concat([*pieces], ignore_index=True)  # which also unites their categories
    leading = max(pieces, key=lambda piece: getattr(piece, "__array_priority__", 0))
    return concatenate_lookup.dispatch(type(leading))(pieces)


def _with_one_type_of_category(frames: tuple[Any, ...]) -> tuple[Any, ...]:
    """A reader types each file's categories on its own, and a file may have nothing but gaps."""
    kinds = defaultdict(set)
    for frame in frames:
        for name, column in frame.select_dtypes("category").items():
            kinds[name].add(column.cat.categories.dtype)
    mixed = [name for name, own in kinds.items() if len(own) > 1]
    return tuple(_with_object_categories(frame, mixed) for frame in frames)


def _with_object_categories(frame: Any, names: list[Any]) -> Any:
    frame = frame.copy(deep=False)
    for name in names:
        column = frame[name].astype("category").cat
        frame[name] = column.rename_categories(column.categories.astype(object))
    return frame
