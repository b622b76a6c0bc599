"""The regressor's side of a booster."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from gpuboost.arrays import HostArray
from gpuboost.data.target import Target, read_numbers, read_rows
from gpuboost.estimators import parameters
from gpuboost.estimators.base import PoolBooster
from gpuboost.objectives import Objective, PseudoHuberLoss, QuantileLoss, SquaredError

OBJECTIVES = ("auto", "squared_error", "pseudo_huber", "quantile")


class Regressor(RegressorMixin, PoolBooster):  # type: ignore[misc]
    def predict(self, X: Any) -> HostArray:
        """The predicted value of each row."""
        return self._raw_scores(X)

    def staged_predict(self, X: Any) -> Iterator[HostArray]:
        """`predict` after each round."""
        yield from self._staged_raw_scores(X)

    def evaluate(self, X: Any, y: Any) -> float:
        """Print and return the root mean squared error."""
        _, y, _ = read_rows(X, y, None)
        rmse = float(np.sqrt(np.mean((self._raw_scores(X) - read_numbers(y, "y")) ** 2)))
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
