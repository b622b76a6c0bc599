"""What a fit leaves beside its model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from gpuboost.model.arrays import HostArray

# A list for each measure, with an entry for each round, or with none if it was not recorded.
History: TypeAlias = dict[str, list[Any]]

PARTS = ("training", "validation")

# The made-up rows of `FitRecord.column_ranks`.
RANKED_ROWS = 256


def empty_history() -> History:
    measures = [f"{part}_{measure}" for measure in ("loss", "metric") for part in PARTS]
    return {key: [] for key in [*measures, "validation_score", "learner_index", "learner_weight"]}


@dataclass(eq=False)
class FitRecord:
    """No score depends on it. Summaries, explanations and warm starts do."""

    device: str
    seed: int = 0
    learning_rate: float = 1.0
    most_rounds: int = 1
    pool: list[Any] = field(default_factory=list)
    probabilities: list[float] | None = None  # None where the fit learned them
    n_members: int | None = None  # None without bagging

    objective: str = "squared_error"
    loss: Any = None  # a class of `gpuboost.losses`, or a user's own
    objective_parameters: list[float] = field(default_factory=list)  # as given, such as quantiles
    loss_samples: HostArray | None = None  # see `CustomLoss.samples`
    constraints: list[int] = field(default_factory=list)  # for each derived column
    interactions: str | list[list[int]] | None = None  # see `Interactions.allowed`

    classes: HostArray | None = None
    trained_classes: HostArray | None = None  # the places of those that had weight, if not all did
    targets: list[Any] | None = None  # the names or numbers of several
    column_quantiles: HostArray = field(default_factory=lambda: np.empty(0))  # see `data.quantiles`
    column_ranks: HostArray | None = None  # see `data.ranks`
    kept_columns: HostArray | None = None  # the input columns that those two describe, if not all
    findings: list[str] = field(default_factory=list)  # how the rows depend on each other
    left_out: list[str] = field(default_factory=list)  # outliers of y

    history: History = field(default_factory=empty_history)
    best_round: int = 0
    # The losses before each round that did not start where the one before it ended: the first of
    # each fit, and those that follow a dropped round.
    starts: dict[int, list[float]] = field(default_factory=dict)
    unshifted: dict[str, float] = field(default_factory=dict)  # measures before `Ensemble.shifted`

    def losses_before(self) -> HostArray:
        """The training and validation loss before each round, (rounds, 2); NaN where unknown."""
        before = np.full((len(self.history["training_loss"]), len(PARTS)), np.nan)
        for column, part in zip(before.T, PARTS, strict=True):
            column[1:] = self.history[f"{part}_loss"][:-1] or np.nan
        for number, losses in self.starts.items():
            before[number : number + 1] = [*losses, np.nan][: len(PARTS)]
        return before


def keep_rounds(history: History, rounds: Sequence[int]) -> History:
    return {key: [values[i] for i in rounds] if values else [] for key, values in history.items()}


def amend_rounds(history: History, first: int, measures: dict[str, float]) -> History:
    """A copy with other values of some measures that it has, from the round `first` on."""
    return history | {
        key: [*history[key][:first], *[value] * len(history[key][first:])]
        for key, value in measures.items()
    }
