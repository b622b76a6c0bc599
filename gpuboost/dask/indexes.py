"""What the indexes of a table and its target say of the order of their rows."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from gpuboost.model.arrays import HostArray


class IndexSummary(NamedTuple):
    """Of one partition or of several. It does not depend on where partitions end."""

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


def hashes(values: Any) -> HostArray:
    """One for each entry of an index or a series."""
    found: HostArray = pd.util.hash_pandas_object(values, index=False, categorize=False).to_numpy()
    return found
