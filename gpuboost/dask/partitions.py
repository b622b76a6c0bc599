"""What workers do to the partitions of frames and arrays: describe, cut and join them."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from dask.array.dispatch import concatenate_lookup
from dask.dataframe.dispatch import concat

from gpuboost.model.arrays import HostArray


class IndexSummary(NamedTuple):
    """What the index of some partitions says of the order of rows, wherever partitions end."""

    n_rows: int
    labels: int  # the sum of their hashes
    order: int  # the same, with each hash times its row's place
    is_range: bool  # each label is 0 or one more than the last, as pandas numbers any rows

    @classmethod
    def of(cls, index: Any) -> Self:
        is_range = not len(index)
        # One type for numbers and one for dates, so that only the labels count.
        if pd.api.types.is_any_real_numeric_dtype(index.dtype):
            index = pd.Index(numbers := index.to_numpy(np.float64, na_value=np.nan))
            is_range = bool(((np.diff(numbers) == 1) | (numbers[1:] == 0)).all())
        elif isinstance(index, pd.DatetimeIndex):
            index = index.as_unit("us")
        own = hashes(index)
        order = own @ np.arange(len(own), dtype=np.uint64)
        return cls(len(own), int(own.sum()), int(order), is_range)

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        n_rows, labels, order, is_range = 0, 0, 0, True
        for part in parts:
            order += part.order + n_rows * part.labels
            n_rows, labels = n_rows + part.n_rows, labels + part.labels
            is_range &= part.is_range
        return cls(n_rows, labels % 2**64, order % 2**64, is_range)

    def agrees_with(self, other: Self) -> bool:
        return (self.labels, self.order) == (other.labels, other.order)


class PartitionInfo(NamedTuple):
    n_rows: int
    columns: list[Any]  # their names, or an array's width
    labels: IndexSummary | None


def hashes(values: Any) -> HostArray:
    """One for each entry of an index or a series."""
    found: HostArray = pd.util.hash_pandas_object(values, index=False, categorize=False).to_numpy()
    return found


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


def take(partition: Any, rows: slice | HostArray) -> Any:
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
