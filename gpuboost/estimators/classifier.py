"""The classifier's side of a booster."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from gpuboost.arrays import HostArray
from gpuboost.data.target import Target, find_classes, read_classes, read_rows
from gpuboost.estimators import parameters
from gpuboost.estimators.base import PoolBooster
from gpuboost.losses import Logistic, Softmax
from gpuboost.objectives import BinaryLogLoss, MulticlassLogLoss, Objective


class Classifier(ClassifierMixin, PoolBooster):  # type: ignore[misc]
    def decision_function(self, X: Any) -> HostArray:
        """Raw scores: (rows,) log-odds of `classes_[1]` for two classes, otherwise (rows, K)."""
        return self._raw_scores(X)

    def predict_proba(self, X: Any) -> HostArray:
        """Probabilities of shape (rows, K), in the order of `classes_`."""
        return _probabilities(self._raw_scores(X))

    def predict(self, X: Any) -> HostArray:
        """The most probable label of each row."""
        return self._labels(self._raw_scores(X))

    def staged_decision_function(self, X: Any) -> Iterator[HostArray]:
        """`decision_function` after each round."""
        yield from self._staged_raw_scores(X)

    def staged_predict_proba(self, X: Any) -> Iterator[HostArray]:
        """`predict_proba` after each round."""
        yield from map(_probabilities, self._staged_raw_scores(X))

    def staged_predict(self, X: Any) -> Iterator[HostArray]:
        """`predict` after each round."""
        yield from map(self._labels, self._staged_raw_scores(X))

    def evaluate(self, X: Any, y: Any) -> float:
        """Print and return the log loss."""
        check_is_fitted(self)
        _, y, _ = read_rows(X, y, None)
        positions, scores = find_classes(y, self.classes_, "y"), self._raw_scores(X)
        targets = 2 * positions - 1 if scores.ndim == 1 else positions
        loss = float((Logistic if scores.ndim == 1 else Softmax).compute_loss(targets, scores).mean())
        print(f"Log Loss: {loss:.4f}")
        return loss

    def _labels(self, scores: HostArray) -> HostArray:
        positions = (scores >= 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        labels: HostArray = self.classes_[positions]
        return labels

    def _learn_target(self, y: HostArray, weights: HostArray | None) -> Target:
        self.classes_, positions = read_classes(y)
        self.n_classes_ = len(self.classes_)
        return Target(positions, weights, self.classes_)

    def _read_target(self, y: HostArray, weights: HostArray | None, name: str) -> Target:
        return Target(find_classes(y, self.classes_, name), weights, self.classes_)

    def _start_objective(self, target: Target) -> Objective:
        parameters.choice("objective", self.objective, ("auto", "log_loss"))
        kind = BinaryLogLoss if target.n_outputs == 1 else MulticlassLogLoss
        return kind.start(target.values, target.weights)


def _probabilities(scores: HostArray) -> HostArray:
    if scores.ndim == 1:  # σ(-f), since 1 - σ(f) would round a small probability to zero
        scores, link = np.stack([-scores, scores], axis=1), Logistic.probabilities
    else:
        link = Softmax.probabilities
    return np.ascontiguousarray(link(scores))
