"""What a fitted booster can do, whichever family fitted it."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from gpuboost.backend import Backend
from gpuboost.data.encoding.matrix import encode
from gpuboost.data.reading.names import fill_absent_keys
from gpuboost.data.reading.table import read_table
from gpuboost.data.stats import sample_rows
from gpuboost.device import choose_backend
from gpuboost.estimators import parameters
from gpuboost.estimators.predictor import Finish, Predictor, deliver, upload
from gpuboost.estimators.summary import summarise
from gpuboost.explain.background import Background, made_up
from gpuboost.explain.columns import Focus, focus, without_unused_columns
from gpuboost.explain.explanation import Explanation, as_explanation
from gpuboost.explain.importances import importances
from gpuboost.explain.shapley import Game
from gpuboost.inference.scores import add_term, constant_scores, raw_scores
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import FitRecord, History, keep_rounds
from gpuboost.model.terms import Term

MOST_BACKGROUND_ROWS = 128
MOST_COALITIONS = 2**16
ENUMERATED_COALITIONS = 64  # by default, for a background that the user chose


@dataclass(frozen=True, repr=False)
class RoundLearner:
    """The function that one round fitted to one raw score, before its step is applied."""

    _model: Ensemble
    _round: int
    _output: int

    @property
    def term(self) -> Term:
        """The round's parameters, for all its outputs, as NumPy arrays."""
        return self._model.unshifted().terms[self._round]

    def predict(self, X: Any) -> HostArray:
        zero = np.zeros_like(self._model.base_score)
        alone = replace(self._model.keep([self._round]), base_score=zero, steps=(1.0,))
        with choose_backend("cpu") as backend:
            matrix = upload(X, alone, "the learner", backend)
            scores: HostArray = raw_scores(backend, alone, matrix)[self._output]
        return scores if alone.units is None else scores * alone.units[self._output]

    def __repr__(self) -> str:
        return f"<{type(self.term).__name__} of round {self._round}, output {self._output}>"


class FittedBooster(Predictor):
    if TYPE_CHECKING:  # set by fit
        n_iter_: int
        n_features_in_: int
        best_iteration_: int
        history_: History

    def set_fitted(self, model: Ensemble, record: FitRecord) -> None:
        super().set_fitted(model, without_unused_columns(record, model))

    @property
    def ensemble_(self) -> list[Any]:
        """A learner for each round, or with more than two classes a list of one for each class."""
        check_is_fitted(self)
        outputs = range(len(self._model.base_score))
        rounds = [[RoundLearner(self._model, i, k) for k in outputs] for i in range(self.n_iter_)]
        return rounds if len(outputs) > 1 else [learner for (learner,) in rounds]

    @property
    def feature_importances_(self) -> HostArray:
        """Each input column's share of how far the raw score moves when one column varies.

        The shares sum to one, unless the model is a constant. They are worked out at first use.
        """
        check_is_fitted(self)
        with choose_backend("cpu", self.n_jobs) as backend:
            return importances(backend, self._model, self._record)

    def explain(
        self, X: Any, background: Any = None, *, n_coalitions: int | None = None, offset: Any = None
    ) -> Explanation:
        """Shapley values of the input columns, which add up to each row's raw score.

        They are worked out on the CPU, whatever the `device`.

        Parameters
        ----------
        X : table of shape (rows, columns)
        background : table, optional
            The rows to compare with, of which at most 128 are drawn. By default, about 256 weighted
            rows are made up, whose columns are distributed and related as in training.
        n_coalitions : int, optional
            Trees and linear terms are always exact. For the other terms, about how many sets of
            columns are scored for each row and background row. They are exact if that covers all
            sets. By default they get 28 orders of the columns for each row, each taken both ways,
            and are exact if they read up to six columns and a `background` is given.
        offset : array, optional
            As in `predict`. It becomes a part of each row's base value.

        Returns
        -------
        Explanation
            With `values`, `base_values`, `data` and `feature_names`. If shap has been imported, it
            is a `shap.Explanation`, which shap's plots take.
        """
        check_is_fitted(self)
        if n_coalitions is None:
            n_coalitions, n_enumerated = 0, 0 if background is None else ENUMERATED_COALITIONS
        else:
            n_coalitions = parameters.integer("n_coalitions", n_coalitions, 1, MOST_COALITIONS)
            n_enumerated = n_coalitions
        model, name = self._model, type(self).__name__
        # Threads take whole blocks of rows, and score each on their own.
        with choose_backend("cpu", self.n_jobs) as threads, choose_backend("cpu", 1) as serial:
            table = fill_absent_keys(read_table(X, serial), model.schema)
            matrix = encode(table, model.schema, name)
            self._add_offset(
                serial, starts := np.zeros((len(model.base_score), len(matrix))), offset
            )
            own = focus(model, self._record)
            shape = len(matrix), len(model.schema.encodings), len(model.base_score)
            serial.require_memory(8 * math.prod(shape))
            compared = self._background(background, serial, own)
            game = Game(serial, own.model, compared, n_coalitions, n_enumerated)
            values = np.zeros(shape)
            for rows in game.blocks(len(matrix)):
                found = game.shapley_values(threads, own.rows(matrix[rows]))
                if not (np.isfinite(found).all() and np.isfinite(game.base_value).all()):
                    raise FloatingPointError(
                        "Some scores overflowed. X or background holds values far outside those "
                        "of fit."
                    )
                values[rows, own.columns] = found
        base_values = game.base_value + starts.T
        if model.units is not None:
            base_values, values = base_values * model.units, values * model.units
        base_values = self._explained(base_values, is_base=True)
        values = self._explained(values, is_base=False)
        return as_explanation(values, base_values, table, model.schema)

    def summary(self) -> str:
        """A few lines on the losses, what each family gained, and the most important columns."""
        check_is_fitted(self)
        return summarise(type(self).__name__, self._model, self._record, self.feature_importances_)

    def compact(self, min_abs_weight: float = 0.0, inplace: bool = False) -> Self:
        """Keep only the rounds whose step exceeds `min_abs_weight`. Nothing is refitted.

        `history_` keeps what was recorded for those rounds during the fit.
        """
        check_is_fitted(self)
        threshold = parameters.number("min_abs_weight", min_abs_weight, "[0, inf)")
        kept = [i for i, step in enumerate(self._model.steps) if abs(step) > threshold]
        if not kept:
            raise ValueError(
                f"min_abs_weight={threshold} would remove every round: the largest step is "
                f"{max(self._model.steps)}."
            )
        if not self._model.stands_alone(kept):
            raise ValueError(
                f"min_abs_weight={threshold} would remove rounds that a later network round builds "
                "on. Lower it."
            )
        history = keep_rounds(self._record.history, kept)
        losses = [-own for own in history["validation_score"]] or history["validation_loss"]
        best = int(np.fmin(losses, np.inf).argmin()) if losses else len(kept) - 1
        compacted = self if parameters.flag("inplace", inplace) else copy.deepcopy(self)
        starts = dict(enumerate(self._record.losses_before()[kept].tolist()))
        record = replace(self._record, history=history, best_round=best, starts=starts)
        compacted.set_fitted(self._model.keep(kept), record)
        return compacted

    def permutation_importance(
        self,
        X: Any,
        y: Any,
        *,
        n_repeats: int = 5,
        random_state: parameters.Seed = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        sample_weight: Any = None,
        max_samples: int | float = 1.0,
        offset: Any = None,
        groups: Any = None,
    ) -> Bunch:
        """How far the score drops when each column of `X` is shuffled, by scikit-learn's method.

        `groups` are a ranker's queries.
        """
        from gpuboost.estimators.importance import permutation_importance  # slow to import

        check_is_fitted(self)
        if isinstance(random_state, np.random.Generator):  # which scikit-learn does not take
            random_state = parameters.seed(random_state)
        return permutation_importance(
            self,
            X,
            y,
            scoring,
            {"offset": offset, "groups": groups},
            n_repeats=n_repeats,
            random_state=random_state,
            n_jobs=n_jobs,
            sample_weight=sample_weight,
            max_samples=max_samples,
        )

    def _explained(self, values: HostArray, *, is_base: bool) -> HostArray:
        """From a last axis for the model's raw scores to one for those that users get."""
        return values

    def _background(self, given: Any, backend: Backend, own: Focus) -> Background:
        if given is None:
            return made_up(backend, own)
        try:
            matrix = upload(given, self._model, type(self).__name__, backend)
        except ValueError as error:
            raise ValueError(f"background must be a table like X. {error}") from error
        rows = own.rows(sample_rows(np, matrix, MOST_BACKGROUND_ROWS))
        return Background(rows, np.full(len(rows), 1 / len(rows)))

    def _fitted_attributes(self) -> dict[str, Any]:
        model, record, base_score = self._model, self._record, self._model.base_score
        base_score = base_score if model.units is None else base_score * model.units
        return super()._fitted_attributes() | {
            "base_score_": float(base_score[0]) if len(base_score) == 1 else base_score.copy(),
            "learner_weights_": list(model.steps),
            "n_iter_": len(model.steps),
            "num_iterations_": record.most_rounds,
            "learning_rate_": record.learning_rate,
            "objective_": record.objective,
            "loss_": record.loss,
            "history_": record.history,
            "best_iteration_": record.best_round,
            **self._pool_attributes(),
        }

    def _pool_attributes(self) -> dict[str, Any]:
        return {"base_learners_": self._record.pool, "probabilities_": self._record.probabilities}

    def _staged_predict(self, X: Any, finish: Finish, offset: Any) -> Iterator[Array]:
        check_is_fitted(self)
        model, backend = self._model, self._backend()
        with backend:
            matrix = upload(X, model, type(self).__name__, backend)
            scores = constant_scores(backend, model.base_score, len(matrix))
            self._add_offset(backend, scores, offset)
        for i in range(len(model.terms)):
            with backend:  # left at each stage, since the caller may never ask for the next
                for term in model.keep([i]).merged_terms:
                    add_term(backend, term, matrix, scores)
                stage = deliver(backend, model, scores.copy(), finish, X)
            yield stage
