"""The regressor's side of a booster."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from gpuboost.arrays import Array, HostArray
from gpuboost.data.table import as_array
from gpuboost.data.target import Target, read_numbers, read_vector, read_weights
from gpuboost.estimators import parameters
from gpuboost.estimators.base import BaseBooster
from gpuboost.estimators.predictor import estimator, unchanged
from gpuboost.objectives import Objective, PseudoHuberLoss, QuantileLoss, SquaredError

OBJECTIVES = ("auto", "squared_error", "pseudo_huber", "quantile")

REGRESSOR_PARAMETERS = """\
    objective : str
        "squared_error", "pseudo_huber" or "quantile".
    objective_parameter : float, optional
        Huber's delta (by default from the target's spread), or the quantile (by default 0.5).
"""


@estimator
class Regressor(RegressorMixin, BaseBooster):  # type: ignore[misc]
    objective: str = "auto"
    objective_parameter: float | None = None

    def predict(self, X: Any) -> Array:
        """The predicted value of each row."""
        return self._predict(X, unchanged)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        return self._staged_predict(X, unchanged)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the target's variance that is explained."""
        predicted = as_array(self.predict(X))
        y = read_numbers(read_vector(y, len(predicted)), "y")
        weights = read_weights(sample_weight, len(y))
        return float(r2_score(y, predicted, sample_weight=weights))

    def evaluate(self, X: Any, y: Any) -> float:
        """Print and return the root mean squared error."""
        predicted = as_array(self.predict(X))
        errors = predicted - read_numbers(read_vector(y, len(predicted)), "y")
        rmse = float(np.sqrt(np.mean(errors**2)))
        print(f"RMSE: {rmse:.4f}")
        return rmse

    def _learn_target(self, y: HostArray, weights: HostArray | None) -> Target:
        return self._read_target(y, weights, "y")

    def _read_target(self, y: HostArray, weights: HostArray | None, name: str) -> Target:
        return Target(read_numbers(y, name), weights, classes=None)

    def _start_objective(self, target: Target) -> Objective:
        y, weights = target.values, target.weights
        match parameters.choice("objective", self.objective, OBJECTIVES):
            case "pseudo_huber":
                return PseudoHuberLoss.start(y, weights, self._objective_parameter("(0, inf)"))
            case "quantile":
                return QuantileLoss.start(y, weights, self._objective_parameter("(0, 1)"))
        return SquaredError.start(y, weights)

    def _objective_parameter(self, interval: str) -> float | None:
        if self.objective_parameter is None:
            return None
        return parameters.number("objective_parameter", self.objective_parameter, interval)
