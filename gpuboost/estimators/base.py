"""`fit`, and the parameters that every booster shares."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpuboost.backend import Backend
from gpuboost.backend.communicator import Communicator
from gpuboost.backend.memory import require_host_memory
from gpuboost.data.bags import Bag
from gpuboost.data.bins import MAX_BINS
from gpuboost.data.dataset import Examples
from gpuboost.data.encoding.matrix import encode, fit_schema
from gpuboost.data.labels import Labels, Rows, read_rows
from gpuboost.data.outliers import without_outliers
from gpuboost.data.quantiles import column_quantiles
from gpuboost.data.reading.table import Table
from gpuboost.engine.booster import VALIDATION, Booster
from gpuboost.engine.config import Plan
from gpuboost.engine.history import (
    Metric,
    amend_rounds,
    empty_history,
    keep_rounds,
)
from gpuboost.engine.selection import RandomSelection
from gpuboost.engine.stopping import BestRound
from gpuboost.engine.totals import Totals
from gpuboost.estimators import parameters
from gpuboost.estimators.entries import as_learner
from gpuboost.estimators.fitted import FittedBooster
from gpuboost.estimators.observers import Callback, Observers, read_observers
from gpuboost.estimators.predictor import estimator
from gpuboost.estimators.resuming import (
    catch_up,
    encode_again,
    extend_schema,
    in_fitted_order,
    refuse_change,
)
from gpuboost.estimators.run import Run, measure
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.schema import Schema
from gpuboost.objectives import Objective

VALIDATION_Y = "eval_set's y"

# A score, its two derivatives and its update.
LEAST_SCORE_BYTES = 32

COMMON_PARAMETERS = """\
    early_stopping_rounds : int or None
        Stop after this many rounds with no gain on the validation rows, and keep the best round.
    max_bins : int, default=255
        Bins for each column that trees read, from 2 to 255. Missing values have one more.
    device : str, default="cpu"
        "cpu", "cuda", "cuda:N" or "auto". `device_` says what ran.
    n_jobs : int, optional
        CPU threads. None and -1 use all cores. The result does not depend on it.
    random_state : int, RandomState or Generator, optional
        Fixes the model.
    verbose : bool or None
        Show a progress bar. With None, it appears when a fit in a terminal or notebook runs long.
"""


def document(summary: str, *parameter_lists: str) -> str:
    """A booster's docstring."""
    heading = "\n\n    Parameters\n    ----------\n"
    return "".join([summary, heading, *parameter_lists, COMMON_PARAMETERS])


@dataclass(frozen=True)
class Given:
    """The data as it was passed to `fit`."""

    X: Any
    y: Any
    sample_weight: Any
    eval_set: Any
    eval_sample_weight: Any
    groups: Any = None


@dataclass(frozen=True)
class Training:
    """That data once it is read, without its rows of weight zero."""

    table: Table
    schema: Schema
    examples: list[Examples]  # for training, and then any of `eval_set`
    directions: HostArray  # the monotone constraint on each derived column
    code_columns: dict[int, int]  # see `Schema.code_columns`


@estimator
class BaseBooster(FittedBooster, ABC):
    """A family supplies the pool. `Classifier` or `Regressor` supplies the target and objective."""

    learning_rate: float = 0.1
    early_stopping_rounds: int | None = None
    max_bins: int = MAX_BINS
    random_state: parameters.Seed = None
    verbose: bool | int | None = False

    @abstractmethod
    def _pool(self) -> list[tuple[Any, float]]:
        """What `as_learner` takes, each with its probability."""

    @abstractmethod
    def _n_rounds(self) -> int: ...

    def _is_resuming(self) -> bool:
        wanted = parameters.flag("warm_start", getattr(self, "warm_start", False))
        return wanted and self.__sklearn_is_fitted__()

    def _constraints(self, table: Table) -> HostArray:
        """A monotone direction for each column."""
        return parameters.constraints(None, table)

    def _declare(self, table: Table) -> Table:
        """The training table, with what the parameters say about its columns."""
        return table

    def _bag(self, backend: Backend, given: Given, training: Training, seed: int) -> list[Bag]:
        """The rows of each member."""
        return [Bag(training.examples)]

    def _adapt(self, plan: Plan, *, has_validation: bool) -> Plan:
        """The plan, once it is known whether the members have validation rows."""
        return plan

    def _calibrate(
        self, backend: Backend, model: Ensemble, scores: Array, booster: Booster
    ) -> Ensemble:
        """The final model, given all members' raw scores on their validation rows."""
        return model

    @abstractmethod
    def _learn_target(
        self, y: HostArray, weights: HostArray | None, comm: Communicator
    ) -> Labels: ...

    @abstractmethod
    def _read_target(
        self, y: HostArray, weights: HostArray | None, comm: Communicator, name: str
    ) -> Labels:
        """Read more rows of the target that `_learn_target` saw."""

    @abstractmethod
    def _start_objective(self, target: Labels) -> Objective: ...

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        eval_set: tuple[Any, Any] | list[tuple[Any, Any]] | None = None,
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
        eval_set : (X, y) or [(X, y)], optional
            Validation rows, whose loss is recorded and drives early stopping.
        eval_metric : callable, optional
            `eval_metric(y, raw_scores) -> float`, recorded after each round.
        callbacks : list of callables, optional
            Called after each round with a dict of `estimator`, `iteration`, `learner_index`,
            `learner_weight`, `training_loss` and `validation_loss`. A true result ends the fit.
        candidate_n_jobs : int, default=1
            How many candidates of a greedy round are fitted at once on the CPU; -1 for all cores.
        eval_sample_weight : array or [array], optional
            Weights for the rows of `eval_set`.
        """
        given = Given(X, y, sample_weight, eval_set, eval_sample_weight)
        return self._fit(given, eval_metric, callbacks, candidate_n_jobs)

    def _fit(self, given: Given, metric: Any, callbacks: Any, candidate_n_jobs: int) -> Self:
        with self._all_or_nothing():
            plan = self._plan(candidate_n_jobs)
            best = self._best_round(plan, has_validation=given.eval_set is not None)
            observers = read_observers(metric, callbacks, self.verbose)
            with self._backend(warn=True) as backend:
                self._fit_on(backend, given, plan, best, observers)
        return self

    def _fit_on(
        self, backend: Backend, given: Given, plan: Plan, best: BestRound, observers: Observers
    ) -> None:
        """Every device array is a local here, so all are free when the backend returns memory."""
        training, objective, left_out = self._read_usual_rows(backend, given, plan)
        schema, examples = training.schema, training.examples
        examples += self._read_validation(backend, given, training, objective)
        start = Ensemble(schema, objective.base_score, (), (), objective.link)
        course = {
            "constraints": training.directions.tolist(),
            "objective": self._loss_name(objective),
        }
        if self._is_resuming():
            start = replace(self._model_to_continue(course), schema=schema)
        starts = self._progress["starts"] if start.terms else {}
        starts = {number: losses for number, losses in starts.items() if number < len(start.terms)}
        self._progress = {"seed": plan.seed, "starts": starts, "left_out": left_out, **course}
        self._describe(start, objective, backend)
        if not start.terms:
            self._column_quantiles = column_quantiles(backend, examples[0].matrix, schema)
        bags = self._bag(backend, given, training, plan.seed)
        plan = self._adapt(plan, has_validation=len(bags[0].examples) > 1)
        resumed = replace(objective, base_score=start.base_score)
        booster = Booster(backend, bags, training.directions, resumed, plan, training.code_columns)
        del bags  # the members have their own copies
        if start.terms:
            booster.take_over(start)
        starts[len(start.terms)] = booster.losses  # see `losses_before`
        self._train(backend, booster, start, best, observers)
        totals = Totals(backend, booster, self._model, objective, training.table, examples[0])
        self._finish(backend, booster, totals, observers.metric)

    def _loss_name(self, objective: Objective) -> str:
        """What tells one objective from another."""
        return objective.name

    def _model_to_continue(self, course: dict[str, Any]) -> Ensemble:
        """The model so far, as its rounds left it, if they were played on the same `course`."""
        for name, value in course.items():
            if value != self._progress[name]:
                refuse_change(f"the {name} changed since it was fitted")
        if self.num_iterations_ < self.n_iter_:
            refuse_change(
                f"num_iterations={self.num_iterations_} is the total, and it has {self.n_iter_}"
            )
        model = self._model.unshifted()
        if model is not self._model:
            recorded = self._progress["unshifted"]
            self.history_ = amend_rounds(self.history_, model.last_move, recorded)
        return model

    def _plan(self, candidate_n_jobs: int) -> Plan:
        keeps_seed = self._is_resuming() and isinstance(self.random_state, parameters.SeedSource)
        entries, probabilities = zip(*self._pool(), strict=True)
        self._describe_pool(list(entries), list(probabilities))
        self.num_iterations_ = self._n_rounds()
        self.learning_rate_ = parameters.positive("learning_rate", self.learning_rate)
        return Plan(
            pool=[as_learner(entry) for entry in entries],
            selection=RandomSelection(np.array(probabilities)),
            learning_rate=self.learning_rate_,
            max_bins=parameters.integer("max_bins", self.max_bins, 2, MAX_BINS),
            seed=parameters.seed(self._progress["seed"] if keeps_seed else self.random_state),
            candidate_threads=parameters.jobs("candidate_n_jobs", candidate_n_jobs),
        )

    def _describe_pool(self, entries: list[Any], probabilities: list[float]) -> None:
        self.base_learners_, self.probabilities_ = entries, probabilities

    def _best_round(self, plan: Plan, *, has_validation: bool) -> BestRound:
        patience = self.early_stopping_rounds
        if patience is not None:
            patience = parameters.integer("early_stopping_rounds", patience, 1)
        if not has_validation and (patience or plan.min_delta):
            name = "early_stopping_rounds" if patience else "min_delta"
            raise ValueError(f"{name} needs validation rows. Pass eval_set=(X_valid, y_valid).")
        return BestRound(plan.min_delta, patience, plan.deadline)

    def _read_usual_rows(
        self, backend: Backend, given: Given, plan: Plan
    ) -> tuple[Training, Objective, list[str]]:
        """Without any rows whose y would decide a mean, which the list describes."""
        table, y, weights = read_rows(given.X, given.y, given.sample_weight, backend)
        table, left_out = self._declare(table), list[str]()
        while True:
            training = self._read_training(table, y, weights, plan)
            (examples,) = training.examples
            objective = self._start_objective(examples.target)
            tamed = objective.estimates_mean and without_outliers(backend, table, examples, "y")
            if not tamed:
                return training, objective, left_out
            (table, y, weights), found = tamed
            left_out.append(found)

    def _read_training(
        self, table: Table, y: HostArray, weights: HostArray | None, plan: Plan
    ) -> Training:
        constraints, name = self._constraints(table), type(self).__name__
        if self._is_resuming():
            target = self._read_target(y, weights, table.comm, "y")
            schema = extend_schema(table, self._model.schema, plan.pool, name)
            constraints = in_fitted_order(constraints, table, schema, name)
            matrix, code_columns = encode_again(table, target, schema, plan.seed, name)
        else:
            target = self._learn_target(y, weights, table.comm)
            require_host_memory(LEAST_SCORE_BYTES * len(y) * target.n_outputs)
            schema, matrix = fit_schema(table, target, constraints, plan.seed)
            code_columns = schema.code_columns
        if constraints.any() and target.n_outputs > 1:
            raise ValueError(
                f"monotonic_cst needs regression or two classes, but y has {target.n_outputs}."
            )
        directions = constraints.repeat([encoding.width for encoding in schema.encodings])
        return Training(table, schema, [Examples(matrix, target)], directions, code_columns)

    def _read_validation(
        self, backend: Backend, given: Given, training: Training, objective: Objective
    ) -> list[Examples]:
        if (raw := read_eval_set(given.eval_set, given.eval_sample_weight)) is None:
            return []
        rows = read_rows(*raw, backend, y_name=VALIDATION_Y, weights_name="eval_sample_weight")
        table, y, weights = self._reweigh_validation(*rows)
        known = training.examples[0].target
        while True:
            matrix = encode(table, training.schema, type(self).__name__)
            examples = Examples(matrix, self._read_target(y, weights, table.comm, VALIDATION_Y))
            objective.check_target(examples.target.values, VALIDATION_Y)
            tamed = objective.estimates_mean and without_outliers(
                backend, table, examples, VALIDATION_Y, known
            )
            if not tamed:
                return [examples]
            (table, y, weights), _ = tamed

    def _reweigh_validation(self, table: Table, y: HostArray, weights: HostArray | None) -> Rows:
        return table, y, weights

    def _describe(self, start: Ensemble, objective: Objective, backend: Backend) -> None:
        """Set the attributes that are known before the first round."""
        self._describe_input(start.schema, backend)
        self.loss_, self.objective_ = objective.loss, objective.name
        base_score = start.base_score
        self.base_score_ = float(base_score[0]) if len(base_score) == 1 else base_score.copy()

    def _train(
        self,
        backend: Backend,
        booster: Booster,
        start: Ensemble,
        best: BestRound,
        observers: Observers,
    ) -> None:
        history, rounds = empty_history(), range(len(start.terms), self.num_iterations_)
        if start.terms:
            history = catch_up(self, booster, best, observers.metric)
        run = Run(start, history, best)
        with observers.progress(len(rounds), type(self).__name__) as show:
            for number in rounds:
                played = run.play(backend, booster, observers.metric)
                show(played.training_loss, played.validation_loss)
                if observers.callbacks:
                    self._adopt(run.model(), history, best.number)
                    if observers.want_to_stop(self, number, played):
                        break
                if best.should_stop(number, backend.comm):
                    break
        self._adopt(run.end(booster), keep_rounds(history, run.kept), best.number)

    def _finish(
        self, backend: Backend, booster: Booster, totals: Totals, metric: Metric | None
    ) -> None:
        """Make the predictions add up, and calibrate the model that results."""
        played, history = self._model, self.history_
        model, shift = played, totals.shift()
        # A total that one runaway prediction has inflated is not worth spoiling the others for.
        if shift.any() and booster.shift(shift):
            model = played.shifted(shift)
            if booster.n_members == 1:  # of several, the history is theirs and not the model's
                now = measure(backend, booster, metric)
                self._progress["unshifted"] = {key: history[key][-1] for key in now if history[key]}
                history = amend_rounds(history, played.last_move, now)
        if len(booster.losses) > VALIDATION:
            model = self._calibrate(backend, model, booster.scores(VALIDATION), booster)
        if model.steps != played.steps:  # by one factor, which moves the totals again
            factor = sum(model.steps) / sum(played.steps)
            model = played.scaled(factor).shifted(totals.shift(factor))
        self._adopt(model, history, self.best_iteration_)


def read_eval_set(eval_set: Any, weights: Any) -> tuple[Any, Any, Any] | None:
    """Its table, its y and their weights."""
    if eval_set is None:
        if weights is not None:
            raise ValueError("eval_sample_weight needs an eval_set to weigh.")
        return None
    if isinstance(eval_set, list) and len(eval_set) == 1:
        (eval_set,) = eval_set
    if not _is_pair(eval_set) or (isinstance(eval_set, list) and all(map(_is_pair, eval_set))):
        raise ValueError("eval_set must be one pair: eval_set=(X_valid, y_valid).")
    if isinstance(weights, list | tuple) and len(weights) == 1 and not np.isscalar(weights[0]):
        (weights,) = weights
    return eval_set[0], eval_set[1], weights


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2
