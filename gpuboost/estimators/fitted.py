"""What a fitted booster can do, whichever family fitted it."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch, Tags
from sklearn.utils.validation import check_is_fitted

from gpuboost.arrays import Array, HostArray, Namespace
from gpuboost.backend import Backend
from gpuboost.data.encoding import encode
from gpuboost.data.table import is_on_gpu, read_table
from gpuboost.device import DEVICE_PATTERN, choose_backend
from gpuboost.estimators import parameters
from gpuboost.estimators.history import History, keep_rounds
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.terms import Term
from gpuboost.prediction import add_term, constant_scores, prediction_bytes, raw_scores

# Turns raw scores into what a method returns, on their device.
Finish: TypeAlias = Callable[[Namespace, Array], Array]


def unchanged(xp: Namespace, scores: Array) -> Array:
    return scores


def by_row(scores: Array) -> Array:
    """Scores of shape (K, rows) as users get them: (rows,) or (rows, K)."""
    return scores[0] if len(scores) == 1 else scores.T


@dataclass(frozen=True, repr=False)
class RoundLearner:
    """The function that one round fitted to one raw score, before its step is applied."""

    _model: Ensemble
    _round: int
    _output: int

    @property
    def term(self) -> Term:
        """The round's parameters, for all its outputs, as NumPy arrays."""
        return self._model.terms[self._round]

    def predict(self, X: Any) -> HostArray:
        zero = np.zeros_like(self._model.base_score)
        alone = replace(self._model, base_score=zero, terms=(self.term,), steps=(1.0,))
        with choose_backend("cpu", None, warn=False) as backend:
            matrix = _upload(X, alone, "the learner", backend)
            scores: HostArray = raw_scores(backend, alone, matrix)[self._output]
        return scores

    def __repr__(self) -> str:
        return f"<{type(self.term).__name__} of round {self._round}, output {self._output}>"


class FittedBooster(BaseEstimator):  # type: ignore[misc]
    device: str
    n_jobs: int | None
    _model: Ensemble

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def ensemble_(self) -> list[Any]:
        """A learner for each round, or with more than two classes a list of one for each class."""
        check_is_fitted(self)
        outputs = range(len(self._model.base_score))
        rounds = [[RoundLearner(self._model, i, k) for k in outputs] for i in range(self.n_iter_)]
        return rounds if len(outputs) > 1 else [learner for (learner,) in rounds]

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
        history = keep_rounds(self.history_, kept)
        losses = history["validation_loss"]
        best = int(np.argmin(losses)) if losses else len(kept) - 1
        compacted = self if parameters.flag("inplace", inplace) else copy.deepcopy(self)
        compacted._adopt(self._model.keep(kept), history, best)
        return compacted

    def permutation_importance(
        self,
        X: Any,
        y: Any,
        *,
        n_repeats: int = 5,
        random_state: int | None = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        sample_weight: Any = None,
        max_samples: int | float = 1.0,
    ) -> Bunch:
        """How far the score drops when each column of `X` is shuffled, by scikit-learn's method."""
        from gpuboost.estimators.importance import permutation_importance  # slow to import

        check_is_fitted(self)
        return permutation_importance(
            self,
            X,
            y,
            scoring,
            n_repeats=n_repeats,
            random_state=random_state,
            n_jobs=n_jobs,
            sample_weight=sample_weight,
            max_samples=max_samples,
        )

    def _adopt(self, model: Ensemble, history: History, best_round: int) -> None:
        """Set every attribute that depends on which rounds are kept."""
        self._model = model
        self.history_ = history
        self.learner_weights_ = list(model.steps)
        self.n_iter_ = len(model.steps)
        self.best_iteration_ = best_round

    def _backend(self, *, warn: bool = False) -> Backend:
        if not isinstance(self.device, str) or not DEVICE_PATTERN.fullmatch(self.device):
            parameters.refuse("device", "'cpu', 'cuda', 'cuda:N' or 'auto'", self.device)
        n_jobs = None if self.n_jobs is None else parameters.jobs("n_jobs", self.n_jobs)
        return choose_backend(self.device, n_jobs, warn=warn)

    def _predict(self, X: Any, finish: Finish) -> Array:
        check_is_fitted(self)
        with self._backend() as backend:
            matrix = _upload(X, self._model, type(self).__name__, backend)
            result = _deliver(backend, raw_scores(backend, self._model, matrix), finish, X)
            del matrix  # so that the backend can give its memory back
        return result

    def _staged_predict(self, X: Any, finish: Finish) -> Iterator[Array]:
        check_is_fitted(self)
        model, backend = self._model, self._backend()
        with backend:
            matrix = _upload(X, model, type(self).__name__, backend)
            scores = constant_scores(backend, model.base_score, len(matrix))
        for i in range(len(model.terms)):
            with backend:  # left at each stage, since the caller may never ask for the next
                (term,) = model.keep([i]).merged_terms
                add_term(backend, term, matrix, scores)
                stage = _deliver(backend, scores.copy(), finish, X)
            yield stage


def _upload(X: Any, model: Ensemble, model_name: str, backend: Backend) -> Array:
    matrix = encode(read_table(X, backend), model.schema, model_name)
    backend.require_memory(prediction_bytes(backend, model, matrix))
    return backend.to_device(matrix)


def _deliver(backend: Backend, scores: Array, finish: Finish, X: Any) -> Array:
    """The finished result, which stays on the GPU if that is where X was."""
    if not backend.xp.isfinite(scores).all():
        raise FloatingPointError("Some scores overflowed. X holds values far outside those of fit.")
    result = finish(backend.xp, by_row(scores))
    if isinstance(result, np.ndarray) or is_on_gpu(X):
        return result
    return backend.to_host([result])[0]
