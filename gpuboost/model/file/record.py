"""The file's "record" section: what it holds, and how that must agree with the model."""

import json
from types import NoneType
from typing import Any

import numpy as np

from gpuboost.model.ensemble import Ensemble
from gpuboost.model.file.archive import Json
from gpuboost.model.file.checks import require, typed
from gpuboost.model.file.values import UnsavableError, ValueReader, ValueWriter
from gpuboost.model.record import RANKED_ROWS, FitRecord, empty_history

# Each key, and the types that its value may have. None may be missing.
KEYS: dict[str, tuple[type, ...]] = {
    "device": (str,),
    "seed": (int,),
    "learning_rate": (float,),
    "most_rounds": (int,),
    "pool": (list,),
    "probabilities": (list, NoneType),
    "n_members": (int, NoneType),
    "objective": (str,),
    "loss": (object,),
    "objective_parameters": (list,),
    "loss_samples": (np.ndarray, NoneType),
    "constraints": (list,),
    "interactions": (str, list, NoneType),
    "classes": (np.ndarray, NoneType),
    "trained_classes": (np.ndarray, NoneType),
    "targets": (list, NoneType),
    "column_quantiles": (np.ndarray,),
    "column_ranks": (np.ndarray, NoneType),
    "kept_columns": (np.ndarray, NoneType),
    "findings": (list,),
    "left_out": (list,),
    "history": (dict,),
    "best_round": (int,),
    "starts": (dict,),
    "unshifted": (dict,),
}
QUANTILE_PARTS = 38


def write_record(record: FitRecord, values: ValueWriter) -> Json:
    section = {}
    for key in KEYS:
        try:
            section[key] = values.write(getattr(record, key))
        except UnsavableError as error:
            raise UnsavableError(f"{error.args[0]} in its {key}") from None
    return section


def read_record(section: Json, values: ValueReader) -> FitRecord:
    return FitRecord(**{key: values.read(section[key]) for key in KEYS})


def take_format_1_record(attributes: dict[str, Any]) -> FitRecord:
    """Format 1 has the record among the estimator's attributes, from which this removes it."""
    take = attributes.pop
    for key in "n_features_in_", "feature_names_in_", "n_classes_", "_class_factors", "_levels":
        take(key, None)
    if "history_" not in attributes:  # a lone learner
        return FitRecord(take("device_"))
    for key in "base_score_", "learner_weights_", "n_iter_":
        take(key)
    progress = take("_progress")
    _, _, parameters = progress["objective"].partition(" ")  # such as "Quantile [0.1, 0.9]"
    has_parameter = attributes["objective_"] in ("pseudo_huber", "quantile", "tweedie")
    return FitRecord(
        device=take("device_"),
        seed=progress["seed"],
        learning_rate=take("learning_rate_"),
        most_rounds=take("num_iterations_"),
        pool=take("base_learners_", []),
        probabilities=take("probabilities_", None),
        n_members=take("n_bags_", None),
        objective=take("objective_"),
        loss=take("loss_"),
        objective_parameters=json.loads(parameters) if has_parameter else [],
        constraints=progress["constraints"],
        classes=take("classes_", None),
        column_quantiles=take("_column_quantiles"),
        history=empty_history() | take("history_"),
        best_round=take("best_iteration_"),
        starts=progress["starts"],
    )


def check_record(record: FitRecord, model: Ensemble, *, has_rounds: bool) -> None:
    for key, kinds in KEYS.items():
        require(isinstance(getattr(record, key), kinds), f"{key} has the wrong type")
    n_outputs, n_rounds = len(model.base_score), len(model.terms)
    if record.targets is not None:
        fits = len(record.targets) == n_outputs and model.link != "sorted"
        fits &= record.classes is None or np.array_equal(record.classes, np.arange(n_outputs))
        require(fits, "the targets do not match the model's scores")
    elif (classes := record.classes) is not None:
        places = np.arange(len(classes))
        trained = places if record.trained_classes is None else record.trained_classes
        fits = classes.ndim == 1 and np.array_equal(trained, np.intersect1d(trained, places))
        fits &= trained.dtype.kind == "i" and len(trained) > 0 and model.link == "identity"
        fits &= n_outputs == (len(trained) if len(trained) > 2 else 1)
        require(fits, "classes_ does not match the model's scores")
    elif n_outputs > 1 or model.link == "sorted":
        levels = [typed(level, float) for level in record.objective_parameters]
        require(len(levels) == n_outputs, "the quantiles do not match the model's scores")
    if has_rounds:
        require(0 <= record.best_round < n_rounds, "best_iteration_ is not one of the rounds")
        lengths = {len(typed(series, list)) for series in record.history.values()}
        fits = lengths <= {0, n_rounds} and empty_history().keys() <= record.history.keys()
        require(fits, "history_ does not match the model's rounds")
        _check_columns(record, model)


def _check_columns(record: FitRecord, model: Ensemble) -> None:
    sources, kept = model.schema.sources, np.arange(len(model.schema.encodings))
    if (given := record.kept_columns) is not None:
        fits = given.dtype.kind == "i" and given.size > 0
        fits = fits and np.array_equal(given, kept := np.intersect1d(given, kept))
        require(fits, "the kept columns are not among the model's")
    quantiles, shape = record.column_quantiles, (2, QUANTILE_PARTS, np.isin(sources, kept).sum())
    fits = quantiles.shape == shape and quantiles.dtype == np.float64
    require(fits, "the columns' quantiles do not match the model")
    if (ranks := record.column_ranks) is not None:
        fits = ranks.shape == (len(kept), RANKED_ROWS) and ranks.dtype == np.uint8
        fits = fits and ranks.max() <= QUANTILE_PARTS
        require(fits, "the columns' ranks do not match the model")
