"""The regressor's side of a booster."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score

from gpuboost.backend.communicator import Communicator
from gpuboost.data.labels import Labels, beside_target, read_numbers
from gpuboost.estimators import parameters
from gpuboost.estimators.base import BaseBooster
from gpuboost.estimators.predictor import estimator, unchanged
from gpuboost.estimators.resuming import refuse_change
from gpuboost.losses import Quantile
from gpuboost.model.arrays import Array, HostArray
from gpuboost.objectives import (
    AbsoluteLoss,
    CustomLoss,
    GammaDeviance,
    Objective,
    PoissonDeviance,
    PseudoHuberLoss,
    QuantileLoss,
    QuantileLosses,
    SquaredError,
    TweedieDeviance,
)

OBJECTIVES = (
    *("squared_error", "absolute_error", "pseudo_huber", "quantile"),
    *("poisson", "gamma", "tweedie"),
)
WITH_PARAMETER = ("pseudo_huber", "quantile", "tweedie")
DEVIANCES = {kind.name: kind for kind in (PoissonDeviance, GammaDeviance, TweedieDeviance)}
LOSS_METHODS = ("compute_loss", "compute_derivatives")
MAX_QUANTILES = 100

REGRESSOR_PARAMETERS = """\
    objective : str or loss
        "squared_error", "absolute_error", "pseudo_huber" or "quantile"; "poisson", "gamma" or
        "tweedie", which fit the logarithm of the mean; or a class or object with
        `compute_loss(y, f)` and `compute_derivatives(y, f)`, like those in `gpuboost.losses`.
    objective_parameter : float or list, optional
        Huber's delta (by default from the target's spread), the quantile (by default 0.5), or
        Tweedie's power, between 1 and 2 (by default 1.5). A rising list of quantiles gives a
        column of predictions for each, and they never cross. Other objectives take none.
"""


@estimator
class Regressor(RegressorMixin, BaseBooster):  # type: ignore[misc]
    objective: Any = "auto"
    objective_parameter: float | Sequence[float] | None = None

    def predict(self, X: Any) -> Array:
        """The predicted value of each row, or for a list of quantiles (rows, quantiles)."""
        return self._predict(X, unchanged)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        return self._staged_predict(X, unchanged)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the target's variance that is explained.

        For a list of quantiles, it is the mean share of the pinball loss that is explained.
        """
        predicted, y, weights = beside_target(self.predict(X), y, sample_weight)
        if predicted.ndim == 1:
            return float(r2_score(y, predicted, sample_weight=weights))
        shares = [
            d2_pinball_score(y, own, sample_weight=weights, alpha=level)
            for level, own in zip(self._levels, predicted.T, strict=True)
        ]
        return float(np.mean(shares))

    def evaluate(self, X: Any, y: Any) -> float:
        """Print and return the root mean squared error, or a list of quantiles' pinball loss."""
        predicted, y, _ = beside_target(self.predict(X), y, None)
        if predicted.ndim > 1:
            levels: Any = np.array(self._levels)
            pinball = float(Quantile.compute_loss(y[:, None], predicted, levels).mean())
            print(f"Pinball loss: {pinball:.4f}")
            return pinball
        rmse = float(np.sqrt(np.mean((predicted - y) ** 2)))
        print(f"RMSE: {rmse:.4f}")
        return rmse

    def _learn_target(self, y: HostArray, weights: HostArray | None, comm: Communicator) -> Labels:
        return self._read_target(y, weights, comm, "y")

    def _read_target(
        self, y: HostArray, weights: HostArray | None, comm: Communicator, name: str
    ) -> Labels:
        return Labels(read_numbers(y, name), weights, None, comm)

    def _objective_names(self) -> dict[str, str]:
        """Each name that `objective` may have, and the one in `OBJECTIVES` that it stands for."""
        return {"auto": "squared_error"} | {name: name for name in OBJECTIVES}

    def _start_objective(self, target: Labels) -> Objective:
        (y, weights), names = target.distribution(), self._objective_names()
        if all(callable(getattr(self.objective, method, None)) for method in LOSS_METHODS):
            if self.objective_parameter is not None:
                raise ValueError(
                    "objective_parameter goes with the name of an objective, such as 'quantile', "
                    f"but objective is {self.objective!r}. Pass the name, or drop the parameter."
                )
            return self._start_custom_loss(y, weights)
        if not isinstance(self.objective, str) or self.objective not in names:
            options = f"one of {', '.join(map(repr, names))}, or a loss with the methods "
            parameters.refuse("objective", options + " and ".join(LOSS_METHODS), self.objective)
        if (name := names[self.objective]) not in WITH_PARAMETER:
            refuse_parameter(name, self.objective_parameter)
        match name:
            case "absolute_error":
                return AbsoluteLoss.start(y, weights)
            case "pseudo_huber":
                return PseudoHuberLoss.start(y, weights, self._objective_parameter("(0, inf)"))
            case "quantile" if parameters.is_sequence(self.objective_parameter):
                self._levels = _quantile_levels(self.objective_parameter)
                return QuantileLosses.start(y, weights, self._levels)
            case "quantile":
                return QuantileLoss.start(y, weights, self._objective_parameter("(0, 1)"))
            case "poisson" | "gamma" | "tweedie":
                power = [self._objective_parameter("(1, 2)") or 1.5] if name == "tweedie" else []
                DEVIANCES[name].check_target(target.values, "y")
                return DEVIANCES[name].start(y, weights, *power)
        return SquaredError.start(y, weights)

    def _start_custom_loss(self, y: HostArray, weights: HostArray | None) -> CustomLoss:
        """Two objects of one class are told apart by what they compute."""
        objective = CustomLoss.start(y, weights, self.objective)
        earlier = vars(self).get("_loss_samples") if self._is_resuming() else None
        if earlier is not None and not objective.agrees_with(earlier):
            refuse_change("the objective changed since it was fitted")
        self._loss_samples = objective.samples()
        return objective

    def _loss_name(self, objective: Objective) -> str:
        given = np.ravel([] if self.objective_parameter is None else self.objective_parameter)
        loss = getattr(objective.loss, "__name__", type(objective.loss).__name__)
        return f"{loss} {given.tolist()}"

    def _objective_parameter(self, interval: str) -> float | None:
        if self.objective_parameter is None:
            return None
        return parameters.number("objective_parameter", self.objective_parameter, interval)


def refuse_parameter(objective: str, given: Any) -> None:
    """For an objective that has none."""
    if given is not None:
        raise ValueError(
            f"objective_parameter is {given!r}, but the objective {objective!r} has no parameter. "
            "Drop it, or with a regressor set objective to one that has: "
            f"{', '.join(map(repr, WITH_PARAMETER))}."
        )


def _quantile_levels(given: Any) -> list[float]:
    levels = [parameters.number("Each of objective_parameter", each, "(0, 1)") for each in given]
    if not 0 < len(levels) <= MAX_QUANTILES or levels != sorted(set(levels)):
        wanted = f"1 to {MAX_QUANTILES} distinct quantiles in rising order"
        parameters.refuse("objective_parameter", wanted, given)
    return levels
