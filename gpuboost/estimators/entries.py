"""From an entry of a user's pool to the learner that the loop calls."""

from collections.abc import Iterable
from typing import Any

from sklearn.base import is_classifier
from sklearn.utils.validation import has_fit_parameter

from gpuboost.estimators.predictor import Predictor
from gpuboost.learners.base import Learner
from gpuboost.learners.neural.mlp import MLPLearner
from gpuboost.learners.sklearn import SklearnLearner
from gpuboost.learners.tree.layer import LayerLearner
from gpuboost.learners.tree.multivariate import NewtonTreeLearner

# Learners that only their own family can run, and what to do in any other pool.
BOUND_LEARNERS = {
    MLPLearner: "GPUBoost's network, which takes turns that its held-out rows judge. Leave "
    "it out, as in base_learners_[:-1], or name 'network' in a GPUBoost estimator's learners",
    LayerLearner: "DeepGBoost's layer, whose samples follow that family's own count of rounds. "
    "Use a DeepGBoost estimator, or put a HistogramTreeRegressor in its place",
    NewtonTreeLearner: "NewtonTreeClassifier's tree, which is made for that estimator's loss and "
    "classes. Use a NewtonTreeClassifier, or put a HistogramTreeRegressor in its place",
}


def refuse_bound_learners(name: str, entries: Iterable[Any]) -> None:
    """For a user's pool, which may have been taken from another estimator's `base_learners_`."""
    for place, entry in enumerate(entries):
        if what := BOUND_LEARNERS.get(type(entry)):
            raise ValueError(f"{name}[{place}] is {what}.")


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
