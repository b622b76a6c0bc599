"""The forms in which a column is read, whatever container it came from."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from narwhals.dependencies import get_pandas

from gpuboost.model.arrays import Array, HostArray

NUMBER_TYPES = (Real, Decimal, np.bool_)
TIME_TYPES = (time, timedelta, np.timedelta64)

# Beyond this, float64 no longer tells neighbouring integers apart.
LARGEST_EXACT_INTEGER = 2**53


@dataclass(frozen=True)
class Numbers:
    values: HostArray  # any real dtype, with NaN where missing...
    gaps: HostArray | None = None  # ...or with this mask, since integers have no NaN
    are_times: bool = False  # durations or times of day, in seconds

    @property
    def present(self) -> HostArray:
        is_missing = self.values != self.values if self.gaps is None else self.gaps
        present: HostArray = self.values[~is_missing]
        return present


@dataclass(frozen=True)
class Dates:
    instants: HostArray  # datetime64[us], in UTC if there is a zone; NaT where missing
    zone: tzinfo | None

    @property
    def present(self) -> HostArray:
        present: HostArray = self.instants[~np.isnat(self.instants)]
        return present


@dataclass(frozen=True)
class Levels:
    """Text or categories. Row i holds `levels[codes[i]]`, which is None where missing."""

    codes: HostArray
    levels: Sequence[Any]
    declared: bool = False  # the user gave the column a categorical type

    @property
    def present(self) -> list[Any]:
        return [level for level in self.levels if level is not None]

    @property
    def has_text(self) -> bool:
        return any(isinstance(level, str) for level in self.levels)

    @cached_property
    def texts(self) -> list[Any]:
        """Each level as text without padding, or None."""
        return [None if level is None else str(level).strip() for level in self.levels]

    def count(self, texts: Container[str]) -> int:
        """The rows that hold one of these."""
        return int(np.fromiter(map(texts.__contains__, self.texts), bool)[self.codes].sum())


@dataclass(frozen=True)
class Vectors:
    values: HostArray  # (rows, length), with NaN throughout a row that is missing

    @property
    def present(self) -> HostArray:
        present: HostArray = self.values[~np.isnan(self.values[:, 0])]
        return present


Column: TypeAlias = Numbers | Dates | Levels | Vectors


def count_rows(column: Column) -> int:
    match column:
        case Numbers(rows) | Dates(rows) | Levels(rows) | Vectors(rows):
            return len(rows)


def is_missing(value: object) -> bool:
    """Whether this is None, NaN, NaT, pandas' NA, or blank text."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or value is getattr(get_pandas(), "NA", None) or bool(value != value)


def factorise(values: HostArray, *, declared: bool = False) -> Levels:
    items = values.tolist()
    code_of = {level: code for code, level in enumerate(dict.fromkeys(items))}
    codes = np.fromiter(map(code_of.__getitem__, items), np.intp, len(items))
    return Levels(codes, [None if is_missing(level) else level for level in code_of], declared)


def as_levels(column: Numbers) -> Levels:
    gaps = column.gaps
    values = column.values if gaps is None else np.where(gaps, np.array(None), column.values)
    return factorise(values, declared=True)


def read_column(values: HostArray, *, zone: tzinfo | None = None, declared: bool = False) -> Column:
    """Classify by dtype, or for Python objects by what they are. Raises TypeError.

    A categorical type makes categories of numbers, but dates and times keep their order.
    """
    kind = values.dtype.kind
    if kind == "M":
        return Dates(_microseconds(values), zone)
    if kind == "m":
        return Numbers(values / np.timedelta64(1, "s"), are_times=True)
    if kind in "biuf" and not declared:
        if values.itemsize <= 8:
            return Numbers(values)
        with np.errstate(over="ignore"):
            return Numbers(values.astype(np.float64))

    try:
        column = factorise(values, declared=declared)
    except TypeError:  # a list or an array cannot be hashed
        return vectors_from(values.tolist())
    types = set(map(type, column.present))
    if types <= {str}:
        return column
    if all(issubclass(found, TIME_TYPES) for found in types):  # first: NumPy's count as numbers
        return times_from([seconds(level) for level in column.levels], column.codes)
    if not declared and all(issubclass(found, NUMBER_TYPES) for found in types):
        return numbers_from(column.levels, column.codes)
    if all(issubclass(found, date | np.datetime64) for found in types):
        return dates_from(column.levels, column.codes)
    if types == {getattr(get_pandas(), "Period", None)}:
        return dates_from([level and level.start_time for level in column.levels], column.codes)
    if any(issubclass(found, complex | np.complexfloating) for found in types):
        raise TypeError("complex numbers have no order")
    if any(issubclass(found, bytes) for found in types):
        return replace(column, levels=[decoded(level) for level in column.levels])
    return column


def vectors_from(cells: list[Any]) -> Vectors:
    is_known = [
        len(own) > 0 if isinstance(own, list | np.ndarray) else not is_missing(own) for own in cells
    ]
    present = [*compress(cells, is_known)]
    are_alike = len({np.shape(own) for own in present}) == 1
    known = np.array(present) if are_alike else np.empty(0 if present else (0, 1))
    is_numeric = known.ndim == 2 and known.dtype.kind in "biuf"
    if not (is_numeric and (np.isfinite(known).all(axis=1) | np.isnan(known).all(axis=1)).all()):
        raise TypeError("a cell that is a list must hold finite numbers, as many in each row")
    values = np.full((len(cells), known.shape[1]), np.nan)
    values[is_known] = known
    return Vectors(values)


def numbers_from(levels: Sequence[Any], codes: HostArray) -> Numbers:
    whole = np.array([False if level is None else _exact(level) for level in levels])
    if whole.dtype.kind in "biu":
        return Numbers(whole[codes], np.array([level is None for level in levels])[codes])
    return Numbers(np.array(levels, np.float64)[codes])


def times_from(levels: Sequence[float | None], codes: HostArray) -> Numbers:
    return Numbers(np.array(levels, np.float64)[codes], are_times=True)


def dates_from(levels: Sequence[Any], codes: HostArray) -> Dates:
    zones = [getattr(level, "tzinfo", None) for level in levels if level is not None]
    if any(zones) and not all(zones):
        raise TypeError("times of which some have a time zone, and some have none")
    if not any(zones):
        return Dates(np.array(levels, "datetime64[us]")[codes], None)
    # In NumPy, since an open end such as 9999-12-31 can lie beyond Python's last year in UTC.
    clocks = np.array([level and level.replace(tzinfo=None) for level in levels], "datetime64[us]")
    offsets = np.array([level and level.utcoffset() for level in levels], "timedelta64[us]")
    zone = zones[0] if zones.count(zones[0]) == len(zones) else UTC
    return Dates((clocks - offsets)[codes], zone)


def seconds(value: time | timedelta | np.timedelta64 | None) -> float | None:
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, time):
        value = datetime.combine(date.min, value, tzinfo=None) - datetime.min
    return None if value is None else value.total_seconds()


def _microseconds(instants: HostArray) -> HostArray:
    converted = instants.astype("datetime64[us]")
    is_coarser = instants.dtype != converted.dtype and np.can_cast(instants.dtype, converted.dtype)
    if is_coarser and converted.astype(instants.dtype).tobytes() != instants.tobytes():
        raise OverflowError("it holds dates beyond the year 290,000, so check their unit")
    return converted


def _exact(number: Any) -> Any:
    """Databases hand over their widest integers as decimals."""
    is_whole = isinstance(number, Decimal) and number.is_finite() and number == int(number)
    return int(number) if is_whole else number


def decoded(level: Any) -> Any:
    text = level.decode(errors="backslashreplace") if isinstance(level, bytes) else level
    return None if is_missing(text) else text


def has_huge_integers(values: Array) -> bool:
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8 or not values.size:
        return False
    return max(int(values.max()), -int(values.min())) > LARGEST_EXACT_INTEGER
