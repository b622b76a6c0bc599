"""Whole numbers beyond 2⁵³, whose last digits a double would lose."""

import numpy as np

from gpuboost.data.reading.columns import Levels, Numbers
from gpuboost.data.reading.table import Table
from gpuboost.data.reading.text import parse
from gpuboost.export.graph import Graph, Value
from gpuboost.model.arrays import HostArray
from gpuboost.model.schema import NumberEncoding

HALF = 2**32
GAPS = {"int64": -(2**63), "uint64": 2**64 - 1}


def integer_type(encoding: NumberEncoding) -> str:
    """Unsigned only if the values of fit needed that."""
    low, high = encoding.bounds or (0, 0)
    largest = encoding.origin + max(0, int(high - (high - low) / 16))  # without the bounds' margin
    return "uint64" if largest >= 2**63 else "int64"


def integer_column(encoding: NumberEncoding, graph: Graph, integers: Value) -> Value:
    """The distance from the origin, in halves, which are exact as doubles and cannot overflow."""
    op, dtype = graph.op, integer_type(encoding)
    gap = np.array(GAPS[dtype], dtype).view(np.int64)
    signed = integers if dtype == "int64" else graph.cast(integers, np.int64)
    low = op("Mod", signed, HALF)
    high = op("Div", op("Sub", signed, low), HALF)
    high = high if dtype == "int64" else op("Mod", high, HALF)
    high, low = (
        graph.cast(op("Sub", half, origin), np.float64)
        for half, origin in zip((high, low), divmod(encoding.origin, HALF), strict=True)
    )
    distance = op("Add", op("Mul", high, float(HALF)), low)
    return op("Where", op("Equal", signed, gap), np.nan, distance)


def read_integers(
    encoding: NumberEncoding, table: Table, index: int, derived: HostArray
) -> HostArray:
    column, label, dtype = table.column(index), table.label(index), integer_type(encoding)
    if isinstance(column, Levels):
        column, _ = parse(column, encoding.form, encoding.notation, encoding.bounds, label)
    integers, limits = np.full(table.n_rows, GAPS[dtype], dtype), np.iinfo(dtype)
    if isinstance(column, Numbers):  # any other has nothing but gaps
        for value in (values := column.present.tolist()):
            if not limits.min <= value <= limits.max or value % 1 or value == GAPS[dtype]:
                raise ValueError(
                    f"{label} held huge integers in fit, so its ONNX input is {dtype}, which "
                    f"cannot take {value}. Correct that value, or mark it as missing."
                )
        integers[~np.isnan(derived[:, 0])] = [*map(int, values)]
    return integers
