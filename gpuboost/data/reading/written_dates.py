"""Dates and times as people write them. dateutil reads each distinct day once."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from dateutil.parser import parser, parserinfo

from gpuboost.data.reading.numerals import Resolved
from gpuboost.model.schema import Bounds, Notation

_TIME = re.compile(
    r"""(?=[-\d]) (?:(-?\d+)\ days?,?\ \+?)? (?<![\d+])(?<!T\d\d-) (\d{1,3}) (?=:\d|\ ?[ap]\.?m\b)
    (?::([0-5]\d|\d(?=:)) (?::([0-5]\d) (?:[.,](\d+))?)?)? (?:\ ?([ap])\.?m\b\.?)?""",
    re.VERBOSE | re.IGNORECASE,
)
# dateutil would also make a date of 12, 3-4, May, the gene SEPT-9 or the version 1.10.12.
_DAY = re.compile(
    r"""([a-z]+,?\ )? (\d{4}([./-])\d\d?\3\d\d? | \d\d?([/-])\d\d?\4(\d\d){1,2} | (\d\d\.){2}\d\d
    | (\d\d?\.){2}(\d{4}|\d\d(?=\ ))) ([T\s,].*)? | (19|20)\d\d[/-]\d\d | \d\d?[/-](19|20)\d\d
    | (?=.*\d) .*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?![a-z]*-?\d$).*""",
    re.VERBOSE | re.IGNORECASE,
)
_ISO = re.compile(r"\d{4}-(\d\d-\d\d($|[T ])|W\d\d)|\d{8}[T ]\d")
_REWRITES: dict[str, Any] = {  # of what dateutil does not know, or like GMT+2, gets wrong
    r"^(?=.*(\d{4}))(?:\d{4}\W?)?Q([1-4])(?:\W?\d{4})?$": lambda q: f"{3 * int(q[2]) - 2}/{q[1]}",
    r"^(\d+)(?:\. |年)(\d+)(?:\. |月)(\d+)[.日]?": r"\1.\2.\3",
    r"^(0\d|1[0-2])\.(\d{4})$|^(\d{4})[M年](\d\d?)月?$": r"\1\4/\2\3",
    r"^ 00:00,? |(GMT|UTC)(?=[+-])| Uhr$| [A-Z][a-z]+/\w+$": "",
}
_YEAR_LAST = re.compile(r"(?<![\d./-])(\d\d?)([/-]|\. ?)(\d\d?)\2(\d\d|\d{4})\b")
_FOREIGN_DAY = re.compile(r"[0-3]?\d\.? (de )?[^\W\d]{3,10}\.? (de )?\d{4}\b")
_NO_YEAR = datetime(4, 1, 1)  # a leap year


class _FixedCentury(parserinfo):  # type: ignore[misc]
    """dateutil's moves with today's date, and a model's predictions would move with it."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified or year > 99 else 1940 + (year - 40) % 100


def read_time(text: str) -> float | None:
    """A time of day or a duration, in seconds."""
    text = re.sub(r"^(?=\d\d?:\d\d\.\d)", "0:", text)  # the lap time 1:23.4
    return _duration(match).total_seconds() if (match := _TIME.fullmatch(text)) else None


def resolve_times(found: dict[str, float], known: Notation, bounds: Bounds | None) -> Resolved:
    """5:30 is hours and minutes, unless it stands beside 1:05:30 or 5:30.2, or fit's were short."""
    pairs = dict.fromkeys(text for text in found if text.replace(":", "", 1).isdigit())
    if known.convention == "m:ss" or any(re.fullmatch(r"\d+:\d+\.\d+", text) for text in found):
        return (x / 60 if text in pairs else x for text, x in found.items()), Notation("", "m:ss")
    unclear = [text for text in pairs if len(text) < 5 or found[text] >= 24 * 3600]
    were_short = bounds and not known.convention and bounds[1] < 6 * 3600
    if pairs and (were_short or (unclear and any(text.count(":") == 2 for text in found))):
        raise ValueError(f"times such as {[*unclear, *pairs][0]!r}, which may be hours or minutes")
    return found.values(), Notation(convention="h:mm" if pairs else "")


def read_date(text: str, order: str = "") -> datetime | None:
    if _ISO.match(text):  # ten times as quick
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    if clock := ":" in text and _TIME.search(text):
        text = f"{text[: clock.start()].rstrip(': ')} 00:00{text[clock.end() :]}"
    day: datetime | None = _read_day(text, order)
    return day + _duration(clock) if day and clock else day


def resolve_dates(found: dict[str, datetime], known: Notation, _: Bounds | None) -> Resolved:
    if lost := [text for text, day in found.items() if day.year == _NO_YEAR.year]:
        raise ValueError(f"dates such as {lost[0]!r}, without a full year and a known month")
    days = {m[0]: (int(m[1]), int(m[3]), int(m[4])) for m in map(_YEAR_LAST.search, found) if m}
    order = _date_order(days, known.convention) if days else known.convention
    dates = found.values() if order in ("", "mdy") else (read_date(text, order) for text in found)
    return dates, Notation(convention=order)


def _date_order(days: dict[str, tuple[int, int, int]], known: str) -> str:
    """Which of three numbers is the day. Those above 12 tell, or else the dates of fit did."""
    firsts, seconds, lasts = map(set, zip(*days.values(), strict=True))
    if known == "ymd" or (len(firsts) < 14 and {*range(1, 29)} <= lasts <= {*range(1, 32)}):
        return "ymd"
    told = [order for order, parts in [("dmy", firsts), ("mdy", seconds)] if max(parts) > 12]
    unclear = [text for text, (a, b, _) in days.items() if a != b and max(a, b) <= 12]
    if len(told) == 1 or not unclear or (known and not told):
        return told[0] if len(told) == 1 else known
    if not told and len(days) > 12 and {1} in (firsts, seconds):  # the first of each month
        return "dmy" if firsts == {1} else "mdy"
    if not told and "." in unclear[0]:  # nobody writes the month first with points
        return "dmy"
    raise ValueError(f"dates such as {unclear[0]!r}, in which the day or the month may come first")


@lru_cache(2**15)
def _read_day(text: str, order: str) -> Any:
    for form, known_form in _REWRITES.items():
        text = re.sub(form, known_form, text)
    if _DAY.fullmatch(text):
        order = order if _YEAR_LAST.search(text) else ""
        read = parser(_FixedCentury(order == "dmy", order == "ymd")).parse
        with suppress(ValueError, ArithmeticError):  # a zone's name, such as CST, has no one offset
            return read(text, _NO_YEAR, tzinfos=lambda name, offset: offset)
    return _NO_YEAR if _FOREIGN_DAY.match(text) else None


def _duration(clock: re.Match[str]) -> timedelta:
    days, hours, minutes, seconds, fraction, half = clock.groups("0")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half in "pP")
    return timedelta(int(days), 3600 * hour + 60 * int(minutes) + float(f"{seconds}.{fraction}"))
