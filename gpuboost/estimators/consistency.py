"""Checks that the fitted attributes which an estimator's methods rely on agree with its model."""

import numpy as np

from gpuboost.data.quantiles import SHARES
from gpuboost.estimators.classifier import Classifier
from gpuboost.estimators.fitted import FittedBooster
from gpuboost.estimators.predictor import Predictor
from gpuboost.model.file.checks import require, typed


def check_attributes(estimator: Predictor) -> None:
    model, attributes = estimator._model, vars(estimator)
    n_outputs, n_rounds = len(model.base_score), len(model.terms)
    n_features = typed(attributes["n_features_in_"], int)
    require(n_features == len(model.schema.encodings), "n_features_in_ does not match the model")
    if isinstance(estimator, Classifier):
        shape = typed(attributes["classes_"], np.ndarray).shape
        places = np.arange(shape[0])
        trained = typed(attributes.get("_trained_classes", places), np.ndarray)
        fits = len(shape) == 1 and np.array_equal(trained, np.intersect1d(trained, places))
        fits &= trained.dtype.kind == "i" and len(trained) > 0 and model.link == "identity"
        fits &= n_outputs == (len(trained) if len(trained) > 2 else 1)
        require(fits, "classes_ does not match the model's scores")
    elif n_outputs > 1 or model.link == "sorted":
        levels = [typed(level, float) for level in typed(attributes["_levels"], list)]
        require(len(levels) == n_outputs, "the quantiles do not match the model's scores")
    if isinstance(estimator, FittedBooster):
        require(0 < typed(attributes["n_iter_"], int) == n_rounds, "n_iter_ is not the rounds")
        best = typed(attributes["best_iteration_"], int)
        require(0 <= best < n_rounds, "best_iteration_ is not one of the rounds")
        history = typed(attributes["history_"], dict)
        lengths = {len(typed(series, list)) for series in history.values()}
        fits = lengths <= {0, n_rounds} and "validation_loss" in history
        require(fits, "history_ does not match the model's rounds")
        quantiles = typed(attributes["_column_quantiles"], np.ndarray)
        shape = 2, len(SHARES), sum(encoding.width for encoding in model.schema.encodings)
        fits = quantiles.shape == shape and quantiles.dtype == np.float64
        require(fits, "the columns' quantiles do not match the model")
        typed(typed(attributes["_progress"], dict)["starts"], dict)
