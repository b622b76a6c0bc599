"""Makes matplotlib draw users' text as it is: never as mathematics, and never as empty boxes."""

from functools import cache
from typing import Any


def literal(*texts: str) -> tuple[list[str], dict[str, Any]]:
    """What to hand to matplotlib for these texts, and the properties to go with it."""
    from matplotlib import rcParams

    spares = sorted({font for c in {*"".join(texts)} if (font := _spare_font(c))})
    fonts = [*rcParams["font.family"], *spares]
    # Escaped dollars outlast a reset of the ticks, which `parse_math=False` would not.
    escaped = [text.replace("$", r"\$") for text in texts]
    return escaped, {"fontfamily": fonts, "parse_math": True, "usetex": False}


def can_draw(character: str) -> bool:
    return character.isprintable() and (_is_at_hand(character) or bool(_spare_font(character)))


def _spare_font(character: str) -> str | None:
    """An installed font with this character, if the user's own fonts lack it."""
    from matplotlib.font_manager import fontManager

    if not character.isprintable() or _is_at_hand(character):
        return None
    names = {
        font.name
        for font in fontManager.ttflist
        if (font.style, font.weight) == ("normal", 400)
        and not font.name.startswith("Last Resort")  # it has a box for every character
        and ord(character) in _characters(font.fname)
    }
    sans_first = sorted(names, key=lambda name: ("Sans" not in name, name))
    return next((name for name in sans_first if _has(name, character)), None)


def _is_at_hand(character: str) -> bool:
    from matplotlib import rcParams

    return any(_has(family, character) for family in rcParams["font.family"])


def _has(family: str, character: str) -> bool:
    from matplotlib.font_manager import FontProperties, findfont

    try:
        path = findfont(FontProperties(family=[family]), fallback_to_default=False)
    except ValueError:  # not installed
        return character.isascii()
    return ord(character) in _characters(path)


@cache
def _characters(path: str) -> frozenset[int]:
    from matplotlib.font_manager import get_font

    try:
        return frozenset(get_font(path).get_charmap())
    except (OSError, RuntimeError):  # removed or damaged since matplotlib listed it
        return frozenset()
