"""Text that is not a category: the numbers and dates of a file that was read without types."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from gpuboost.data.bins import MAX_BINS
from gpuboost.data.columns import (
    NUMBER_TYPES,
    Column,
    Dates,
    Levels,
    Numbers,
    dates_from,
    numbers_from,
)

# With this many distinct values or fewer, treating numbers or dates as categories loses little.
FEW_VALUES = 12
# More distinct exceptions than this, and the column is taken for codes that mix digits and letters.
MOST_STRAYS = 5
# Whole numbers as text can be codes only if each occurs this often, on average.
ROWS_PER_CODE = 10
POSTCODE_DIGITS = 5

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?")
# How these are to be read depends on the country: 1,234 and 01/02/2024 have two meanings each.
_LOCAL_NUMBER = re.compile(
    r"""[+-]?[$€£¥]?[ ]?[+-]?\d+
    ( ([,'\ ]\d{3})*(\.\d+)? | ([.'\ ]\d{3})*(,\d+)? )
    [ ]?[%$€£¥]?""",
    re.VERBOSE,
)
_DAY_OR_MONTH = r"(0?[1-9]|[12]\d|3[01])"
_LOCAL_DATE = re.compile(
    rf"(({_DAY_OR_MONTH}[./-]){{2}}(\d\d){{1,2}}|\d{{4}}([./]{_DAY_OR_MONTH}){{2}})([T ].+)?"
)


def _number(level: Any) -> Any:
    if isinstance(level, NUMBER_TYPES):
        return level
    text = str(level).strip()
    if not _NUMBER.fullmatch(text):
        return None
    return int(text) if text.lstrip("+-").isdigit() and len(text) <= 20 else float(text)


def _date(level: Any) -> datetime | None:
    text = str(level).strip().replace(" UTC", "Z")
    try:
        return datetime.fromisoformat(text) if _ISO_DATE.fullmatch(text) else None
    except ValueError:
        return None


def parse_numbers(column: Levels, label: str) -> Numbers:
    return numbers_from(_parse_all(column, _number, label, "numbers"), column.codes)


def parse_dates(column: Levels, label: str) -> Dates:
    try:
        return dates_from(_parse_all(column, _date, label, "ISO dates"), column.codes)
    except TypeError as error:
        raise ValueError(f"{label} cannot be read as dates: {error}.") from error


def _parse_all(column: Levels, parse: Callable[[Any], Any], label: str, kind: str) -> list[Any]:
    parsed = [parse(level) for level in column.levels]
    for level, value in zip(column.levels, parsed, strict=True):
        if value is None and level is not None:
            raise ValueError(
                f"{label} holds {kind}, but also {level!r}. Correct that value or mark it as "
                "missing. If the column is a category, give it a categorical type for fit."
            )
    return parsed


def interpret(column: Levels, label: str) -> Column:
    """The numbers or dates that a training column spells, or else the column as it is."""
    if column.declared:
        return column
    texts = [str(level).strip() for level in column.present]

    def nearly_all(matches: Callable[[str], object]) -> bool:
        strays = 0
        for text in texts:
            strays += not matches(text)
            if strays > MOST_STRAYS:
                return False
        return not strays or len(texts) - strays > FEW_VALUES

    if nearly_all(_ISO_DATE.fullmatch):
        return parse_dates(column, label)
    if nearly_all(_NUMBER.fullmatch):
        return column if _are_codes(texts, len(column.codes)) else parse_numbers(column, label)
    for pattern, kind in ((_LOCAL_DATE, "dates"), (_LOCAL_NUMBER, "numbers")):
        if len(texts) > FEW_VALUES and nearly_all(pattern.fullmatch):
            example = next(t for t in texts if pattern.fullmatch(t) and _number(t) is None)
            raise ValueError(
                f"{label} holds {kind} as text in a local format, such as {example!r}. Convert it "
                f"to {kind}. If the column is a category, give it a categorical type."
            )
    return column


def _are_codes(texts: list[str], n_rows: int) -> bool:
    """Postcodes and the like, which were made text because they are not amounts."""
    if any(len(text) > 1 and text[0] == "0" and text.isdigit() for text in texts):
        return True
    if not all(map(str.isdigit, texts)) or n_rows < ROWS_PER_CODE * len(texts):
        return False
    lengths = set(map(len, texts))
    # With a bin for each value, a tree can tell codes apart even as numbers.
    return len(texts) > MAX_BINS or (len(lengths) == 1 and min(lengths) >= POSTCODE_DIGITS)
