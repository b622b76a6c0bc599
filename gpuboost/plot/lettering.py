"""Makes matplotlib draw users' text as it is: never as mathematics, and never as empty boxes."""

from typing import Any

# matplotlib tries these after the user's own fonts, for each character that those lack.
FALLBACK_FONTS = (
    *("DejaVu Sans", "STIXGeneral"),  # which it ships
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Micro Hei", "Droid Sans Fallback"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"),  # Windows
    "Arial Unicode MS",  # macOS
)


def literal(*texts: str) -> tuple[list[str], dict[str, Any]]:
    """What to hand to matplotlib for these texts, and the properties to go with it."""
    # Escaped dollars outlast a reset of the ticks, which `parse_math=False` would not.
    escaped = [text.replace("$", r"\$") for text in texts]
    return escaped, {"fontfamily": _font_families(), "parse_math": True, "usetex": False}


def can_draw(character: str) -> bool:
    from matplotlib.font_manager import FontProperties, findfont, get_font

    fonts = (get_font(findfont(FontProperties(family=[name]))) for name in _font_families())
    return character.isprintable() and any(font.get_char_index(ord(character)) for font in fonts)


def _font_families() -> list[str]:
    from matplotlib import font_manager, rcParams

    installed = font_manager.get_font_names()  # matplotlib logs a warning for any other
    return [*rcParams["font.family"], *(name for name in FALLBACK_FONTS if name in installed)]
