"""One view of arrays, sparse matrices, frames and dicts. The caller's data is never written to."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property
from typing import Any, Self

import narwhals as nw
import numpy as np
import scipy.sparse
from narwhals.dependencies import get_pyarrow

from gpuboost.backend import Backend
from gpuboost.backend.communicator import LOCAL, Communicator
from gpuboost.data.reading import columns
from gpuboost.data.reading.columns import Column, Numbers, factorise, read_column
from gpuboost.data.reading.records import Records, read_records
from gpuboost.data.sparse import SparseMatrix, as_sparse, densified, is_wide
from gpuboost.model.arrays import Array, HostArray, Namespace

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 2**20

# DLPack's codes for CUDA memory and CUDA managed memory.
CUDA_MEMORY = (2, 13)

CATEGORICAL = (nw.Categorical, nw.Enum)
PANDAS_TEXT = ("str", "string", "string[pyarrow]", "large_string[pyarrow]")

# Up to this many rows, taking a column out of a pandas frame costs more than reading its values.
FEW_ROWS = 32


@dataclass(frozen=True)
class Table:
    source: Any  # a Narwhals frame, `Records`, a two-dimensional array, or a `SparseMatrix`
    names: tuple[Hashable, ...] | None
    xp: Namespace = np  # the array's own
    categorical: frozenset[int] = frozenset()  # columns to read as if they had a categorical type
    positions: HostArray | None = None  # of the rows in the table as given, if some were dropped
    comm: Communicator = LOCAL  # the workers that hold its other rows
    backend: Backend | None = None  # that which read an array

    @property
    def n_rows(self) -> int:
        return int(self.source.shape[0])

    @property
    def n_columns(self) -> int:
        return int(self.source.shape[1])

    @property
    def is_numeric_array(self) -> bool:
        if isinstance(self.source, nw.DataFrame | Records):
            return False
        return self.source.dtype.kind in "biuf" and self.source.dtype.itemsize <= 8

    @property
    def native(self) -> Any:
        """As a user would pass it."""
        if isinstance(self.source, SparseMatrix):
            return self.source.plain
        if isinstance(self.source, Records):
            return self.source.as_given()
        return nw.to_native(self.source, pass_through=True)

    def label(self, index: int) -> str:
        """How a message refers to a column."""
        return f"Column {index if self.names is None else self.names[index]!r}"

    def take(self, rows: HostArray) -> Self:
        positions = rows if self.positions is None else self.positions[rows]
        return replace(self, source=self.source[self.xp.asarray(rows)], positions=positions)

    def densified(self) -> Self:
        return replace(self, source=densified(self.source))

    def column(self, index: int) -> Column:
        declared = index in self.categorical
        try:
            if isinstance(self.source, Records):
                if (series := self._series(index)) is not None:
                    return _read_series(series, declared)
                cells = as_array(self.source.cells(index))
                if cells.dtype == object and dict in map(type, cells):
                    raise TypeError("it holds a dict, whose keys should be keys of the row")
                return read_column(cells, declared=declared)
            if self._short_columns:
                values, is_categorical = self._short_columns[index]
                return read_column(values, declared=declared or is_categorical)
            if self.names is not None:
                if self._is_pandas_number(index):  # Narwhals would take most of the time
                    values = self.source.to_native().iloc[:, index].to_numpy()
                    return read_column(values, declared=declared)
                return _read_series(self.source.get_column(self.names[index]), declared)
            return read_column(as_array(self.source[:, index]), declared=declared)
        except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
            raise TypeError(
                f"{self.label(index)} cannot be read ({error}). Each value of the X argument must "
                "be a string, a number, a date or a list of numbers."
            ) from error

    def order(self, index: int) -> Sequence[Any]:
        """All levels of an ordered type, from the lowest. Empty for any other column."""
        if (series := self._series(index)) is None:
            return []
        native, levels = series.to_native(), []
        is_arrow = series.implementation.is_pyarrow()
        arrow_type = native.type if is_arrow else getattr(native.dtype, "pyarrow_dtype", None)
        if isinstance(series.dtype, nw.Enum):  # as Narwhals calls pandas' ordered type too
            levels = [*series.dtype.categories]
        elif getattr(arrow_type, "ordered", False):
            levels = get_pyarrow().table({"": native})[0].combine_chunks().dictionary.to_pylist()
        return [*map(columns.decoded, levels)]

    def _series(self, index: int) -> Any:
        """The column as a Narwhals series, if it came as a series or in a frame."""
        if not isinstance(self.source, Records):
            return None if self.names is None else self.source.get_column(self.names[index])
        if isinstance(column := self.source.columns[index], Sequence | np.ndarray):
            return None
        series = nw.from_native(column, series_only=True, pass_through=True)
        return series if isinstance(series, nw.Series) else None

    def _is_pandas_number(self, index: int) -> bool:
        dtype = self._pandas_dtypes and self._pandas_dtypes[index]
        return isinstance(dtype, np.dtype) and dtype.kind in "biuf"

    @cached_property
    def _pandas_dtypes(self) -> list[Any]:
        return [*self.source.to_native().dtypes] if self.source.implementation.is_pandas() else []

    @cached_property
    def _short_columns(self) -> list[tuple[HostArray, bool]]:
        is_short = self.names is not None and self.n_rows <= FEW_ROWS
        is_pandas = is_short and self.source.implementation.is_pandas()
        return _all_columns(self.source.to_native()) if is_pandas else []


def read_table(X: Any, backend: Backend, comm: Communicator = LOCAL) -> Table:
    """An array on a GPU moves to the backend's device. Any other table is read on the host.

    A wide sparse matrix stays sparse, except on a cluster.
    """
    frame = X if isinstance(X, np.ndarray) else nw.from_native(_plain_arrow(X), pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(
            "X is a lazy frame. Collect or compute it first, or if it is Dask's, use gpuboost.dask."
        )
    if isinstance(frame, nw.DataFrame):
        table = Table(frame, tuple(frame.columns), comm=comm)
    elif (records := read_records(X)) is not None:
        table = Table(records, records.names, comm=comm)
    elif is_on_gpu(X):
        table = Table(_checked(backend.adopt(X)), None, backend.xp, comm=comm, backend=backend)
    elif comm.is_local and _stays_sparse(X):
        dtype = np.float32 if np.can_cast(X.dtype, np.float32) else np.float64
        table = Table(as_sparse(X, dtype), None, backend=backend)
    else:
        table = Table(_checked(_as_rows(densified(X))), None, comm=comm, backend=backend)

    shape = comm.sum(table.n_rows), table.n_columns
    for size, what in zip(shape, ("sample", "feature"), strict=True):
        if not size:
            raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    limits = (table.n_rows, "rows", MAX_ROWS), (table.n_columns, "columns", MAX_COLUMNS)
    for size, what, limit in limits:
        if size > limit:
            raise ValueError(f"X has {size:,} {what}, and the limit is {limit:,}.")
    return table


def is_on_gpu(X: Any) -> bool:
    # An Arrow array that is asked for its device raises if it holds text or gaps.
    if isinstance(X, np.ndarray) or hasattr(X, "__arrow_c_array__"):
        return False
    return hasattr(X, "__dlpack_device__") and X.__dlpack_device__()[0] in CUDA_MEMORY


def as_array(values: Any) -> HostArray:
    """`np.asarray` from any device, without ignoring masks or turning numbers into text."""
    if type(values) is np.ndarray:
        return values
    if isinstance(values, SparseMatrix):
        return np.asarray(densified(values))
    if is_on_gpu(values) or (hasattr(values, "__dlpack__") and not hasattr(values, "__array__")):
        return np.from_dlpack(values, device="cpu")
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        values = _series_values(series)
    array = np.asarray(values)
    if isinstance(values, Sequence) and array.dtype.kind in "SU":
        return np.array(values, dtype=object)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        gap = np.array(None, array.dtype if array.dtype.kind in "fmM" else object)
        return np.where(values.mask, gap, array)
    return array


def _plain_arrow(X: Any) -> Any:
    """Narwhals does not know a record batch, and Arrow cannot take rows from a column of views."""
    pa = get_pyarrow()
    if pa is None or not isinstance(X, pa.Table | pa.RecordBatch):
        return X
    table = pa.Table.from_batches([X]) if isinstance(X, pa.RecordBatch) else X
    plain = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
    for index, kind in enumerate(map(str, table.schema.types)):
        if kind in plain:
            table = table.set_column(index, table.field(index).name, table[index].cast(plain[kind]))
    return table


def _as_rows(X: Any) -> HostArray:
    try:
        array = as_array(X)
    except ValueError as error:
        raise ValueError(f"X must have as many values in each row ({error})") from error
    has_fields = array.dtype.kind == "V"
    if has_fields or not array.ndim:
        found = "a structured array" if has_fields else f"of type {type(X).__name__}"
        raise ValueError(f"X is {found}, and not a table. Make a data frame of the data first.")
    # Beside a float in a list, a huge integer has been rounded.
    is_converted = isinstance(X, Sequence) and array.dtype.kind == "f"
    if is_converted and (abs(array) >= np.float64(columns.LARGEST_EXACT_INTEGER)).any():
        return np.array(X, dtype=object)
    return array


def _stays_sparse(X: Any) -> bool:
    if not (scipy.sparse.issparse(X) and X.ndim == 2 and X.dtype.kind != "c" and is_wide(X.shape)):
        return False
    return not columns.has_huge_integers(X.tocsr().data)  # which floats would not keep apart


def _checked(array: Array) -> Array:
    if array.ndim != 2:
        raise ValueError(
            f"X must have rows and columns, but its shape is {array.shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: X holds complex numbers.")
    return array


def _read_series(series: nw.Series[Any], declared: bool) -> Column:
    dtype = series.dtype
    if dtype in (nw.List, nw.Array):
        return columns.vectors_from(series.to_list())
    if dtype.is_nested():
        raise TypeError(f"its type is {dtype}")
    if isinstance(series.name, str) and series.name.startswith(("*", "^")):
        series = series.alias("column")  # Polars would take the name for a pattern
    native = series.to_native().dtype if series.implementation.is_pandas() else None
    # pandas finds the levels without making a string for each row. Where it holds Python's strings
    # already, that gains nothing, and it would end them at a NUL.
    is_text = native is not None and _is_pandas_text(native)
    if is_text and getattr(native, "storage", "") != "python":
        codes, levels = series.to_native().factorize(use_na_sentinel=False)
        column = factorise(levels.to_numpy(object), declared=declared or dtype in CATEGORICAL)
        return replace(column, codes=column.codes[codes])
    values = _series_values(series)
    if dtype in (nw.Int64, nw.UInt64) and values.dtype.kind not in "iu":  # floats lose digits
        numbers = Numbers(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
        return columns.as_levels(numbers) if declared else numbers
    zone = _zone(series) if isinstance(dtype, nw.Datetime) and dtype.time_zone else None
    return read_column(as_array(values), zone=zone, declared=declared or dtype in CATEGORICAL)


def _zone(series: nw.Series[Any]) -> tzinfo | None:
    """pandas has the zone itself, and not every one can be found again by its name."""
    zone: tzinfo | None = getattr(getattr(series.to_native(), "dtype", None), "tz", None)
    # From a time of our own, since the column's may lie beyond Python's last year.
    return zone or series.head(1).is_null().cast(nw.Int64).cast(series.dtype).item().tzinfo


def _is_pandas_text(dtype: Any) -> bool:
    return (dtype.categories.dtype if hasattr(dtype, "categories") else dtype).name in PANDAS_TEXT


def _all_columns(frame: Any) -> list[tuple[HostArray, bool]]:
    """A pandas frame's values in one go, and which are categorical. Empty for unusual types."""
    dtypes, found = frame.dtypes.tolist(), []
    if not all(isinstance(dtype, np.dtype) or _is_pandas_text(dtype) for dtype in dtypes):
        return []
    for cells, dtype in zip(frame.to_numpy(object).T, dtypes, strict=True):
        values = [cell.to_numpy() for cell in cells] if dtype.kind in "mM" else cells
        own_type = dtype if isinstance(dtype, np.dtype) else object
        found.append((np.asarray(values, own_type), hasattr(dtype, "categories")))
    return found


def _series_values(series: nw.Series[Any]) -> HostArray:
    dtype = series.dtype
    if dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type
        return np.array(series.to_list())
    if dtype not in CATEGORICAL or not series.null_count():
        return series.to_numpy()
    # Left to convert the gaps, Arrow fills them with a level, and pandas rounds large integers.
    present = series.drop_nulls().to_numpy()
    values: HostArray = np.ma.array(np.zeros(len(series), present.dtype), mask=True)
    values[~series.is_null().to_numpy()] = present
    return values
