"""What each kind of column is in the graph. A new encoding needs one `case` in `input_of`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from gpuboost.data.encoding.vectors import as_vectors
from gpuboost.data.reading.table import Table
from gpuboost.export.categories import level_columns, read_strings
from gpuboost.export.dates import date_columns, read_instants
from gpuboost.export.free_text import read_texts, text_columns
from gpuboost.export.graph import Graph, Value
from gpuboost.export.integers import integer_column, integer_type, read_integers
from gpuboost.model.arrays import HostArray
from gpuboost.model.schema import (
    CategoryEncoding,
    DateEncoding,
    EmptyEncoding,
    Encoding,
    NumberEncoding,
    RankEncoding,
    TextEncoding,
    VectorEncoding,
)


class Input(NamedTuple):
    """A raw column as a tensor of shape (rows, width)."""

    dtype: DTypeLike  # `object` for strings
    derive: Callable[[Graph, Value], Value]  # to doubles of shape (rows, the encoding's width)
    read: Callable[[Table, int, HostArray], HostArray]  # from a table's column and those it derives
    width: int = 1


def input_of(encoding: Encoding, label: str) -> Input:
    match encoding:
        case NumberEncoding(origin=0):
            return Input(np.float64, _itself, _read_derived)
        case NumberEncoding():
            derive, read = partial(integer_column, encoding), partial(read_integers, encoding)
            return Input(integer_type(encoding), derive, read)
        case DateEncoding():
            return Input(
                np.int64, partial(date_columns, encoding), partial(read_instants, encoding)
            )
        case CategoryEncoding() | RankEncoding():
            return Input(object, partial(level_columns, encoding), partial(read_strings, encoding))
        case TextEncoding():
            return Input(object, partial(text_columns, encoding), read_texts)
        case VectorEncoding(centre):
            derive, read = partial(_vector_columns, encoding), partial(_read_vectors, len(centre))
            return Input(np.float64, derive, read, len(centre))
        case EmptyEncoding():
            return Input(np.float64, _gaps, _read_derived)
    raise TypeError(
        f"{label} has a {type(encoding).__name__}, which cannot be exported to ONNX. Fit the model "
        "without it."
    )


def _itself(graph: Graph, numbers: Value) -> Value:
    return numbers


def _gaps(graph: Graph, ignored: Value) -> Value:
    return graph.op("Add", ignored, np.nan)


def _vector_columns(encoding: VectorEncoding, graph: Graph, vectors: Value) -> Value:
    op, is_first = graph.op, np.arange(encoding.width) == 0
    derived = op(
        "MatMul",
        op("Div", op("Sub", vectors, encoding.centre), encoding.scale),
        encoding.projection,
    )
    return op("Where", op("IsNaN", derived), np.where(is_first, np.nan, 0.0), derived)


def _read_vectors(length: int, table: Table, index: int, derived: HostArray) -> HostArray:
    return as_vectors(table.column(index), length, table.label(index)).values


def _read_derived(table: Table, index: int, derived: HostArray) -> HostArray:
    return derived
