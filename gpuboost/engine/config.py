"""The settings of a fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gpuboost.data.bins import MAX_BINS
from gpuboost.data.class_weight import ClassWeight
from gpuboost.data.interactions import Allowed
from gpuboost.data.labels import Labels
from gpuboost.data.selectors import Constraints
from gpuboost.engine.data import TrainData
from gpuboost.engine.selection import RandomSelection, Selection
from gpuboost.learners.base import Learner
from gpuboost.model.arrays import HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import FitRecord
from gpuboost.objectives import Objective

# From y and the raw scores, as users get them, to a number for the history.
Metric: TypeAlias = Callable[[HostArray, HostArray], float]

# From a model and its `Members` after the last round, to the final model.
Calibration: TypeAlias = Callable[[TrainData, Ensemble, Any], Ensemble]


class Scoring(Protocol):
    """What chooses the kept round, in the place of the validation loss."""

    @property
    def is_roc_auc(self) -> bool: ...

    def start(
        self, model: Ensemble, record: FitRecord, X: Any, labels: Labels
    ) -> Callable[[HostArray], float]:
        """A function of these rows' raw scores, (K, rows). On a cluster, X is None."""


class Bagging(NamedTuple):
    """Members that each hold out other rows, unless there are validation rows for all."""

    n_members: int | None = None  # by default, it follows from the number of rows
    cv: Any = None  # as in scikit-learn


class Checkpoint(NamedTuple):
    """An earlier fit, to which rounds are added."""

    model: Ensemble
    record: FitRecord


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """Plain values, which whoever makes it has checked. The estimators' docstrings explain most."""

    objective: type[Objective]
    objective_parameter: Any = None
    takes_many_targets: bool = True
    class_weight: ClassWeight = None
    constraints: Constraints = field(default_factory=dict)
    interactions: Allowed = None
    categorical: Sequence[Any] = ()
    max_bins: int = MAX_BINS

    pool: Sequence[Learner]
    probabilities: list[float] | None = None  # by default equal
    selection: type[Selection] = RandomSelection
    candidate_threads: int = 1
    learning_rate: float = 0.1
    line_search: bool = False
    subsample: float = 1.0
    bagging: Bagging | None = None
    seed: int = 0

    n_rounds: int = 100  # with those of any `checkpoint`
    checkpoint: Checkpoint | None = None
    patience: int | None = None
    min_delta: float = 0.0
    tolerance: float = 0.0  # see `stopping.BestRound`
    time_limit: float | None = None  # in seconds
    metric: Metric | None = None
    scoring: Scoring | None = None

    balances_totals: bool = True  # see `engine.totals`
    calibration: Calibration | None = None
    name: str = "the model"  # in messages

    @property
    def chances(self) -> HostArray:
        return np.array(self.probabilities or [1 / len(self.pool)] * len(self.pool))
