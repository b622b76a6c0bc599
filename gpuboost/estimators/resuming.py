"""What `warm_start` needs beyond a first fit: its rounds so far, and rows read as it read them."""

import math
from typing import Any, NoReturn

import numpy as np

from gpuboost.arrays import Array, HostArray
from gpuboost.boosting import VALIDATION, Booster
from gpuboost.data.categories import MOST_INDICATORS, TargetMeans
from gpuboost.data.encoding import encode, find_cross_fitted
from gpuboost.data.names import is_saved_index, match_columns
from gpuboost.data.table import Table
from gpuboost.data.target import Target
from gpuboost.data.text import GAP_WORDS
from gpuboost.estimators.history import History, Metric, history_to_continue
from gpuboost.model.schema import CategoryEncoding, EmptyEncoding, Schema
from gpuboost.stopping import BestRound

WARM_START_PARAMETER = """\
    warm_start : bool, default=False
        Let `fit` add rounds to a fitted or loaded model, until it has `num_iterations`.
"""


def refuse_change(what: str) -> NoReturn:
    raise ValueError(
        f"warm_start adds rounds to the model so far, but {what}. Undo that, or set "
        "warm_start=False to fit a new model."
    )


def catch_up(fitted: Any, booster: Booster, best: BestRound, metric: Metric | None) -> History:
    """The history to go on with, once `best` knows of the `fitted` estimator's rounds."""
    history = history_to_continue(fitted.history_, len(booster.losses), metric)
    is_same = math.isclose(history["training_loss"][-1], booster.losses[0], rel_tol=1e-4)
    if fitted.num_iterations_ == fitted.n_iter_ and not is_same:
        refuse_change(f"it has all {fitted.n_iter_} already, and would learn nothing of new rows")
    recorded, now = history["validation_loss"], booster.losses[VALIDATION:]
    best.catch_up(fitted.n_iter_, fitted.best_iteration_, recorded, now)
    return history


def in_fitted_order(signs: HostArray, table: Table, schema: Schema, model_name: str) -> HostArray:
    """From a sign for each column of the table to one for each column of the first fit."""
    places = match_columns(table, schema, model_name)
    return np.array([0 if place is None else signs[place] for place in places], signs.dtype)


def encode_again(table: Table, target: Target, schema: Schema, seed: int, model_name: str) -> Array:
    """The derived columns for training, in which no row's target mean has seen its own target."""
    matrix, means = encode(table, schema, model_name), TargetMeans.of(target, seed)
    _refuse_the_unencoded(table, schema, matrix, model_name)
    for columns, codes, n_levels, label in find_cross_fitted(table, schema, target.n_outputs):
        # If the rows differ, the schema's means may have seen some, and there is no telling which.
        if not np.allclose(matrix[:, columns], means.of_all_rows(codes, n_levels)[codes]):
            refuse_change(
                f"the rows, targets or weights have changed. {label} has many categories, whose "
                "mean targets belong to the first fit's rows"
            )
        matrix[:, columns] = means.of_other_folds(codes, n_levels)
    return matrix


def _refuse_the_unencoded(table: Table, schema: Schema, matrix: Array, model_name: str) -> None:
    """New rounds could learn nothing of what the first fit's encodings leave out."""
    places, end = match_columns(table, schema, model_name), 0
    for place, encoding in zip(places, schema.encodings, strict=True):
        end += encoding.width
        if place is None:
            continue
        if isinstance(encoding, EmptyEncoding):
            column = table.column(place)
            has_values = any(value not in GAP_WORDS for value in column.present)
            if has_values and not is_saved_index(table, place, column):
                refuse_change(f"{table.label(place)} was empty in the first fit")
        is_few = isinstance(encoding, CategoryEncoding) and len(encoding.levels) <= MOST_INDICATORS
        if is_few and np.isnan(matrix[:, end - 1]).any():  # as an unseen level's indicators are
            refuse_change(f"{table.label(place)} has categories that the first fit did not")
