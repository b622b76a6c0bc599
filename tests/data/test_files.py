"""Tables as people save them give the model of the clean table, or an error that says why not."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.data.helpers import JUMP, K, about, cases, column, fit, in_pandas, with_gaps
from tests.estimators.helpers import MIXED

READERS = {"pandas": pd.read_csv, "polars": pl.read_csv, "arrow": pyarrow.csv.read_csv}
every_reader = cases("read", **READERS)

CLEAN = pd.DataFrame(
    {
        "amount": with_gaps(K * 7 % 24 / 4),
        "doors": with_gaps(K % 3 + 2),
        "is_new": with_gaps(column(lambda k: k % 5 == 0)),
        "day": pd.date_range("2024", periods=240).where(K != 5),
        "opens": pd.Series(pd.date_range("2024", periods=240, freq="7min").time).where(K != 7),
        "town": column(lambda k: ["Ayr", "Ely", "Łódź", "Rye"][k % 4]),
    }
)
Y = np.random.default_rng(0).standard_normal(240) + JUMP
TEXT = CLEAN.to_csv(index=False)

every_file = cases(
    "text",
    plain=TEXT,
    from_r=CLEAN.to_csv(index=False, na_rep="NA").replace("True", "TRUE").replace("False", "FALSE"),
    from_sql=CLEAN.to_csv(index=False, na_rep="null").replace("True", "true"),
    from_excel="\ufeff" + CLEAN.to_csv(index=False, na_rep="#N/A", lineterminator="\r\n"),
    typed_by_hand=CLEAN.to_csv(index=False, na_rep="N/A").replace(",", ", "),
)


def file(text):
    return io.BytesIO(text.encode())


@pytest.fixture(scope="module")
def clean_model():
    return fit(CLEAN, Y, **MIXED)


@every_reader
@every_file
def test_a_csv_fits_the_model_of_the_clean_table(clean_model, read, text):
    model = fit(read(file(text)), Y, **MIXED)
    for X in (CLEAN, read(file(text))):
        assert_allclose(model.predict(X), clean_model.predict(CLEAN), atol=1e-6)


@every_reader
@every_file
def test_a_csv_gets_the_predictions_of_the_clean_table(read, text):
    model = fit(CLEAN.drop(columns="opens"), Y, **MIXED)
    assert_allclose(model.predict(read(file(text))), model.predict(CLEAN))


@pytest.mark.parametrize("gap", [None, "NA"])
def test_a_time_of_day_is_not_taken_for_a_number_of_unknown_unit(gap):
    with pytest.raises(ValueError, match=r"'value' h\w+ numbers.* '08:30'"):
        fit(in_pandas(K)).predict(in_pandas(["08:30", gap]))


@every_reader
@cases("read_for_fit", **READERS)
@pytest.mark.parametrize("gap", ["", "NA"])
def test_a_file_of_one_row_is_read_as_in_fit_whatever_types_are_guessed(read, read_for_fit, gap):
    answers = column(lambda k: ["true", "false", "unsure", None][k % 4])
    rooms = column(lambda k: ["1", "2", "5+"][k % 3])
    frame = CLEAN.drop(columns="opens").assign(answer=answers, rooms=rooms)
    header, *rows = lines = frame.to_csv(index=False, na_rep=gap).splitlines(keepends=True)
    whole = read_for_fit(file("".join(lines)))
    model = fit(whole, Y + K % 4 + K % 3, **MIXED)
    alone = [model.predict(read(file(header + row)))[0] for row in rows[:8]]
    assert_allclose(alone, model.predict(whole)[:8], atol=1e-6)


@cases("read", pandas=pd.read_parquet, polars=pl.read_parquet, arrow=pyarrow.parquet.read_table)
def test_a_parquet_round_trip_changes_nothing(read):
    frame = CLEAN.astype({"doors": "Int8", "town": "category"}).assign(
        seen=pd.date_range("2024-03-25", periods=240, freq="5h", tz="Europe/Paris"),
        wait=pd.to_timedelta(K, "min"),
    )
    reread, expected = read(io.BytesIO(frame.to_parquet())), fit(frame, Y, **MIXED).predict(frame)
    assert_allclose(fit(reread, Y, **MIXED).predict(frame), expected)


@cases(
    "round_trip",
    pandas=lambda frame: pd.read_csv(file(frame.to_csv())),
    polars=lambda frame: pl.read_csv(file(frame.to_csv())),
    parquet=lambda frame: pl.read_parquet(frame.to_parquet(index=True)),
)
def test_a_saved_index_does_not_give_away_a_sorted_target(round_trip):
    frame, y = in_pandas(np.arange(240) % 2), np.repeat([0, 10], 120)
    model = fit(round_trip(frame), y)
    assert model.predict(round_trip(frame)) == about([5] * 240)
    assert_array_equal(model.predict(frame), model.predict(round_trip(frame)))


@cases("values", repeats=K, fractions=np.arange(240) / 1000 + K)
def test_another_column_without_a_name_counts(values):
    X = pd.DataFrame({"": values, "other": 0})
    assert fit(X).score(X, JUMP) > 0.95


@every_reader
@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_file_read_with_the_wrong_separator_is_explained(clean_model, read, separator):
    X = read(file(CLEAN.to_csv(index=False, sep=separator)))
    with pytest.raises(ValueError, match=r"whole lines of a file.* as its separator"):
        fit(X)
    with pytest.raises(ValueError, match=r"lacks columns.* New in X: 'amount.+doors"):
        clean_model.predict(X)


@cases(
    "read",
    pandas=lambda source: pd.read_csv(source, sep=";"),
    polars=lambda source: pl.read_csv(source, separator=";"),
)
def test_decimal_commas_are_read(clean_model, read):
    X = read(file(CLEAN.to_csv(index=False, sep=";", decimal=",")))
    for model in (clean_model, fit(X, Y, **MIXED)):
        assert_allclose(model.predict(X), clean_model.predict(CLEAN), atol=1e-6)
