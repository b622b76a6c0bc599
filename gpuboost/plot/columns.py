"""Plots of what the input columns do: in the whole model, and in one prediction."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import scipy.sparse

from gpuboost.data.reading.columns import is_missing
from gpuboost.data.reading.table import as_array, read_table
from gpuboost.data.targets import offset_in_order_of
from gpuboost.data.wording import column_labels, count, largest, number, shorten
from gpuboost.device import choose_backend
from gpuboost.estimators import parameters
from gpuboost.estimators.classifier import Classifier
from gpuboost.estimators.fitted import FittedBooster
from gpuboost.model.arrays import HostArray
from gpuboost.plot.canvas import can_draw, canvas, caption, check, label_rows, note_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ROW_INCHES = 0.28
VALUE_WIDTH = 25  # enough for a time with its zone
RAISES, LOWERS = "tab:red", "tab:blue"


def plot_importance(model: FittedBooster, *, max_columns: int = 20, ax: Axes | None = None) -> Axes:
    """The largest of `feature_importances_`, as bars.

    Parameters
    ----------
    model : fitted booster
    max_columns : int, default=20
        The most columns to show. The axis label gives the share of the others.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure. The Axes is returned.
    """
    check(model, ax)
    from matplotlib.ticker import PercentFormatter

    shares = model.feature_importances_
    shown = largest(shares, parameters.integer("max_columns", max_columns, 1))
    xlabel = "share of the importance"
    if len(others := np.delete(shares, shown)):
        xlabel += f" ({count(len(others), 'other column')}: {others.sum():.1%})"
    with canvas(ax, height=ROW_INCHES * len(shown)) as ax:
        ax.barh(range(len(shown)), shares[shown], height=0.7)
        ax.set_xlim(0, 1.05 * shares.max() or 1)
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        label_rows(ax, column_labels(model.get_model().schema.names, shown, can_draw))
        note_rows(ax, [f"{share:.1%}" for share in shares[shown]])
        caption(ax, "Importance of the columns", xlabel)
    return ax


def plot_contributions(
    model: FittedBooster,
    X: Any,
    row: int = 0,
    *,
    output: Any = None,
    background: Any = None,
    offset: Any = None,
    max_columns: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """A waterfall from the base value to one row's raw score, with a bar for each column.

    Parameters
    ----------
    model : fitted booster
    X : array, sparse matrix or table of shape (rows, columns)
    row : int, default=0
        The row's position in `X`, whatever its index. Negative ones count from the end.
    output : label or float, optional
        The class, target or quantile level to explain. By default the predicted class, the first
        target, or the level nearest to 0.5.
    background : table, optional
        The rows to compare with, as in `model.explain`.
    offset : array, optional
        For all rows of `X`, as in `predict`.
    max_columns : int, default=12
        The most columns to show. The others share one more bar.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure. The Axes is returned.
    """
    check(model, ax)
    max_columns = parameters.integer("max_columns", max_columns, 1)
    one_row = _take_row(X, row)
    explain_output: Callable[[Any, Any, Any, Any], tuple[HostArray, str, str]]
    explain_output = _class if isinstance(model, Classifier) else _value
    if (targets := model.get_record().targets) is not None:
        explain_output = _target
    if offset is not None and not np.isscalar(offset):
        offset = as_array(offset_in_order_of(targets, offset))[[row]]
    weights, outcome, unit = explain_output(model, one_row, offset, output)
    explanation = model.explain(one_row, background, offset=offset)
    values = np.reshape(explanation.values, (-1, len(weights))) @ weights
    base = float(np.ravel(explanation.base_values) @ weights)

    shown = largest(values, max_columns)
    names = column_labels(explanation.feature_names, shown, can_draw)
    cells = [_cell(explanation.data[0][column]) for column in shown]
    labels, steps = [*map("{} = {}".format, names, cells)], values[shown]
    if len(others := np.delete(values, shown)):
        labels.append(count(len(others), "other column"))
        steps = np.append(steps, others.sum())
    with canvas(ax, height=ROW_INCHES * (len(steps) + 2)) as ax:
        _waterfall(ax, base, steps, labels)
        caption(ax, f"Row {row}: {outcome}", unit)
    return ax


def _waterfall(ax: Axes, base: float, steps: HostArray, labels: list[str]) -> None:
    """The base value has the first row, each step one more, and their sum the last."""
    from matplotlib.ticker import MaxNLocator, StrMethodFormatter

    levels, last = base + np.append(0, steps.cumsum()), len(steps) + 1
    colors = [RAISES if step > 0 else LOWERS for step in steps]
    ax.use_sticky_edges = False  # or a bar's start could be the edge of the axes
    ax.barh(range(1, last), steps, height=0.7, left=levels[:-1], color=colors)
    ax.vlines(levels, range(last), range(1, last + 1), color="gray", lw=0.8, zorder=0.9)
    ax.plot(levels[[0, -1]], [0, last], "o", color="gray")
    label_rows(ax, ["base value", *labels, "raw score"])
    ends, step = [number(level) for level in levels[[0, -1]]], np.abs(steps).max()
    if 10 * step < abs(base) < 1e12 * step:  # four digits of a level would hide the steps
        decimals = max(0, 3 - int(np.floor(np.log10(step))))
        ends = [f"{level:,.{decimals}f}" for level in levels[[0, -1]]]
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.15g}"))
    note_rows(ax, [ends[0], *(number(step, "+") for step in steps), ends[1]])


def _take_row(X: Any, row: int) -> Any:
    """A table of that row alone, so that the rest is neither explained nor made dense."""
    if scipy.sparse.issparse(X):
        source = X.tocsr()
    else:
        with choose_backend("cpu") as backend:
            source = read_table(X, backend).source
    n_rows = source.shape[0]
    place = parameters.integer("row", row, -n_rows, n_rows - 1) % n_rows
    return nw.to_native(source[place : place + 1], pass_through=True)


def _class(model: Any, one_row: Any, offset: Any, label: Any) -> tuple[HostArray, str, str]:
    """The weights of the raw scores in the one to show, what is predicted, and the unit."""
    chances, classes = as_array(model.predict_proba(one_row, offset=offset))[0], model.classes_
    place = int(chances.argmax()) if label is None else _find(label, classes, "classes_")
    name = shorten(classes[place], VALUE_WIDTH, can_draw)
    outcome = f"P({name}) = {chances[place]:.3g}"
    if len(classes) == 2:  # the one raw score speaks for the second class, and against the first
        return np.array([1.0 if place else -1.0]), outcome, f"log-odds of {name}"
    return np.eye(len(classes))[place], outcome, f"raw score of {name}"


def _value(model: Any, one_row: Any, offset: Any, level: Any) -> tuple[HostArray, str, str]:
    """The same for a regressor."""
    predicted, link = (
        np.ravel(as_array(model.predict(one_row, offset=offset))),
        model.get_model().link,
    )
    if link != "sorted":
        if level is not None:
            parameters.refuse("With neither classes nor a list of quantiles, output", "None", level)
        unit = "logarithm of the prediction" if link == "log" else "prediction"
        return np.ones(1), f"prediction {number(predicted[0])}", unit
    levels = np.array(model.get_record().objective_parameters)
    nearest = int(np.abs(levels - 0.5).argmin())
    place = nearest if level is None else _find(level, levels, "the quantiles")
    outcome = f"quantile {levels[place]:g} is {number(predicted[place])}"
    return np.eye(len(levels))[place], outcome, "raw score, before the quantiles are sorted"


def _target(model: Any, one_row: Any, offset: Any, target: Any) -> tuple[HostArray, str, str]:
    """The same for one of several targets or labels."""
    targets = np.fromiter(model.get_record().targets, object)
    place = 0 if target is None else _find(target, targets, "the targets")
    predicted = as_array(getattr(model, "predict_proba", model.predict)(one_row, offset=offset))
    name = shorten(targets[place], VALUE_WIDTH, can_draw)
    return np.eye(len(targets))[place], f"{name} is {number(predicted[0, place])}", "raw score"


def _find(output: Any, options: HostArray, name: str) -> int:
    matches = [np.array_equal(option, output) for option in options]
    if not any(matches):
        parameters.refuse("output", f"one of {name}, {shorten(options.tolist(), 200)}", output)
    return matches.index(True)


def _cell(value: Any) -> str:
    if is_missing(value):
        return "missing"
    if isinstance(value, float | np.floating):
        is_whole = float(value).is_integer() and abs(float(value)) < 1e15  # a year or a code
        return f"{value:.0f}" if is_whole else number(float(value))
    return shorten(value, VALUE_WIDTH, can_draw)
