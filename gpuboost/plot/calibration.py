"""Whether what a model predicts comes true, by decile of its predictions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuboost.data.events import as_events
from gpuboost.data.labels import Labels
from gpuboost.data.reading.table import as_array
from gpuboost.data.targets import (
    as_classes,
    as_numbers,
    in_order_of,
    read_target,
    read_weights,
)
from gpuboost.data.wording import number, shorten
from gpuboost.model.arrays import HostArray
from gpuboost.plot.canvas import can_draw, canvas, caption, check, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_BINS, MOST_CURVES = 10, 10


class _Curve(NamedTuple):
    name: str
    predicted: HostArray
    labels: Labels  # whose y is what came true, unless it has times


def plot_calibration(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    time: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """For each tenth of the rows by prediction, the mean that came true against that predicted.

    Each class or target has a curve, or the ten commonest or first. Bars span two standard errors
    either way. Use rows that the model has not seen.

    Parameters
    ----------
    model : fitted classifier, regressor of a mean, or survival model
    X, y, sample_weight, offset
        As in `fit`.
    time : float, optional
        For a survival model, by when the event is to have come. By default, the median event's.
    ax : matplotlib Axes, optional
        Where to draw. By default, in a new figure. The Axes is returned.
    """
    check(model, ax)
    record, n_rows = model.get_record(), len(predicted := as_array(model.predict(X, offset=offset)))
    y = read_target(in_order_of(record.targets, y, "y"), n_rows)
    labels, what = (
        Labels(y, read_weights(1 if sample_weight is None else sample_weight, n_rows)),
        "mean",
    )
    if record.objective == "cox":
        labels = as_events(labels, "y")
        time = float(np.median(np.asarray(labels.times)[labels.y > 0]) if time is None else time)
        chances = 1 - as_array(model.predict_survival_function(X, time, offset=offset))[:, 0]
        curves, what = [_Curve("", chances, labels)], f"chance of the event by {number(time)}"
    elif time is not None:
        raise ValueError("time is for survival models. Drop it.")
    elif record.classes is not None:
        curves, what = (
            _of_classes(model, as_array(model.predict_proba(X, offset=offset)), labels),
            "share",
        )
    elif record.objective in ("lambdarank", "quantile", "absolute_error"):
        raise ValueError(f"The objective {record.objective!r} predicts no mean to set beside y's.")
    else:
        curves = _of_targets(record.targets, predicted, as_numbers(labels, "y"))

    points = [_deciles(curve, time) for curve in curves[:MOST_CURVES]]
    with canvas(ax, height=3.6) as ax:
        lines = [ax.errorbar(x, seen, 2 * error, fmt="o-", lw=1, ms=4) for x, seen, error in points]
        ax.axline((points[0][0][0],) * 2, slope=1, color="0.6", lw=1, ls="--", zorder=0)
        if len(curves) > 1:
            names, style = literal(*(shorten(own.name, can_show=can_draw) for own in curves))
            for text, name in zip(ax.legend(lines, ["."] * len(lines)).texts, names, strict=False):
                text.set(text=name, **style)
        ax.set_ylabel(f"observed {what}")
        caption(ax, "Calibration by decile", f"predicted {what}")
    return ax


def _of_classes(model: Any, chances: HostArray, labels: Labels) -> list[_Curve]:
    labels = as_classes(labels, "y", model.classes_)
    if labels.has_many_targets or model.get_record().targets:
        return _of_targets(model.get_record().targets, chances, labels)
    counts = np.bincount(labels.y.astype(np.intp), minlength=len(model.classes_))
    shown = [1] if len(counts) == 2 else np.argsort(-counts, kind="stable")[:MOST_CURVES]
    return [
        _Curve(str(model.classes_[k]), chances[:, k], Labels(1.0 * (labels.y == k), labels.weights))
        for k in shown
    ]


def _of_targets(names: list[Any] | None, predicted: HostArray, labels: Labels) -> list[_Curve]:
    if predicted.shape != labels.y.shape:
        raise ValueError(f"y has shape {labels.y.shape}, but the predictions {predicted.shape}.")
    if not names:
        return [_Curve("", predicted, labels)]
    targets = zip(names, predicted.T, labels.targets(), strict=True)
    return [
        _Curve(str(name), own[rows], target) for name, own, (rows, target) in targets if len(rows)
    ]


def _deciles(curve: _Curve, time: float | None) -> HostArray:
    """Shape (3, bins): the mean prediction, what came true, and its standard error."""
    predicted, weights = curve.predicted, np.asarray(curve.labels.weights)
    levels = np.arange(1, N_BINS) / N_BINS
    cuts = np.quantile(predicted, levels, weights=weights, method="inverted_cdf")
    bins, points = np.where(weights > 0, cuts.searchsorted(predicted), -1), []
    for rows in (bins == own for own in np.unique(bins[bins >= 0])):
        labels, shares = curve.labels[rows], weights[rows] / weights[rows].sum()
        if time is None:
            mean = shares @ labels.y
            seen = mean, np.linalg.norm(shares * (labels.y - mean))
        else:
            seen = _kaplan_meier(
                labels.y, np.asarray(labels.times), shares / (shares @ shares), time
            )
        points.append((shares @ predicted[rows], *seen))
    return np.array(points).T


def _kaplan_meier(
    events: HostArray, times: HostArray, counts: HostArray, time: float
) -> tuple[Any, Any]:
    """The chance of the event by then, and Greenwood's standard error."""
    moments, codes = np.unique(times, return_inverse=True)
    at_risk = np.bincount(codes, counts)[::-1].cumsum()[::-1]
    lost = np.bincount(codes, counts * events) * (moments <= time)
    left = np.prod((1 - lost / at_risk).clip(0))
    return 1 - left, left * np.sqrt((lost / (at_risk * (at_risk - lost).clip(1e-12))).sum())
