"""The whole model as one graph: inputs, derived columns, terms and outputs."""

from typing import Any

import numpy as np

from gpuboost.export.graph import Graph
from gpuboost.export.inputs import bounded, column_inputs, derived_columns
from gpuboost.export.outputs import add_outputs
from gpuboost.export.terms import Scorer, exported_terms
from gpuboost.export.trees import Matrix
from gpuboost.model.columns import columns_read, narrowing
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.file.places import Place, write_to
from gpuboost.model.record import FitRecord


def write_onnx(place: Place, model: Ensemble, record: FitRecord, name: str, times: Any) -> None:
    schema, terms, inputs = model.schema, exported_terms(model), column_inputs(model, record)
    graph, width = Graph(inputs), len(schema.sources)

    read = np.unique(np.concatenate([columns_read(term, width) for term in terms]))
    # Even a constant takes its number of rows from a column.
    matrix, columns = derived_columns(graph, schema, inputs, read if len(read) else np.arange(1))
    terms = [*map(narrowing(columns, width), terms)]
    matrix = bounded(graph, schema, matrix, columns, terms)

    coded = schema.code_columns
    n_levels = {place: coded[each] for place, each in enumerate(columns.tolist()) if each in coded}
    scorer = Scorer(graph, Matrix(matrix, len(columns), n_levels), len(model.base_score))
    add_outputs(graph, model, record, scorer.scores(terms), times)
    write_to(place, graph.serialised(name))
