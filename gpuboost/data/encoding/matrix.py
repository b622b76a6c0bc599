"""From a table to its matrix of derived columns, in fit and in prediction."""

from functools import cache

import numpy as np

from gpuboost.data.encoding import agreement, categories
from gpuboost.data.encoding.categories import CrossFitted, TargetMeans
from gpuboost.data.encoding.dates import CALENDAR_PARTS, encode_dates
from gpuboost.data.encoding.free_text import (
    encode_text,
    fit_text,
    is_free_text,
    text_features,
    text_levels,
)
from gpuboost.data.encoding.infinity import bound, fit_bounds
from gpuboost.data.encoding.vectors import (
    as_vectors,
    encode_vectors,
    fit_vectors,
    spelled,
    vector_features,
    vector_levels,
)
from gpuboost.data.labels import Labels
from gpuboost.data.reading import columns
from gpuboost.data.reading.columns import Column, Dates, Levels, Numbers, Vectors
from gpuboost.data.reading.names import check_header, is_saved_index, match_columns
from gpuboost.data.reading.numerals import MULTIPLE
from gpuboost.data.reading.table import Table
from gpuboost.data.reading.text import interpret, parse
from gpuboost.data.sparse import SparseMatrix
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.schema import (
    MOST_INDICATORS,
    CategoryEncoding,
    DateEncoding,
    EmptyEncoding,
    Encoding,
    Notation,
    NumberEncoding,
    NumberForm,
    RankEncoding,
    Schema,
    TextEncoding,
    VectorEncoding,
)

# Columns are joined a block of rows at a time, which stays in the cache until it is full.
JOINED_CELLS, FEWEST_JOINED_ROWS = 2**16, 1024


def fit_schema(
    table: Table, labels: Labels, constraints: HostArray, seed: int
) -> tuple[Schema, Array]:
    """Choose each column's encoding, and apply it. `constraints` has a sign for each column."""
    if table.comm.all(_needs_no_encoding(table)):
        plain = Schema(None, (NumberEncoding(),) * table.n_columns)
        return fit_bounds(table, plain, _as_matrix(table))

    check_header(table := table.densified())
    means = TargetMeans.of(labels, seed)
    fitted = [_fit_column(table, j, means, bool(constraints[j])) for j in range(table.n_columns)]
    encodings, derived = zip(*fitted, strict=True)
    return fit_bounds(table, Schema(table.names, encodings), _side_by_side(list(derived)))


def find_cross_fitted(table: Table, schema: Schema, n_outputs: int) -> list[CrossFitted]:
    """The target means that `fit_schema` took from other rows of this table."""
    found, positions = [], match_columns(table, schema, "fit")
    for index, encoding, span in zip(positions, schema.encodings, schema.spans, strict=True):
        last = slice(span.stop - n_outputs, span.stop)
        match encoding:
            case CategoryEncoding() if index is not None and encoding.n_tabled > MOST_INDICATORS:
                column, means = read_levels(table, index), encoding.table[:, :n_outputs]
                codes = categories.level_codes(column, encoding, table.label(index))
                first, rows = (
                    slice(span.start, span.start + n_outputs),
                    codes.clip(max=len(means) - 1),
                )
                found.append(CrossFitted(rows, len(means), None, first, means))
            case TextEncoding() if index is not None:
                _, features = text_features(column := read_levels(table, index), encoding)
                means = features @ encoding.coefficients
                found.append(text_levels(column, features)._replace(columns=last, table=means))
            case VectorEncoding(centre) if index is not None:
                vectors = as_vectors(table.column(index), len(centre), table.label(index))
                features = vector_features(vectors, encoding)
                means = features @ encoding.projection[:, -n_outputs:]
                found.append(vector_levels(features)._replace(columns=last, table=means))
    return found


def read_levels(table: Table, index: int) -> Levels:
    """A column that was categories in fit."""
    column, label = table.column(index), table.label(index)
    column = columns.as_levels(column) if isinstance(column, Numbers) else column
    if not isinstance(column, Levels):
        raise ValueError(f"{label} held categories in fit, but now holds {_example(column)}.")
    return column


def encode(table: Table, schema: Schema, model_name: str) -> Array:
    """The derived columns of new rows: floats with NaN for gaps, C-contiguous unless sparse."""
    positions = match_columns(table, schema, model_name)
    if schema.is_plain and _needs_no_encoding(table):
        return bound(table, schema, _as_matrix(table))
    table = table.densified()
    derived = [
        _all_missing(table.n_rows)
        if index is None or isinstance(encoding, EmptyEncoding)
        else _encode_column(table.column(index), encoding, table.label(index))
        for index, encoding in zip(positions, schema.encodings, strict=True)
    ]
    return bound(table, schema, _side_by_side(derived))


def _fit_column(
    table: Table, index: int, means: TargetMeans, is_constrained: bool
) -> tuple[Encoding, HostArray]:
    column, label, comm = table.column(index), table.label(index), table.comm
    vectors, length = spelled(column), 0
    if isinstance(vectors, Vectors) and len(vectors.present):
        length = vectors.values.shape[1]
    if length := comm.all_reduce(length, max):
        _refuse_constraint(label, "vectors", is_constrained)
        return fit_vectors(as_vectors(column, length, label), means, label)
    levels, notation = agreement.agree_on_levels(comm, column, label), Notation()
    if levels is not None:
        column, notation = interpret(levels, label, comm)
    is_empty = not comm.any(len(column.present))
    if is_empty or (not is_constrained and is_saved_index(table, index, column)):
        return EmptyEncoding(), _all_missing(table.n_rows)
    if levels is not None and isinstance(column, Levels):
        if order := agreement.agree_on_order(comm, table.order(index), len(column.present)):
            return categories.fit_ordered(column, order, means, is_constrained)
        _refuse_constraint(label, "categories", is_constrained)
        if is_free_text(column, comm):
            return fit_text(column, means)
        return categories.fit_categories(column, means)
    own = None
    if n_present := len(column.present):
        own = _choose_encoding(column, levels is not None, notation, is_constrained)
    encoding = agreement.agree_on_encoding(comm, own, n_present, label)
    return encoding, _encode_column(column, encoding, label, notation.unit)


def _refuse_constraint(label: str, what: str, is_constrained: bool) -> None:
    if is_constrained:
        raise ValueError(
            f"{label} holds {what}, which have no order, so monotonic_cst must be 0 for it. To "
            "constrain categories, give them an ordered type."
        )


def _choose_encoding(
    column: Column, from_text: bool, notation: Notation, is_constrained: bool
) -> NumberEncoding | DateEncoding:
    if isinstance(column, Dates):
        # Calendar parts go round in circles, which a constraint rules out.
        return DateEncoding(column.zone, () if is_constrained else tuple(CALENDAR_PARTS), notation)
    assert isinstance(column, Numbers)
    return NumberEncoding(_origin(column), from_text, _form(column), notation)


def _encode_column(column: Column, encoding: Encoding, label: str, unit: str = "") -> HostArray:
    """`unit` is the one that the column's numbers were written with."""
    match encoding, column:
        case NumberEncoding(), Numbers() if column.are_times == (encoding.form == "times"):
            return _in_unit_of_fit(_encode_numbers(column, encoding.origin), unit, encoding, label)
        case NumberEncoding(form=form, notation=known, bounds=bounds), Levels():
            numbers, notation = parse(column, form, known, bounds, label)
            return _encode_column(numbers, encoding, label, notation.unit)
        case DateEncoding(notation=known), Levels():
            return _encode_column(parse(column, "dates", known, None, label)[0], encoding, label)
        case DateEncoding(), Dates() if (encoding.zone is None) == (column.zone is None):
            return encode_dates(column, encoding)
        case CategoryEncoding() | RankEncoding(), Levels():
            return categories.encode_levels(column, encoding, label)
        case CategoryEncoding() | RankEncoding() | TextEncoding(), Numbers():
            return _encode_column(columns.as_levels(column), encoding, label)
        case TextEncoding(), Levels():
            return encode_text(column, encoding)
        case VectorEncoding(centre), _:
            return encode_vectors(as_vectors(column, len(centre), label), encoding)

    # A column of nothing but gaps has whatever type its reader guessed.
    if not len(column.present):
        missing = _all_missing(columns.count_rows(column))
        if isinstance(encoding, CategoryEncoding | TextEncoding):
            gaps = Levels(np.zeros(len(missing), np.intp), [None])
            return _encode_column(gaps, encoding, label)
        return missing.repeat(encoding.width, axis=1)
    raise ValueError(
        f"{label} held {agreement.describe(encoding)} in fit, but now holds {_example(column)}. "
        "Give it the type that it had in fit."
    )


def _example(column: Column) -> str:
    if isinstance(column, Dates):
        return f"{agreement.describe(DateEncoding(column.zone, ()))}, such as {column.present[0]}"
    if isinstance(column, Vectors):
        return "vectors"
    assert isinstance(column, Numbers)
    return "times or durations" if column.are_times else f"numbers, such as {column.present[0]}"


def _all_missing(n_rows: int) -> HostArray:
    return np.full((n_rows, 1), np.nan, np.float32)


def _form(column: Numbers) -> NumberForm:
    if column.are_times:
        return "times"
    return "booleans" if column.values.dtype.kind == "b" else "numbers"


def _origin(column: Numbers) -> int:
    if not columns.has_huge_integers(column.values):
        return 0
    present = column.present
    return int(np.partition(present, len(present) // 2)[len(present) // 2])


def _encode_numbers(column: Numbers, origin: int) -> HostArray:
    values = column.values
    if origin and values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        # In halves, which are exact as floats and cannot overflow.
        high, low = (values >> 32).astype(np.float64), (values & 0xFFFFFFFF).astype(np.float64)
        values = (high - (origin >> 32)) * 2.0**32 + (low - (origin & 0xFFFFFFFF))
    elif origin:
        values = values.astype(np.float64) - origin
    if column.gaps is not None:
        values = np.where(column.gaps, np.nan, values)
    return values[:, None]


def _in_unit_of_fit(
    values: HostArray, unit: str, encoding: NumberEncoding, label: str
) -> HostArray:
    """85% is 85 or 0.85 as a plain number, and 5k is 5 or 5000."""
    fitted = encoding.notation.unit
    if unit == fitted or not MULTIPLE.search(unit + fitted) or not encoding.bounds:
        return values
    sizes, reach = abs(values[np.isfinite(values) & (values != 0)]), max(map(abs, encoding.bounds))
    if not len(sizes):
        return values
    if unit == "%" and reach < min(np.median(sizes) / 3, 10):  # fit had fractions
        return values / 100
    may_be_fractions = reach < 2 if unit else len(sizes) > 10 and sizes.max() < min(reach / 30, 10)
    if unit + fitted != "%" or may_be_fractions:
        raise ValueError(
            f"{label} was written {'without' if unit else 'with'} {unit + fitted!r} in fit, so its "
            "numbers may now be on another scale. Write them as in fit."
        )
    return values


def _needs_no_encoding(table: Table) -> bool:
    return (
        table.is_numeric_array
        and not table.categorical
        and not columns.has_huge_integers(table.source)
    )


@cache
def _float_type(*dtypes: np.dtype[np.generic]) -> type[np.floating]:
    """float32 where that loses nothing."""
    return np.float32 if all(np.can_cast(dtype, np.float32) for dtype in dtypes) else np.float64


def _as_matrix(table: Table) -> Array:
    """A numeric array, with no copy if it is already in shape."""
    if isinstance(table.source, SparseMatrix):
        return table.source
    return table.source.astype(_float_type(table.source.dtype), order="C", copy=False)


def _side_by_side(derived: list[HostArray]) -> HostArray:
    dtype = _float_type(*{block.dtype for block in derived})
    matrix = np.empty((len(derived[0]), sum(block.shape[1] for block in derived)), dtype)
    size = max(FEWEST_JOINED_ROWS, JOINED_CELLS // matrix.shape[1])
    for rows in (slice(first, first + size) for first in range(0, len(matrix), size)):
        np.concatenate([block[rows] for block in derived], axis=1, out=matrix[rows])
    return matrix
