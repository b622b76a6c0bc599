"""Those who watch a fit. Each is called after every round, and any of them can end it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gpuboost.engine.booster import Booster, Round
from gpuboost.engine.config import Metric
from gpuboost.inference.scores import by_row
from gpuboost.model.record import PARTS, FitRecord

# A true result ends the fit. On a cluster, it must be the same on all workers.
Callback: TypeAlias = Callable[[Booster, FitRecord, Round], object]


def time_limit(booster: Booster, record: FitRecord, latest: Round) -> bool:
    return booster.backend.comm.is_past(booster.deadline)


@dataclass(frozen=True)
class RecordHistory:
    """With NaN for a measure in the rounds of a fit that did not take it, if another one did."""

    metric: Metric | None

    def __call__(self, booster: Booster, record: FitRecord, latest: Round) -> None:
        entries = {"learner_index": latest.learner_index, "learner_weight": latest.learner_weight}
        entries |= self.measure(booster)
        for key in [key for key in entries if key not in record.history]:
            record.history[key] = []
        for key, values in record.history.items():
            if key in entries and len(values) == latest.iteration:
                values.append(entries[key])
            elif values or key in entries:
                values += [*[np.nan] * (latest.iteration - len(values)), entries.get(key, np.nan)]

    def measure(self, booster: Booster) -> dict[str, float]:
        """The losses and any metrics of the booster's scores."""
        parts = [*PARTS, *(f"validation_{i}" for i in range(len(booster.losses) - len(PARTS)))]
        measures = {f"{part}_loss": loss for part, loss in zip(parts, booster.losses, strict=False)}
        measures |= {f"{part}_score": x for part, x in zip(parts[1:], booster.grades, strict=False)}
        if self.metric is None:
            return measures
        members, units = booster.members, booster.model.units
        scores = booster.backend.to_host([*map(members.scores, range(len(members.labels)))])
        for part, labels, raw in zip(parts, members.labels, scores, strict=False):
            value = self.metric(
                labels.as_given(units), by_row(raw) * (1 if units is None else units)
            )
            if not hasattr(value, "__float__"):
                raise TypeError(f"eval_metric must return one number, but returned {value!r}.")
            if not np.isfinite(value := float(value)):
                raise FloatingPointError(f"eval_metric returned {value} on the {part} rows.")
            measures[f"{part}_metric"] = value
        return measures
