"""The graph's inputs, and the matrix of derived columns that its terms read."""

from collections.abc import Sequence

import numpy as np

from gpuboost.export.encodings import Input, input_of
from gpuboost.export.graph import Graph, Value
from gpuboost.export.outputs import own_names
from gpuboost.model.arrays import HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import FitRecord
from gpuboost.model.schema import NumberEncoding, Schema
from gpuboost.model.terms import Term, Trees

MATRIX = "X"


def takes_matrix(schema: Schema) -> bool:
    """Whether it was fitted on an array of plain numbers, which is then one input."""
    return schema.names is None and all(
        isinstance(each, NumberEncoding) and not each.origin for each in schema.encodings
    )


def column_inputs(model: Ensemble, record: FitRecord) -> dict[str, Input]:
    """By name, in the table's order. Empty if the model `takes_matrix`."""
    schema, inputs = model.schema, dict[str, Input]()
    if takes_matrix(schema):
        return inputs
    names = schema.names or [f"x{place}" for place in range(len(schema.encodings))]
    reserved, texts = {"", *own_names(model, record)}, {*map(str, names)}
    for name, encoding in zip(names, schema.encodings, strict=True):
        text = str(name)
        while text in reserved or text in inputs or (text != str(name) and text in texts):
            text += "_"
        inputs[text] = input_of(encoding, f"Column {name!r}")
    return inputs


def derived_columns(
    graph: Graph, schema: Schema, inputs: dict[str, Input], wanted: HostArray
) -> tuple[Value, HostArray]:
    """A matrix with at least the `wanted` columns, and the rising numbers of those that it has."""
    if takes_matrix(schema):
        width = len(schema.encodings)
        matrix = graph.input(MATRIX, np.float64, width)
        if 2 * len(wanted) < width:
            return graph.take(matrix, wanted), wanted
        return matrix, np.arange(width)
    sources, blocks = schema.sources, []
    read = {*sources[wanted].tolist()}
    for place, (name, each) in enumerate(inputs.items()):
        value = graph.input(name, each.dtype, each.width)
        if place in read:
            blocks.append(each.derive(graph, value))
    return graph.join(blocks), np.flatnonzero(np.isin(sources, [*read]))


def bounded(
    graph: Graph, schema: Schema, matrix: Value, columns: HostArray, terms: Sequence[Term]
) -> Value:
    """With each number's bounds for infinity, unless the terms cannot tell them from it."""
    bounds = np.tile([-np.inf, np.inf], (len(schema.sources), 1))
    for encoding, first in zip(schema.encodings, schema.first_columns, strict=True):
        if isinstance(encoding, NumberEncoding) and encoding.bounds:
            bounds[first] = encoding.bounds
    low, high = bounds[columns].T
    if all(_splits_within(term, low, high) for term in terms):
        return matrix
    clipped = graph.op("Min", graph.op("Max", matrix, low), high)
    return graph.op("Where", graph.op("IsInf", matrix), clipped, matrix)


def _splits_within(term: Term, low: HostArray, high: HostArray) -> bool:
    if not isinstance(term, Trees) or term.slopes.size:
        return False
    splits = term.nodes[term.nodes["child"] != np.arange(len(term.nodes))]
    cuts, columns = splits["threshold"], splits["column"]
    return bool((((low[columns] <= cuts) & (cuts < high[columns])) | (cuts == np.inf)).all())
