"""Dates and times as people write them. dateutil reads each distinct day once."""

import re
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import Any

from dateutil.parser import parser, parserinfo

from gpuboost.model.schema import Notation

_CLOCK = r"(?<![\d+])(\d{1,3})(?::([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)?|(?= ?[ap]\.?m\b))"
_TIME = re.compile(rf"(?:(-?\d+) days?,? \+?)?{_CLOCK}(?: ?([ap])\.?m\b\.?)?", re.IGNORECASE)
_YEAR_LAST = re.compile(r"(?<![\d./-])(\d\d?)([./-])(\d\d?)\2(\d\d|\d{4})\b")
_QUARTER = re.compile(r"(?=.*(\d{4}))(?:\d{4}\W?)?Q([1-4])(?:\W?\d{4})?")
# dateutil would also make a date of 12, 3-4, May, or the version 1.10.12.
_DAY = re.compile(
    r"""([a-z]+,?\ )? (\d{4}([./-])\d\d?\3\d\d? | \d\d?([/-])\d\d?\4(\d\d){1,2} | (\d\d\.){2}\d\d
    | (\d\d?\.){2}(\d{4}|\d\d\ )) ([T\s,].*)? | (19|20)\d\d[/-]\d\d | \d\d?/(19|20)\d\d
    | (?=.*\d) .*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*""",
    re.VERBOSE | re.IGNORECASE,
)
_FOREIGN_DAY = re.compile(r"\d\d?\.? (de )?[^\W\d]{3,10}\.? (de )?(19|20)\d\d\b")
_NO_YEAR = datetime(4, 1, 1)  # a leap year


class _FixedCentury(parserinfo):  # type: ignore[misc]
    """dateutil's moves with today's date, and a model's predictions would move with it."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified or year > 99 else 1940 + (year - 40) % 100


def read_time(text: str) -> float | None:
    """A time of day or a duration, in seconds."""
    match = _TIME.fullmatch(text)
    return _duration(match).total_seconds() if match else None


def settle_times(found: dict[str, float], *_: Any) -> tuple[list[float], Notation]:
    long = next((text for text in found if text.count(":") == 2), None)
    short = next(filter(re.compile(r"(\d|2[4-9]|[3-9]\d):\d\d").fullmatch, found), None)
    if long and short:
        raise ValueError(f"times such as {short!r}, which beside {long!r} may be hours or minutes")
    return [*found.values()], Notation()


def read_date(text: str, order: str = "") -> datetime | None:
    if clock := _TIME.search(text):
        text = f"{text[: clock.start()]}00:00{text[clock.end() :]}"
    day = _read_day(text, order)
    return day + _duration(clock) if day and clock else day


def settle_dates(found: dict[str, datetime], known: Notation, _: Any) -> tuple[list[Any], Notation]:
    if lost := [text for text, day in found.items() if day.year == _NO_YEAR.year]:
        raise ValueError(f"dates such as {lost[0]!r}, which lack a year or an English month")
    days = {match[0]: match for match in map(_YEAR_LAST.search, found) if match}
    order = _order(days, known.convention) if days else known.convention
    dates = found.values() if order in ("", "mdy") else (read_date(text, order) for text in found)
    return [*dates], Notation(convention=order)


def _order(days: dict[str, re.Match[str]], known: str) -> str:
    """Which of two small numbers is the day."""
    firsts, seconds, lasts = ({int(day[part]) for day in days.values()} for part in (1, 3, 4))
    if known == "ymd" or (not known and max(lasts) <= 31 and len(lasts) > max(20, 2 * len(firsts))):
        return "ymd"
    told = {order for order, parts in [("dmy", firsts), ("mdy", seconds)] if max(parts) > 12}
    open_ = [text for text, day in days.items() if 12 >= int(day[1]) != int(day[3]) <= 12]
    if len(told) == 1 or not open_ or (known and not told):
        return told.pop() if len(told) == 1 else known
    if not told and len(days) > 12 and {1} in (firsts, seconds):  # the first of each month
        return "dmy" if firsts == {1} else "mdy"
    if not told and "." in open_[0]:
        return "dmy"
    raise ValueError(f"dates such as {open_[0]!r}, in which the day or the month may come first")


@lru_cache(2**15)
def _read_day(text: str, order: str) -> datetime | None:
    def zone(_: str | None, offset: int | None) -> timezone | None:
        return None if offset is None else timezone(timedelta(seconds=offset))

    if quarter := _QUARTER.fullmatch(text):
        text = f"{quarter[1]}-{3 * int(quarter[2]) - 2:02}"
    order = order if _YEAR_LAST.search(text) else ""
    read = parser(_FixedCentury(dayfirst=order == "dmy", yearfirst=order == "ymd")).parse
    try:  # dateutil takes GMT+2 as POSIX does, for two hours behind
        plain = re.sub("(GMT|UTC)(?=[+-])", "", text)
        day = read(plain, _NO_YEAR, tzinfos=zone) if _DAY.fullmatch(text) else None
    except (ValueError, ArithmeticError):
        day = None
    return day or (
        _NO_YEAR if _FOREIGN_DAY.match(text) and not re.match("0 |[3-9]\\d", text) else None
    )


def _duration(clock: re.Match[str]) -> timedelta:
    days, hours, minutes, seconds, fraction, half = clock.groups("0")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half in "pP")
    microseconds = int(fraction[:6].ljust(6, "0"))
    return timedelta(int(days), 3600 * hour + 60 * int(minutes) + int(seconds), microseconds)
