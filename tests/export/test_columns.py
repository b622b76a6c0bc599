"""Each kind of input gives the derived columns that `predict` has, bit for bit."""

import warnings
from datetime import timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import pytz
from numpy.testing import assert_allclose, assert_array_equal

import gpuboost as gb
from gpuboost.data.encoding.categories import encode_levels
from gpuboost.data.encoding.dates import CALENDAR_PARTS, encode_dates
from gpuboost.data.reading.columns import Dates, factorise
from gpuboost.export import onnx_feed
from gpuboost.export.encodings import input_of
from gpuboost.export.graph import Graph
from gpuboost.model.schema import CategoryEncoding, DateEncoding, NumberEncoding
from tests.export.helpers import QUICK, assert_agrees, column, exported, run, session_of


def derived(encoding, values):
    graph, own = Graph(["x"]), input_of(encoding, "x")
    columns = own.derive(graph, graph.input("x", own.dtype, 1))
    graph.output("derived", columns, np.float64, encoding.width)
    return run(session_of(graph.serialised("test")), {"x": column(values, own.dtype)})["derived"]


def encoding_of(values):
    y = np.random.default_rng(0).standard_normal(len(values))
    model = gb.HistogramTreeRegressor().fit(pd.DataFrame({"x": values}), y)
    return model.get_model().schema.encodings[0]


def in_python(encoding, strings):
    with warnings.catch_warnings(action="ignore"):
        return encode_levels(factorise(np.array(strings, object)), encoding, "x")


@pytest.mark.parametrize(
    "zone",
    [
        None,
        timezone(timedelta(hours=-3, minutes=-30)),
        ZoneInfo("America/New_York"),
        ZoneInfo("Australia/Lord_Howe"),  # whose clocks move by half an hour
        ZoneInfo("Africa/Casablanca"),  # which follows the moon
        pytz.timezone("Europe/Paris"),
    ],
    ids=str,
)
def test_dates_have_the_parts_of_their_zone(zone):
    rng = np.random.default_rng(0)
    spans = [("0001", "9999"), ("1830", "2110")]
    far = [rng.integers(*np.array(span, "M8[us]").astype(np.int64), 3000) for span in spans]
    steps = np.arange("2024-03-01", "2024-04-20", 15, "M8[m]").astype("M8[us]").astype(np.int64)
    special = ["NaT", "1970", "1900-03-01", "2000-02-29", "2100-03-01", "9999-12-31"]
    instants = np.concatenate([*far, steps, steps - 1, np.array(special, "M8[us]").view(np.int64)])
    encoding = DateEncoding(zone, tuple(CALENDAR_PARTS))
    expected = encode_dates(Dates(instants.view("M8[us]"), zone), encoding)
    assert_array_equal(derived(encoding, instants), expected)


@pytest.mark.parametrize(
    ("origin", "dtype"), [(2**60 + 5, "int64"), (-(2**62), "int64"), (2**63 + 9, "uint64")]
)
def test_huge_integers_keep_their_last_digit(origin, dtype):
    encoding, limits = NumberEncoding(origin, bounds=(-99, 99)), np.iinfo(dtype)
    values = [origin - 10, origin, origin + 1, 0, limits.min + 1, limits.max - 1]
    gap = limits.min or limits.max
    expected = [*(float(value - origin) for value in values), np.nan]
    assert_array_equal(derived(encoding, [*values, gap])[:, 0], expected)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_hashes_keep_their_type(dtype):
    limits = np.iinfo(dtype)
    hashes = np.random.default_rng(1).integers(limits.min, limits.max, 200, dtype)
    X = pd.DataFrame({"hash": pd.array(hashes)})
    X.loc[::9] = None
    model = gb.SnapBoostRegressor(**QUICK).fit(X, hashes / 2.0**62)
    assert assert_agrees(model, X).get_inputs()[0].type == f"tensor({dtype})"
    with pytest.raises(ValueError, match=f"'hash' held huge integers.*{dtype}.*cannot take inf"):
        onnx_feed(model, pd.DataFrame({"hash": [np.inf]}))


@pytest.mark.parametrize(
    "values",
    [
        ["yes", "no"] * 9,
        ["a", "b", " New York ", "é", None] * 9,
        ["a", "b", "NA"] * 9,
        ["a", "b", "None"] * 9,
        ["true", "false"] * 9,
        [*"abcdefghijklmnop", None] * 9,
        pd.Categorical([*"abc"] * 9, [*"cbad"], ordered=True),
        pd.Categorical([*"abcdefghijklmnop"] * 9, ordered=True),
    ],
)
def test_strings_find_their_levels(values):
    encoding = encoding_of(values)
    strings = [*filter(None, encoding.levels), "", "  ", " a ", "New York  ", "new", "NA", "True"]
    for own in strings, [""], [" ", ""], ["a"], ["new"]:
        assert_array_equal(derived(encoding, own), in_python(encoding, own))


def test_integer_codes_may_be_written_as_floats():
    encoding = encoding_of(pd.Categorical([-1, 7, 12] * 9))
    assert_array_equal(derived(encoding, ["7.0", "-1.0"]), derived(encoding, ["7", "-1"]))
    assert np.isnan(derived(encoding, ["7", "8"])[:, -1]).tolist() == [False, True]


@pytest.mark.parametrize("is_coded", [True, False], ids=["today", "format 1"])
def test_an_unseen_level_has_its_amount(is_coded):
    fitted = encoding_of([f"{number:05}" for number in range(20)] * 3)
    encoding = CategoryEncoding(fitted.levels, fitted.table, True, is_coded)
    rng = np.random.default_rng(0)
    noise = ["".join(rng.choice([*"0012345789..,,- é~"], n)) for n in rng.integers(1, 9, 4000)]
    strings = [
        *("00450", "00003", "21C", "~450", "8/10", "20-29", "RM 4.50", "Store 12", "-3.25x", ""),
        *("1,234", "1,234.5", "1.234,5", "1.234.567", "12,34,567", "1.2.3", "9" * 20, "9" * 15),
    ]
    expected = in_python(encoding, strings + noise)
    assert expected[0, fitted.table.shape[1] - 1] == 450
    assert_array_equal(derived(encoding, strings + noise), expected)
    assert_array_equal(derived(encoding, ["00003"]), expected[1:2])


def test_a_feed_by_hand_needs_nothing_of_gpuboost():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": rng.standard_normal(300),
            "town": rng.choice(["Oslo", "Lima", "Pune", None], 300),
            "when": pd.to_datetime(rng.integers(1.6e9, 1.7e9, 300), unit="s", utc=True),
            "wait": pd.to_timedelta(rng.integers(900, size=300), unit="s"),
            "flag": rng.random(300) < 0.5,
        }
    )
    y = X["size"] + X.town.isna() + X.when.dt.month / 6 + X.wait.dt.seconds / 500 + X.flag
    X.loc[::11, ["size", "when", "wait"]] = None
    feed = {
        "size": column(X["size"], float),
        "town": column(X.town.fillna("")),
        "when": column(X.when.dt.tz_localize(None), "M8[us]").view(np.int64),
        "wait": column(X.wait.dt.total_seconds(), float),
        "flag": column(X.flag, float),
    }
    session = assert_agrees(gb.SnapBoostRegressor(p_tree=0.5, **QUICK).fit(X, y), X, feed)
    types = [each.type.removeprefix("tensor") for each in session.get_inputs()]
    assert types == ["(double)", "(string)", "(int64)", "(double)", "(double)"]


def test_the_feed_reads_a_table_as_predict_does():
    days = np.arange(200)
    X = pd.DataFrame(
        {
            "Unnamed: 0": days,
            "price": [f"${1000 + 7 * day:,}" for day in days],
            "day": (np.datetime64("2024-01-01") + days % 77).astype(str),
            "town": np.array(["New York", "Lima", "Pune"])[days % 3],
        }
    )
    y = days / 50 + days % 3 + days % 77 / 30
    model = gb.SnapBoostRegressor(p_tree=0.5, **QUICK).fit(X, y)
    new = {"TOWN": ["NEW_YORK", None], "day": [None, "2024-02-03"], "price": ["$1,500", "?"]}
    assert_agrees(model, pl.DataFrame(new))
    assert_agrees(model, pd.DataFrame({name: [np.nan] for name in new}))
    with pytest.raises(ValueError, match="X lacks columns"):
        onnx_feed(model, X[["day"]])
    with pytest.raises(ValueError, match="fitted without an offset"):
        onnx_feed(model, X, offset=1)


def test_levels_from_a_warm_start_are_known():
    def rows(letters):
        X = pd.DataFrame({"x": [*letters] * 30})
        return X, X.x.map(ord) % 3

    model = gb.GPUBoostRegressor(n_bags=1, warm_start=True, **QUICK).fit(*rows("abcd"))
    model.set_params(num_iterations=12).fit(*rows("abcdefg"))
    assert "g" in model.get_model().schema.encodings[0].levels
    assert_agrees(model, rows("abcdefgh")[0])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["label", "label_", "", "_0"], ["label__", "label_", "_", "_0"]),
        ([0, "offset", "prediction", "größe"], ["0", "offset_", "prediction", "größe"]),
    ],
)
def test_a_name_that_is_taken_gains_an_underscore(names, expected):
    X = pd.DataFrame(np.random.default_rng(0).standard_normal((60, 4)), columns=names)
    model = gb.SnapBoostClassifier(**QUICK).fit(X, X.sum(axis=1) > 0, offset=np.arange(60) / 60)
    session = assert_agrees(model, X, offset=0.5)
    assert [each.name for each in session.get_inputs()] == [*expected, "offset"]


def test_an_array_of_mixed_columns_has_an_input_for_each():
    X = np.array([[number, "abc"[number % 3]] for number in range(60)], object)
    session = assert_agrees(gb.SnapBoostRegressor(**QUICK).fit(X, np.arange(60) % 6), X)
    assert [each.name for each in session.get_inputs()] == ["x0", "x1"]


@pytest.mark.parametrize("p_tree", [1.0, 0.5])
def test_infinity_is_just_beyond_the_values_of_fit(p_tree):
    X = np.random.default_rng(0).standard_normal((200, 2))
    X[::10, 0], X[1::10, 1] = np.inf, -np.inf
    model = gb.SnapBoostRegressor(p_tree=p_tree, **QUICK).fit(X, X.clip(-3, 3).sum(axis=1))
    rows = np.vstack([X, -X, [[1e300, np.nan]]])
    found = run(session_of(exported(model)), {"X": rows})["prediction"]
    assert_allclose(found, model.predict(rows), atol=1e-5)


def test_a_feed_takes_rows_that_leave_out_their_gaps():
    X = pd.DataFrame({"a": np.arange(60.0), "b": [*"xyz"] * 20})
    model = gb.SnapBoostRegressor(**QUICK).fit(X, X["a"] + 20 * (X["b"] == "x"))
    assert_agrees(model, [{"a": 3.0}])
    assert_agrees(model, [{"b": "x"}])
