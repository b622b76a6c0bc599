"""Boosting with one tree a round for all classes, from the full softmax Hessian."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils import Tags

from gpuboost.estimators import parameters
from gpuboost.estimators.base import WARM_START_PARAMETER, document
from gpuboost.estimators.classifier import CLASSIFIER_PARAMETERS, Classifier
from gpuboost.estimators.predictor import estimator
from gpuboost.estimators.saving import savable
from gpuboost.learners.base import Learner
from gpuboost.learners.tree.multivariate import NewtonTreeLearner
from gpuboost.model.arrays import HostArray

PARAMETERS = """\
    num_iterations : int, default=200
        Rounds of boosting.
    learning_rate : float, default=0.05
        The share of each fitted step that is taken.
    max_depth : int or None, default=3
    min_samples_leaf : int, default=3
        The fewest rows in a leaf, whatever their weights.
    l1, l2 : float or sequence, default=0.1, 5.0
        Penalties on a leaf's values: one number, or one for each class that has weight, in the
        order of `classes_`.
"""


@savable
@estimator
class NewtonTreeClassifier(Classifier):
    __doc__ = document(
        "One tree a round, whose leaves take the full Newton step for all classes together.",
        *(PARAMETERS, WARM_START_PARAMETER, CLASSIFIER_PARAMETERS),
    )

    num_iterations: int = 200
    learning_rate: float = 0.05
    max_depth: int | None = 3
    min_samples_leaf: int = 3
    l1: float | Sequence[float] = 0.1
    l2: float | Sequence[float] = 5.0
    warm_start: bool = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = False
        return tags

    def _settings(self) -> dict[str, Any]:
        n_rounds = parameters.integer("num_iterations", self.num_iterations, 1)
        return super()._settings() | {"n_rounds": n_rounds, "takes_many_targets": False}

    def _pool(self) -> list[tuple[Learner, float]]:
        depth = parameters.max_depth("max_depth", self.max_depth)
        min_rows = parameters.integer("min_samples_leaf", self.min_samples_leaf, 1)
        penalties = _penalties("l1", self.l1), _penalties("l2", self.l2)
        return [(NewtonTreeLearner(depth, min_rows, *penalties), 1.0)]


def _penalties(name: str, value: Any) -> HostArray:
    if not parameters.is_sequence(value):
        return np.array(parameters.number(name, value, "[0, inf)"))
    return np.array([parameters.number(name, each, "[0, inf)") for each in value])
