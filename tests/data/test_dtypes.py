"""Every dtype of NumPy, pandas, Polars and Arrow gives the model of its plainest equivalent."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gpuboost.data.reading import table
from tests.data.helpers import (
    JUMP,
    K,
    cases,
    column,
    derived,
    fit,
    in_arrow,
    in_pandas,
    with_gaps,
)

NUMBERS = with_gaps(column(int))
HUGE = with_gaps(column(lambda k: 2**60 + k))
TEXT = with_gaps(column("level {:02}".format))
DIGITS = with_gaps(column(str))
DAYS = with_gaps(column(lambda k: date(2024, 1, 1 + k)))
INSTANTS = with_gaps(column(lambda k: datetime(2024, 1, 1, k)))
ZONED = with_gaps(column(lambda k: datetime(2024, 1, 1, k, tzinfo=UTC)))
TIMES = with_gaps(column(time))
DURATIONS = with_gaps(column(lambda k: timedelta(hours=k)))
UNITS = ["s", "ms", "us", "ns"]

ARROW = [
    *[(NUMBERS, kind) for kind in ("int8", "uint64", "float32")],
    (NUMBERS, pa.decimal128(10, 2)),
    (HUGE, pa.decimal128(38, 0)),
    *[(TEXT, kind) for kind in ("string", "large_string", "binary", pa.binary(8))],
    (TEXT, pa.dictionary(pa.int8(), pa.string())),
    ([None] * 240, pa.null()),
    *[(DAYS, kind) for kind in ("date32", "date64")],
    *[(TIMES, kind) for kind in ("time32[s]", "time64[ns]")],
    *[(INSTANTS, pa.timestamp(unit)) for unit in UNITS],
    *[(ZONED, pa.timestamp(unit, "UTC")) for unit in UNITS],
    *[(DURATIONS, pa.duration(unit)) for unit in UNITS],
]


def converted(values, convert):
    return in_pandas([None if value is None else convert(value) for value in values], object)


PANDAS = {
    **{kind: (NUMBERS, in_pandas(NUMBERS, kind)) for kind in ("f2", "g", "UInt8", "Float32")},
    **{kind: (TEXT, in_pandas(TEXT, kind)) for kind in ("string[python]", "string[pyarrow]")},
    "sparse": (NUMBERS, in_pandas(NUMBERS, "Sparse[float]")),
    "sparse text": (TEXT, in_pandas(pd.arrays.SparseArray(TEXT))),
    "categorical": (TEXT, in_pandas(pd.Categorical(TEXT))),
    "periods": (DAYS, in_pandas(pd.PeriodIndex(DAYS, freq="D"))),
    "bytes": (DIGITS, converted(DIGITS, str.encode)),
    "wide decimals": (HUGE, converted(HUGE, Decimal)),
    "numpy durations": (DURATIONS, converted(DURATIONS, lambda d: np.timedelta64(d, "m"))),
}


def assert_same_columns(X, values):
    plain = in_pandas(values, object)
    assert_array_equal(derived(X), derived(plain))
    assert_array_equal(derived(X, kept=K != 9), derived(plain, kept=K != 9))
    assert_array_equal(derived(X[:5], fitted_on=plain), derived(plain)[:5])


@cases(
    "container",
    arrow=in_arrow,
    batch=lambda array: pa.record_batch({"value": array}),
    chunks=lambda array: in_arrow(pa.chunked_array([array[:7], array[:0], array[7:]])),
    polars=lambda array: pl.from_arrow(in_arrow(array)),
    pandas=lambda array: in_arrow(array).to_pandas(types_mapper=pd.ArrowDtype),
)
@pytest.mark.parametrize(("values", "kind"), ARROW, ids=[str(kind) for _, kind in ARROW])
def test_arrows_types(container, values, kind):
    assert_same_columns(container(pa.array(values, kind)), values)


@pytest.mark.parametrize("kind", [pa.string_view(), pa.binary_view()], ids=str)
def test_arrows_views(kind):
    assert_same_columns(in_arrow(pa.array(TEXT, kind)), TEXT)


def test_each_chunk_may_have_its_own_dictionary():
    chunks = [pa.array(TEXT[first : first + 5]).dictionary_encode() for first in range(0, 240, 5)]
    assert_same_columns(in_arrow(pa.chunked_array(chunks)), TEXT)


@pytest.mark.parametrize(("values", "X"), PANDAS.values(), ids=PANDAS)
def test_pandas_types(values, X):
    assert_same_columns(X, values)


@cases(
    "X",
    **{name: X for name, (_, X) in PANDAS.items()},
    **{
        f"arrow {kind}": in_arrow(pa.array(values, kind)).to_pandas(types_mapper=pd.ArrowDtype)
        for values, kind in [*ARROW, (DIGITS, pa.dictionary(pa.int8(), pa.string()))]
    },
    declared_digits=in_pandas(DIGITS, "category"),
    blanks=in_pandas(column(lambda k: ["a", " a", "", " ", None, "NA"][k % 6])),
    numbers=pd.DataFrame({"a": K + 2**60, "b": K / 3, "c": K.astype("u8"), "d": K > 5}),
    times=pd.DataFrame({"a": INSTANTS, "b": DURATIONS, "c": K.astype("M8[ns]"), "d": TEXT}),
)
def test_the_shortcuts_for_pandas_change_nothing(monkeypatch, X):
    short = X[: table.FEW_ROWS]
    quick = derived(short), derived(short, fitted_on=X), derived(X)
    monkeypatch.setattr(table, "FEW_ROWS", 0)
    monkeypatch.setattr(table, "PANDAS_TEXT", ())
    plain = derived(short), derived(short, fitted_on=X), derived(X)
    for ours, expected in zip(quick, plain, strict=True):
        assert_array_equal(ours, expected, strict=True)


def test_a_huge_integer_keeps_its_digits_beside_a_float_in_a_list():
    X = [[2**60 + k, 0.5] for k in K.tolist()]
    assert fit(X).score(X, JUMP) > 0.99


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (in_arrow(pa.array(K * 10**15, pa.timestamp("s"))), "check their unit"),
        (in_arrow(pa.array(K + 1, pa.time64("ns"))), "nanoseconds"),
        (in_arrow(pa.array([[("a", 1)]] * 240, pa.map_(pa.string(), pa.int8()))), "Map"),
    ],
)
def test_a_type_that_cannot_be_read_is_named(X, message):
    with pytest.raises(TypeError, match=f"Column 'value' cannot be read .*{message}"):
        fit(X)


@pytest.mark.skipif(np.finfo("g").maxexp <= 1024, reason="long doubles are doubles here")
def test_a_long_double_beyond_float64_is_infinity():
    assert_array_equal(derived(K[:, None] * np.longdouble("1e400")), K[:, None] > 0)
