"""The `history_` attribute: what happened in each round."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from gpuboost.data.labels import Labels
from gpuboost.engine.booster import Round
from gpuboost.model.arrays import HostArray

History: TypeAlias = dict[str, list[Any]]
Metric: TypeAlias = Callable[[HostArray, HostArray], float]

PARTS = ("training", "validation")


def empty_history() -> History:
    measures = [f"{part}_{measure}" for measure in ("loss", "metric") for part in PARTS]
    return {key: [] for key in [*measures, "learner_index", "learner_weight"]}


def history_to_continue(history: History, n_parts: int, metric: Metric | None) -> History:
    """A copy with what the next rounds will record, and NaN for what was not recorded so far."""
    continued = {key: list(values) for key, values in history.items()}
    for measure in ("loss",) if metric is None else ("loss", "metric"):
        for key in (f"{part}_{measure}" for part in PARTS[:n_parts]):
            continued[key] = continued[key] or [np.nan] * len(history["learner_index"])
    return continued


def fill_gaps(history: History) -> None:
    """NaN for the last round, in what only an earlier fit recorded."""
    for values in history.values():
        if 0 < len(values) < len(history["learner_index"]):
            values.append(np.nan)


def summarise(played: Round) -> dict[str, Any]:
    return {
        "training_loss": played.training_loss,
        "validation_loss": played.validation_loss,
        "learner_index": played.learner_index,
        "learner_weight": played.step,
    }


def record_round(history: History, played: Round) -> None:
    for key, value in summarise(played).items():
        if value is not None:
            history[key].append(value)


def record_metric(
    history: History, metric: Metric, targets: list[Labels], scores: list[HostArray]
) -> None:
    for part, target, raw in zip(PARTS, targets, scores, strict=False):
        value = metric(target.as_given(), raw)
        if not hasattr(value, "__float__"):
            raise TypeError(f"eval_metric must return one number, but returned {value!r}.")
        value = float(value)
        if not np.isfinite(value):
            raise FloatingPointError(f"eval_metric returned {value} on the {part} rows.")
        history[f"{part}_metric"].append(value)


def keep_rounds(history: History, rounds: Sequence[int]) -> History:
    return {key: [values[i] for i in rounds] if values else [] for key, values in history.items()}


def amend_rounds(history: History, first: int, measures: dict[str, float]) -> History:
    """A copy with other values of some measures that it has, from the round `first` on."""
    return history | {
        key: [*history[key][:first], *[value] * len(history[key][first:])]
        for key, value in measures.items()
    }


def losses_before(history: History, starts: dict[int, list[float]]) -> HostArray:
    """The training and validation loss before each round, (rounds, 2), and NaN where unknown.

    `starts` has them for the rounds that did not start where the one before them ended: the first
    of each fit, and those that follow a dropped round.
    """
    before = np.full((len(history["training_loss"]), len(PARTS)), np.nan)
    for column, part in zip(before.T, PARTS, strict=True):
        column[1:] = history[f"{part}_loss"][:-1] or np.nan
    for number, losses in starts.items():
        before[number : number + 1] = [*losses, np.nan][: len(PARTS)]
    return before
