"""`fit`, and the parameters that every booster with a pool shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from gpuboost.arrays import HostArray
from gpuboost.backend import Backend
from gpuboost.boosting import BestRound, Booster
from gpuboost.data.bins import MAX_BINS
from gpuboost.data.dataset import Examples
from gpuboost.data.encoding import encode, fit_schema
from gpuboost.data.table import Table
from gpuboost.data.target import Target, read_rows
from gpuboost.estimators import parameters
from gpuboost.estimators.fitted import FittedBooster, by_row
from gpuboost.estimators.history import (
    Metric,
    empty_history,
    keep_rounds,
    record_metric,
    record_round,
)
from gpuboost.estimators.observers import Callback, Observers, read_observers
from gpuboost.learners.base import Learner
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.schema import Schema
from gpuboost.objectives import Objective
from gpuboost.plan import Plan
from gpuboost.selection import GreedySelection, RandomSelection, Selection

SELECTIONS: dict[str, Callable[[HostArray], Selection]] = {
    "random": RandomSelection,
    "greedy": GreedySelection,
}


@dataclass(kw_only=True, eq=False, repr=False)
class PoolBooster(FittedBooster, ABC):
    """A family supplies the pool. `Classifier` or `Regressor` supplies the target and objective."""

    num_iterations: int = 100
    learning_rate: float = 0.1
    selection_strategy: str = "random"
    line_search: bool = False
    early_stopping_rounds: int | None = None
    min_delta: float = 0.0
    subsample: float = 1.0
    objective: str = "auto"
    objective_parameter: float | None = None
    max_bins: int = MAX_BINS
    device: str = "cpu"
    n_jobs: int | None = None
    random_state: int | None = None
    verbose: bool | int = False

    @abstractmethod
    def _pool(self) -> list[tuple[Learner, float]]:
        """The learners, each with its probability."""

    @abstractmethod
    def _constraints(self, table: Table) -> HostArray:
        """A monotone direction for each column."""

    @abstractmethod
    def _learn_target(self, y: HostArray, weights: HostArray | None) -> Target: ...

    @abstractmethod
    def _read_target(self, y: HostArray, weights: HostArray | None, name: str) -> Target:
        """Read more rows of the target that `_learn_target` saw."""

    @abstractmethod
    def _start_objective(self, target: Target) -> Objective: ...

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        eval_set: tuple[Any, Any] | None = None,
        eval_metric: Metric | None = None,
        callbacks: Sequence[Callback] | None = None,
        candidate_n_jobs: int = 1,
        *,
        eval_sample_weight: Any = None,
    ) -> Self:
        """Fit the ensemble. If this fails, the estimator is left as it was.

        Parameters
        ----------
        X : array, sparse matrix, or pandas, Polars or Arrow table of shape (rows, columns)
            It may hold numbers, booleans, text, categories, dates and gaps.
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            Relative weights. A row of weight zero is left out.
        eval_set : (X, y), optional
            Validation rows, whose loss is recorded and drives early stopping.
        eval_metric : callable, optional
            `eval_metric(y, raw_scores) -> float`, recorded after each round.
        callbacks : list of callables, optional
            Called after each round with a dict of `estimator`, `iteration`, `learner_index`,
            `learner_weight`, `training_loss` and `validation_loss`. A true result ends the fit.
        candidate_n_jobs : int, default=1
            How many candidates of a greedy round are fitted at once on the CPU; -1 for all cores.
        eval_sample_weight : array, optional
            Weights for the rows of `eval_set`.
        """
        with _all_or_nothing(self):
            plan = self._plan(candidate_n_jobs)
            best = self._best_round(has_validation=eval_set is not None)
            observers = read_observers(eval_metric, callbacks, self.verbose)
            with self._backend(warn=True) as backend:
                training, validation = (X, y, sample_weight), (eval_set, eval_sample_weight)
                self._fit_on(backend, training, validation, plan, best, observers)
        return self

    def _fit_on(
        self,
        backend: Backend,
        given: tuple[Any, Any, Any],
        given_validation: tuple[Any, Any],
        plan: Plan,
        best: BestRound,
        observers: Observers,
    ) -> None:
        """Every device array is a local here, so all are free when the backend returns memory."""
        schema, training, directions = self._read_training(*read_rows(*given, backend), plan.seed)
        examples = [training, *self._read_validation(*given_validation, schema, backend)]
        objective = self._start_objective(training.target)
        start = Ensemble(schema, objective.base_score, (), ())
        self._describe(start, objective, backend)
        booster = Booster(backend, examples, directions, objective, plan)
        self._train(booster, start, best, observers, [part.target for part in examples])

    def _plan(self, candidate_n_jobs: int) -> Plan:
        learners, probabilities = zip(*self._pool(), strict=True)
        self.base_learners_, self.probabilities_ = list(learners), list(probabilities)
        self.num_iterations_ = parameters.integer("num_iterations", self.num_iterations, 1)
        self.learning_rate_ = parameters.positive("learning_rate", self.learning_rate)
        strategy = parameters.choice("selection_strategy", self.selection_strategy, [*SELECTIONS])
        if self.random_state is None:
            seed = int(check_random_state(None).randint(2**31 - 1))
        else:
            seed = parameters.integer("random_state", self.random_state, 0)
        return Plan(
            pool=learners,
            selection=SELECTIONS[strategy](np.array(probabilities)),
            learning_rate=self.learning_rate_,
            line_search=parameters.flag("line_search", self.line_search),
            subsample=parameters.number("subsample", self.subsample, "(0, 1]"),
            max_bins=parameters.integer("max_bins", self.max_bins, 2, MAX_BINS),
            seed=seed,
            candidate_threads=parameters.jobs("candidate_n_jobs", candidate_n_jobs),
        )

    def _best_round(self, *, has_validation: bool) -> BestRound:
        patience = self.early_stopping_rounds
        if patience is not None:
            patience = parameters.integer("early_stopping_rounds", patience, 1)
            if not has_validation:
                raise ValueError(
                    "early_stopping_rounds needs validation rows. Pass eval_set=(X_valid, y_valid)."
                )
        return BestRound(parameters.number("min_delta", self.min_delta, "[0, inf)"), patience)

    def _read_training(
        self, table: Table, y: HostArray, weights: HostArray | None, seed: int
    ) -> tuple[Schema, Examples, HostArray]:
        """Also returns the monotone direction of each derived column."""
        target, constraints = self._learn_target(y, weights), self._constraints(table)
        if constraints.any() and target.n_outputs > 1:
            raise ValueError(
                f"monotonic_cst needs regression or two classes, but y has {target.n_outputs}."
            )
        schema, matrix = fit_schema(table, target, constraints, seed)
        directions = constraints.repeat([encoding.width for encoding in schema.encodings])
        return schema, Examples(matrix, target), directions

    def _read_validation(
        self, eval_set: Any, weights: Any, schema: Schema, backend: Backend
    ) -> list[Examples]:
        if eval_set is None:
            if weights is not None:
                raise ValueError("eval_sample_weight needs an eval_set to weigh.")
            return []
        if not _is_pair(eval_set) or (isinstance(eval_set, list) and all(map(_is_pair, eval_set))):
            raise ValueError("eval_set must be one pair: eval_set=(X_valid, y_valid).")
        name = "eval_set's y"
        table, y, weights = read_rows(
            eval_set[0],
            eval_set[1],
            weights,
            backend,
            y_name=name,
            weights_name="eval_sample_weight",
        )
        matrix = encode(table, schema, type(self).__name__)
        return [Examples(matrix, self._read_target(y, weights, name))]

    def _describe(self, start: Ensemble, objective: Objective, backend: Backend) -> None:
        """Set the attributes that are known before the first round."""
        self.device_ = backend.name
        self.loss_, self.objective_ = objective.loss, objective.name
        base_score, names = start.base_score, start.schema.names
        self.base_score_ = float(base_score[0]) if len(base_score) == 1 else base_score.copy()
        self.n_features_in_ = len(start.schema.encodings)
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _train(
        self,
        booster: Booster,
        model: Ensemble,
        best: BestRound,
        observers: Observers,
        targets: list[Target],
    ) -> None:
        history = empty_history()
        with observers.progress(self.num_iterations_, type(self).__name__) as show:
            for number in range(self.num_iterations_):
                played = booster.play(number)
                model = model.extended(played.term, played.step)
                best.record(number, played.validation_loss)
                record_round(history, played)
                show(played)
                if observers.metric is not None:
                    scores = [by_row(part) for part in booster.scores()]
                    record_metric(history, observers.metric, targets, scores)
                if observers.callbacks:
                    self._adopt(model, history, best.number)
                    if observers.want_to_stop(self, number, played):
                        break
                if best.is_out_of_patience(number):
                    break
        kept = range(len(model.terms) if best.patience is None else best.number + 1)
        self._adopt(model.keep(kept), keep_rounds(history, kept), best.number)


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


@contextmanager
def _all_or_nothing(estimator: object) -> Iterator[None]:
    before = vars(estimator).copy()
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise
