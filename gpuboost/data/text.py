"""Text that is not a category: the numbers and dates of a file that was read without types."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time
from typing import Any

import numpy as np

from gpuboost.data.bins import MAX_BINS
from gpuboost.data.columns import (
    NUMBER_TYPES,
    Column,
    Dates,
    Levels,
    Numbers,
    dates_from,
    numbers_from,
    seconds,
    times_from,
)
from gpuboost.data.local_formats import (
    IN_BRACKETS,
    LOCAL_DATE,
    LOCAL_NUMBER,
    LOCAL_TIME,
    NUMBER_WITH_UNIT,
)
from gpuboost.data.tally import pool_levels
from gpuboost.team import Team

# With this many distinct values or fewer, treating numbers or dates as categories loses little.
FEW_VALUES = 12
# More distinct exceptions than this, and the column is taken for codes of digits and letters...
MOST_STRAYS = 5
# ...unless all but this share of its values are fractions, and none looks like a code.
MOST_STRAYS_AMONG_FRACTIONS = 0.1
# Whole numbers as text can be codes only if each occurs this often, on average.
ROWS_PER_CODE = 10
POSTCODE_DIGITS = 5

# How programs write a gap. pandas reads most of these as one, and Polars none.
GAP_WORDS = frozenset(
    ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", r"\N"]
)


@dataclass(frozen=True)
class Form:
    """A way to write values that has only one reading."""

    name: str
    pattern: re.Pattern[str]
    convert: Callable[[str], Any]

    def read(self, level: Any) -> Any:
        """None if the level is not in this form."""
        text = str(level).strip()
        try:
            return self.convert(text) if self.pattern.fullmatch(text) else None
        except ValueError:
            return None


def _number(text: str) -> float:
    return int(text) if text.lstrip("+-").isdigit() and len(text) <= 20 else float(text)


def _date(text: str) -> datetime:
    is_month = text.count("-") == 1
    return datetime.fromisoformat(f"{text}-01" if is_month else text.replace(" UTC", "Z"))


_NUMBERS = Form("numbers", re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII), _number)
_BOOLEANS = Form("booleans", re.compile("(?i)true|false"), lambda text: text.lower() == "true")
_TIMES = Form(
    "times of day",
    re.compile(r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"),
    lambda text: seconds(time.fromisoformat(text)),
)
_DAY = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?")
_DATES = Form("ISO dates", re.compile(rf"{_DAY.pattern}|(19|20)\d\d-(0[1-9]|1[0-2])"), _date)
_FRACTION = re.compile(r"[+-]?\d*\.\d+")
_CODE = re.compile(r"(?=.*\d)\w[\w.-]*")  # V10.1 or 1.0.1, but not <0.5


def has_gap_words(column: Levels) -> bool:
    return any(map(_is_gap_word, column.levels))


def is_all_gaps(column: Levels) -> bool:
    return not _texts(column.levels)


def parse_numbers(column: Levels, label: str, *, or_booleans: bool = False) -> Numbers:
    is_boolean = or_booleans and any(map(_BOOLEANS.pattern.fullmatch, _texts(column.levels)))
    form = _BOOLEANS if is_boolean else _NUMBERS
    return numbers_from(_parse_all(column, form, label), column.codes)


def parse_times(column: Levels, label: str) -> Numbers:
    return times_from(_parse_all(column, _TIMES, label), column.codes)


def parse_dates(column: Levels, label: str) -> Dates:
    try:
        return dates_from(_parse_all(column, _DATES, label), column.codes)
    except TypeError as error:
        raise ValueError(f"{label} cannot be read as dates: {error}.") from error


def interpret(column: Levels, label: str, team: Team) -> Column:
    """The numbers or dates that a training column spells, or else its categories."""
    if column.declared:
        return column
    levels = pool_levels(team, column.levels)
    texts = _texts(levels)
    if len(texts) <= FEW_VALUES and not _are_plain(texts, levels):
        return column
    if all(map(_BOOLEANS.pattern.fullmatch, texts)):
        return parse_numbers(column, label, or_booleans=True)
    if _nearly_all(_NUMBERS.pattern.fullmatch, texts):
        are_codes = _are_codes(texts, team.sum(_count_rows_among(column, levels)))
        return _without_gap_words(column) if are_codes else parse_numbers(column, label)
    if _nearly_all(_DATES.pattern.fullmatch, texts):
        return parse_dates(column, label)
    if _nearly_all(_TIMES.pattern.fullmatch, texts):
        return parse_times(column, label)
    if not _nearly_all(IN_BRACKETS.fullmatch, texts):
        _refuse_local_formats(texts, label)
    if _nearly_all(_FRACTION.fullmatch, texts, int(MOST_STRAYS_AMONG_FRACTIONS * len(texts))):
        strays = (text for text in texts if not _NUMBERS.pattern.fullmatch(text))
        return column if any(map(_CODE.fullmatch, strays)) else parse_numbers(column, label)
    return column


def _count_rows_among(column: Levels, levels: Sequence[Any]) -> int:
    """Of very many levels, workers pool only some."""
    if levels is column.levels:
        return len(column.codes)
    is_pooled = np.fromiter(map(set(levels).__contains__, column.levels), bool)
    return int(is_pooled[column.codes].sum())


def _are_plain(texts: list[str], levels: Sequence[Any]) -> bool:
    """Whether a few values are surely no categories, as the seasons 2010-11 and 2011-12 are."""
    forms = [_NUMBERS.pattern, _DAY]
    if any(map(_is_gap_word, levels)):
        gaps = {each and each.strip() for each in levels if each is None or _is_gap_word(each)}
        if len(gaps) > 1 or "None" in gaps:  # either may tell one answer from another
            return False
        forms.append(_BOOLEANS.pattern)  # only the gap kept the file's reader from converting them
    return bool(texts) and any(all(map(form.fullmatch, texts)) for form in forms)


def _is_gap_word(level: Any) -> bool:
    return isinstance(level, str) and level.strip() in GAP_WORDS


def _without_gap_words(column: Levels) -> Levels:
    return replace(column, levels=[None if _is_gap_word(each) else each for each in column.levels])


def _texts(levels: Sequence[Any]) -> list[str]:
    """The levels that are not gaps."""
    texts = (str(level).strip() for level in levels if level is not None)
    return [text for text in texts if text not in GAP_WORDS]


def _nearly_all(
    matches: Callable[[str], object], texts: list[str], most_strays: int = MOST_STRAYS
) -> bool:
    strays = 0
    for text in texts:
        strays += not matches(text)
        if strays > most_strays:
            return False
    return not strays or len(texts) - strays > FEW_VALUES


def _parse_all(column: Levels, form: Form, label: str) -> list[Any]:
    parsed = [
        level if form is _NUMBERS and isinstance(level, NUMBER_TYPES) else form.read(level)
        for level in column.levels
    ]
    for level, value in zip(column.levels, parsed, strict=True):
        if value is None and level is not None and not _is_gap_word(level):
            raise ValueError(
                f"{label} holds {form.name}, but also {level!r}. Correct that value or mark it as "
                "missing. If the column is a category, give it a categorical type for fit."
            )
    return parsed


def _refuse_local_formats(texts: list[str], label: str) -> None:
    def unit(text: str) -> str | None:
        match = NUMBER_WITH_UNIT.fullmatch(text)
        return match and match["unit"]

    first_unit = next(filter(None, map(unit, texts[: MOST_STRAYS + 1])), "")
    formats: list[tuple[Callable[[str], object], Form, str]] = [
        (LOCAL_DATE.fullmatch, _DATES, "dates"),
        (LOCAL_TIME.fullmatch, _TIMES, "times or durations"),
        (LOCAL_NUMBER.fullmatch, _NUMBERS, "numbers"),
        (lambda text: unit(text) == first_unit, _NUMBERS, "numbers"),
    ]
    for matches, plain, kind in formats:
        if _nearly_all(matches, texts):
            example = next(t for t in texts if matches(t) and not plain.pattern.fullmatch(t))
            raise ValueError(
                f"{label} holds {kind} as text in a local format, such as {example!r}. Convert it "
                f"to {kind}. If the column is a category, give it a categorical type."
            )


def _are_codes(texts: list[str], n_rows: int) -> bool:
    """Postcodes and the like, which were made text because they are not amounts."""
    if any(len(text) > 1 and text[0] == "0" and text.isdigit() for text in texts):
        return True
    if not all(map(str.isdigit, texts)) or n_rows < ROWS_PER_CODE * len(texts):
        return False
    lengths = set(map(len, texts))
    # With a bin for each value, a tree can tell codes apart even as numbers.
    return len(texts) > MAX_BINS or (len(lengths) == 1 and min(lengths) >= POSTCODE_DIGITS)
