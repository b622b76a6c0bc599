"""Text that is not a category: which columns hold numbers or dates, and what else is a remark."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuboost.data.columns import Column, Levels, dates_from, numbers_from, times_from
from gpuboost.data.numerals import Settled, are_codes, read_numeral, settle_numerals
from gpuboost.data.tally import pool_levels
from gpuboost.data.written_dates import read_date, read_time, settle_dates, settle_times
from gpuboost.model.schema import Bounds, Notation
from gpuboost.team import Team

# With this many distinct values or fewer, treating numbers or dates as categories loses little.
FEW_VALUES = 12
MOST_TYPOS = 5  # more odd values with digits, and the column holds codes
MOST_REMARKS_KEPT = 1000

# How programs write a gap. pandas reads most of these as one, and Polars none.
GAP_WORDS = frozenset(
    ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", r"\N"]
)
_NO_VALUE = re.compile(r"\W+|#.+[!?]|n\W?[ad]\.?|nan|none|null|missing|unknown", re.IGNORECASE)
_CODE = re.compile(r"(?=.*\d)\w[\w.,/-]*")  # V10.1 or 1.0.1, but not <0.5


class Form(NamedTuple):
    recognise: Callable[[str], Any]  # None for text in another form
    settle: Callable[[Any, Notation, Bounds | None], Settled]  # given those of any earlier fit
    assemble: Callable[..., Column]


FORMS = {
    "booleans": Form(
        lambda text: {"true": True, "false": False}.get(text.lower()),
        lambda found, *_: (found.values(), Notation()),
        numbers_from,
    ),
    "times": Form(read_time, settle_times, times_from),
    "dates": Form(read_date, settle_dates, dates_from),
    "numbers": Form(read_numeral, settle_numerals, numbers_from),
}


def interpret(column: Levels, label: str, team: Team) -> tuple[Column, Notation]:
    """The numbers or dates that a training column spells, or else its categories."""
    levels = dict.fromkeys(pool_levels(team, [] if column.declared else column.texts))
    gaps = {text for text in (None, *GAP_WORDS) if text in levels}
    texts = [text for text in levels if text not in gaps]
    for name in FORMS:
        if not _recognise(name, texts[:100] + texts[-100:]):
            continue
        found = _recognise(name, texts)
        odd = dict.fromkeys(text for text in texts if text not in found)
        n_read, n_odd = team.sum(np.array([column.count(found), column.count(odd)]))
        is_few, others, ratio = len(found) <= FEW_VALUES, gaps | odd.keys(), n_odd / n_read
        if not (_are_plain(name, found, others) if is_few else _are_rare(odd, found, ratio)):
            continue
        if name == "numbers" and are_codes(found, n_read, has_remarks=bool(odd)):
            kept = [None if text in gaps else text for text in column.texts]
            return column if is_few else replace(column, levels=kept), Notation()
        try:
            values, notation = _settle(name, found, Notation(), None, label)
        except ValueError:
            if is_few:
                continue
            raise
        # Of very many levels, workers pool only some.
        rest = _recognise(name, (text for text in column.texts if text not in levels))
        values |= _settle(name, rest, notation, None, label)[0]
        remarks = frozenset([*odd][:MOST_REMARKS_KEPT])
        return _assemble(name, column, values, label), replace(notation, remarks=remarks)
    return column, Notation()


def parse(
    column: Levels, name: str, known: Notation, bounds: Bounds | None, label: str
) -> tuple[Column, Notation]:
    """New rows of a column that held this form of values in fit, whether or not as text."""
    found = _recognise(name, column.texts)
    if name == "booleans" and not found:
        return parse(column, "numbers", known, bounds, label)
    odd = {*column.texts} - found.keys() - GAP_WORDS - known.remarks
    words = {text for text in odd if text and not _NO_VALUE.fullmatch(text)}
    if words and column.count(words) > column.count(found):
        now = f"text, such as {min(words)!r}. Correct that value, or mark it as missing"
        raise ValueError(f"{label} held {name} in fit, but now holds {now}.")
    values, notation = _settle(name, found, known, bounds, label)
    return _assemble(name, column, values, label), notation


def _recognise(name: str, texts: Iterable[str | None]) -> dict[str, Any]:
    return {x: value for x in texts if x and (value := FORMS[name].recognise(x)) is not None}


def _settle(
    name: str, found: dict[str, Any], known: Notation, bounds: Bounds | None, label: str
) -> tuple[dict[str, Any], Notation]:
    try:
        values, notation = FORMS[name].settle(found, known, bounds)
    except ValueError as error:
        advice = "Convert the column, or if it is a category, give it a categorical type for fit."
        raise ValueError(f"{label} holds {error}. {advice}") from None
    return dict(zip(found, values, strict=True)), notation


def _assemble(name: str, column: Levels, values: dict[str, Any], label: str) -> Column:
    if name == "numbers":  # a spreadsheet's true numbers are in no notation
        values |= {str(each): each for each in column.levels if isinstance(each, float)}
    try:
        return FORMS[name].assemble([*map(values.get, column.texts)], column.codes)
    except TypeError as error:
        raise ValueError(f"{label} cannot be read as {name}: {error}.") from error


def _are_plain(name: str, found: dict[str, Any], others: set[str | None]) -> bool:
    """Whether a few values are surely no categories, as 2010-11 and 2011-12, or 4 and 5more are."""
    if len(others) > 1 or not others <= GAP_WORDS - {"None"} | {None, "?"}:
        return False  # they may tell one answer from another
    if name == "numbers":
        return len({each.unit for each in found.values()}) == 1
    if name == "booleans":  # only a word for a gap kept the file's reader from converting them
        return any(others)
    return name == "dates" and min(map(len, found)) > len("2010-11")


def _are_rare(odd: dict[str, None], found: dict[str, Any], ratio_of_rows: float) -> bool:
    """Whether the odd values are mere remarks, and neither levels in their own right nor codes."""
    n_codes = sum(map(bool, map(_CODE.fullmatch, odd)))
    are_few = len(odd) <= len(found) / 10 or ratio_of_rows <= 1 / 4
    return are_few and n_codes <= max(MOST_TYPOS, len(found) / 100)
