"""One rule for numbers as people write them: a sign, digits with their marks, and one unit."""

import re
import unicodedata
from functools import lru_cache
from statistics import median
from typing import NamedTuple

from gpuboost.data.bins import MAX_BINS
from gpuboost.model.schema import Bounds, Notation

_CURRENCY = r"[A-Z]{0,2}[$£¥฿₠-₿]|USD|EUR|GBP|CHF|JPY|CNY|INR|[CA][AU]D|[SND][EOK]K|Rs\.?|kr\.?"
_NUMERAL = re.compile(
    rf"""(?P<sign>[-+(]?) (?:(?P<currency>{_CURRENCY})\ ?(?P<inner_sign>[-+(]?))?
    (?P<digits>[.,]?\d+(?:[.,'\ ]\d+)*\.?|(?i:inf(?:inity)?$)) (?P<power>[eE][-+]?\d+)?
    (?P<unit>\ ?(?:[^\W\d_]|[%‰°/'"$£¥¢฿₠-₿]) (?:[^\s\d()_,-]|(?<=[mt])[23]|/\d+){{0,15}}
    (?:\ [a-z/.]+){{0,2}})? (?P<end>[-)]?)""",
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
_CODE_ENDING = re.compile(r"(?![ghklmstxKLMVW])[a-zA-Z]|st|nd|rd|th")
# Beside such a unit, a number that has none is on another scale.
MULTIPLE = re.compile(r"%|(?<![a-z])([kMb]|[bm]n|mio|lakh|cr|cror|thousand|[bm]illion)\b")
_PHONE, _PADDED = re.compile(r"\+[\d ]{8,}|\d{3}([ .]\d{3}){2,}|\(\d+\)"), re.compile(r"0\d+")

MOST_UNITS = 6  # more are the letters of codes
ROWS_PER_CODE = 10  # whole numbers can be codes only if each occurs this often, on average
POSTCODE_DIGITS = 5
FAR = 30  # about half way, as a factor, between the two readings of 1,234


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
    minus = "" if signs in "+" else "-"
    point, comma = _value(minus, digits, power, "."), _value(minus, digits, power, ",")
    return None if point is comma is None else Numeral(point, comma, _unit(currency, unit))


def settle_numerals(
    found: dict[str, Numeral], known: Notation, bounds: Bounds | None
) -> tuple[list[float | None], Notation]:
    """Their values, and how they are written. `known` and `bounds` are those of an earlier fit."""
    units = {each.unit: text for text, each in found.items() if each.with_point != 0}
    unit = known.unit or max(units, default="")
    is_optional = not MULTIPLE.search(unit) and (unit != "m" or len(units) == 1)
    if odd := units.keys() - ({unit, ""} if is_optional or len(units) == 1 else {unit}):
        usual = repr(units[unit]) if unit in units else f"the {unit!r} of fit"
        raise ValueError(f"numbers in several units, such as {usual} and {units[min(odd)]!r}")
    mark = _decimal_mark(found, known.convention, bounds)
    values = [
        b if a is None or (mark == "," and b is not None) else a for a, b, _ in found.values()
    ]
    return values, Notation(max(units, default=""), mark)


def are_codes(found: dict[str, Numeral], n_rows: int, *, has_remarks: bool) -> bool:
    """Postcodes and the like, which were made text because they are not amounts."""
    has_many_units = len({each.unit for each in found.values()}) > MOST_UNITS
    if has_many_units or all(map(_PHONE.fullmatch, found)) or any(map(_PADDED.fullmatch, found)):
        return True
    if not all(map(str.isdigit, found)) or n_rows < ROWS_PER_CODE * len(found):
        return False
    is_fixed = len(lengths := set(map(len, found))) == 1 and min(lengths) >= POSTCODE_DIGITS
    # With a bin for each value, a tree can tell codes apart even as numbers.
    return is_fixed or (len(found) > MAX_BINS and not has_remarks)


def _decimal_mark(found: dict[str, Numeral], known: str, bounds: Bounds | None) -> str:
    """Values that have one reading decide for those that have two."""
    points = sum(each.with_comma is None for each in found.values())
    commas = sum(each.with_point is None for each in found.values())
    open_ = {text: a for text, (a, b, _) in found.items() if None is not a != b is not None}
    if max(points, commas) > 10 * min(points, commas):
        return "." if points > commas else ","
    if not open_ or (known and not points):
        return known
    example, size = next(iter(open_)), median(map(abs, open_.values()))
    is_clear = not points and len({"," in text for text in open_}) == 1
    if is_clear and bounds:
        return "." if bounds[0] / FAR <= size <= FAR * max(-bounds[0], bounds[1]) else ","
    # Three decimals would be written for 987 too, so beside it 1,234 is a whole number.
    if is_clear and len(found) - len(open_) > ("." in example) * len(found) // 20:
        return "," if "." in example else "."
    if is_clear and (re.search("[$£¥₹]", example) or not re.search("[,€]", example)):
        return "."
    raise ValueError(f"numbers such as {example!r}, whose mark may set off decimals or thousands")


def _value(minus: str, digits: str, power: str, mark: str) -> float | None:
    if not _DIGITS[mark].fullmatch(digits):
        return None
    plain = minus + digits.translate(_PLAIN[mark]) + power
    return int(plain) if plain.lstrip("-").isdigit() and len(plain) <= 20 else float(plain)


@lru_cache
def _unit(currency: str, ending: str) -> str:
    """Without case, spaces or a plural. But M is a million, and m a metre."""
    word = "M" if ending.strip() == "M" else re.sub(r"[ .]", "", ending).lower()
    return f"{currency.lower()} {re.sub(r'(?<=[a-z]{2})(ie|e|y)?s?$', '', word)}".strip()
