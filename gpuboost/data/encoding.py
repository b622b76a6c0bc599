"""From a table to its matrix of derived columns, in fit and in prediction."""

from functools import cache

import numpy as np

from gpuboost.arrays import Array, HostArray
from gpuboost.data.agreement import agree_on_encoding, agree_on_levels, describe
from gpuboost.data.categories import (
    MOST_INDICATORS,
    CrossFitted,
    TargetMeans,
    encode_categories,
    fit_categories,
    level_codes,
)
from gpuboost.data.columns import (
    LARGEST_EXACT_INTEGER,
    Column,
    Dates,
    Levels,
    Numbers,
    as_levels,
    count_rows,
)
from gpuboost.data.dates import CALENDAR_PARTS, encode_dates
from gpuboost.data.names import check_header, is_saved_index, match_columns
from gpuboost.data.table import Table, as_array
from gpuboost.data.target import Target
from gpuboost.data.text import (
    has_gap_words,
    interpret,
    is_all_gaps,
    parse_dates,
    parse_numbers,
    parse_times,
)
from gpuboost.model.schema import (
    CategoryEncoding,
    DateEncoding,
    EmptyEncoding,
    Encoding,
    NumberEncoding,
    NumberForm,
    Schema,
)

# An array on the host is searched for infinity in blocks of so many cells, which threads share.
CHECKED_CELLS = 2**22


def fit_schema(
    table: Table, target: Target, constraints: HostArray, seed: int
) -> tuple[Schema, Array]:
    """Choose each column's encoding, and apply it. `constraints` has a sign for each column."""
    if table.team.all(_needs_no_encoding(table)):
        return Schema(None, (NumberEncoding(),) * table.n_columns), _as_matrix(table)

    check_header(table)
    means = TargetMeans.of(target, seed)
    fitted = [
        _fit_column(table, index, means, bool(constraints[index]))
        for index in range(table.n_columns)
    ]
    encodings, derived = zip(*fitted, strict=True)
    return Schema(table.names, encodings), _side_by_side(list(derived))


def find_cross_fitted(table: Table, schema: Schema, n_outputs: int) -> list[CrossFitted]:
    """The target means that `fit_schema` took from other rows of this table."""
    found, first = [], 0
    for index, encoding in zip(match_columns(table, schema, "fit"), schema.encodings, strict=True):
        if isinstance(encoding, CategoryEncoding) and len(encoding.levels) > MOST_INDICATORS:
            assert index is not None
            column, label = table.column(index), table.label(index)
            column = as_levels(column) if isinstance(column, Numbers) else column
            assert isinstance(column, Levels)
            columns, codes = slice(first, first + n_outputs), level_codes(column, encoding, label)
            found.append(CrossFitted(columns, codes, len(encoding.table), label))
        first += encoding.width
    return found


def encode(table: Table, schema: Schema, model_name: str) -> Array:
    """The derived columns of new rows: C-contiguous, float32 or float64, with NaN for gaps."""
    positions = match_columns(table, schema, model_name)
    if schema.is_plain and _needs_no_encoding(table):
        return _as_matrix(table)
    return _side_by_side(
        [
            _all_missing(table.n_rows)
            if index is None or isinstance(encoding, EmptyEncoding)
            else _encode_column(table.column(index), encoding, table.label(index))
            for index, encoding in zip(positions, schema.encodings, strict=True)
        ]
    )


def _fit_column(
    table: Table, index: int, means: TargetMeans, is_constrained: bool
) -> tuple[Encoding, HostArray]:
    column, label, team = table.column(index), table.label(index), table.team
    levels = agree_on_levels(team, column, label)
    if levels is not None:
        column = interpret(levels, label, team)
    is_empty = not team.any(len(column.present))
    if is_empty or (not is_constrained and is_saved_index(table, index, column)):
        return EmptyEncoding(), _all_missing(table.n_rows)
    if levels is not None and isinstance(column, Levels):
        if is_constrained:
            raise ValueError(
                f"{label} holds categories, which have no order, so monotonic_cst must be 0 for "
                "it. To constrain it, convert it to numbers."
            )
        return fit_categories(column, means)
    n_present = len(column.present)
    own = _choose_encoding(column, levels is not None, is_constrained) if n_present else None
    encoding = agree_on_encoding(team, own, n_present, label)
    return encoding, _encode_column(column, encoding, label)


def _choose_encoding(
    column: Column, from_text: bool, is_constrained: bool
) -> NumberEncoding | DateEncoding:
    if isinstance(column, Dates):
        # Calendar parts go round in circles, which a constraint rules out.
        return DateEncoding(column.zone, () if is_constrained else tuple(CALENDAR_PARTS))
    assert isinstance(column, Numbers)
    return NumberEncoding(_origin(column), from_text, _form(column))


def _encode_column(column: Column, encoding: Encoding, label: str) -> HostArray:
    match encoding, column:
        case NumberEncoding(), Numbers() if column.are_times == (encoding.form == "times"):
            return _encode_numbers(column, encoding.origin, label)
        case NumberEncoding(form="times"), Levels():
            # Otherwise they may have been durations, among which 05:30 has two meanings.
            if encoding.from_text or not column.has_text or is_all_gaps(column):
                return _encode_column(parse_times(column, label), encoding, label)
        case NumberEncoding(), Levels() if (
            # One "NA" is enough for a reader to leave a whole column of numbers as text.
            encoding.from_text or not column.has_text or has_gap_words(column)
        ):
            numbers = parse_numbers(column, label, or_booleans=encoding.form == "booleans")
            return _encode_numbers(numbers, encoding.origin, label)
        case DateEncoding(), Levels():
            return _encode_column(parse_dates(column, label), encoding, label)
        case DateEncoding(), Dates() if (encoding.zone is None) == (column.zone is None):
            return encode_dates(column, encoding)
        case CategoryEncoding(), Levels():
            return encode_categories(column, encoding, label)
        case CategoryEncoding(), Numbers():
            return encode_categories(as_levels(column), encoding, label)

    # A column of nothing but gaps has whatever type its reader guessed.
    if not len(column.present):
        missing = _all_missing(count_rows(column))
        if isinstance(encoding, CategoryEncoding):
            return encode_categories(
                Levels(np.zeros(len(missing), np.intp), [None]), encoding, label
            )
        return missing.repeat(encoding.width, axis=1)
    raise ValueError(
        f"{label} held {describe(encoding)} in fit, but now holds {_example(column)}. Give it the "
        "type that it had in fit."
    )


def _example(column: Column) -> str:
    match column:
        case Numbers(are_times=True):
            return "times or durations"
        case Numbers():
            return f"numbers, such as {column.present[0]}"
        case Dates():
            return f"{describe(DateEncoding(column.zone, ()))}, such as {column.present[0]}"
        case Levels():
            texts = [level for level in column.levels if isinstance(level, str)]
            return f"text, such as {max(texts, key=lambda text: not text[-1].isdigit())!r}"


def _all_missing(n_rows: int) -> HostArray:
    return np.full((n_rows, 1), np.nan, np.float32)


def _has_huge_integers(values: Array) -> bool:
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8 or not values.size:
        return False
    return max(int(values.max()), -int(values.min())) > LARGEST_EXACT_INTEGER


def _form(column: Numbers) -> NumberForm:
    if column.are_times:
        return "times"
    return "booleans" if column.values.dtype.kind == "b" else "numbers"


def _origin(column: Numbers) -> int:
    if not _has_huge_integers(column.values):
        return 0
    present = column.present
    return int(np.partition(present, len(present) // 2)[len(present) // 2])


def _encode_numbers(column: Numbers, origin: int, label: str) -> HostArray:
    values = column.values
    if values.dtype.kind == "f":
        _refuse_infinity(values, label)
    if origin and values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        # In halves, which are exact as floats and cannot overflow.
        high, low = (values >> 32).astype(np.float64), (values & 0xFFFFFFFF).astype(np.float64)
        values = (high - (origin >> 32)) * 2.0**32 + (low - (origin & 0xFFFFFFFF))
    elif origin:
        values = values.astype(np.float64) - origin
    if column.gaps is not None:
        values = np.where(column.gaps, np.nan, values)
    return values[:, None]


def _refuse_infinity(values: HostArray, label: str) -> None:
    if count := np.count_nonzero(np.isinf(values)):
        raise ValueError(
            f"{label} holds infinity in {count} of its rows. Replace it with a finite number, or "
            "with NaN for a missing value."
        )


def _needs_no_encoding(table: Table) -> bool:
    return table.is_numeric_array and not table.categorical and not _has_huge_integers(table.source)


@cache
def _float_type(*dtypes: np.dtype[np.generic]) -> type[np.floating]:
    """float32 where that loses nothing."""
    return np.float32 if all(np.can_cast(dtype, np.float32) for dtype in dtypes) else np.float64


def _as_matrix(table: Table) -> Array:
    """A numeric array, with no copy if it is already in shape."""
    matrix = table.source.astype(_float_type(table.source.dtype), order="C", copy=False)
    backend = table.backend
    if backend and backend.fused and table.xp is not np:
        matrix, has_infinity = backend.fused.vet(matrix)
    else:
        n_rows = max(1, CHECKED_CELLS // matrix.shape[1])
        blocks = [matrix[first : first + n_rows] for first in range(0, len(matrix), n_rows)]
        apply = backend.map_on_host if backend else map
        has_infinity = any(apply(lambda block: np.isinf(block).any(), blocks))
    if has_infinity:
        index = int(table.xp.isinf(matrix).any(axis=0).argmax())
        _refuse_infinity(as_array(matrix[:, index]), table.label(index))
    return matrix


def _side_by_side(derived: list[HostArray]) -> HostArray:
    dtype = _float_type(*{block.dtype for block in derived})
    matrix = np.empty((len(derived[0]), sum(block.shape[1] for block in derived)), dtype)
    return np.concatenate(derived, axis=1, out=matrix)
