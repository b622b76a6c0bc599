"""What `warm_start` needs beyond a first fit: new rows, read as the model so far reads them."""

from dataclasses import replace
from typing import NoReturn

import numpy as np

from gpuboost.arrays import Array, HostArray
from gpuboost.data.categories import TargetMeans
from gpuboost.data.encoding import encode, find_cross_fitted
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


def in_fitted_order(table: Table, schema: Schema) -> Table:
    """The table's columns as they stood in the first fit. `encode` reports any that is absent."""
    places = {name: place for place, name in enumerate(table.names or ())}
    if schema.names is None or not all(name in places for name in schema.names):
        return table
    source = table.source[:, [places[name] for name in schema.names]]
    return replace(table, source=source, names=schema.names)


def encode_again(table: Table, target: Target, schema: Schema, seed: int, model_name: str) -> Array:
    """The derived columns for training, in which no row's target mean has seen its own target."""
    matrix, means = encode(table, schema, model_name), TargetMeans(target, seed)
    for columns, codes, n_levels in find_cross_fitted(table, schema, target.n_outputs):
        found: HostArray = means.of_all_rows(codes, n_levels + 1)[codes]
        # The schema's means may have seen some of these rows, and there is no telling which.
        if not np.allclose(matrix[:, columns], found, atol=1e-9 * np.abs(found).max()):
            ends = np.cumsum([encoding.width for encoding in schema.encodings])
            label = table.label(int(ends.searchsorted(columns.start, side="right")))
            refuse_change(
                f"the rows, targets or weights have changed. {label} has many categories, whose "
                "mean targets belong to the first fit's rows"
            )
        matrix[:, columns] = means.of_other_folds(codes, n_levels)
    return matrix
