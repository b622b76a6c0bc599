"""`scoring`: a scikit-learn scorer, which gets the raw scores that the fit already has."""

import copy
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from sklearn import config_context
from sklearn.metrics import get_scorer, get_scorer_names, log_loss
from sklearn.utils import _safe_indexing

from gpuboost.data.labels import Labels
from gpuboost.device import choose_backend
from gpuboost.estimators import parameters
from gpuboost.estimators.predictor import Finish, Predictor, deliver
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import FitRecord


@dataclass(frozen=True)
class Scorer:
    """An `engine.config.Scoring`."""

    given: str | Callable[..., float]
    estimator: Predictor

    def __post_init__(self) -> None:
        is_named = isinstance(self.given, str) and self.given in get_scorer_names()
        is_metric = getattr(self.given, "__module__", "").startswith("sklearn.metrics.")
        if not (is_named or callable(self.given)) or (is_metric and inspect.isfunction(self.given)):
            wanted = "one of sklearn.metrics.get_scorer_names(), or a scorer such as make_scorer's"
            parameters.refuse("scoring", wanted, self.given)

    @property
    def is_roc_auc(self) -> bool:
        return self.given == "roc_auc"

    @property
    def may_read_table(self) -> bool:
        return not hasattr(get_scorer(self.given), "_score_func")

    def start(
        self, model: Ensemble, record: FitRecord, X: Any, labels: Labels
    ) -> Callable[[HostArray], float]:
        scorer, y = get_scorer(self.given), labels.as_given(model.units)
        stand_in, kept = copy.copy(self.estimator), np.arange(len(y))
        stand_in.set_fitted(model, record)
        for name in "explain", "_staged_predict", "predict_interval":
            stand_in.__dict__[name] = _refuse_method
        if labels.has_many_targets and np.isnan(labels.y).any():
            if not len(kept := np.flatnonzero(~np.isnan(labels.y).any(axis=1))):
                raise ValueError(
                    "scoring needs validation rows that have all targets, but has none."
                )
            labels, X = labels[kept], X if X is None else _safe_indexing(X, kept)
            y = labels.as_given(model.units)
        function = getattr(scorer, "_score_func", scorer)
        takes = inspect.signature(function).parameters
        known = {"sample_weight": labels.weights, "groups": labels.groups}
        more = {name: own for name, own in known.items() if name in takes and own is not None}
        if function is log_loss and not record.targets:  # the rows may lack a rare class
            more["labels"] = record.classes

        def grade(scores: HostArray) -> float:
            def predict(rows: Any, finish: Finish, offset: Any = None) -> Array:
                if rows is not X:
                    raise ValueError("a scorer must pass its X to the estimator unchanged")
                return deliver(choose_backend("cpu"), model, scores[:, kept], finish, None)

            stand_in.__dict__["_predict"] = predict
            try:
                with config_context(enable_metadata_routing=True):  # or it takes no keywords
                    value = float(scorer(stand_in, X, y, **more))
            except (ValueError, AttributeError) as error:
                raise ValueError(
                    f"scoring={self.given!r} cannot score this model's validation rows: {error}"
                ) from error
            if not math.isfinite(value):
                raise ValueError(f"scoring={self.given!r} gave {value} on the validation rows.")
            return value

        return grade


def _refuse_method(*arguments: Any, **options: Any) -> NoReturn:
    raise ValueError("during a fit, a scorer can ask only for predictions")
