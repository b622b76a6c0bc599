"""One rule for numbers as people write them: a sign, digits with their marks, and one unit."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from gpuboost.data.bins import MAX_BINS
from gpuboost.model.schema import Bounds, Notation

_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|HKD|SGD|AED|IDR"
_CURRENCY = rf"[A-Z]{{0,2}}[$£¥฿₠-₿]|{_CODES}|Rs\.?|Rp|kr\.?"
_NUMERAL = re.compile(
    rf"""(?P<sign>[-+(]?) (?:(?P<currency>{_CURRENCY})\ ?(?P<inner_sign>[-+(]?))?
    (?P<digits>[.,]?\d+(?:[.,'\ ]\d+)*\.?|(?i:inf(?:inity)?$)) (?P<power>[eE][-+]?\d+)?
    (?P<unit>\ ?(?i:sq\.?\ )?(?:[^\W\d_]|[%‰°/'"$£¥¢฿₠-₿])
    (?:[^\s\d()_,-]|(?<=[mt])[23]|/\d+|-[a-z]){{0,15}} (?:\ [a-z/.]+){{0,2}})? (?P<end>[-)]?)""",
    re.VERBOSE,
)
# The digits, for each decimal mark. Groups are of three, or in India of two.
_DIGITS = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:(?:,\d\d)*[,' ]\d{3})+)(?:\.\d*)?|[a-zA-Z]+"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d+)?"),
}
_PLAIN = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}
_TYPOGRAPHY = str.maketrans({"−": "-", "\u2013": "-", "\u2019": "'", "∞": "inf"})
# Right after a whole number, these make a code: 320i, 12C and 4th.
_CODE_ENDING = re.compile(r"(?![dghklmstxyBKLMVW])[a-zA-Z]|st|nd|rd|th")
# Beside such a unit, a number that has none is on another scale.
MULTIPLE = re.compile(r"%|(?<![a-z])([kMb]|[bm]n|mio|lakh|cr|cror|thousand|[bm]illion)\b")
_PHONE = re.compile(r"\+[\d ]{8,}|\d{3}([ .]\d{3}){2,}|\(\d+\)")
_VERSION = re.compile(r"\d+\.(0|[1-9]\d*)")  # if both 3.1 and 3.10 occur

MOST_UNITS = 6  # more are the letters of codes
ROWS_PER_CODE = 10  # whole numbers can be codes only if each occurs this often, on average
POSTCODE_DIGITS = 5
FAR = 30  # about half way, as a factor, between the two readings of 1,234

Settled: TypeAlias = tuple[Iterable[Any], Notation]  # the texts' values, and how they are written


class Numeral(NamedTuple):
    with_point: float | None  # its value if the decimal mark is a point
    with_comma: float | None
    unit: str


def read_numeral(text: str) -> Numeral | None:
    text = text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    if not (match := _NUMERAL.fullmatch(text)):
        return None
    sign, currency, inner_sign, digits, power, unit, end = match.groups("")
    signs = sign + inner_sign + end
    is_code = digits.isdigit() and not currency and _CODE_ENDING.fullmatch(unit)
    if is_code or signs not in ("", "+", "-", "()"):
        return None
    signed = ("-" if signs in ("-", "()") else "") + digits + power
    point, comma = _value(signed, digits, "."), _value(signed, digits, ",")
    return None if point is comma is None else Numeral(point, comma, _unit(currency, unit))


def settle_numerals(found: dict[str, Numeral], known: Notation, bounds: Bounds | None) -> Settled:
    units = {each.unit: text for text, each in found.items() if each.with_point != 0}
    unit = known.unit or max(units, default="")
    if odd := units.keys() - ({unit} if MULTIPLE.search(unit) and len(units) > 1 else {unit, ""}):
        usual = repr(units[unit]) if unit in units else f"the {unit!r} of fit"
        raise ValueError(f"numbers in several units, such as {usual} and {units[min(odd)]!r}")
    mark = _decimal_mark(found, known.convention, bounds)
    values = (b if a is None or (mark == "," and b) else a for a, b, _ in found.values())
    return values, Notation(max(units, default=""), mark)


def are_codes(found: dict[str, Numeral], n_rows: int, *, has_remarks: bool) -> bool:
    """Postcodes and the like, which were made text because they are not amounts."""
    has_tenth = any(text.endswith(".10") and text[:-1] in found for text in found)
    has_zeros = any(text[0] == "0" and text[1:].isdigit() for text in found)
    is_shaped = all(map((_VERSION if has_tenth else _PHONE).fullmatch, found))
    if is_shaped or has_zeros or len({each.unit for each in found.values()}) > MOST_UNITS:
        return True
    if not all(map(str.isdigit, found)) or n_rows < ROWS_PER_CODE * len(found):
        return False
    is_fixed = len(lengths := set(map(len, found))) == 1 and min(lengths) >= POSTCODE_DIGITS
    # With a bin for each value, a tree can tell codes apart even as numbers.
    return is_fixed or (len(found) > MAX_BINS and not has_remarks)


def _decimal_mark(found: dict[str, Numeral], known: str, bounds: Bounds | None) -> str:
    """Values that have one reading decide for those that have two, or else the values of fit do."""
    points = sum(each.with_comma is None for each in found.values())
    commas = sum(each.with_point is None for each in found.values())
    if max(points, commas) > 10 * min(points, commas):
        return "." if points > commas else ","
    unclear = {text: abs(a) for text, (a, b, _) in found.items() if a and b and a != b}
    if not unclear or (known and not points):
        return known
    example, has_point = next(iter(unclear)), any(map(re.compile(r"\d\.\d").search, unclear))
    # Three decimals would be written for 987 too, so beside many such, 1.234 is whole.
    many = len(found) / 10 + 5 if has_point or bounds else 0
    if not points and len(found) - len(unclear) > many:
        return "," if has_point else "."
    if not points and bounds:
        (low, high), size = bounds, max(unclear.values())
        return "." if low / FAR <= size <= FAR * max(-low, high) else ","
    if not points and (re.search("[$£¥₹]", example) or (has_point and "€" not in example)):
        return "."
    raise ValueError(f"numbers such as {example!r}, whose mark may set off decimals or thousands")


def _value(signed: str, digits: str, mark: str) -> float | None:
    if not _DIGITS[mark].fullmatch(digits):
        return None
    plain = signed.translate(_PLAIN[mark])
    return int(plain) if plain.lstrip("-").isdigit() and len(plain) <= 20 else float(plain)


@lru_cache
def _unit(currency: str, ending: str) -> str:
    """Without case, spaces or a plural. But M is a million, and m a metre."""
    word = "M" if ending.strip() == "M" else re.sub(r"[ .]", "", ending).lower()
    return f"{currency.lower()} {re.sub(r'(?<=[a-z]{2})(ie|e|y)?s?$', '', word)}".strip()
