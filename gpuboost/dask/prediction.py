"""Lazy predictions, a partition at a time. They need no cluster, and any of Dask's schedulers."""

import copy
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from gpuboost.dask.partitions import refuse_cudf
from gpuboost.dask.shards import in_row_blocks
from gpuboost.data.reading.names import match_columns
from gpuboost.data.reading.table import Table, as_array
from gpuboost.estimators.predictor import Predictor
from gpuboost.model.arrays import HostArray


def predict(estimator: Predictor, X: Any) -> Any:
    """`estimator.predict(X)`, not yet computed.

    A Dask array gives an array. A Dask frame gives a series with its index, or for several
    quantiles a frame.
    """
    return _lazily(estimator, "predict", X)


def predict_proba(estimator: Predictor, X: Any) -> Any:
    """`estimator.predict_proba(X)`, not yet computed.

    A Dask array gives an array. A Dask frame gives a frame with its index, and a column for each
    of `classes_`.
    """
    return _lazily(estimator, "predict_proba", X)


def _lazily(estimator: Predictor, method: str, X: Any) -> Any:
    if not isinstance(estimator, Predictor) or not hasattr(estimator, method):
        raise TypeError(f"{type(estimator).__name__} is no gpuboost estimator with {method}.")
    check_is_fitted(estimator)
    refuse_cudf("X", X)
    _check_columns(estimator, X)
    model = copy.copy(estimator)  # a later fit must not change the result
    model.n_jobs = model.n_jobs or 1  # Dask already runs a partition on each thread
    shared, (no_rows, names) = dask.delayed(model, traverse=False), _layout(model, method)
    if isinstance(X, dd.DataFrame):
        meta = _labelled(no_rows, names, X._meta.index)
        return X.map_partitions(_of_frame, shared, method, meta=meta, enforce_metadata=False)
    axes, new_axes = ("ik", {"k": len(names)}) if names else ("i", {})
    inputs = in_row_blocks(X), "ij", shared, None, method, None
    return da.blockwise(_of_rows, axes, *inputs, new_axes=new_axes, concatenate=True, meta=no_rows)


def _check_columns(estimator: Predictor, X: Any) -> None:
    if isinstance(X, dd.DataFrame):
        table = Table(nw.from_native(X._meta), tuple(X.columns))
    elif isinstance(X, da.Array) and X.ndim == 2:
        if np.isnan(X.shape[1]):
            return
        table = Table(np.empty((0, X.shape[1])), None)
    else:
        raise TypeError(
            f"X must be a Dask frame or a Dask array with rows and columns, but is {X!r:.80}. For "
            "a table in memory, call the estimator's own method."
        )
    match_columns(table, estimator.get_model().schema, type(estimator).__name__)


def _layout(model: Any, method: str) -> tuple[HostArray, list[Any]]:
    """The result for no rows, and the names of its columns if it has several."""
    if method == "predict" and hasattr(model, "classes_"):
        return model.classes_[:0], []
    if method == "predict_proba":
        names = model.classes_.tolist()
    else:
        has_several = len(model.get_model().base_score) > 1
        names = model.get_record().objective_parameters if has_several else []
    return np.empty((0, len(names)) if names else 0), names


def _of_rows(rows: Any, model: Predictor, method: str) -> HostArray:
    return as_array(getattr(model, method)(rows)) if rows.shape[0] else _layout(model, method)[0]


def _of_frame(frame: Any, model: Predictor, method: str) -> Any:
    refuse_cudf("A partition", frame)
    return _labelled(_of_rows(frame, model, method), _layout(model, method)[1], frame.index)


def _labelled(values: HostArray, names: list[Any], index: Any) -> Any:
    if names:
        return pd.DataFrame(values, index, names)
    return pd.Series(values, index, values.dtype, "prediction")
