"""Lazy predictions, a partition at a time. They need no cluster, and any of Dask's schedulers."""

import copy
from dataclasses import dataclass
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
from gpuboost.inference.outputs import offset_scores
from gpuboost.model.arrays import HostArray


def predict(estimator: Predictor, X: Any, *, offset: Any = None) -> Any:
    """`estimator.predict(X)`, not yet computed.

    A Dask array gives an array. A Dask frame gives a series with its index, or for several
    targets or quantiles a frame. An `offset` is one number, or a Dask collection of the same
    kind as X: for a frame, with its partitions.
    """
    return _lazily(estimator, "predict", X, offset)


def predict_proba(estimator: Predictor, X: Any, *, offset: Any = None) -> Any:
    """`estimator.predict_proba(X)`, not yet computed.

    A Dask array gives an array. A Dask frame gives a frame with its index, and a column for each
    of `classes_`.
    """
    return _lazily(estimator, "predict_proba", X, offset)


def predict_survival_function(
    estimator: Predictor, X: Any, times: Any, *, offset: Any = None
) -> Any:
    """`estimator.predict_survival_function(X, times)`, not yet computed."""
    return _lazily(
        estimator, "predict_survival_function", X, offset, np.atleast_1d(as_array(times))
    )


def _lazily(estimator: Predictor, method: str, X: Any, offset: Any, *arguments: Any) -> Any:
    if not isinstance(estimator, Predictor) or not hasattr(estimator, method):
        raise TypeError(f"{type(estimator).__name__} is no gpuboost estimator with {method}.")
    check_is_fitted(estimator)
    refuse_cudf("X", X)
    _check_columns(estimator, X)
    model = copy.copy(estimator)  # a later fit must not change the result
    model.n_jobs = model.n_jobs or 1  # Dask already runs a partition on each thread
    call = _Call(model, method, arguments)
    offset, shared = _like_rows(estimator, X, offset), dask.delayed(call, traverse=False)
    no_rows, names = call.layout()
    if isinstance(X, dd.DataFrame):
        meta = _labelled(no_rows, names, X._meta.index)
        return X.map_partitions(_of_frame, offset, shared, meta=meta, enforce_metadata=False)
    axes, new_axes = ("ik", {"k": len(names)}) if names else ("i", {})
    offset_axes = "il"[: offset.ndim] if isinstance(offset, da.Array) else None
    inputs = in_row_blocks(X), "ij", offset, offset_axes, shared, None
    return da.blockwise(_of_rows, axes, *inputs, new_axes=new_axes, concatenate=True, meta=no_rows)


def _like_rows(estimator: Predictor, X: Any, offset: Any) -> Any:
    """The offset, in the table's partitions."""
    if offset is None or np.isscalar(offset):
        offset_scores(estimator.get_model(), estimator.get_record(), offset, 1)  # refuses early
        return offset
    if isinstance(X, da.Array) and isinstance(offset, da.Array | np.ndarray):
        offset = in_row_blocks(da.asarray(offset))
        if offset.numblocks[0] == X.numblocks[0] and np.isnan(X.shape[0]):
            return offset
        if offset.shape[0] != X.shape[0]:
            raise ValueError(f"offset has {offset.shape[0]} rows, but its table has {X.shape[0]}.")
        return offset.rechunk({0: X.chunks[0]})
    is_frame = isinstance(offset, dd.Series | dd.DataFrame)
    if not (isinstance(X, dd.DataFrame) and is_frame and offset.npartitions == X.npartitions):
        raise TypeError(
            "offset must be one number, an array for a Dask array, or for a Dask frame a series or "
            "frame with the same partitions, such as one of its columns."
        )
    return offset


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


@dataclass(frozen=True, eq=False)
class _Call:
    model: Any
    method: str
    arguments: tuple[Any, ...]  # after X

    def layout(self) -> tuple[HostArray, list[Any]]:
        """The result for no rows, and the names of its columns if it has several."""
        model, record = self.model, self.model.get_record()
        is_labels = self.method == "predict" and record.classes is not None
        if self.arguments or record.targets:
            names = record.targets or self.arguments[0].tolist()
            return np.empty((0, len(names)), np.int64 if is_labels else float), names
        if is_labels:
            return model.classes_[:0], []
        if self.method == "predict_proba":
            names = model.classes_.tolist()
        else:
            names = record.objective_parameters if len(model.get_model().base_score) > 1 else []
        return np.empty((0, len(names)) if names else 0), names


def _of_rows(rows: Any, offset: Any, call: _Call) -> HostArray:
    if not rows.shape[0]:
        return call.layout()[0]
    options = {} if offset is None else {"offset": offset}
    return as_array(getattr(call.model, call.method)(rows, *call.arguments, **options))


def _of_frame(frame: Any, offset: Any, call: _Call) -> Any:
    refuse_cudf("A partition", frame)
    if hasattr(offset, "index") and not offset.index.equals(frame.index):
        raise ValueError("offset has another index than X, so their rows may not belong together.")
    return _labelled(_of_rows(frame, offset, call), call.layout()[1], frame.index)


def _labelled(values: HostArray, names: list[Any], index: Any) -> Any:
    if names:
        return pd.DataFrame(values, index, names)
    return pd.Series(values, index, values.dtype, "prediction")
