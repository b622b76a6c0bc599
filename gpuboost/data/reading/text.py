"""Text that is not a category: which columns hold numbers or dates, and what else is a remark."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.backend.communicator import Communicator
from gpuboost.data.reading.columns import Column, Levels, dates_from, numbers_from, times_from
from gpuboost.data.reading.numerals import are_codes, read_numeral, resolve_numerals
from gpuboost.data.reading.written_dates import read_date, read_time, resolve_dates, resolve_times
from gpuboost.data.sketch import merge_levels
from gpuboost.model.schema import Bounds, Notation

FEW_VALUES = 12  # with no more distinct values, treating them as categories loses little
MAX_TYPOS = 5  # more odd values with digits, and the column holds codes
MAX_REMARKS_KEPT = 1000
# How programs write a gap. pandas reads most of these as one, and Polars none.
GAP_WORDS = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", r"\N"}
_NO_VALUE = re.compile(r"(?i)\W+|#.+[!?]|n\W?[ad]\.?|\W*nan\b.*|none|null|missing|unknown")
_CODE = re.compile(r"(?=.*\d)(?=.*([a-zA-Z]|\..*\.))\w[\w.,/-]*")  # V10.1 or 1.0.1, but not 5-6
_TRUTH = {"true": True, "false": False}
_BITS = {"1": True, "1.0": True, "0": False, "0.0": False}

# For each form: what reads one text, what resolves the notation of all, and what makes the column.
PARSERS: dict[str, tuple[Callable[..., Any], Callable[..., Any], Callable[..., Column]]] = {
    "booleans": (lambda x: _TRUTH.get(x.lower()), lambda x, n, _: (x.values(), n), numbers_from),
    "times": (read_time, resolve_times, times_from),
    "dates": (read_date, resolve_dates, dates_from),
    "numbers": (read_numeral, resolve_numerals, numbers_from),
}


def interpret(column: Levels, label: str, comm: Communicator) -> tuple[Column, Notation]:
    """The numbers or dates that a training column spells, or else its categories."""
    levels = dict.fromkeys(merge_levels(comm, [] if column.declared else column.texts))
    gaps = {text for text in (None, *GAP_WORDS) if text in levels}
    texts = [text for text in levels if text not in gaps]
    for name in filter(lambda name: _parse_each(name, texts[:100] + texts[-100:]), PARSERS):
        found = _parse_each(name, texts)
        odd = dict.fromkeys(text for text in texts if text not in found)
        n_read, n_odd = comm.sum(np.array([column.count(found), column.count(odd)]))
        are_rare = len(odd) <= len(found) / 10 or n_odd <= n_read / 4
        are_typos = sum(map(bool, map(_CODE.fullmatch, odd))) <= max(MAX_TYPOS, len(found) / 100)
        is_few = len(found) <= FEW_VALUES
        if not (_are_plain(name, found, gaps | odd.keys()) if is_few else are_rare and are_typos):
            continue
        if name == "numbers" and are_codes(found, n_read, has_remarks=bool(odd)):
            kept = [None if text in gaps else text for text in column.texts]
            return column if is_few else replace(column, levels=kept), Notation()
        try:
            values, notation = _read(column, name, found, Notation(), None, label)
        except ValueError:
            if is_few:
                continue
            raise
        if rest := _parse_each(name, {*column.texts} - levels.keys()):  # workers pool only so many
            values, _ = _read(column, name, found | rest, notation, None, label)
        return values, replace(notation, remarks=frozenset([*odd][:MAX_REMARKS_KEPT]))
    return column, Notation()


def parse(
    column: Levels, name: str, known: Notation, bounds: Bounds | None, label: str
) -> tuple[Column, Notation]:
    """New rows of a column that held this form of values in fit, whether or not as text."""
    if not (found := _parse_each(name, column.texts)) and name == "booleans":
        return parse(column, "numbers", known, bounds, label)
    if name == "booleans":
        found |= {text: _BITS[text] for text in _BITS.keys() & column.texts}
    odd = {*column.texts} - found.keys() - GAP_WORDS - known.remarks
    words = {text for text in odd if text and not _NO_VALUE.fullmatch(text)}
    if words and column.count(words) > min(n := column.count(found), max(n / 3, FEW_VALUES)):
        now = f"text, such as {min(words)!r}. Correct that value, or mark it as missing"
        raise ValueError(f"{label} held {name} in fit, but now holds {now}.")
    return _read(column, name, found, known, bounds, label)


def _parse_each(name: str, texts: Iterable[str | None]) -> dict[str, Any]:
    return {x: value for x in texts if x and (value := PARSERS[name][0](x)) is not None}


def _read(
    column: Levels, name: str, found: Any, known: Notation, bounds: Bounds | None, label: str
) -> tuple[Column, Notation]:
    _, resolve, assemble = PARSERS[name]
    # A spreadsheet's true numbers are in no notation.
    floats = {str(x): x for x in column.levels if isinstance(x, float) and name == "numbers"}
    try:
        resolved, notation = resolve(found, known, bounds)
        values = dict(zip(found, resolved, strict=True)) | floats
        return assemble([*map(values.get, column.texts)], column.codes), notation
    except (TypeError, ValueError) as error:
        advice = "Convert the column, or if it is a category, give it a categorical type for fit."
        raise ValueError(f"{label} holds {error}. {advice}") from None


def _are_plain(name: str, found: dict[str, Any], others: set[str | None]) -> bool:
    """Whether a few values are surely no categories, as 2010-11 and 2011-12, or 4 and 5more are."""
    if len(others) > 1 or not others <= GAP_WORDS - {"None"} | {None, "?"}:
        return False  # they may tell one answer from another
    if name == "numbers":
        return len({each.unit for each in found.values()}) == 1
    if name == "booleans":  # only a word for a gap kept the file's reader from converting them
        return any(others)
    return name == "dates" and min(map(len, found)) > len("2010-11")
