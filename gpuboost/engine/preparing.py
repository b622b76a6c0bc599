"""From a user's table and labels to `TrainData`."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.backend import Backend
from gpuboost.backend.memory import require_host_memory
from gpuboost.data.class_weight import class_factors, weigh_classes
from gpuboost.data.dataset import Examples
from gpuboost.data.encoding.matrix import encode, find_cross_fitted, fit_schema
from gpuboost.data.interactions import read_interactions
from gpuboost.data.labels import Labels
from gpuboost.data.outliers import find_outliers
from gpuboost.data.quantiles import column_quantiles
from gpuboost.data.reading.columns import factorise
from gpuboost.data.reading.table import Table, as_array
from gpuboost.data.selectors import categorical_places, constraint_signs
from gpuboost.data.sparse import SparseMatrix, as_sparse, densified, in_best_form
from gpuboost.data.targets import as_classes, as_numbers, read_rows, weigh_rows, with_other_labels
from gpuboost.engine import resuming
from gpuboost.engine.config import TrainConfig
from gpuboost.engine.data import ROUND_BYTES, TrainData
from gpuboost.engine.holdout import fill_bags
from gpuboost.model.arrays import HostArray
from gpuboost.model.record import FitRecord
from gpuboost.objectives import CustomLoss

VALIDATION_Y = "eval_set's y"


def prepare(
    backend: Backend,
    X: Any,
    labels: Labels,
    config: TrainConfig,
    eval_set: tuple[Any, Labels] | None = None,
) -> TrainData:
    """Read, check and encode the rows, and choose those of each member."""
    started = time.monotonic()
    table, read = read_rows(X, labels, backend)
    table = replace(table, categorical=categorical_places(config.categorical, table))
    table = table.densified() if table.categorical else table
    factors = class_factors(config.class_weight, read)
    may_be_sparse = backend.comm.is_local and not any(own.needs_all_columns for own in config.pool)
    table, data = encode_training(
        backend, *weigh_classes(table, read, factors, "y"), config, may_be_sparse
    )
    record = _record(data, labels, config)

    if eval_set is not None:
        rows = read_rows(*eval_set, backend, VALIDATION_Y, "eval_sample_weight")
        validation = _encode_validation(*weigh_classes(*rows, factors, VALIDATION_Y), data, config)
        data = replace(data, eval_set=validation)
    cross_fitted = find_cross_fitted(table, data.schema, data.examples.labels.n_outputs)
    data = replace(data, cross_fitted=cross_fitted, record=record, started=started)
    if config.bagging:
        data = fill_bags(data, config, X, labels, table.positions)
        record.n_members = sum(bag.share > 0 for bag in data.bags)
    return data


def encode_training(
    backend: Backend, table: Table, labels: Labels, config: TrainConfig, may_be_sparse: bool = False
) -> tuple[Table, TrainData]:
    """As one bag, and without any rows whose y would decide a mean."""
    signs = constraint_signs(config.constraints, table)
    if earlier := config.checkpoint:
        coded = _code(labels, "y", config, _trained_classes(earlier.record))
        schema = resuming.extend_schema(table, earlier.model.schema, config.pool, config.name)
        signs = resuming.in_fitted_order(signs, table, schema, config.name)
        matrix, code_columns = resuming.encode_again(table, coded, schema, config.seed, config.name)
    else:
        coded = _code(labels, "y", config, None)
        require_host_memory(ROUND_BYTES * len(coded) * coded.n_outputs)  # before means are made
        schema, matrix = fit_schema(table, coded, signs, config.seed)
        code_columns = schema.code_columns
    if signs.any() and coded.n_outputs > 1:
        raise ValueError(
            f"monotonic_cst needs regression or two classes, but y has {coded.n_outputs}."
        )

    matrix = in_best_form(matrix) if may_be_sparse and schema.is_plain else densified(matrix)
    examples = Examples(matrix, coded)
    objective = config.objective.start(coded, config.objective_parameter)
    if objective.estimates_mean and (found := find_outliers(backend, table, examples, "y")):
        table, data = encode_training(
            backend, *weigh_rows(table, coded, found.is_usual), config, may_be_sparse
        )
        data.record.left_out.insert(0, found.description)
        return table, data
    return table, TrainData(
        backend=backend,
        schema=schema,
        examples=examples,
        objective=objective,
        directions=signs[schema.sources],
        interactions=read_interactions(config.interactions, table, schema),
        code_columns=code_columns,
        record=FitRecord(backend.name),
    )


def _encode_validation(
    table: Table, labels: Labels, data: TrainData, config: TrainConfig
) -> Examples:
    known, objective = data.examples.labels, data.objective
    matrix = encode(table, data.schema, config.name)
    if not data.is_sparse:
        matrix = densified(matrix)
    elif not isinstance(matrix, SparseMatrix):
        matrix = as_sparse(as_array(matrix))
    examples = Examples(matrix, _code(labels, VALIDATION_Y, config, known.classes))
    objective.check_target(examples.labels.y, VALIDATION_Y)
    if objective.estimates_mean and (
        found := find_outliers(data.backend, table, examples, VALIDATION_Y, known)
    ):
        if not data.backend.comm.any(found.is_usual.any()):
            raise ValueError(
                f"All of {VALIDATION_Y} lies far outside y. Check that it has y's units."
            )
        return _encode_validation(*weigh_rows(table, examples.labels, found.is_usual), data, config)
    return examples


def _code(labels: Labels, name: str, config: TrainConfig, classes: HostArray | None) -> Labels:
    if labels.groups is not None:
        labels = replace(labels, groups=factorise(labels.groups).codes)
    if config.objective.is_classification:
        return as_classes(labels, name, classes)
    return as_numbers(labels, name)


def _trained_classes(record: FitRecord) -> HostArray | None:
    if record.classes is None or record.trained_classes is None:
        return record.classes
    trained: HostArray = record.classes[record.trained_classes]
    return trained


def _record(data: TrainData, given: Labels, config: TrainConfig) -> FitRecord:
    objective, parameter, trained = data.objective, config.objective_parameter, data.examples.labels
    samples = objective.samples() if isinstance(objective, CustomLoss) else None
    record = replace(
        data.record,
        seed=config.seed,
        objective=objective.name,
        loss=objective.loss,
        objective_parameters=np.ravel(parameter).tolist() if samples is None and parameter else [],
        loss_samples=samples,
        constraints=data.directions.tolist(),
        interactions=data.interactions.allowed if data.interactions else None,
        classes=trained.classes,
    )
    if config.checkpoint:
        resuming.check_continues(config.checkpoint, record, objective)
        before = config.checkpoint.record
        record.classes, record.trained_classes = before.classes, before.trained_classes
        record.column_quantiles = before.column_quantiles
        return record

    record.column_quantiles = column_quantiles(data.backend, data.examples.matrix, data.schema)
    # The fit sees only the classes that have weight, but the others keep their places.
    if trained.classes is not None and (given.weights is not None or config.class_weight):
        record.classes = with_other_labels(trained.classes, as_array(given.y).ravel(), trained.comm)
        if len(trained.classes) < len(record.classes):
            record.trained_classes = record.classes.searchsorted(trained.classes)
    return record
