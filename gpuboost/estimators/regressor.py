"""The regressor's side of a booster."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score
from sklearn.utils import Tags

from gpuboost.data.labels import Labels
from gpuboost.data.targets import beside_target
from gpuboost.estimators import parameters
from gpuboost.estimators.base import BaseBooster
from gpuboost.estimators.predictor import estimator, unchanged
from gpuboost.losses import Quantile
from gpuboost.model.arrays import Array
from gpuboost.objectives import OBJECTIVES, CustomLoss, Objective, QuantileLosses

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

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The predicted value of each row, or a column for each target or listed quantile."""
        return self._predict(X, unchanged, offset)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """`predict` after each round."""
        return self._staged_predict(X, unchanged, offset)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R², the share of the target's variance that is explained.

        For a list of quantiles, it is the mean share of the pinball loss that is explained. For
        several targets, it is the mean of theirs.
        """
        predicted, y, weights = beside_target(
            self.predict(X, offset=offset), y, sample_weight, self.get_record().targets
        )
        if y.ndim > 1:
            targets = zip(predicted.T, Labels(y, weights).targets(), strict=True)
            shares = [
                r2_score(own.y, f[rows], sample_weight=own.weights)
                for f, (rows, own) in targets
                if len(rows)
            ]
            return float(np.mean(shares))
        if predicted.ndim == 1:
            return float(r2_score(y, predicted, sample_weight=weights))
        shares = [
            d2_pinball_score(y, own, sample_weight=weights, alpha=level)
            for level, own in zip(self._record.objective_parameters, predicted.T, strict=True)
        ]
        return float(np.mean(shares))

    def evaluate(self, X: Any, y: Any, *, offset: Any = None) -> float:
        """Print and return the root mean squared error, or a list of quantiles' pinball loss."""
        predicted, y, _ = beside_target(
            self.predict(X, offset=offset), y, None, self.get_record().targets
        )
        if predicted.ndim > y.ndim:
            levels: Any = np.array(self._record.objective_parameters)
            pinball = float(Quantile.compute_loss(y[:, None], predicted, levels).mean())
            print(f"Pinball loss: {pinball:.4f}")
            return pinball
        rmse = float(np.sqrt(np.nanmean((predicted - y) ** 2)))
        print(f"RMSE: {rmse:.4f}")
        return rmse

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_own = parameters.is_loss(self.objective) or parameters.is_sequence(
            self.objective_parameter
        )
        tags.target_tags.multi_output = not is_own
        return tags

    def _settings(self) -> dict[str, Any]:
        objective, parameter = self._objective()
        return super()._settings() | {"objective": objective, "objective_parameter": parameter}

    def _objective_names(self) -> dict[str, str]:
        """Each name that `objective` may have, and the one in `OBJECTIVES` that it stands for."""
        return {"auto": "squared_error"} | {name: name for name in OBJECTIVES}

    def _objective(self) -> tuple[type[Objective], Any]:
        names, given = self._objective_names(), self.objective_parameter
        if parameters.is_loss(self.objective):
            if given is not None:
                raise ValueError(
                    "objective_parameter goes with the name of an objective, such as 'quantile', "
                    f"but objective is {self.objective!r}. Pass the name, or drop the parameter."
                )
            return CustomLoss, self.objective
        if not isinstance(self.objective, str) or self.objective not in names:
            parameters.refuse_objective([*names], self.objective)
        kind = OBJECTIVES[names[self.objective]]
        if given is None or kind.parameter_range is None:
            refuse_parameter(kind.name, given)
            return kind, None
        if kind.name == "quantile" and parameters.is_sequence(given):
            return QuantileLosses, _quantile_levels(given)
        return kind, parameters.number("objective_parameter", given, kind.parameter_range)


def refuse_parameter(objective: str, given: Any) -> None:
    """For an objective that has none."""
    if given is not None:
        others = [name for name, kind in OBJECTIVES.items() if kind.parameter_range]
        raise ValueError(
            f"objective_parameter is {given!r}, but the objective {objective!r} has no parameter. "
            "Drop it, or with a regressor set objective to one that has: "
            f"{', '.join(map(repr, others))}."
        )


def _quantile_levels(given: Any) -> list[float]:
    levels = [parameters.number("Each of objective_parameter", each, "(0, 1)") for each in given]
    if not 0 < len(levels) <= MAX_QUANTILES or levels != sorted(set(levels)):
        wanted = f"1 to {MAX_QUANTILES} distinct quantiles in rising order"
        parameters.refuse("objective_parameter", wanted, given)
    return levels
