"""Which texts and values stand for the same level of a category."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

from gpuboost.data.reading.names import spelling
from gpuboost.data.reading.text import GAP_WORDS
from gpuboost.model.caching import weak_cache
from gpuboost.model.schema import CategoryEncoding, RankEncoding

KnownLevels: TypeAlias = CategoryEncoding | RankEncoding

_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0")  # as a column of codes with gaps is written
# A soft hyphen, spaces of no width and marks of direction. The joiners change letters and emoji.
_INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u2060\ufeff]")

TRUE_WORDS, FALSE_WORDS = ("True", "TRUE", "true", "1"), ("False", "FALSE", "false", "0")
_SYNONYMS: dict[str | None, Sequence[str | None]] = {
    **dict.fromkeys(TRUE_WORDS, TRUE_WORDS),
    **dict.fromkeys(FALSE_WORDS, FALSE_WORDS),
    **dict.fromkeys(GAP_WORDS, (None,)),
    None: sorted(GAP_WORDS),
}


def level_key(level: Any) -> str | None:
    """What levels are matched by, so that a column's container and padding do not matter."""
    if isinstance(level, float | np.floating | Decimal):
        level = int(level) if float(level).is_integer() else float(level)
    return None if level is None else str(level).strip()


def other_keys(level: Any) -> Sequence[str | None]:
    """What another reader or dtype would have made of a level."""
    if isinstance(level, float) and abs(level) < 2**24 and not level.is_integer():
        return str(np.float32(level)), str(float(np.float32(level)))
    if isinstance(level, str) and (whole := _WHOLE_FLOAT.fullmatch(level.strip())):
        return (whole[1],)
    return _SYNONYMS.get(level_key(level), ())


def as_shown(text: str) -> str:
    """The same for texts that a reader cannot tell apart."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def lookalikes(keys: Collection[str | None]) -> dict[str, str | None]:
    """From each key that looks like another to the one that stands for both: the plain, if any."""
    odd = {key: shown for key in filter(None, keys) if (shown := as_shown(key)) != key}
    chosen: dict[str, str | None] = {
        shown: shown if shown in keys else key for key, shown in sorted(odd.items())
    }
    chosen[""] = None  # it looks like a gap
    return {key: chosen[shown] for key, shown in odd.items() if chosen[shown] != key}


def code_by_spelling(level: Any, encoding: KnownLevels) -> int:
    """Of the only level that looks the same, or else that differs in case, accents and spacing."""
    unseen = len(encoding.levels)
    for form, codes in _codes_by_form(encoding) if isinstance(level, str) and unseen else ():
        if (code := codes.get(form(level))) is not None:
            return code
    return unseen


@weak_cache
def _codes_by_form(encoding: KnownLevels) -> list[tuple[Callable[[str], str], dict[str, int]]]:
    def codes_by(form: Callable[[str], str]) -> dict[str, int]:
        codes: dict[str, int] = {}
        for key, code in encoding.levels.items():
            text = form(key or "")
            codes[text] = len(encoding.levels) if text in codes else code
        return codes

    return [(form, codes_by(form)) for form in (as_shown, spelling)]
