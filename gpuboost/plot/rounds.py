"""Plots of how a fit went, round by round."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpuboost.data.wording import count, number, shorten
from gpuboost.estimators.fitted import FittedBooster
from gpuboost.estimators.rounds import families, judged_part, loss_curves, loss_name
from gpuboost.plot.canvas import can_draw, canvas, caption, check, label_rows, note_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Where a family's gain so far and its marks lie in its row, from the row's middle downward.
GAIN_TOP, GAIN_BOTTOM, MARK_TOP, MARK_BOTTOM = -0.4, 0.2, 0.25, 0.4


def plot_learning_curve(model: FittedBooster, *, ax: Axes | None = None) -> Axes:
    """The training loss and any validation loss, at the start and after each round.

    Parameters
    ----------
    model : fitted booster
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure. The Axes is returned.
    """
    check(model, ax)
    curves = loss_curves(model.get_record())
    with canvas(ax, height=2.7) as ax:
        lines = {part: ax.plot(curve, label=part)[0] for part, curve in curves.items()}
        best = model.best_iteration_ + 1
        if "validation" in curves and np.isfinite(loss := curves["validation"][best]):
            label = f"best: {number(loss)} in round {best:,}"
            ax.plot(best, loss, "o", color=lines["validation"].get_color(), label=label)
        ax.legend(loc="upper right")
        ax.set_ylabel(loss_name(model.get_record()))
        caption(ax, "Learning curve", "round")
        _count_rounds(ax)
    return ax


def plot_families(model: FittedBooster, *, ax: Axes | None = None) -> Axes:
    """A row for each family, with a mark at each of its rounds, under its gain so far.

    A gain is a fall in the validation loss, or in the training loss if some round had no
    validation rows. All rows have the same scale.

    Parameters
    ----------
    model : fitted booster
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure. The Axes is returned.
    """
    check(model, ax)
    record = model.get_record()
    used, rounds = families(model.get_model(), record), np.arange(model.n_iter_ + 1)
    so_far = np.array([np.bincount(f.rounds, f.gains, len(rounds)).cumsum() for f in used])
    scale = (GAIN_BOTTOM - GAIN_TOP) / (np.ptp(so_far) or 1)
    heights = GAIN_BOTTOM - scale * (so_far - so_far.min())
    with canvas(ax, height=0.65 * len(used) + 0.3) as ax:
        for row, (family, height) in enumerate(zip(used, heights, strict=True)):
            color = f"C{row}"
            ax.fill_between(rounds, row + height[0], row + height, color=color, alpha=0.3, lw=0)
            ax.plot(rounds, row + height, color=color, lw=1)
            ax.vlines(family.rounds, row + MARK_TOP, row + MARK_BOTTOM, color=color, lw=1)
        names = [shorten(family.name, can_show=can_draw) for family in used]
        turns = [count(len(family.rounds), "round") for family in used]
        label_rows(ax, [*map("{}\n{}".format, names, turns)])
        note_rows(ax, [f"{number(f.gains.sum())}\n{f.share:.0%}" for f in used])
        caption(ax, f"Gain in {judged_part(record)} {loss_name(record)}", "round")
        _count_rounds(ax)
    return ax


def _count_rounds(ax: Axes) -> None:
    from matplotlib.ticker import MaxNLocator

    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
