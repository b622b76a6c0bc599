"""From an entry of a user's pool to the learner that the loop calls."""

from collections.abc import Iterable
from typing import Any

from sklearn.base import is_classifier
from sklearn.utils.validation import has_fit_parameter

from gpuboost.estimators.predictor import Predictor
from gpuboost.learners.base import Learner
from gpuboost.learners.sklearn import SklearnLearner


def refuse_bound_learners(name: str, entries: Iterable[Any]) -> None:
    """For a user's pool, which may have been taken from another estimator's `base_learners_`."""
    for place, entry in enumerate(entries):
        if isinstance(entry, Learner) and entry.restriction:
            raise ValueError(f"{name}[{place}] is {entry.restriction}.")


def as_learner(entry: Any) -> Learner:
    """gpuboost's own regressors run on the device, unless a subclass has changed how they work."""
    if isinstance(entry, Learner):
        return entry
    if isinstance(entry, Predictor) and hasattr(entry, "as_learner") and _is_unchanged(entry):
        learner: Learner = entry.as_learner()
        return learner
    is_estimator = all(hasattr(entry, method) for method in ("get_params", "fit", "predict"))
    if isinstance(entry, type) or not is_estimator or not has_fit_parameter(entry, "sample_weight"):
        raise TypeError(
            "Each learner of the pool must be an instance of a scikit-learn regressor whose fit "
            f"has a sample_weight parameter, but one is {entry!r}."
        )
    if hasattr(entry, "__sklearn_tags__") and is_classifier(entry):
        raise TypeError(
            f"The pool holds the classifier {entry!r}. Learners fit a numeric step, also for "
            "classification, so use its regressor."
        )
    return SklearnLearner(entry)


def _is_unchanged(entry: Any) -> bool:
    return all(method.__module__.startswith("gpuboost.") for method in (entry.fit, entry.predict))
