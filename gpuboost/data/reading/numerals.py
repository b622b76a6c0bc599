"""One rule for numbers as people write them: a sign, digits with their marks, and a unit."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from statistics import mode
from typing import Any, NamedTuple, TypeAlias

from gpuboost.data.bins import MAX_BINS
from gpuboost.model.schema import Bounds, Notation

_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|HKD|SGD|AED|IDR"
_CURRENCY = re.compile(rf" ?((?:^[A-Z]+ ?)?[$£¥฿₠-₿]|(?<![A-Z])(?:{_CODES}|R[sp]|kr)(?![a-z])\.?)")
_DIGITS = r"[.,]?\d+(?:[.,' ]\d+)*(?:\.(?! \w|-))?|(?i:inf(?:inity)?\b)"  # not 2. South, or 5.-
_UNIT = r"""(?:[^\W\d_]|[%‰°/'"¢])(?:[^\d()_,-]|(?<=[mnst^])[23]|/\d+(?=[a-z])|-[a-z]){0,20}"""
_NUMERAL = re.compile(rf"([-+(]?) *({_DIGITS})([eE][-+]?\d+)?(?:[.,/]--?)?( *{_UNIT})? ?([-)]?)")
_TERM = re.compile(r"""(\d{1,9}(?:\.\d+)?) ?([a-zA-Z]+\.?|''|['"]|$),? ?""")  # of 2h 54m or 5'11"
# Digits before a decimal point are in groups of three, or in India of two.
_GROUPED = re.compile(r"-?(?:(?:\d*|[1-9]\d{0,2}(?:(?:,\d\d)*[,' ]\d{3})+)(?:\.\d*)?|[a-zA-Z]+)")
_TYPOGRAPHY = str.maketrans("−\u2013\u2019\u2032”", "--''\"", "\u200b\u200e\u200f\ufeff")
# Right after a whole number, these make a code: 320i, 12C, 4th and 12 High Street.
_CODE_ENDING = re.compile(r"(?![dghklmstwxyBKLMVW])[a-zA-Z]|st|nd|rd|th| .+ (St|Street|Rd|Road)")
# Beside such a unit, a number that has none is on another scale.
MULTIPLE = re.compile(r"%|(?<![a-z])([kMb]|[bm]n|mio|lakh|cr|cror|thousand|[bm]illion)\b")
_SCALES = [  # the sizes of units, as `_unit` spells them. The others tell what m is
    {name: float(size) for *names, size in map(str.split, scale.split(",")) for name in names}
    for scale in (
        "1 1, k thousand 1e3, lakh 1e5, M m mn mio million 1e6, cr cror 1e7, b bn billion 1e9",
        "ms .001, s sec second 1, m min minut 60, h hr hour 3600, d da 86400, w wk week 604800",
        "h hr hour 1, d da 24, w wk week 168, M m mo month 730.5, y yr year 8766",
        "mm 1, cm 10, m 1e3, km 1e6, \" '' in inch 25.4, ' ft foot feet 304.8, mi mil 1609344",
        "mg .001, g gram 1, kg 1e3, oz 28.349523125, lb 453.59237, st 6350.29318",
        "kb 1, mb 1024, gb 1048576, tb 1073741824",
    )
]
_PHONE = re.compile(r"\+[\d ]{8,}|\d{3}([ .]\d{3}){2,}|\(\d+\)")
_VERSION = re.compile(r"\d+\.(0|[1-9]\d*)")  # if both 3.1 and 3.10 occur
MAX_UNITS = 6  # more, if they do not convert, are the letters of codes
ROWS_PER_CODE = 10  # whole numbers can be codes only if each occurs this often, on average
FAR = 30  # about half way, as a factor, between the two readings of 1,234

Resolved: TypeAlias = tuple[Iterable[Any], Notation]  # the texts' values, and how they are written


class Numeral(NamedTuple):
    with_point: Any  # its value if the decimal mark is a point, or None
    with_comma: Any
    unit: str  # its word, and after a space any currency


def read_numeral(text: str) -> Numeral | None:
    text = text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    parts = _CURRENCY.split(text.replace("∞", "inf"))
    text, currency = " ".join(parts[::2]).strip(), "".join(parts[1::2])
    sign, digits, power, unit, end = m.groups("") if (m := _NUMERAL.fullmatch(text)) else [""] * 5
    is_code = digits.isdigit() and not currency and _CODE_ENDING.fullmatch(unit)
    if digits and not is_code and sign + end in ("", "+", "-", "()"):
        digits = "-" * (sign + end in ("-", "()")) + digits
        values = _value(digits, power), _value(digits.replace(".", " ").replace(",", "."), power)
        if values != (None, None):
            return Numeral(*values, _unit(unit, currency))
    terms = {_unit(unit or '"'): float(n) for n, unit in _TERM.findall(text)}
    if len(terms) < 2 or _TERM.sub("", text) or not (sizes := _factors(terms)):
        return None
    least = min(sizes, key=sizes.__getitem__)
    total = round(sum(n * sizes[unit] for unit, n in terms.items()) / sizes[least], 9)
    return Numeral(total, total, least)


def resolve_numerals(found: dict[str, Numeral], known: Notation, bounds: Bounds | None) -> Resolved:
    """Several units become that of fit, or else the commonest. Multiples are written out."""
    units = {each.unit: text for text, each in found.items() if each.with_point != 0}
    unit = known.unit or max(units, default="")
    mark = _decimal_mark(found, known.convention, bounds)
    values = ((b if a is None or (mark == "," and b) else a, own) for a, b, own in found.values())
    odd = units.keys() - ({unit} if MULTIPLE.search(unit) and len(units) > 1 else {unit, ""})
    if not odd:
        return (value for value, _ in values), Notation(max(units, default=""), mark)
    sizes, goal = _factors([unit, *units]), known.unit or re.sub(r"^\S*", "1", unit)
    if not known.unit and not _factors([goal, *units]):  # and a fit on plain numbers had no unit
        goal = "" if bounds else mode(each.unit for each in found.values() if each.unit in units)
    if not (sizes and goal):
        usual = repr(units[unit]) if unit in units else f"the {unit.strip()!r} of fit"
        raise ValueError(f"numbers in several units, such as {usual} and {units[min(odd)]!r}")
    return (x * sizes.get(own, 1) / sizes.get(goal, 1) for x, own in values), Notation(goal, mark)


def are_codes(found: dict[str, Numeral], n_rows: int, *, has_remarks: bool) -> bool:
    """Postcodes and the like, which were made text because they are not amounts."""
    has_tenth = any(text.endswith(".10") and text[:-1] in found for text in found)
    has_zeros = any(text[0] == "0" and text[1:].isdigit() for text in found)
    is_shaped = all(map((_VERSION if has_tenth else _PHONE).fullmatch, found))
    units = {each.unit for each in found.values()}
    is_measure = any(_factors([unit]) or re.search("[ %°]", unit) for unit in units - {"b"})
    are_names = len(units) > (MAX_UNITS if is_measure else 1) and not _factors(units)  # as 1.5 TDI
    are_repeated = n_rows >= ROWS_PER_CODE * len(found) and all(map(str.isdigit, found))
    is_fixed = len(lengths := set(map(len, found))) == 1 and min(lengths) >= len("90210")
    # With a bin for each value, a tree can tell codes apart even as numbers.
    are_ids = are_repeated and (is_fixed or (len(found) > MAX_BINS and not has_remarks))
    return is_shaped or has_zeros or are_names or are_ids or units == {"", "b"}  # as the bus 22B


def _decimal_mark(found: dict[str, Numeral], known: str, bounds: Bounds | None) -> str:
    """The decimal mark. Values with one reading decide for the rest, or else those of fit do."""
    points = sum(each.with_comma is None for each in found.values())
    commas = sum(each.with_point is None for each in found.values())
    if max(points, commas) > 10 * min(points, commas):
        return "." if points > commas else ","
    unclear = {text: abs(a) for text, (a, b, _) in found.items() if a and b and a != b}
    if not unclear or (known and not points):
        return known
    example, has_point = next(iter(unclear)), any(map(re.compile(r"\d\.\d").search, unclear))
    # Three decimals would be written for 987 too, so beside a few such, 1.234 is whole.
    many = len(found) / 10 + 5 if bounds else 2 * has_point
    if not points and len(found) - len(unclear) > many:
        return "," if has_point else "."
    if not points and bounds:
        (low, high), size = bounds, max(unclear.values())
        return "." if low / FAR <= size <= FAR * max(-low, high) else ","
    doubt = re.search("€|EUR|Rp|kr", example) if has_point else not re.search("[$£¥₹]|USD", example)
    if not points and not doubt:
        return "."
    raise ValueError(f"numbers such as {example!r}, whose mark may set off decimals or thousands")


def _value(digits: str, power: str) -> float | None:
    plain = digits.replace(",", "").replace("'", "").replace(" ", "") + power
    kind = int if plain.lstrip("-").isdigit() and len(plain) <= 20 else float
    return kind(plain) if _GROUPED.fullmatch(digits) else None


def _factors(units: Iterable[str]) -> dict[str, float]:
    """Empty unless they are on one scale, and in one currency."""
    words = {unit: unit.partition(" ")[0] or "1" for unit in units}
    scale = next((each for each in _SCALES if {*words.values()} <= each.keys()), None)
    currencies = {unit.partition(" ")[2] for unit in words} - {""}
    return {unit: scale[words[unit]] for unit in words} if scale and len(currencies) < 2 else {}


@lru_cache
def _unit(ending: str, currency: str = "") -> str:
    """Without case, spaces or a plural. But M is a million, and m a metre."""
    word = "M" if ending.strip() == "M" else re.sub(r"[ .]", "", ending).lower()
    return f"{re.sub(r'(?<=[a-z]{2})(ie|e|y)?s?$', '', word)} {currency.lower()}".rstrip(" .")
