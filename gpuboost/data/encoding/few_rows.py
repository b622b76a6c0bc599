"""The derived columns of a few rows, cell by cell, where arrays would take far longer to set up.

Only cells with one plain meaning are read here. A column that holds any other goes to `encode`.
"""

import math
import re
from collections.abc import Callable, Hashable, Sequence, Sized
from contextlib import suppress
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from gpuboost.data.encoding.categories import encode_levels
from gpuboost.data.encoding.dates import encode_dates
from gpuboost.data.encoding.matrix import encode, read_levels
from gpuboost.data.reading.columns import LARGEST_EXACT_INTEGER, dates_from
from gpuboost.data.reading.names import fill_absent_keys, match_columns
from gpuboost.data.reading.numerals import MULTIPLE
from gpuboost.data.reading.records import SCALARS, Records, read_records
from gpuboost.data.reading.table import Table
from gpuboost.data.reading.text import GAP_WORDS
from gpuboost.model.arrays import HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.schema import (
    CategoryEncoding,
    DateEncoding,
    EmptyEncoding,
    Encoding,
    NumberEncoding,
    RankEncoding,
    Schema,
)

MOST_ROWS = 16
_NUMERIC = "?efd" + np.typecodes["AllInteger"]

# Not 1.234, whose point may set off thousands.
_PLAIN_NUMBER = re.compile(r"-?(?![1-9]\d{0,2}\.\d{3}$)(0|[1-9]\d{0,14})(\.\d+)?", re.ASCII)
_PLAIN_DATE = re.compile(r"[12]\d{3}-\d\d-\d\d([T ]\d\d:[\d:.+Z-]+)?", re.ASCII)
_FIRST = np.zeros(1, np.intp)

Names: TypeAlias = tuple[Hashable, ...] | None
# From a cell to its derived values, or to None if it is unusual.
CellEncoder: TypeAlias = Callable[[Any], Sequence[float] | None]


class _Cells(NamedTuple):
    names: Names
    columns: Sequence[Sequence[Any]]
    are_rows: bool | None = None  # as `Records` has it, or None if they were no dicts


def has_few_rows(X: Any) -> bool:
    """Whether X is short, and in a container whose cells are quick to get."""
    if isinstance(X, dict) and not scipy.sparse.issparse(X):
        first = next(iter(X.values()), None)
        return type(first) in SCALARS or not isinstance(first, Sized) or len(first) <= MOST_ROWS
    is_known = type(X) is list or (type(X) is np.ndarray and X.ndim == 2)
    is_known = is_known or is_pandas_dataframe(X) or is_polars_dataframe(X)
    return is_known and 0 < len(X) <= MOST_ROWS


def as_derived(X: Any, model: Ensemble) -> HostArray | None:
    """X as float64, if it is a few rows that need no encoding. They may hold infinity."""
    is_plain = _is_plain(X, model.schema) and X.shape[1:] == (len(model.schema.encodings),)
    return X.astype(np.float64, "C") if is_plain and 0 < len(X) <= MOST_ROWS else None


def encode_few_rows(X: Any, model: Ensemble, model_name: str) -> HostArray | None:
    """What `encode` gives, as float64, or None if X must take the usual path."""
    if not has_few_rows(X) or _is_plain(X, model.schema):
        return None
    cells = _cells(X)
    return _encoder(model)(cells, model_name) if cells and cells.columns else None


def _is_plain(X: Any, schema: Schema) -> bool:
    return type(X) is np.ndarray and X.dtype.char in _NUMERIC and schema.is_plain


def _cells(X: Any) -> _Cells | None:
    if isinstance(X, np.ndarray):
        return _Cells(None, X.T.tolist()) if X.dtype.kind in "biufOU" else None
    if not isinstance(X, list | dict):
        return _frame_cells(X)
    if (records := read_records(X)) is None:
        is_table = all(type(row) is list and len(row) == len(X[0]) for row in X)
        return _Cells(None, [*zip(*X, strict=True)]) if is_table else None
    are_lists = records.are_rows or all(type(each) is list for each in records.columns)
    is_usual = are_lists and records.n_rows
    return _Cells(records.names, records.columns, records.are_rows) if is_usual else None


def _frame_cells(X: Any) -> _Cells | None:
    if is_pandas_dataframe(X):
        try:
            columns = X.to_numpy(object).T.tolist()
        except (OverflowError, ValueError, NotImplementedError):  # a year that Python does not have
            return None
        return _Cells(tuple(X.columns.tolist()), columns) if X.columns.is_unique else None
    columns = []
    for series in X.get_columns():
        if not series.dtype.is_temporal():
            columns.append(series.to_list())
            continue
        # By NumPy, since Polars panics at a year that Python does not have.
        instants, zone = series.to_numpy(), getattr(series.dtype, "time_zone", None)
        if instants.dtype.kind != "M" or int in map(
            type, cells := instants.astype("M8[us]").tolist()
        ):
            return None
        columns.append([cell and cell.replace(tzinfo=UTC) for cell in cells] if zone else cells)
    return _Cells(tuple(X.columns), columns)


@weak_cache
def _encoder(model: Ensemble) -> Callable[[_Cells, str], HostArray | None]:
    schema = model.schema
    if not all(type(each) in _CELL_ENCODERS for each in schema.encodings):
        return lambda cells, model_name: None
    encoders = [_CELL_ENCODERS[type(each)](each) for each in schema.encodings]

    def match(cells: _Cells, model_name: str) -> list[int]:
        """Each column's place, which is just past the end if it is absent."""
        (names, columns, are_rows), width = cells, len(cells.columns)
        source: Any = np.empty((0, width))
        if names is not None and are_rows is not None:
            source = Records(names, columns, len(columns[0]), are_rows)
        places = match_columns(fill_absent_keys(Table(source, names), schema), schema, model_name)
        return [width if place is None else min(place, width) for place in places]

    @lru_cache(64)
    def match_names(names: Names, width: int, are_rows: bool | None, model_name: str) -> list[int]:
        return match(_Cells(names, [[]] * width, are_rows), model_name)

    def encode_rows(cells: _Cells, model_name: str) -> HostArray | None:
        (names, columns, are_rows), n_rows = cells, len(cells.columns[0])
        if are_rows and n_rows > 1:  # whose keys may be spelled in two ways
            places = match(cells, model_name)
        else:
            places = match_names(names, len(columns), are_rows, model_name)
        columns, rows = [*columns, [None] * n_rows], [list[float]() for _ in range(n_rows)]
        for index, (place, encode_cell) in enumerate(zip(places, encoders, strict=True)):
            derived: list[Any] = [*map(encode_cell, columns[place])]
            if None in derived:
                if not all(type(cell) in SCALARS for cell in columns[place]):
                    return None  # the container may know more of their type
                name = (*names, (schema.names or places)[index])[place] if names else place
                derived = _encode_alone(columns[place], name, schema.encodings[index])
            for row, values in enumerate(derived):
                rows[row] += values
        return np.array(rows, np.float64)

    return encode_rows


def _encode_alone(cells: Sequence[Any], name: Hashable, encoding: Encoding) -> list[Any]:
    """One column, by the usual path."""
    table = Table(Records((name,), [cells], len(cells), are_rows=False), (name,))
    if isinstance(encoding, CategoryEncoding):  # a new level is common, and needs no other step
        return [*encode_levels(read_levels(table, 0), encoding, table.label(0)).tolist()]
    return [*encode(table, Schema((name,), (encoding,)), "").tolist()]


def _is_gap(cell: Any) -> bool:
    return cell is None or (type(cell) is float and cell != cell)


def _of_number(encoding: NumberEncoding) -> CellEncoder:
    notation = encoding.notation
    takes_numbers = not (
        encoding.origin or encoding.form == "times" or MULTIPLE.search(notation.unit)
    )
    is_plain = encoding.form == "numbers" and not notation.unit and notation.convention != ","
    takes_text = takes_numbers and is_plain

    def encode_cell(cell: Any) -> Sequence[float] | None:
        kind = type(cell)
        if (kind is float or kind is int or kind is bool) and abs(cell) <= LARGEST_EXACT_INTEGER:
            return (cell,) if takes_numbers else None
        if kind is str and takes_text and _PLAIN_NUMBER.fullmatch(cell):
            return (float(cell),)
        return (math.nan,) if _is_gap(cell) else None

    return encode_cell


def _of_level(encoding: CategoryEncoding | RankEncoding) -> CellEncoder:
    levels, unseen = encoding.levels, len(encoding.levels)
    gap = levels.get(None, None if GAP_WORDS & levels.keys() else unseen)

    def encode_cell(cell: Any) -> Sequence[float] | None:
        is_key = type(cell) in (str, int, bool)
        code = levels.get(str(cell)) if is_key else gap if _is_gap(cell) else None
        if code is None:
            return None
        own = [math.nan if code == unseen else code]
        if isinstance(encoding, RankEncoding):
            return own
        if encoding.n_tabled <= code < unseen:  # it came with a warm start
            return None
        tabled: list[float] = encoding.table[min(code, encoding.n_tabled)].tolist()
        return tabled + own if encoding.is_coded else tabled

    return encode_cell


def _of_date(encoding: DateEncoding) -> CellEncoder:
    def encode_cell(cell: Any) -> Sequence[float] | None:
        if type(cell) is str and _PLAIN_DATE.fullmatch(cell):
            with suppress(ValueError):
                cell = datetime.fromisoformat(cell)
        if not (isinstance(cell, date) and MINYEAR < cell.year < MAXYEAR):  # pandas has more years
            return [math.nan] * encoding.width if _is_gap(cell) else None
        if (getattr(cell, "tzinfo", None) is None) != (encoding.zone is None):
            return None
        derived: list[float] = encode_dates(dates_from([cell], _FIRST), encoding)[0].tolist()
        return derived

    return encode_cell


_CELL_ENCODERS: dict[type, Callable[[Any], CellEncoder]] = {
    NumberEncoding: _of_number,
    CategoryEncoding: _of_level,
    RankEncoding: _of_level,
    DateEncoding: _of_date,
    EmptyEncoding: lambda encoding: lambda cell: (math.nan,),
}
