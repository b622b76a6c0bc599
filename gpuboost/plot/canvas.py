"""What all plots share: the checks, the axes, and their labelled rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sklearn.utils.validation import check_is_fitted

from gpuboost.estimators.fitted import FittedBooster
from gpuboost.plot.lettering import literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Inches, in a figure of our own: for all but the rows' labels, and for all but the rows.
WIDTH, MARGINS = 6.0, 1.3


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
