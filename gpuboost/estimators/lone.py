"""A learner as a regressor of its own, which can also stand in a booster's pool."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Self, dataclass_transform

from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from gpuboost.data.labels import Labels
from gpuboost.data.targets import beside_target
from gpuboost.engine.lone import fit_once
from gpuboost.estimators import parameters
from gpuboost.estimators.predictor import Estimator, Predictor, unchanged
from gpuboost.learners.base import Learner
from gpuboost.model.arrays import Array
from gpuboost.model.terms import Term

DEVICE_PARAMETERS = """\
    device : str, default="cpu"
        "cpu", "cuda", "cuda:N" or "auto". In a pool, the booster's is used.
    n_jobs : int, optional
        CPU threads. None and -1 use all cores. In a pool, the booster's are used.
"""


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def lone_estimator(cls: type[Estimator]) -> type[Estimator]:
    """Like `estimator`, but the class's own parameters may also be given by position."""
    return dataclass(eq=False, repr=False)(cls)


def document_lone(summary: str, own_parameters: str) -> str:
    """A lone learner's docstring."""
    return f"{summary}\n\n    Parameters\n    ----------\n{own_parameters}{DEVICE_PARAMETERS}"


class LoneLearner(RegressorMixin, Predictor, ABC):  # type: ignore[misc]
    """Fits its learner once, to the target's distance from its weighted mean."""

    @abstractmethod
    def as_learner(self) -> Learner:
        """The learner with these parameters, which are checked here."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails, the estimator is left as it was.

        Parameters
        ----------
        X : array, sparse matrix, or pandas, Polars or Arrow table of shape (rows, columns)
            It may hold numbers, booleans, text, categories, dates and gaps.
        y : array of shape (rows,)
        sample_weight : number or array of shape (rows,), optional
            Relative weights. A row of weight zero is left out.
        """
        with self._all_or_nothing():
            learner = self.as_learner()
            # Target means of categories are drawn too, so a class with no seed gets a fixed one.
            seed = parameters.seed(getattr(self, "random_state", 0))
            with self._backend(warn=True) as backend:
                self.set_fitted(*fit_once(backend, X, Labels(y, sample_weight), learner, seed))
            self._describe_term(self._model.terms[0])
        return self

    def predict(self, X: Any) -> Array:
        """The predicted value of each row."""
        return self._predict(X, unchanged)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the target's variance that is explained."""
        predicted, y, weights = beside_target(self.predict(X), y, sample_weight)
        return float(r2_score(y, predicted, sample_weight=weights))

    def _describe_term(self, term: Term) -> None:
        """Set the attributes that show the fitted term, which adds to `_model.base_score`."""
