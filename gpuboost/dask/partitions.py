"""What workers do to the partitions of frames and arrays: describe, cut and join them."""

from typing import Any, NamedTuple

import pandas as pd
from dask.array.dispatch import concatenate_lookup
from dask.dataframe.dispatch import concat

from gpuboost.dask.indexes import IndexSummary


class PartitionInfo(NamedTuple):
    n_rows: int
    columns: list[Any]  # their names, or an array's width
    labels: IndexSummary | None


def refuse_cudf(name: str, rows: Any) -> None:
    """For a Dask collection, one of its partitions, or rows in memory."""
    if type(getattr(rows, "_meta", rows)).__module__.partition(".")[0] == "cudf":
        raise TypeError(
            f"{name} holds cuDF data, which gpuboost.dask does not read. Convert a Dask frame with "
            ".to_backend('pandas'), or pass a Dask array of CuPy arrays."
        )


def partition_info(partition: Any) -> PartitionInfo:
    refuse_cudf("A partition", partition)
    n_rows, *width = partition.shape
    columns = [*map(str, partition.columns)] if hasattr(partition, "columns") else width
    has_index = isinstance(partition, pd.DataFrame | pd.Series)
    return PartitionInfo(n_rows, columns, IndexSummary.of(partition.index) if has_index else None)


def take(partition: Any, rows: slice) -> Any:
    return getattr(partition, "iloc", partition)[rows]


def join(*pieces: Any) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], pd.DataFrame):
        return _join_frames(pieces)
    if hasattr(pieces[0], "iloc"):
        return concat([*pieces], ignore_index=True)  # which also unites their categories
    leading = max(pieces, key=lambda piece: getattr(piece, "__array_priority__", 0))
    return concatenate_lookup.dispatch(type(leading))(pieces)


def _join_frames(frames: tuple[Any, ...]) -> Any:
    """A reader types each file's categories on its own, and a file may have nothing but gaps."""
    names = {name for frame in frames for name in frame.select_dtypes("category")}
    mixed = [name for name in names if len({_kind(frame[name].dtype) for frame in frames}) > 1]
    # As objects, since pandas would round large integers beside a gap.
    plain = [frame.astype(dict.fromkeys(mixed, object)) for frame in frames]
    return concat(plain, ignore_index=True).astype(dict.fromkeys(mixed, "category"))


def _kind(dtype: Any) -> Any:
    """pandas unites categories of one type, unless they are ordered and differ."""
    if not isinstance(dtype, pd.CategoricalDtype):
        return None
    return dtype if dtype.ordered else dtype.categories.dtype
