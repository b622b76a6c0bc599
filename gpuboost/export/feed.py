"""A table as the inputs of an exported graph."""

from typing import Any, Protocol

import numpy as np

from gpuboost.data.encoding.matrix import encode
from gpuboost.data.reading.names import fill_absent_keys, match_columns
from gpuboost.data.reading.table import as_array, read_table
from gpuboost.device import choose_backend
from gpuboost.export.inputs import MATRIX, column_inputs, takes_matrix
from gpuboost.export.outputs import OFFSET
from gpuboost.inference.outputs import offset_scores
from gpuboost.model.arrays import HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import FitRecord


class Fitted(Protocol):
    def get_model(self) -> Ensemble: ...

    def get_record(self) -> FitRecord: ...


def onnx_feed(model: Fitted, X: Any, *, offset: Any = None) -> dict[str, HostArray]:
    """The inputs by name for the graph that `model.to_onnx` writes.

    `X` and `offset` are read as `predict` reads them, with the same errors and warnings. So text
    may spell numbers or dates, and columns and levels may have another spelling.
    """
    ensemble, record, name = model.get_model(), model.get_record(), type(model).__name__
    schema, inputs = ensemble.schema, column_inputs(ensemble, record)
    with choose_backend("cpu") as backend:
        table = fill_absent_keys(read_table(X, backend), schema)
        derived = as_array(encode(table, schema, name))
    feed = _offset_feed(ensemble, record, offset, table.n_rows)
    if takes_matrix(schema):
        return {MATRIX: derived.astype(np.float64, copy=False), **feed}
    table, positions = table.densified(), match_columns(table, schema, name)
    for (key, each), index, span in zip(inputs.items(), positions, schema.spans, strict=True):
        values = derived[:, span] if index is None else each.read(table, index, derived[:, span])
        feed[key] = np.ascontiguousarray(values, each.dtype).reshape(-1, each.width)
    return feed


def _offset_feed(
    model: Ensemble, record: FitRecord, offset: Any, n_rows: int
) -> dict[str, HostArray]:
    if offset is not None and not model.needs_offset:
        raise ValueError(
            "This model was fitted without an offset, so its graph takes none. Leave offset out."
        )
    if (own := offset_scores(model, record, offset, n_rows)) is None:
        return {}
    units = np.ones_like(model.base_score) if model.units is None else model.units
    return {OFFSET: np.ascontiguousarray(own.T * units)}
