"""Dates as numeric columns."""

from collections.abc import Callable
from datetime import datetime, tzinfo

import numpy as np

from gpuboost.data.reading.columns import Dates
from gpuboost.model.arrays import HostArray
from gpuboost.model.schema import DateEncoding

_DAY = np.timedelta64(1, "D")
# About a year, which keeps elapsed time in a range that any regressor can take. As a power of two,
# it loses no microsecond.
_ELAPSED_UNIT = np.timedelta64(2**45, "us")
_EPOCH = np.datetime64("1970-01-01")
_A_MONDAY = np.datetime64("1970-01-05")

# Clocks are changed only on a whole quarter of an hour.
_QUARTER_SECONDS = 900

# Python can tell the offset of any zone between these.
_FIRST, _LAST = np.datetime64("0001-01-03"), np.datetime64("9999-12-29")

CALENDAR_PARTS: dict[str, Callable[[HostArray], HostArray]] = {
    "month": lambda t: (t.astype("M8[M]") - t.astype("M8[Y]")) / np.timedelta64(1, "M"),
    "day": lambda t: (t.astype("M8[D]") - t.astype("M8[M]")) / _DAY,
    "weekday": lambda t: (t.astype("M8[D]") - _A_MONDAY) / _DAY % 7,
    "time_of_day": lambda t: (t - t.astype("M8[D]")) / _DAY,
}


def encode_dates(column: Dates, encoding: DateEncoding) -> HostArray:
    """Shape (rows, width), with NaN for a missing date."""
    clock = column.instants if encoding.zone is None else _clock(column.instants, encoding.zone)
    parts = [CALENDAR_PARTS[part](clock) for part in encoding.parts]
    return np.column_stack([(column.instants - _EPOCH) / _ELAPSED_UNIT, *parts])


def _clock(instants: HostArray, zone: tzinfo) -> HostArray:
    known = np.where(np.isnat(instants), _EPOCH, instants).clip(_FIRST, _LAST)
    seconds = known.astype("M8[s]").astype(np.int64)
    quarters, codes = np.unique(seconds - seconds % _QUARTER_SECONDS, return_inverse=True)
    offsets = [datetime.fromtimestamp(quarter, zone).utcoffset() for quarter in quarters.tolist()]
    clock: HostArray = instants + np.array(offsets, "m8[s]")[codes]
    return clock
