"""What `warm_start` needs beyond a first fit: new rows, read as the model so far reads them."""

from typing import NoReturn

import numpy as np

from gpuboost.arrays import Array, HostArray
from gpuboost.data.categories import TargetMeans
from gpuboost.data.encoding import encode, find_cross_fitted
from gpuboost.data.names import match_columns
from gpuboost.data.table import Table
from gpuboost.data.target import Target
from gpuboost.model.schema import Schema

WARM_START_PARAMETER = """\
    warm_start : bool, default=False
        Let `fit` add rounds to a fitted or loaded model, until it has `num_iterations`.
"""


def refuse_change(what: str) -> NoReturn:
    raise ValueError(
        f"warm_start adds rounds to the model so far, but {what}. Undo that, or set "
        "warm_start=False to fit a new model."
    )


def in_fitted_order(signs: HostArray, table: Table, schema: Schema, model_name: str) -> HostArray:
    """From a sign for each column of the table to one for each column of the first fit."""
    places = match_columns(table, schema, model_name)
    return np.array([0 if place is None else signs[place] for place in places], signs.dtype)


def encode_again(table: Table, target: Target, schema: Schema, seed: int, model_name: str) -> Array:
    """The derived columns for training, in which no row's target mean has seen its own target."""
    matrix, means = encode(table, schema, model_name), TargetMeans.of(target, seed)
    for columns, codes, n_levels, label in find_cross_fitted(table, schema, target.n_outputs):
        # If the rows differ, the schema's means may have seen some, and there is no telling which.
        if not np.allclose(matrix[:, columns], means.of_all_rows(codes, n_levels)[codes]):
            refuse_change(
                f"the rows, targets or weights have changed. {label} has many categories, whose "
                "mean targets belong to the first fit's rows"
            )
        matrix[:, columns] = means.of_other_folds(codes, n_levels)
    return matrix
