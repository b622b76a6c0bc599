"""Dicts give what the frame of the same rows gives."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuboost import GPUBoostRegressor, GPUBoostSurvival
from gpuboost.data.reading import table
from tests.data.helpers import JUMP, K, cases, fit

FRAME = pd.DataFrame(
    {
        "count": K,
        "size": np.where(K % 5, K / 4, np.nan),
        "shop": [None if k == 3 else "abcd"[k % 4] for k in K],
        "is_open": K % 3 == 0,
        "day": pd.to_datetime("2024-01-01") + pd.to_timedelta(K * 31, "h"),
    }
)
Y = JUMP + K % 4 + 2 * (K % 5 == 0) + (K % 3 == 0)
ROWS = json.loads(FRAME.to_json(orient="records", date_format="iso"))
every_size = pytest.mark.parametrize("n_rows", [1, 6, 40])  # by the short path, and the usual one


def each_row(change):
    return lambda rows: [*map(change, rows)]


def as_columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


every_form = cases(
    "form",
    rows=list,
    other_mappings=lambda rows: tuple(map(MappingProxyType, rows)),
    series_of_rows=pd.Series,
    columns=as_columns,
    arrays=lambda rows: {name: own.to_numpy() for name, own in FRAME[: len(rows)].items()},
    pandas_series=lambda rows: dict(FRAME[: len(rows)].set_axis(np.arange(len(rows))[::-1])),
    polars_series=lambda rows: pl.from_pandas(FRAME[: len(rows)]).to_dict(),
    text=each_row(
        lambda row: {k: str(x) if type(x) in (int, float) else x for k, x in row.items()}
    ),
)


@pytest.fixture(scope="module")
def model():
    return fit(FRAME, Y)


@every_form
def test_a_fit_is_that_of_the_frame(form, model):
    weights = np.arange(len(Y)) % 7
    own, expected = (fit(FRAME, Y).fit(X, Y, weights, (X, Y)) for X in (form(ROWS), FRAME))
    assert own.feature_names_in_.tolist() == [*FRAME]
    assert_array_equal(own.predict(FRAME), expected.predict(FRAME))
    assert own.history_ == expected.history_


@every_form
@every_size
def test_predictions_are_those_of_the_frame(form, n_rows, model):
    assert_array_equal(model.predict(form(ROWS[:n_rows])), model.predict(FRAME)[:n_rows])


@every_size
@cases(
    "change",
    absent_keys=lambda row: {key: cell for key, cell in row.items() if cell is not None},
    extra_keys=lambda row: {"tags": [1, 2], "user": {"id": 7}} | row,
    any_order=lambda row: dict(reversed(row.items())),
    other_spelling=lambda row: {key.upper(): cell for key, cell in row.items()},
    other_numbers=lambda row: row | {"count": float(row["count"]), "is_open": +row["is_open"]},
    numpy_scalars=lambda row: row | {"count": np.int64(row["count"])},
    words=lambda row: row | {"is_open": json.dumps(row["is_open"]), "size": row["size"] or ""},
    datetimes=lambda row: row | {"day": datetime.fromisoformat(row["day"])},
)
def test_rows_as_services_send_them(change, n_rows, model):
    rows, expected = [*map(change, ROWS[:n_rows])], model.predict(FRAME)[:n_rows]
    assert_array_equal(model.predict(rows), expected)
    assert_array_equal([model.predict(row)[0] for row in rows], expected)


@every_size
@cases(
    "given",
    renamed=({"count": 1, "SZ": 2}, ValueError, "lacks.*'size'.*New in X: 'SZ'.*as None"),
    wrapped=({"data": ROWS[0]}, ValueError, "lacks.*New in X: 'data'"),
    nested=(ROWS[0] | {"shop": {"id": 1}}, TypeError, "Column 'shop' cannot be read.*dict"),
    word=(ROWS[0] | {"count": "many"}, ValueError, "'count' held numbers.*'many'"),
    zone=(ROWS[0] | {"day": "2024-01-01T10:00Z"}, ValueError, "'day' held dates without a time"),
    epoch=(ROWS[0] | {"day": 1704067200}, ValueError, "'day' held dates.*now holds numbers"),
    empty=({}, ValueError, "0 feature"),
)
def test_an_unclear_row_names_the_cause(given, n_rows, model):
    row, kind, message = given
    with pytest.raises(kind, match=message):
        model.predict([row] * n_rows)


@cases(
    "given",
    no_dict=([ROWS[0], None], "row 1 is None"),
    uneven=({"count": [1, 2], "size": [1]}, "'count' has 2 values and 'size' has 1"),
    no_column=({"count": [1, 2]}, "lacks columns"),
    no_rows=({name: [] for name in FRAME}, "0 sample"),
    two_spellings=([ROWS[1], {"Size": 2}], "have 'Size' for 'size'"),
)
def test_an_unclear_table_names_the_cause(given, model):
    with pytest.raises(ValueError, match=given[1]):
        model.predict(given[0])


def test_keys_are_never_matched_by_position():
    with pytest.raises(ValueError, match="fitted without column names"):
        fit(np.c_[K, K]).predict({"a": 1, "b": 2})


def test_any_offset_names_the_same_instant():
    start = datetime(2024, 3, 1, tzinfo=UTC)
    model = fit([{"at": (start + timedelta(hours=k)).isoformat()} for k in K.tolist()])
    for text in "2024-03-01T12:00:00Z", "2024-03-01T07:00:00.000-05:00", "2024-03-01 17:30+0530":
        assert model.predict({"at": text}) == pytest.approx([10], abs=0.1)
    with pytest.raises(ValueError, match="'at' held dates with a time zone"):
        model.predict({"at": "2024-03-01T12:00:00"})


@cases("X", row={"a": 1, "b": [1, 2]}, rows=[{"b": [1, 2]}], columns={"b": [[1, 2]]})
def test_a_list_stays_one_cell(X, monkeypatch):
    monkeypatch.setattr(table, "read_column", lambda values, declared: values)
    own = table.read_table(X, None)
    cells = own.column(own.names.index("b"))
    assert (cells.shape, cells[0]) == ((1,), [1, 2])


def test_vectors_and_free_text_are_read_as_in_a_frame():
    rng = np.random.default_rng(0)
    words = ["the", "a", "red", "blue", "cheap", "fine", "old", "new", "box", "lamp", "chair"]
    notes = [" ".join(rng.choice(words, 9)) for _ in K]
    columns = {"vector": rng.normal(K[:, None], size=(len(K), 3)).tolist(), "note": notes}
    frame = pd.DataFrame(columns)
    rows, expected = frame.to_dict("records"), fit(frame).predict(frame)
    for X in rows, columns, columns | {"vector": np.array(columns["vector"])}:
        model = fit(X)
        assert_array_equal(model.predict(X), expected)
    assert_allclose(model.predict(rows[0]), expected[0])


@cases("form", rows=list, columns=as_columns)
def test_every_method_takes_them(form):
    def results(X, few):
        model = GPUBoostRegressor(num_iterations=5, n_bags=2, random_state=0).fit(X, Y)
        survival = GPUBoostSurvival(num_iterations=5, n_bags=2, random_state=0)
        return (
            model.score(X, Y),
            [*model.staged_predict(few)],
            model.predict_interval(few, 0.5),
            model.explain(few, background=X).values,
            model.permutation_importance(X, Y, n_repeats=2, random_state=0).importances,
            survival.fit(X, np.c_[K % 2, Y + 1]).predict_survival_function(few, [2, 5]),
        )

    pairs = zip(results(form(ROWS), form(ROWS[:2])), results(FRAME, FRAME[:2]), strict=True)
    for own, expected in pairs:
        assert_allclose(own, expected, atol=1e-9)


def test_importances_are_in_the_order_of_fit(model):
    rows = [dict(reversed(row.items())) | {"id": 1} for row in ROWS]
    own, expected = (model.permutation_importance(X, Y, random_state=0) for X in (rows, FRAME))
    assert_array_equal(own.importances, expected.importances)


def test_they_need_no_library_of_frames():
    program = """
import sys
class Absent:
    def find_spec(name, *_):
        if name in ("pandas", "polars", "pyarrow"):
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent)
import matplotlib, gpuboost, gpuboost.plot
matplotlib.use("Agg")
rows = [{"a": i % 9, "b": "xyz"[i % 3], "c": f"2024-01-{1 + i % 20:02}"} for i in range(99)]
y = [row["a"] for row in rows]
model = gpuboost.SnapBoostRegressor(num_iterations=5, p_tree=1).fit(rows, y, eval_set=(rows, y))
model.predict(rows[0]), model.permutation_importance(rows, y)
gpuboost.plot.plot_contributions(model, rows, 3, background=rows)
gpuboost.plot.plot_calibration(model, rows, y)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_key_that_no_row_has_is_a_gap_everywhere(model):
    rows = [{key: cell for key, cell in row.items() if key != "shop"} for row in ROWS]

    def results(X):
        warm = GPUBoostRegressor(num_iterations=3, n_bags=2, random_state=0, warm_start=True)
        warm.fit(FRAME, Y).set_params(num_iterations=6)
        return (
            model.explain(X[:2]).values,
            fit(FRAME, Y).fit(FRAME, Y, eval_set=(X, Y)).history_["validation_loss"],
            warm.fit(X, Y).predict(FRAME),
        )

    for own, expected in zip(results(rows), results(FRAME.assign(shop=None)), strict=True):
        assert_array_equal(own, expected)


def test_a_splitter_counts_the_rows_of_a_dict_of_columns():
    model = GPUBoostRegressor(num_iterations=3, cv=2, random_state=0)
    expected = model.fit(FRAME, Y).predict(FRAME)
    assert_array_equal(model.fit(as_columns(ROWS), Y).predict(FRAME), expected)
