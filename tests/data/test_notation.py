"""Numbers and dates as people write them give the derived columns of the clean ones."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpuboost import GPUBoostRegressor, load
from gpuboost.model.schema import CategoryEncoding
from tests.dask.threads import fit_apart
from tests.data.helpers import JUMP, K, about, cases, column, derived, fit, in_pandas, with_gaps
from tests.estimators.helpers import regressor

RNG = np.random.default_rng(0)
AMOUNTS = RNG.normal(0, 2000, 240).round(2)
COUNTS = RNG.permutation(240) * 17 + 1
DAYS = pd.Timestamp("2021-04-05") + pd.to_timedelta(np.arange(240) * 3, "D")
INSTANTS = DAYS + pd.to_timedelta(RNG.integers(1440, size=240), "min")
MONTHS = pd.date_range("2001-03", periods=240, freq="MS")
REMARKS = ["not weighed", "see note 3", "refused", "<5", "tbd", "?"]


def written(form, values=AMOUNTS, marks=",."):
    return [form.format(value).translate(str.maketrans(",.", marks)) for value in values]


def assert_reads_as(texts, values):
    """In fit, in predict after a fit on either, and in a row alone."""
    text, clean = in_pandas(texts, object), in_pandas(values)
    expected = derived(clean)
    for X, fitted_on in [(text, text), (text, clean), (clean, text)]:
        assert_array_equal(derived(X, fitted_on), expected)
    for row in range(4):
        assert_array_equal(derived(text[row : row + 1], text), expected[row : row + 1])


@cases(
    "texts",
    glued_unit=written("{}kg"),
    degrees=written("{}°C"),
    area=written("{} m²"),
    words=written("{} sq. ft."),
    rate=written("${}/hr"),
    percent=written("{}%"),
    currency=written("USD {:,.2f}"),
    thousands=written("{:,.2f}"),
    german=written("{:,.2f} €", marks=".,"),
    french=written("{:,.2f}\xa0€", marks="\u202f,"),
    swiss=written("CHF {:,}", marks="\u2019."),
    capitals=written("{} mm Hg"),
    spaced_degrees=written("{}° C"),
    square=written("{} m/s²"),
    per_area=written("{} € / m²"),
    country=written("US ${}"),
    invisible=written("\u200e{}"),
    spaced_sign=[f"{'+-'[x < 0]} ${abs(x)}" for x in AMOUNTS.tolist()],
    true_minus=[text.replace("-", "−") for text in written("{}")],
    accountants=[f"${x:,.2f}" if x > 0 else f"(${-x:,.2f})" for x in AMOUNTS],
    spreadsheet=[x if row % 2 else f"${x:,}" for row, x in enumerate(AMOUNTS.tolist())],
)
def test_amounts(texts):
    assert_reads_as(texts, AMOUNTS)


@cases(
    "texts",
    dollars=written("${}", COUNTS),
    thousands=written("{:,}", COUNTS),
    german=written("{:,}", COUNTS, ".,"),
    rupees=written("Rs. {:,}", COUNTS),
    no_cents=written("{}.-", COUNTS),
    no_paise=written("₹{}/-", COUNTS),
    hours_and_minutes=[f"{n // 60}h " * (n > 59) + f"{n % 60}m" for n in COUNTS.tolist()],
    feet_and_inches=[f"{n // 12}'{n % 12}\"" for n in COUNTS.tolist()],
    no_inch_mark=[f"{n // 12}' {n % 12}" for n in COUNTS.tolist()],
    pounds_and_ounces=[f"{n // 16} lb {n % 16} oz" for n in COUNTS.tolist()],
    years_and_months=[f"{n // 12} years, {n % 12} months" for n in COUNTS.tolist()],
    grams=written("{}g", COUNTS),
    plurals=[f"{n} month" + "s" * (n > 1) for n in COUNTS.tolist()],
    any_case=[f"{n}{[' kg', 'KG', ' Kgs'][n % 3]}" for n in COUNTS.tolist()],
)
def test_whole_numbers(texts):
    assert_reads_as(texts, COUNTS)


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["$900", "$5K", "$2.5M", "1.5bn $"], [900, 5e3, 2.5e6, 1.5e9]),
        (["5k", "900k", "2m"], [5e3, 9e5, 2e6]),
        (["70 kg", "80kg", "100 lb"], [70, 80, 45.359237]),
        (["45m", "30 min", "2h", "1h 5m"], [45, 30, 120, 65]),
        (["6m", "3 months", "2y"], [6, 3, 24]),
        (["2 feet", "1 foot"], [2, 1]),
    ],
)
def test_several_units_become_the_commonest(texts, values, tmp_path):
    more = [re.sub(r"\d+", str(n), texts[0]) for n in range(100, 120)]
    fit(X := in_pandas(texts + more), np.arange(len(X))).save(tmp_path / "model")
    assert derived(X)[: len(texts), 0] == pytest.approx(values)
    assert [derived(in_pandas([text]), X).item() for text in texts] == pytest.approx(values)
    model = load(tmp_path / "model")
    assert_array_equal(model.predict(in_pandas(texts)), model.predict(in_pandas(values)))


@pytest.mark.parametrize("form", ["{}C", "~{}", "{}+", "{}/10", "{}-99", "RM{}.00", "ca. {},0 m²"])
def test_a_category_that_may_be_an_amount_keeps_its_number(form):
    fitted = in_pandas(column(form.format))
    assert_array_equal(derived(fitted)[:, 1], K)
    assert derived(in_pandas([form.format(30)]), fitted)[0, 1] == 30


@cases(
    "texts",
    stores=column("Store {}".format),
    labels=["2. Middle Atlantic"] * 240,
    engines=column(lambda k: f"1.{k % 9} {['TDI', 'TSI'][k % 2]}"),
    buses=column(lambda k: f"{k}{'B' * (k % 5 == 1)}"),
)
def test_names_with_numbers_are_categories(texts):
    assert isinstance(fit(in_pandas(texts)).get_model().schema.encodings[0], CategoryEncoding)


def test_a_few_hundreds_show_that_points_set_off_thousands():
    assert_reads_as(written("{:,}", COUNTS + 930, ".,"), COUNTS + 930)


def test_infinity_and_gaps_may_have_the_unit():
    texts = ["inf%", "-inf%", "nan%", *column("{}%".format)]
    assert_reads_as(texts, [np.inf, -np.inf, np.nan, *K])


def test_lap_times_are_minutes_and_seconds(tmp_path):
    laps = in_pandas(["2:05", *column("1:{:02}.5".format)[1:]])
    assert_array_equal(derived(laps[:3], laps)[:, 0], [125, 61.5, 62.5])
    fit(laps).save(tmp_path / "model")
    assert load(tmp_path / "model").predict(in_pandas(["1:20"])) == about(10)


def test_ranges_among_numbers_are_remarks():
    texts = [*written("{}"), *(f"{k}-{k + 5}" for k in range(8))]
    assert_reads_as(texts, [*AMOUNTS, *[np.nan] * 8])


def test_lakhs_and_a_few_terms_and_dollars_that_are_all_in_thousands():
    assert_reads_as(column("₹1,{:02},000".format), 100_000 + 1000 * K)
    assert_reads_as(["36 months", "60 months"] * 120, [36, 60] * 120)
    assert_reads_as(column("$12,{:03}".format), 12_000 + K)


@pytest.mark.parametrize(
    "form",
    ["%d %b %Y", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%y-%m-%d", "%A, %B %d, %Y"],
)
def test_days(form):
    assert_reads_as(DAYS.strftime(form), DAYS)


@pytest.mark.parametrize(
    ("form", "values"),
    [
        ("%d/%m/%Y %H:%M", INSTANTS),
        ("%m/%d/%Y %I:%M:%S %p", INSTANTS),
        ("%a %b %d %H:%M:%S %Y", INSTANTS),
        ("%b %d %Y %H:%M GMT%z", INSTANTS.tz_localize("+02:00")),
        ("%H:%M %d/%m/%Y", INSTANTS),
        ("%d. %m. %Y %H:%M Uhr", INSTANTS),
        ("%Y%m%dT%H%M%S", INSTANTS),
        ("%Y年%m月%d日", DAYS),
        ("%G-W%V", pd.date_range("2021-04-05", periods=240, freq="7D")),
        ("%m.%Y", MONTHS),
        ("%YM%m", MONTHS),
        ("%b %Y", MONTHS),
        ("%d/%m/%Y", MONTHS),
        ("%m/%d/%Y", MONTHS),
    ],
)
def test_instants_and_months(form, values):
    assert_reads_as(values.strftime(form), values)


def test_quarters_and_clocks_and_durations():
    quarters = pd.period_range("1960", periods=240, freq="Q")
    assert_reads_as(quarters.astype(str), quarters)
    assert_reads_as(INSTANTS.strftime("%I:%M %p"), INSTANTS.time)
    assert_reads_as((INSTANTS - DAYS[0]).astype(str), INSTANTS - DAYS[0])


@pytest.mark.parametrize("values", [COUNTS, DAYS], ids=["numbers", "dates"])
def test_remarks_are_gaps(values):
    values, is_remark = pd.Series(values), np.arange(240) % 20 == 3
    texts = np.where(is_remark, np.resize(REMARKS, 12).repeat(20), values.astype(str))
    assert_reads_as(texts, values.mask(is_remark))


@pytest.mark.parametrize("gap", ["?", "-", "Unknown", "n.a.", "#DIV/0!"])
def test_a_lone_sign_of_a_gap_is_one_after_any_fit(gap):
    assert np.isnan(derived(in_pandas([gap]), in_pandas(K))).all()


@cases(
    "texts",
    bare=column(lambda k: f"{k + 1}.5{['kg', 'lb', ''][k % 3]}"),
    one_slip=with_gaps(column("{}kg".format), "150cm"),
    degrees=column(lambda k: f"{k + 1}°{'CF'[k % 2]}"),
    some_percentages=column(lambda k: f"{k + 1}%" if k % 2 else str(k / 100)),
    currencies=column(lambda k: f"{'$€'[k % 2]}{k + 1}"),
)
def test_several_units_are_refused(texts):
    with pytest.raises(ValueError, match="'value' holds numbers in several units, such as '"):
        derived(in_pandas(texts))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (column("1,{:03}".format), "'1,000', whose mark"),
        (column(lambda k: f"{k % 12 + 1}/{k // 12 + 2}/2024"), "'1/2/2024', in which the day"),
        (["13/01/2024", "01/13/2024", *DAYS[2:].strftime("%d/%m/%Y")], "in which the day"),
        (column("Jan-{:02}".format)[1:], "'Jan-01', without a full year"),
        (column("{}. März 2024".format), "März 2024', without a full year and a known month"),
        (["1:05:30", *column("{}:30".format)], "'0:30', which may be hours or minutes"),
    ],
)
def test_what_can_be_read_in_two_ways_is_refused(texts, message):
    with pytest.raises(ValueError, match=f"'value' holds .*{re.escape(message)}"):
        derived(in_pandas(texts))


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        (column("{} kg".format), ["5 cm"], "several units, such as the 'kg' of fit and '5 cm'"),
        (K, ["5 kg", "7 lb"], "several units"),
        (K, ["5", "7", "high"] * 20, "now holds text, such as 'high'"),
        (column("{}k".format), [5000], "written with 'k' in fit"),
        (K, ["5k"], "written without 'k' in fit"),
        (column("{}%".format), K / 100, "written with '%' in fit"),
        (K / 24, ["0.5%"], "written without '%' in fit"),
        (DAYS, ["01/02/2024"], "the day or the month may come first"),
    ],
)
def test_new_rows_that_may_mean_something_else_are_refused(fitted, given, message):
    with pytest.raises(ValueError, match=f"'value' .*{message}"):
        derived(in_pandas(given), in_pandas(fitted))


@pytest.mark.parametrize(
    ("fitted", "text", "value"),
    [
        (K / 24, "85%", 0.85),
        (K, "1,234", 1.234),
        (COUNTS, "1,234", 1234),
        (K + 4000, "4.010", 4010),
    ],
)
def test_the_range_of_fit_tells_what_a_new_number_means(fitted, text, value):
    assert derived(in_pandas([text]), in_pandas(fitted)).item() == value


def test_a_saved_model_reads_one_row_as_in_fit(tmp_path):
    prices = with_gaps(written("{:,.2f} €", marks=".,"), "on request")
    X = pd.DataFrame({"price": prices, "day": DAYS.strftime("%d/%m/%Y")})
    model = fit(X, AMOUNTS / 1000 + DAYS.month)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").get_model().schema == model.get_model().schema
    for text, value in [("1.234", 1234), ("on request", np.nan)]:
        row = pd.DataFrame({"price": [text], "day": "01/12/2022"})
        clean = pd.DataFrame({"price": [value], "day": pd.Timestamp("2022-12-01")})
        assert load(tmp_path / "model").predict(row) == model.predict(clean)


def test_workers_agree_on_a_reading_that_only_one_can_tell():
    X = pd.DataFrame(
        {
            "price": column("1.{:03} kg".format)[:200] + ["1.804,31 kg"] * 30 + ["?"] * 10,
            "day": [*MONTHS[:200].strftime("02/%m/%Y"), *DAYS[200:].strftime("%d/%m/%Y")],
        }
    )
    apart = fit_apart(regressor(num_iterations=1), X, JUMP, [0, 200, 230]).get_model().schema
    assert apart == fit(X).get_model().schema
    assert [each.notation.convention for each in apart.encodings] == [",", "dmy"]


def test_the_default_model_is_that_of_the_clean_table():
    clean = pd.DataFrame({"weight": AMOUNTS, "day": DAYS})
    text = pd.DataFrame({"weight": written("{:,}kg"), "day": DAYS.strftime("%d %b %Y")})
    model = GPUBoostRegressor(num_iterations=10, random_state=0, n_jobs=1)
    expected = model.fit(clean, AMOUNTS).predict(clean)
    assert_array_equal(model.fit(text, AMOUNTS).predict(text), expected)
