"""From raw scores to what `predict` and its kin return."""

from typing import Any

import numpy as np

from gpuboost.data.reading.table import as_array
from gpuboost.data.targets import read_numbers
from gpuboost.export.graph import Graph, Value
from gpuboost.inference.outputs import LARGEST
from gpuboost.model.arrays import HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import FitRecord

OFFSET = "offset"
PREDICTION, SURVIVAL, LABEL, PROBABILITIES = "prediction", "survival", "label", "probabilities"


def own_names(model: Ensemble, record: FitRecord) -> list[str]:
    """Those that the graph needs for other tensors than columns."""
    names = [PREDICTION] if record.classes is None else [LABEL, PROBABILITIES]
    return names + [OFFSET] * model.needs_offset + [SURVIVAL] * (model.baseline is not None)


def add_outputs(
    graph: Graph, model: Ensemble, record: FitRecord, scores: Value, times: Any
) -> None:
    n_scores = len(model.base_score)
    if model.units is not None:
        scores = graph.op("Mul", scores, model.units)
    if model.needs_offset:
        scores = graph.op("Add", scores, graph.input(OFFSET, np.float64, n_scores))
    if record.classes is None:
        _add_prediction(graph, model, scores)
    elif record.targets:
        _add_many_labels(graph, scores, n_scores)
    else:
        _add_classes(graph, record.classes, record.trained_classes, scores, n_scores)
    if times is not None:
        _add_survival(graph, model, scores, times)


def _add_prediction(graph: Graph, model: Ensemble, scores: Value) -> None:
    n_scores = len(model.base_score)
    if model.link == "log":
        scores = graph.op("Exp", scores)
    if model.floor is not None:
        scores = graph.op("Max", scores, model.floor)
    if model.link == "sorted":
        scores, _ = graph.ops("TopK", 2, scores, [n_scores], largest=0)
    if n_scores == 1 and model.link != "sorted":
        graph.output(PREDICTION, graph.op("Squeeze", scores, [1]), np.float64)
    else:
        graph.output(PREDICTION, scores, np.float64, n_scores)


def _add_many_labels(graph: Graph, scores: Value, n_labels: int) -> None:
    op = graph.op
    graph.output(LABEL, graph.cast(op("GreaterOrEqual", scores, 0.0), np.int64), np.int64, n_labels)
    # onnxruntime's Sigmoid would round a small probability to zero.
    chances = op("Reciprocal", op("Add", op("Exp", op("Neg", scores)), 1.0))
    graph.output(PROBABILITIES, chances, np.float64, n_labels)


def _add_classes(
    graph: Graph, classes: HostArray, trained: HostArray | None, scores: Value, n_scores: int
) -> None:
    """Only the `trained` classes have scores. The others have probability zero."""
    op, places = graph.op, np.arange(len(classes)) if trained is None else trained
    is_lead = n_scores < len(places)  # of the second class over the first, which wins no tie
    if is_lead:
        scores = op("Pad", scores, [0, 1, 0, 0])
    best = op("ArgMax", scores, axis=1, keepdims=0, select_last_index=int(is_lead))
    labels = _as_tensor(classes)[places]
    graph.output(LABEL, op("Gather", labels, best), labels.dtype)
    chances = op("Softmax", scores, axis=1)
    if len(places) < len(classes):
        chances = op("MatMul", chances, (places[:, None] == np.arange(len(classes))) * 1.0)
    graph.output(PROBABILITIES, chances, np.float64, len(classes))


def _as_tensor(classes: HostArray) -> HostArray:
    """Numbers and booleans as they are, and any other labels as text."""
    plain = np.array(classes.tolist()) if classes.dtype == object else classes
    if plain.dtype.kind in "biuf" and plain.ndim == 1:
        return plain
    return np.array([*map(str, classes)], object)


def _add_survival(graph: Graph, model: Ensemble, scores: Value, times: Any) -> None:
    if model.baseline is None:
        raise ValueError(
            "times is for survival curves, and this model has none: it is no GPUBoostSurvival, or "
            "it was compacted. Leave times out."
        )
    if (times := np.atleast_1d(as_array(times))).ndim > 1 or not len(times):
        raise ValueError(f"times must be a number or a vector, but has shape {times.shape}.")
    op, (ends, cumulative) = graph.op, model.baseline
    hazards = np.append(0, cumulative)[ends.searchsorted(read_numbers(times, "times"), "right")]
    ratios = op("Exp", op("Clip", scores, -LARGEST, LARGEST))
    graph.output(SURVIVAL, op("Exp", op("Mul", ratios, -hazards)), np.float64, len(times))
