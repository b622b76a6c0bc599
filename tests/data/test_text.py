"""Text that spells numbers or dates, as in a file that was read without types."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuboost import SnapBoostRegressor, load
from tests.data.helpers import (
    JUMP,
    K,
    about,
    cases,
    column,
    every_frame,
    fit,
    in_pandas,
    with_gaps,
)
from tests.estimators.helpers import MIXED

every_reader = cases(
    "read",
    pandas=pd.read_csv,
    pandas_with_arrow=lambda file: pd.read_csv(file, engine="pyarrow", dtype_backend="pyarrow"),
    pandas_as_text=lambda file: pd.read_csv(file, dtype=str),
    polars=pl.read_csv,
    polars_with_dates=lambda file: pl.read_csv(file, try_parse_dates=True),
    polars_as_text=lambda file: pl.read_csv(file, infer_schema=False),
)


def as_file(frame):
    return io.BytesIO(frame.to_csv(index=False).encode())


@cases("spell", plain=str, padded=" {} ".format, signed="{:+.2f}".format, scientific="{:e}".format)
def test_text_that_spells_numbers_is_numbers(spell):
    text, numbers = in_pandas(with_gaps(column(spell), "")), in_pandas(with_gaps(K))
    model, expected = fit(text, **MIXED), fit(numbers, **MIXED).predict(numbers)
    assert_array_equal(model.predict(text), expected)
    assert_array_equal(model.predict(numbers), expected)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y-%m-%d %H:%M",
        "%Y-%m-%dT%H:%M:%S.%f",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S+02:00",
        "%Y-%m-%d %H:%M:%S UTC",
    ],
)
def test_text_that_spells_iso_dates_is_dates(form):
    past, future = (pd.date_range(start, periods=140) for start in ("2024", "2030"))
    model = fit(in_pandas(past.strftime(form)), past.day_of_week)
    assert model.predict(in_pandas(future.strftime(form))) == about(future.day_of_week.to_numpy())


@every_reader
def test_a_table_gives_the_same_model_after_a_round_trip_through_csv(read):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "amount": with_gaps(rng.integers(-999, 999, 240) / 8),
            "count": pd.array(with_gaps(K), "Int64"),
            "town": with_gaps(rng.choice(["Ayr", "Ely, Cambs", "Łódź"], 240)),
            "day": pd.date_range("2024", periods=240).where(K != 5),
            "seen": pd.date_range("2024", periods=240, freq="5h", tz="UTC"),
        }
    )
    y = JUMP + frame["seen"].dt.day_of_week + (frame["town"] == "Ayr")
    reread = read(as_file(frame))
    expected = fit(frame, y, **MIXED).predict(frame)
    assert_allclose(fit(reread, y, **MIXED).predict(reread), expected)


@every_frame
@cases(
    "values",
    postcodes=column(lambda k: str(90210 + k)),
    leading_zeros=column("{:03}".format),
    seats=column(lambda k: f"{k}A" if k % 3 else str(k)),
    dutch_postcodes=column(lambda k: f"10{k:02} A{chr(65 + k)}"),
    seasons=column(lambda k: f"{2000 + k}-{k + 1:02}"),
    cars=column(lambda k: f"{116 + k}i" if k else "M3"),
    ordinals=column(lambda k: f"{k + 4}th"),
    may_street=column("{} May Street".format),
    genes=column("SEPT-{}".format),
    area_codes=column("(2{:02})".format),
    streets=column("{} High Street".format),
    versions=column(lambda k: f"1.{k // 2 + 1}.{k % 2 + 11}"),
    minor_versions=column("3.{}".format),
    phones=column("+48 601 2{:02} 567".format),
    local_phones=column("601 2{:02} 567".format),
    addresses=column("192.168.1{:02}.101".format),
    parts=column("SKU-{:03}".format),
    diagnoses=column("V{}.1".format),
    engines=column(lambda k: f"{300 + k}i"),
    doors=column(lambda k: ["2", "3", "4", "5more"][k % 4]),
)
def test_codes_with_digits_are_categories(table, values):
    model = fit(table(values), K % 2)
    assert model.predict(table(values)) == about(K % 2)
    assert np.isfinite(model.predict(table(["other"]))).all()


@pytest.mark.parametrize("code", ["V{}.1", "{}.0.1"])
def test_codes_among_fractions_make_categories(code):
    values = [f"{row}.01" if row % 30 else code.format(row) for row in range(240)]
    assert np.isfinite(fit(in_pandas(values)).predict(in_pandas(["other"]))).all()


@pytest.mark.parametrize(
    ("levels", "new"),
    [
        (["None", None], "1"),
        (["None", None, "1"], "3+"),
        (["None", "1", "2"], "3+"),
        (["NA", None, "1"], "3+"),
        (["true", "false"], "unknown"),
        (["08:00", "12:00"], "night"),
        (["2009-10", "2010-11", "2011-12"], "2012-13"),
    ],
)
def test_few_levels_stay_apart_and_admit_a_new_one(levels, new):
    X, y = in_pandas(column(lambda k: levels[k % len(levels)])), K % len(levels)
    model = fit(X, y)
    assert model.predict(X) == about(y)
    assert np.isfinite(model.predict(in_pandas([new]))).all()


def test_few_numbers_beside_a_word_for_a_gap_are_known_as_numbers():
    model = fit(in_pandas(column(lambda k: ["NA", "1.5", "2.0"][k % 3])), K % 3)
    assert model.predict(in_pandas([None, 1.5, 2.0])) == about([0, 1, 2])


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (column("{:02}:00".format), ["15"]),
        (column("{:02}:00".format), [15]),
        (column(str), ["02:00"]),
        (column(str), ["true"]),
        (K, ["true", "NA"]),
        (K, pd.to_timedelta([15], "h")),
        (pd.to_timedelta(K, "h"), [15]),
        (pd.to_timedelta(K, "h"), ["15", "NA"]),
        (pd.to_timedelta(K, "min"), ["05:30", "NA"]),
    ],
)
def test_a_change_of_form_is_refused_but_a_gap_is_not(fitted, given, tmp_path):
    fit(in_pandas(fitted)).save(tmp_path / "model")
    model = load(tmp_path / "model")
    with pytest.raises(ValueError, match=r"'value' h\w+ (numbers|times)"):
        model.predict(in_pandas(given))
    assert model.predict(in_pandas(["NA"])) == model.predict(in_pandas([np.nan]))


def test_an_array_of_numbers_is_not_taken_for_seconds():
    with pytest.raises(ValueError, match="held times or durations in fit, but now holds numbers"):
        fit(K.astype("m8[h]")[:, None]).predict(K[:, None])


@pytest.mark.parametrize("word", ["NA", "None"])
def test_a_gap_is_not_taken_for_what_may_be_a_real_level(word):
    model = fit(in_pandas(column(lambda k: [word, "EU", "APAC"][k % 3])), K % 3)
    with pytest.warns(UserWarning, match=f"'value' has gaps, .* the level '{word}'"):
        gap, unseen, named = model.predict(in_pandas([None, "other", word]))
    assert gap == unseen != named


def test_a_month_is_its_first_day():
    past, future = (pd.period_range(start, periods=240, freq="M") for start in ("1990", "2030"))
    model = fit(in_pandas(past.astype(str)), past.month)
    for X in (future, future.astype(str), future.to_timestamp()):
        assert model.predict(in_pandas(X)) == about(future.month.to_numpy())


def test_a_word_for_a_gap_can_still_be_a_category():
    X = in_pandas(column(lambda k: ["NA", "None", "EU", None][k % 4]))
    assert fit(X, K % 4).predict(X) == about(K % 4)


def test_an_amount_that_was_taken_for_a_code_may_be_new():
    model = fit(in_pandas([f"{row:04}" for row in range(0, 480, 2)]), np.repeat([0, 10], 120))
    assert model.predict(in_pandas(["0001", "0477"])) == about([0, 10])


def test_a_categorical_type_overrules_what_the_text_spells():
    X = in_pandas(with_gaps(column(str), "?"), "category")
    assert fit(X).predict(X) == about(JUMP)


def test_many_repeated_digit_strings_are_categories():
    k = np.arange(6000)
    X = pd.DataFrame({"code": (k % 300).astype(str)})
    assert SnapBoostRegressor(random_state=0).fit(X, k % 2).score(X, k % 2) > 0.95


@pytest.mark.parametrize("distinct", [100, 2000])
def test_amounts_that_look_like_postcodes_keep_their_order(distinct):
    rng = np.random.default_rng(0)
    salary = rng.choice(rng.integers(20_000, 90_000, distinct), 2000)
    X, y = pd.DataFrame({"salary": salary.astype(str)}), salary + rng.normal(0, 20_000, 2000)
    assert SnapBoostRegressor(random_state=0).fit(X, y).score(X, salary) > 0.93


def test_codes_written_as_floats_and_bits_among_booleans_are_read():
    X = pd.DataFrame({"zip": ["007", "98001", "98002"] * 40, "open": [True, False] * 60})
    model = SnapBoostRegressor(num_iterations=9, p_tree=1).fit(X, np.arange(120) % 6)
    typed = pd.DataFrame({"zip": ["007", "98001.0", "98002.0"], "open": ["true", 0, "1"]})
    np.testing.assert_array_equal(model.predict(typed), model.predict(X[:3]))
