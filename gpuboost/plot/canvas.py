"""What all plots share: the checks, the axes, their labelled rows, and the fonts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sklearn.utils.validation import check_is_fitted

from gpuboost.estimators.fitted import FittedBooster

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Inches, in a figure of our own: for all but the rows' labels, and for all but the rows.
WIDTH, MARGINS = 6.0, 1.3

# matplotlib tries these after the user's own fonts, for each character that those lack.
FALLBACK_FONTS = (
    *("DejaVu Sans", "STIXGeneral"),  # which it ships
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Micro Hei", "Droid Sans Fallback"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"),  # Windows
    "Arial Unicode MS",  # macOS
)


def check(model: Any, ax: Any) -> None:
    """Fail before there is any work done, or any figure opened."""
    try:
        from matplotlib.axes import Axes
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Run pip install '.[plot]' in your clone of gpuboost, or "
            "pip install matplotlib."
        ) from error
    if not isinstance(model, FittedBooster):
        raise TypeError(
            f"model must be one of gpuboost's boosters, but is a {type(model).__name__}. From a "
            "Pipeline pass the last step, and from a search its best_estimator_."
        )
    check_is_fitted(model)
    if ax is not None and not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes or None, but is a {type(ax).__name__}.")


@contextmanager
def canvas(ax: Axes | None, height: float) -> Iterator[Axes]:
    """The user's axes, or those of a new figure, which is then widened to hold their labels."""
    if ax is not None:
        yield ax
        return
    from matplotlib import pyplot

    figure, ax = pyplot.subplots(figsize=(WIDTH, MARGINS + height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    yield ax
    widest = max(label.get_window_extent().width for label in ax.get_yticklabels())
    figure.set_figwidth(WIDTH + widest / figure.dpi)


def label_rows(ax: Axes, labels: Sequence[str]) -> None:
    """Row i lies at height i, and the first is on top."""
    texts, style = literal(*labels)
    ax.set_yticks(range(len(labels)), texts, **style)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", which="both", left=False, right=False)


def note_rows(ax: Axes, notes: Sequence[str]) -> None:
    """A column of figures to the right of the rows, where no bar can hide them."""
    texts, style = literal(*notes)
    edge = ax.get_yaxis_transform()
    for row, text in enumerate(texts):
        ax.annotate(text, (1, row), (4, 0), edge, "offset points", va="center", **style)


def caption(ax: Axes, title: str, xlabel: str) -> None:
    (title, xlabel), style = literal(title, xlabel)
    ax.set_title(title, **style)
    ax.set_xlabel(xlabel, **style)


def literal(*texts: str) -> tuple[list[str], dict[str, Any]]:
    """Texts and properties that matplotlib draws neither as mathematics nor as empty boxes."""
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
