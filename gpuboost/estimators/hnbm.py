"""HNBM: a pool that the user chooses."""

import math
from collections.abc import Sequence
from typing import Any, Self

from sklearn.base import clone

from gpuboost.estimators import parameters
from gpuboost.estimators.base import document
from gpuboost.estimators.entries import refuse_bound_learners
from gpuboost.estimators.pool import (
    POOL_CLASSIFIER_PARAMETERS,
    POOL_PARAMETERS,
    PoolBooster,
    PoolClassifier,
)
from gpuboost.estimators.predictor import estimator
from gpuboost.estimators.regressor import REGRESSOR_PARAMETERS, Regressor
from gpuboost.estimators.saving import savable
from gpuboost.estimators.subclassing import Subclassable

# Probabilities may miss a sum of one by this much, as thirds written to a few places do.
ROUNDING = 1e-3 + 1e-12

PARAMETERS = """\
    base_learners : list of regressors
        The pool: scikit-learn regressors whose `fit` takes `sample_weight`, and gpuboost's own. A
        subclass may assign `base_learners_` in its `__init__` instead.
    probabilities : list of float, optional
        The chance of each learner, with a sum of one. None takes what a subclass has assigned to
        `probabilities_` for its own pool, or else equal chances.
"""


@estimator
class HNBM(Subclassable, PoolBooster):
    """Assigning `base_learners_` or `probabilities_` on an instance sets the parameter. In a
    subclass's `__init__` it sets a preset, which counts while the parameter is None.
    """

    base_learners: Sequence[Any] | None = None
    probabilities: Sequence[float] | None = None
    verbose: bool | int = True

    @property
    def base_learners_(self) -> Any:
        if self._is_constructing:
            return self._preset.setdefault("base_learners", [])
        if self.base_learners is not None:
            return self.base_learners
        return self._preset.get("base_learners", [])

    @base_learners_.setter
    def base_learners_(self, learners: Any) -> None:
        self._assign("base_learners", learners)

    @property
    def probabilities_(self) -> Any:
        if self._is_constructing:
            return self._preset.setdefault("probabilities", [])
        if self.probabilities is not None:
            return self.probabilities
        if self.base_learners is None and self._preset.get("probabilities") is not None:
            return self._preset["probabilities"]
        learners = self.base_learners_ if parameters.is_sequence(self.base_learners_) else []
        return [1 / len(learners) for _ in learners]

    @probabilities_.setter
    def probabilities_(self, probabilities: Any) -> None:
        self._assign("probabilities", probabilities)

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        for name, value in self._preset.items():  # which may have been edited in place
            twin._preset[name] = clone(value, safe=False)
        return twin

    @property
    def _preset(self) -> dict[str, Any]:
        if self._is_constructing:
            self.__dict__.setdefault("_assigned_in_init", {})
        preset: dict[str, Any] = vars(self).get("_assigned_in_init", {})
        return preset

    def _assign(self, name: str, value: Any) -> None:
        if self._is_constructing:
            self._preset[name] = value
        else:
            setattr(self, name, value)

    def _pool(self) -> list[tuple[Any, float]]:
        self._refresh()
        learners, given = self.base_learners_, self.probabilities_
        if not parameters.is_sequence(learners) or not len(learners):
            wanted = "a list of one or more regressors, such as [DecisionTreeRegressor(), Ridge()]"
            parameters.refuse("base_learners (or base_learners_)", wanted, learners)
        refuse_bound_learners("base_learners", learners)
        if not parameters.is_sequence(given) or len(given) != len(learners):
            wanted = f"a list with a number for each of the {len(learners)} base_learners"
            parameters.refuse("probabilities", wanted, given)
        chances = [parameters.number("Each of probabilities", p, "[0, inf)") for p in given]
        if not math.isclose(sum(chances), 1, abs_tol=ROUNDING):
            parameters.refuse("The sum of probabilities", "1", sum(chances))
        return list(zip(learners, chances, strict=True))

    def _pool_attributes(self) -> dict[str, Any]:
        """The two properties show the pool already."""
        return {}


@savable
@estimator
class HNBMClassifier(HNBM, PoolClassifier):
    __doc__ = document(
        "Newton boosting of a pool of any regressors, for two or more classes.",
        *(PARAMETERS, POOL_PARAMETERS, POOL_CLASSIFIER_PARAMETERS),
    )


@savable
@estimator
class HNBMRegressor(HNBM, Regressor):
    __doc__ = document(
        "Newton boosting of a pool of any regressors, for a numeric target.",
        *(PARAMETERS, POOL_PARAMETERS, REGRESSOR_PARAMETERS),
    )
