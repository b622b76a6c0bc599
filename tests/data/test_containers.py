"""A table gives the same model whatever holds it."""

import copy
import pickle
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from tests.data.helpers import (
    CATEGORICALS,
    CONTAINERS,
    JUMP,
    K,
    about,
    cases,
    column,
    every_categorical,
    every_container,
    fit,
    in_pandas,
    in_polars,
    with_gaps,
)
from tests.estimators.helpers import MIXED, problem, regressor, uneven_weights

every_kind = cases(
    "values",
    integers=column(int),
    floats=column(lambda k: k / 10),
    decimals=column(lambda k: Decimal(k) / 10),
    booleans=column(lambda k: k >= 12),
    text=column("level {}".format),
    dates=column(lambda k: date(2024, 1, 1 + k)),
    datetimes=column(lambda k: datetime(2024, 1, 1, k)),
    times=column(time),
    durations=column(lambda k: timedelta(hours=k)),
)
every_named_table = cases(
    "table", pandas=pd.DataFrame, polars=pl.DataFrame, arrow=pa.table, batch=pa.record_batch
)


def named_problem():
    X, y = problem()
    return dict(zip("abc", X.T, strict=True)), y


@every_kind
def test_every_kind_of_value_gives_one_model_in_every_container(values):
    tables = {name: table(with_gaps(values)) for name, table in CONTAINERS.items()}
    reference = fit(tables["pandas"], **MIXED)
    expected = reference.predict(tables["pandas"])
    assert reference.score(tables["pandas"], JUMP) > 0.95
    for name, X in tables.items():
        assert_allclose(reference.predict(X), expected, err_msg=name)
        assert_allclose(fit(X, **MIXED).predict(X), expected, err_msg=name)


@every_kind
@every_categorical
def test_a_column_may_gain_or_lose_a_categorical_type_after_fit(values, categorical):
    plain, declared = in_polars(with_gaps(values)), categorical(with_gaps(values))
    for X in (plain, declared):
        model = fit(X)
        assert_array_equal(model.predict(plain), model.predict(declared))
        assert model.score(X, JUMP) > 0.95


@every_kind
def test_a_batch_of_gaps_has_no_type_to_get_wrong(values):
    model = fit(in_polars(with_gaps(values)))
    tables = [table([None]) for table in (CONTAINERS | CATEGORICALS).values()]
    tables += [in_pandas([gap]) for gap in (np.nan, pd.NaT, pd.NA, "", " ")]
    assert [model.predict(X)[0] for X in tables] == about([0] * len(tables))


@every_container
def test_a_column_that_was_empty_in_fit_is_ignored(table):
    model = fit(table([None] * 240), **MIXED)
    assert [model.predict(table([value]))[0] for value in (1, "a", None)] == about([5, 5, 5])


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_nullable_columns_are_floats_with_nan(backend):
    X, y = problem(rows=1000)
    floats = np.column_stack([(100 * X[:, 0]).round(), X[:, 1], X[:, 2] > 0])
    floats[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    frame = pd.DataFrame(floats).astype({2: "boolean"}).convert_dtypes(dtype_backend=backend)
    assert [dtype.kind for dtype in frame.dtypes] == ["i", "f", "b"]
    assert_array_equal(
        fit(frame, y, **MIXED).predict(frame), fit(floats, y, **MIXED).predict(floats)
    )


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u8", "f2", "f4", ">f8", "g", "O"])
def test_the_dtype_of_an_array_does_not_matter(dtype):
    X = K[:, None]
    assert_allclose(fit(X.astype(dtype), **MIXED).predict(X), fit(X, **MIXED).predict(X))


@cases(
    "form",
    fortran=np.asfortranarray,
    strided=lambda X: X[:, ::-1].repeat(2, axis=1)[:, ::-2],
    backwards=lambda X: X[::-1].copy()[::-1],
    unaligned=lambda X: np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
    matrix=lambda X: X.view(np.matrix),
    lists=np.ndarray.tolist,
    csr=scipy.sparse.csr_array,
    csc=scipy.sparse.csc_matrix,
    coo=scipy.sparse.coo_array,
    sparse_frame=lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    frame=pd.DataFrame,
)
def test_the_layout_of_a_matrix_does_not_matter(form):
    X, y = problem()
    X[abs(X) < 0.5] = 0
    model = fit(X, y, **MIXED)
    assert_array_equal(model.predict(form(X)), model.predict(X))
    assert_array_equal(fit(form(X), y, **MIXED).predict(X), model.predict(X))


def test_a_memory_map_is_an_array(tmp_path):
    X, y = problem()
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_array_equal(fit(mapped, y, **MIXED).predict(mapped), fit(X, y, **MIXED).predict(X))


@pytest.mark.parametrize("dtype", ["f8", "i8", "M8[ns]", "m8[ns]"])
def test_masked_values_are_gaps(dtype):
    X, y = (K * 10**9).astype(dtype)[:, None], np.where(K == 3, 10, JUMP)
    model = fit(np.ma.array(X, mask=K == 3), y)
    assert model.predict(np.ma.array(X[:2], mask=[False, True])) == about([0, 10])
    assert model.predict(X[[0, 20]]) == about([0, 10])


@cases(
    "X",
    epoch_seconds=in_pandas(1_700_000_000 + K),
    epoch_nanoseconds=(1_700_000_000 * 10**9 + K)[:, None],
    unsigned=in_pandas(K.astype(np.uint64) + np.uint64(2**63)),
    with_gaps=in_polars(with_gaps(column(lambda k: k - 2**62))),
    numpy_objects=in_pandas(with_gaps(list(K + 2**60)), object),
    categorical=in_pandas(with_gaps(column(lambda k: k + 2**60)), object).astype("category"),
    int128=in_polars(with_gaps(column(lambda k: k + 2**60)), pl.Int128),
    largest_floats=in_pandas(K * 7e306),
    smallest_floats=in_pandas(K * 1e-320),
)
def test_extreme_numbers_keep_their_differences(X):
    assert fit(X).score(X, JUMP) > 0.99


@every_named_table
def test_columns_are_matched_by_name(table):
    columns, y = named_problem()
    model = fit(pd.DataFrame(columns), y, **MIXED)
    expected = model.predict(table(columns))
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    assert_array_equal(model.predict(table(dict(reversed(columns.items())))), expected)
    assert_array_equal(model.predict(table({"notes": [[1]] * 300} | columns)), expected)
    with pytest.raises(ValueError, match=r"lacks columns .*'b'"):
        model.predict(table({name: columns[name] for name in "ac"}))


@cases(
    "names",
    numbers=[7, 0, 1],
    mixed=["a", 0, 2.5],
    none=[None, "", 1],
    nan=[np.nan, 1.0, 2.0],
    levels=pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
)
def test_names_need_not_be_text(names):
    X, y = problem()
    frame = pd.DataFrame(X, columns=names)
    model = fit(frame, y)
    assert_array_equal(model.predict(frame.iloc[:, ::-1]), model.predict(X))
    assert not hasattr(model, "feature_names_in_")


@cases(
    "names",
    text=["0", "1", "2"],
    padded=[" 0", "1 ", 2],
    byte_order_marks=["\ufeff0", "ï»¿1", "2"],
)
def test_a_name_is_known_again_after_a_file_has_changed_it(names):
    X, y = problem()
    saved, original = pd.DataFrame(X, columns=names), pd.DataFrame(X)
    for fitted_on, given in [(saved, original), (original, saved)]:
        model = fit(fitted_on, y)
        assert_array_equal(model.predict(given.iloc[:, ::-1]), model.predict(X))


@pytest.mark.parametrize("given", [["a", "b", "c"], ["a", "a  ", " a "]])
def test_a_name_is_not_guessed_from_one_that_is_taken_or_from_two(given):
    X, y = problem()
    with pytest.raises(ValueError, match="lacks columns that it had in fit: ' a'"):
        fit(pd.DataFrame(X[:, :2], columns=["a", " a"]), y).predict(pd.DataFrame(X, columns=given))


@pytest.mark.parametrize("given", ["AGE IN YEARS", "age_in_years", "AgeInYears"])
def test_a_name_is_found_in_another_spelling(given):
    model = fit(pd.DataFrame({"Age in years": K, "b": 0}))
    assert model.predict(pd.DataFrame({"B": 0, given: K})) == about(JUMP)
    with pytest.raises(ValueError, match="lacks columns that it had in fit: 'Age in years'"):
        model.predict(pd.DataFrame({"b": 0, given: K, "age in years": K}))


def test_polars_does_not_take_a_name_for_a_pattern():
    times = column(lambda k: datetime(2024, 1, 1, k, tzinfo=UTC))
    X = pl.DataFrame({"^a$": with_gaps(column(int)), "*": times})
    assert fit(X).predict(X) == about(JUMP)


def test_names_are_forgotten_by_a_fit_without_them():
    columns, y = named_problem()
    assert not hasattr(fit(pd.DataFrame(columns), y).fit(*problem()), "feature_names_in_")


def test_rows_are_matched_by_position_and_not_by_index():
    (X, y), weights = problem(), np.arange(300) % 3
    frame = pd.DataFrame(X, index=np.arange(300) % 7)
    y_series, weight_series = (pd.Series(v, index=range(300, 0, -1)) for v in (y, weights))
    model = regressor().fit(frame, y_series, weight_series)
    assert_array_equal(model.predict(frame), regressor().fit(X, y, weights).predict(X))


def test_one_row_is_enough():
    assert regressor(**MIXED).fit([[1.0, "a"]], [3]).predict([[2.0, "b"]]) == about([3])


def test_read_only_arrays_are_taken():
    (X, y), weights = problem(), uneven_weights()
    expected = regressor(**MIXED).fit(X, y, weights).predict(X)
    for array in (X, y, weights):
        array.setflags(write=False)
    assert_array_equal(regressor(**MIXED).fit(X, y, weights).predict(X), expected)


class TestARawFrame:
    @pytest.fixture
    def frame(self):
        return pd.DataFrame(
            {
                "amount": with_gaps(K / 2),
                "count": pd.array(with_gaps(K), "Int64"),
                "town": with_gaps(column(" town {} ".format)),
                "grade": pd.Categorical(with_gaps(K % 4)),
                "seen": pd.Series(with_gaps(column(lambda k: datetime(2024, 1, 1, k, tzinfo=UTC)))),
                "due": with_gaps(column(lambda k: f"2024-03-{k + 1:02}")),
            }
        )

    def test_it_is_never_changed(self, frame):
        y, weights = JUMP.copy(), K / 2
        before = copy.deepcopy((frame, y, weights))
        regressor(**MIXED).fit(frame, y, weights, eval_set=(frame, y)).predict(frame)
        pd.testing.assert_frame_equal(frame, before[0])
        assert_array_equal([y, weights], before[1:])

    def test_its_model_survives_pickling_and_counts_the_original_columns(self, frame):
        model = fit(frame, **MIXED)
        loaded = pickle.loads(pickle.dumps(model))
        assert_array_equal(loaded.predict(frame), model.predict(frame))
        assert loaded.n_features_in_ == 6

    def test_a_row_alone_is_read_as_it_is_among_the_others(self, frame):
        model = fit(frame, **MIXED)
        alone = [model.predict(pl.DataFrame(pa.table(frame[i : i + 1])))[0] for i in range(24)]
        assert_allclose(alone, model.predict(frame[:24]), atol=1e-9)
