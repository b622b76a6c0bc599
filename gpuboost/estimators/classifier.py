"""The classifier's side of a booster."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from gpuboost.arrays import Array, HostArray, Namespace
from gpuboost.data.table import Table, as_array
from gpuboost.data.target import (
    Rows,
    Target,
    find_classes,
    read_classes,
    read_vector,
    read_weights,
    refuse_gaps,
)
from gpuboost.estimators.base import VALIDATION_Y, BaseBooster, Training
from gpuboost.estimators.class_weight import class_factors, weigh_classes
from gpuboost.estimators.predictor import estimator, unchanged
from gpuboost.losses import Logistic, Softmax
from gpuboost.objectives import BinaryLogLoss, MulticlassLogLoss, Objective
from gpuboost.team import Team

CLASSIFIER_PARAMETERS = """\
    class_weight : "balanced" or dict, optional
        A factor for each label on `sample_weight`, and on the weights of `eval_set`. "balanced"
        gives the training classes equal total weights. A class of weight zero is left out.
"""


@estimator
class Classifier(ClassifierMixin, BaseBooster):  # type: ignore[misc]
    class_weight: str | Mapping[Any, float] | None = None

    def decision_function(self, X: Any) -> Array:
        """Raw scores: (rows,) log-odds of `classes_[1]` for two classes, otherwise (rows, K)."""
        return self._predict(X, unchanged)

    def predict_proba(self, X: Any) -> Array:
        """Probabilities of shape (rows, K), in the order of `classes_`."""
        return self._predict(X, _probabilities)

    def predict(self, X: Any) -> Array:
        """The most probable label of each row."""
        return self._predict(X, self._labels)

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """`decision_function` after each round."""
        return self._staged_predict(X, unchanged)

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """`predict_proba` after each round."""
        return self._staged_predict(X, _probabilities)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        return self._staged_predict(X, self._labels)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose label is predicted correctly."""
        predicted = as_array(self.predict(X))
        y = read_vector(y, len(predicted))
        refuse_gaps(y, "y")
        if isinstance(y[0], str) != isinstance(self.classes_[0], str):
            raise ValueError(f"y holds labels such as {y[0]!r}, but classes_ is {self.classes_}.")
        weights = read_weights(sample_weight, len(y))
        return float(np.average(predicted == y, weights=weights))

    def evaluate(self, X: Any, y: Any) -> float:
        """Print and return the log loss."""
        scores = as_array(self.decision_function(X))
        positions = find_classes(read_vector(y, len(scores)), self.classes_, "y")
        targets = 2 * positions - 1 if scores.ndim == 1 else positions
        loss = float(self.loss_.compute_loss(targets, scores).mean())
        print(f"Log Loss: {loss:.4f}")
        return loss

    def _labels(self, xp: Namespace, scores: Array) -> Array:
        positions = (scores >= 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        if self.classes_.dtype.kind in "biuf":
            return xp.asarray(self.classes_)[positions]
        return self.classes_[as_array(positions)]  # a GPU array cannot hold text

    def _read_training(
        self, table: Table, y: HostArray, weights: HostArray | None, seed: int
    ) -> Training:
        self._class_factors = class_factors(self.class_weight, y, weights, table.team)
        rows = weigh_classes(table, y, weights, self._class_factors, "y")
        return super()._read_training(*rows, seed)

    def _reweigh_validation(self, table: Table, y: HostArray, weights: HostArray | None) -> Rows:
        return weigh_classes(table, y, weights, self._class_factors, VALIDATION_Y)

    def _learn_target(self, y: HostArray, weights: HostArray | None, team: Team) -> Target:
        self.classes_, positions = read_classes(y, team)
        self.n_classes_ = len(self.classes_)
        return Target(positions, weights, self.classes_, team)

    def _read_target(
        self, y: HostArray, weights: HostArray | None, team: Team, name: str
    ) -> Target:
        return Target(find_classes(y, self.classes_, name), weights, self.classes_, team)

    def _start_objective(self, target: Target) -> Objective:
        kind = BinaryLogLoss if target.n_outputs == 1 else MulticlassLogLoss
        return kind.start(*target.distribution())


def _probabilities(xp: Namespace, scores: Array) -> Array:
    if scores.ndim == 1:  # σ(-f), since 1 - σ(f) would round a small probability to zero
        return Logistic.probabilities(scores[:, None] * xp.asarray(np.array([-1.0, 1.0])), xp=xp)
    return xp.ascontiguousarray(Softmax.probabilities(scores, xp=xp))
