"""scikit-learn's permutation importance, for any table that gpuboost reads."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
from sklearn import inspection
from sklearn.metrics import check_scoring
from sklearn.utils import Bunch

from gpuboost.data.reading.names import fill_absent_keys, match_columns
from gpuboost.data.reading.records import Records
from gpuboost.data.reading.table import as_array, read_table
from gpuboost.data.targets import in_order_of
from gpuboost.device import choose_backend
from gpuboost.model.arrays import HostArray


def permutation_importance(
    estimator: Any, X: Any, y: Any, scoring: Any, by_row: dict[str, Any], **options: Any
) -> Bunch:
    """`by_row` are keywords of the estimator's methods that have an entry for each row, or None."""
    table = read_table(X, choose_backend("cpu")).densified()
    source = table.source
    if isinstance(source, Records):  # keys have no order, so the results take that of fit
        schema = estimator.get_model().schema
        table = fill_absent_keys(table, schema)
        places = match_columns(table, schema, type(estimator).__name__)
        gaps = [None] * table.n_rows
        columns = [gaps if j is None else table.source.columns[j] for j in places]
        source = replace(source, names=schema.names, columns=columns)
    y = as_array(in_order_of(estimator.get_record().targets, y, "y"))
    if by_row := {name: own for name, own in by_row.items() if own is not None}:
        if options["max_samples"] != 1.0 or isinstance(options["max_samples"], int):
            raise ValueError(f"max_samples cannot draw from {next(iter(by_row))}. Pass fewer rows.")
        scoring = partial(_score_with, by_row, check_scoring(estimator, scoring))
    if not isinstance(source, nw.DataFrame | Records):
        return inspection.permutation_importance(estimator, source, y, scoring=scoring, **options)

    # scikit-learn would turn some frames into arrays, so it shuffles row numbers in their place.
    scorer = check_scoring(estimator, scoring)

    def score(estimator: Any, rows: HostArray, y: Any, **weights: Any) -> Any:
        if isinstance(source, Records):
            return scorer(estimator, source.shuffled([*rows.T]).as_given(), y, **weights)
        columns = [source[rows[:, j], [j]] for j in range(rows.shape[1])]
        shuffled = nw.concat(map(nw.maybe_reset_index, columns), how="horizontal")
        return scorer(estimator, shuffled.to_native(), y, **weights)

    rows = np.indices(source.shape)[0]
    return inspection.permutation_importance(estimator, rows, y, scoring=score, **options)


def _score_with(
    by_row: dict[str, Any], scorer: Any, estimator: Any, X: Any, y: Any, **more: Any
) -> Any:
    """A scorer cannot pass an offset on, so a copy of the estimator holds it."""
    twin, predict, offset = copy.copy(estimator), estimator._predict, by_row.get("offset")
    vars(twin)["_predict"] = lambda rows, finish, _: predict(rows, finish, offset)
    groups = {"groups": by_row["groups"]} if "groups" in by_row else {}
    return scorer(twin, X, y, **more, **groups)
