"""One reading of a column, where each worker has read only its own rows of it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC
from typing import Any

import numpy as np

from gpuboost.backend.communicator import Communicator
from gpuboost.data.reading.columns import Column, Levels, Numbers, as_levels, count_rows
from gpuboost.model.schema import DateEncoding, Encoding, NumberEncoding, TextEncoding


def agree_on_levels(comm: Communicator, column: Column, label: str) -> Levels | None:
    """The column as levels, if any worker has found text or categories in it."""
    has_levels = isinstance(column, Levels) and any(each is not None for each in column.levels)
    found = comm.gather(column.declared if isinstance(column, Levels) and has_levels else None)
    if all(declared is None for declared in found):
        return None
    if not isinstance(column, Levels):
        if isinstance(column, Numbers) and not column.are_times:
            column = as_levels(column)
        elif len(column.present):
            raise _mixed(label, "text or categories", "dates or times")
        else:
            n_rows = count_rows(column)
            column = Levels(np.zeros(n_rows, np.intp), [None][:n_rows])
    return replace(column, declared=any(found))


def agree_on_order(comm: Communicator, own: Sequence[Any], n_levels: int) -> Sequence[Any]:
    """The levels of an ordered type, if one worker's order holds those of all that have values."""
    orders = comm.sum([own] if n_levels else [])
    longest = max(orders, key=len)

    def follows(order: Sequence[Any]) -> bool:
        rest = iter(longest)
        return bool(order) and all(level in rest for level in order)

    return longest if all(map(follows, orders)) else []


def agree_on_encoding(
    comm: Communicator, own: NumberEncoding | DateEncoding | None, n_values: int, label: str
) -> Encoding:
    """That of the worker with the most values. A worker with none has no say."""
    votes = sorted(comm.gather((n_values, own)), key=lambda vote: -vote[0])
    chosen, *others = (encoding for _, encoding in votes if encoding is not None)
    for other in others:
        if describe(other) != describe(chosen):
            raise _mixed(label, describe(chosen), describe(other))
        if isinstance(chosen, DateEncoding) and other != chosen:  # as summer and winter offsets do
            chosen = replace(chosen, zone=UTC)
    return chosen


def describe(encoding: Encoding) -> str:
    if isinstance(encoding, DateEncoding):
        return f"dates {'without' if encoding.zone is None else 'with'} a time zone"
    if isinstance(encoding, NumberEncoding):
        return "times or durations" if encoding.form == "times" else "numbers"
    return "text" if isinstance(encoding, TextEncoding) else "categories"


def _mixed(label: str, first: str, second: str) -> ValueError:
    return ValueError(
        f"{label} holds {first} in some partitions, and {second} in others. Give it one type."
    )
