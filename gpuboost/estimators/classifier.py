"""The classifier's side of a booster."""

from collections.abc import Iterator, Mapping
from dataclasses import field
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from gpuboost.data.reading.table import as_array
from gpuboost.data.targets import (
    beside_target,
    find_classes,
    read_indicators,
    read_vector,
    read_weights,
    refuse_gaps,
)
from gpuboost.estimators import parameters
from gpuboost.estimators.base import BaseBooster
from gpuboost.estimators.class_layout import RULED_OUT, ClassLayout
from gpuboost.estimators.predictor import estimator
from gpuboost.losses import Logistic, Softmax
from gpuboost.model.arrays import Array, HostArray, Namespace
from gpuboost.objectives import CustomClassLoss, LogLoss

CLASSIFIER_PARAMETERS = """\
    class_weight : "balanced" or dict, optional
        A factor for each label on `sample_weight`, and on the weights of `eval_set`. "balanced"
        gives the training classes equal total weights. A class of weight zero is never predicted.
"""

OBJECTIVE_PARAMETER = """\
    objective : "auto", "log_loss" or loss, default="auto"
        The log loss, or a class or object with `compute_loss(y, f)` and
        `compute_derivatives(y, f)`, like `gpuboost.losses.Logistic` or `Softmax`.
"""


@estimator
class Classifier(ClassifierMixin, BaseBooster):  # type: ignore[misc]
    class_weight: str | Mapping[Any, float] | None = None

    if TYPE_CHECKING:  # set by fit, and no parameter
        classes_: HostArray = field(init=False)

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """Raw scores: (rows,) log-odds of `classes_[1]` for two classes, otherwise (rows, K)."""
        return self._predict(X, self._scores, offset)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Probabilities of shape (rows, K), in the order of `classes_`, or one for each label."""
        return self._predict(X, self._probabilities, offset)

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The most probable label of each row."""
        return self._predict(X, self._labels, offset)

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """`decision_function` after each round."""
        return self._staged_predict(X, self._scores, offset)

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """`predict_proba` after each round."""
        return self._staged_predict(X, self._probabilities, offset)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """`predict` after each round."""
        return self._staged_predict(X, self._labels, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The share of rows whose label is predicted correctly, or all those that they have."""
        predicted = as_array(self.predict(X, offset=offset))
        if targets := self._record.targets:
            predicted, y, weights = beside_target(predicted, y, sample_weight, targets)
            is_right = (predicted == read_indicators(y, "y")) | np.isnan(y)
            return float(np.average(is_right.all(axis=1), weights=weights))
        y = read_vector(y, len(predicted))
        refuse_gaps(y, "y")
        if isinstance(y[0], str) != isinstance(self.classes_[0], str):
            raise ValueError(f"y holds labels such as {y[0]!r}, but classes_ is {self.classes_}.")
        weights = read_weights(sample_weight, len(y))
        return float(np.average(predicted == y, weights=weights))

    def evaluate(self, X: Any, y: Any, *, offset: Any = None) -> float:
        """Print and return the log loss."""
        scores = as_array(self.decision_function(X, offset=offset))
        if targets := self._record.targets:
            y = read_indicators(beside_target(scores, y, None, targets)[1], "y")
        else:
            y = find_classes(read_vector(y, len(scores)), self.classes_, "y")
        kind, y = (Logistic, 2 * y - 1) if scores.ndim == y.ndim else (Softmax, y)
        loss = float(np.nanmean(kind.compute_loss(y, scores)))
        print(f"Log Loss: {loss:.4f}")
        return loss

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = not parameters.is_loss(getattr(self, "objective", None))
        return tags

    @property
    def _layout(self) -> ClassLayout:
        n_classes, trained = len(self.classes_), self._record.trained_classes
        return ClassLayout(n_classes, range(n_classes) if trained is None else trained)

    def _scores(self, xp: Namespace, scores: Array) -> Array:
        return self._layout.scores(xp, scores)

    def _probabilities(self, xp: Namespace, scores: Array) -> Array:
        if self._record.targets:
            return xp.ascontiguousarray(Logistic.probabilities(scores, xp=xp))
        return self._layout.probabilities(xp, scores)

    def _labels(self, xp: Namespace, scores: Array) -> Array:
        if self._record.targets:
            return (scores >= 0).astype(np.int64)
        layout = self._layout
        labels, positions = self.classes_[layout.trained], layout.best(scores)
        if labels.dtype.kind in "biuf":
            return xp.asarray(labels)[positions]
        return labels[as_array(positions)]  # a GPU array cannot hold text

    def _explained(self, values: HostArray, *, is_base: bool) -> HostArray:
        own = values[..., 0] if values.shape[-1] == 1 else values
        every = self._layout.scores(np, own, RULED_OUT if is_base else 0.0)
        return np.reshape(every, (*values.shape[:-1], -1))

    def _settings(self) -> dict[str, Any]:
        class_weight = parameters.class_weight(self.class_weight)
        settings = super()._settings() | {"objective": LogLoss, "class_weight": class_weight}
        if parameters.is_loss(loss := getattr(self, "objective", "auto")):
            return settings | {"objective": CustomClassLoss, "objective_parameter": loss}
        if not (isinstance(loss, str) and loss in ("auto", "log_loss")):
            parameters.refuse_objective(("auto", "log_loss"), loss)
        return settings

    def _fitted_attributes(self) -> dict[str, Any]:
        classes = self._record.classes
        assert classes is not None, "a classifier has no classes"
        return super()._fitted_attributes() | {"classes_": classes, "n_classes_": len(classes)}
