"""The classifier's side of a booster."""

from collections.abc import Iterator, Mapping
from dataclasses import field
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import ClassifierMixin

from gpuboost.backend import Backend
from gpuboost.backend.communicator import Communicator
from gpuboost.data.class_weight import class_factors, weigh_classes
from gpuboost.data.labels import (
    Labels,
    Rows,
    find_classes,
    read_classes,
    read_vector,
    read_weights,
    refuse_gaps,
    with_other_labels,
)
from gpuboost.data.reading.table import Table, as_array
from gpuboost.engine.config import Plan
from gpuboost.engine.stopping import BestRound
from gpuboost.estimators.base import VALIDATION_Y, BaseBooster, Given, Training
from gpuboost.estimators.class_layout import RULED_OUT, ClassLayout
from gpuboost.estimators.observers import Observers
from gpuboost.estimators.predictor import estimator
from gpuboost.losses import Logistic, Softmax
from gpuboost.model.arrays import Array, HostArray, Namespace
from gpuboost.objectives import BinaryLogLoss, MulticlassLogLoss, Objective

CLASSIFIER_PARAMETERS = """\
    class_weight : "balanced" or dict, optional
        A factor for each label on `sample_weight`, and on the weights of `eval_set`. "balanced"
        gives the training classes equal total weights. A class of weight zero is never predicted.
"""


@estimator
class Classifier(ClassifierMixin, BaseBooster):  # type: ignore[misc]
    class_weight: str | Mapping[Any, float] | None = None

    if TYPE_CHECKING:  # set by fit, and no parameter
        classes_: HostArray = field(init=False)

    def decision_function(self, X: Any) -> Array:
        """Raw scores: (rows,) log-odds of `classes_[1]` for two classes, otherwise (rows, K)."""
        return self._predict(X, self._scores)

    def predict_proba(self, X: Any) -> Array:
        """Probabilities of shape (rows, K), in the order of `classes_`."""
        return self._predict(X, self._probabilities)

    def predict(self, X: Any) -> Array:
        """The most probable label of each row."""
        return self._predict(X, self._labels)

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """`decision_function` after each round."""
        return self._staged_predict(X, self._scores)

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """`predict_proba` after each round."""
        return self._staged_predict(X, self._probabilities)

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
        kind, targets = (Logistic, 2 * positions - 1) if scores.ndim == 1 else (Softmax, positions)
        loss = float(kind.compute_loss(targets, scores).mean())
        print(f"Log Loss: {loss:.4f}")
        return loss

    @property
    def _layout(self) -> ClassLayout:
        places = np.arange(len(self.classes_))
        return ClassLayout(len(places), getattr(self, "_trained_classes", places))

    def _scores(self, xp: Namespace, scores: Array) -> Array:
        return self._layout.scores(xp, scores)

    def _probabilities(self, xp: Namespace, scores: Array) -> Array:
        return self._layout.probabilities(xp, scores)

    def _labels(self, xp: Namespace, scores: Array) -> Array:
        layout = self._layout
        labels, positions = self.classes_[layout.trained], layout.best(scores)
        if labels.dtype.kind in "biuf":
            return xp.asarray(labels)[positions]
        return labels[as_array(positions)]  # a GPU array cannot hold text

    def _explained(self, values: HostArray, *, is_base: bool) -> HostArray:
        own = values[..., 0] if values.shape[-1] == 1 else values
        every = self._layout.scores(np, own, RULED_OUT if is_base else 0.0)
        return np.reshape(every, (*values.shape[:-1], -1))

    def _fit_on(
        self, backend: Backend, given: Given, plan: Plan, best: BestRound, observers: Observers
    ) -> None:
        """The fit sees only the classes that have weight. The others join `classes_` after it."""
        is_weighted = given.sample_weight is not None or self.class_weight is not None
        is_first = not self._is_resuming()
        super()._fit_on(backend, given, plan, best, observers)
        if len(self._layout.trained) == 1:  # the rounds have fitted nothing but rounding errors
            self._adopt(self._model.scaled(0.0), self.history_, self.best_iteration_)
        if is_weighted and is_first:
            trained = self.classes_
            self.classes_ = with_other_labels(trained, as_array(given.y).ravel(), backend.comm)
            self.n_classes_ = len(self.classes_)
            if len(trained) < self.n_classes_:
                self._trained_classes = self.classes_.searchsorted(trained)

    def _read_training(
        self, table: Table, y: HostArray, weights: HostArray | None, plan: Plan
    ) -> Training:
        self._class_factors = class_factors(self.class_weight, y, weights, table.comm)
        rows = weigh_classes(table, y, weights, self._class_factors, "y")
        return super()._read_training(*rows, plan)

    def _reweigh_validation(self, table: Table, y: HostArray, weights: HostArray | None) -> Rows:
        return weigh_classes(table, y, weights, self._class_factors, VALIDATION_Y)

    def _learn_target(self, y: HostArray, weights: HostArray | None, comm: Communicator) -> Labels:
        self.__dict__.pop("_trained_classes", None)
        self.classes_, positions = read_classes(y, comm)
        self.n_classes_ = len(self.classes_)
        # A lone class is fitted as the first of two, and then no weight makes a difference.
        return Labels(positions, weights if self.n_classes_ > 1 else None, self.classes_, comm)

    def _read_target(
        self, y: HostArray, weights: HostArray | None, comm: Communicator, name: str
    ) -> Labels:
        classes = self.classes_[self._layout.trained]
        return Labels(find_classes(y, classes, name), weights, classes, comm)

    def _start_objective(self, target: Labels) -> Objective:
        kind = BinaryLogLoss if target.n_outputs == 1 else MulticlassLogLoss
        return kind.start(*target.distribution())
