"""Dates count as elapsed time and as calendar parts."""

from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tests.data.helpers import (
    JUMP,
    K,
    about,
    cases,
    column,
    every_container,
    fit,
    in_arrow,
    in_pandas,
    in_polars,
)

PARIS, NEW_YORK = ZoneInfo("Europe/Paris"), ZoneInfo("America/New_York")


@every_container
@pytest.mark.parametrize("zone", [None, UTC, PARIS, timezone(timedelta(hours=-3.5))], ids=str)
@cases("tick", second=timedelta(seconds=1), microsecond=timedelta(microseconds=1))
def test_neighbouring_instants_are_told_apart(table, zone, tick):
    X = table(column(lambda k: datetime(2023, 11, 14, 22, tzinfo=zone) + k * tick))
    assert fit(X).predict(X) == about(JUMP)


@cases(
    "pattern",
    weekend=lambda t: t.day_of_week >= 5,
    summer=lambda t: t.month.isin([6, 7, 8]),
    start_of_month=lambda t: t.day <= 5,
    office_hours=lambda t: (t.hour >= 9) & (t.hour < 17),
)
@pytest.mark.parametrize("zone", [None, NEW_YORK], ids=str)
def test_a_pattern_of_the_local_calendar_carries_into_later_years(pattern, zone):
    past, future = (
        pd.date_range(start, periods=2500, freq="7h", tz=zone) for start in ("1968", "2031")
    )
    model = fit(in_pandas(past), pattern(past))
    assert model.predict(in_pandas(future)) == about(pattern(future).astype(float))


def test_an_instant_is_the_same_in_any_zone_and_unit():
    times = pd.date_range("2024-03-25", periods=240, freq="h", tz=PARIS)
    afternoon = 10.0 * (times.hour >= 12)
    model = fit(in_pandas(times), afternoon)
    elsewhere = [in_pandas(times.tz_convert(NEW_YORK).as_unit(unit)) for unit in ("s", "ms", "ns")]
    as_text = in_pandas(times.astype(str))
    for X in [*elsewhere, pl.from_pandas(elsewhere[-1]), as_text]:
        assert model.predict(X) == about(afternoon)


def test_a_date_is_its_own_midnight():
    days = pd.date_range("2024-01-01", periods=240)
    model = fit(in_polars(days.date.tolist()), days.day_of_week)
    assert model.predict(in_pandas(days)) == about(days.day_of_week.to_numpy())


def test_a_duration_is_the_same_in_any_unit():
    hours = K.astype("m8[h]")[:, None]
    model = fit(hours)
    assert_array_equal(model.predict(hours.astype("m8[ns]")), model.predict(hours))


@cases("table", arrow=in_arrow, polars=in_polars, pandas=lambda a: in_arrow(a).to_pandas())
@pytest.mark.parametrize("zone", [None, "Europe/Paris", "America/New_York"])
def test_an_open_end_in_the_year_9999_is_a_date(table, zone):
    instants = np.where(K < 12, "9999-12-31T23:59:59", "2024-01-01").astype("M8[us]")
    values = pa.array(instants).cast(pa.timestamp("us", zone))
    model = fit(table(values))
    assert model.predict(table(values)) == about(JUMP)
    assert model.predict(table(values[:1])) == about([0])


def test_an_open_end_may_be_text_with_an_offset():
    X = in_pandas(np.where(K < 12, "9999-12-31T23:59:59-05:00", "2024-01-01T00:00:00-05:00"))
    assert fit(X).predict(X) == about(JUMP)


@pytest.mark.parametrize(("fitted", "given"), [(None, UTC), (UTC, None)])
def test_gaining_or_losing_a_zone_is_an_error(fitted, given):
    model = fit(in_pandas(pd.date_range("2024", periods=240, tz=fitted)))
    with pytest.raises(ValueError, match=r"'value' held dates with(out)? a time zone in fit"):
        model.predict(in_pandas(pd.date_range("2024", periods=1, tz=given)))


@cases("form", objects=lambda value: value, text=str)
def test_a_column_cannot_mix_times_with_and_without_a_zone(form):
    times = [datetime(2024, 1, day, tzinfo=UTC if day % 2 else None) for day in range(1, 15)]
    with pytest.raises((TypeError, ValueError), match=r"'value' .* some have none"):
        fit(in_pandas([*map(form, times)], object), np.arange(14))
