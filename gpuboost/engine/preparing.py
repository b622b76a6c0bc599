"""From a user's table and labels to `TrainData`."""

import math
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
from gpuboost.data.outliers import without_outliers
from gpuboost.data.ranks import quantiles_and_ranks
from gpuboost.data.reading.names import fill_absent_keys
from gpuboost.data.reading.table import Table, as_array
from gpuboost.data.selectors import categorical_places, constraint_signs
from gpuboost.data.sparse import SparseMatrix, as_sparse, densified, in_best_form
from gpuboost.data.targets import (
    VALIDATION_Y,
    in_order_of,
    offset_in_order_of,
    read_rows,
    target_names,
    with_other_labels,
)
from gpuboost.data.wording import count
from gpuboost.engine import resuming
from gpuboost.engine.config import TrainConfig
from gpuboost.engine.data import ROUND_BYTES, TrainData
from gpuboost.engine.holdout import fill_bags
from gpuboost.engine.labelling import code_labels, require_values, start_objective, units_of
from gpuboost.model.arrays import HostArray
from gpuboost.model.record import FitRecord
from gpuboost.objectives import UsersObjective


def prepare(
    backend: Backend, X: Any, labels: Labels, config: TrainConfig, *eval_sets: tuple[Any, Labels]
) -> TrainData:
    """Read, check and encode the rows, and choose those of each member. The last set decides."""
    started, names = time.monotonic(), target_names(labels.y)
    if config.checkpoint:
        names = config.checkpoint.record.targets
        labels = replace(labels, y=in_order_of(names, labels.y, "y"))
    labels = replace(labels, offset=offset_in_order_of(names, labels.offset))
    table, read = read_rows(X, labels, backend)
    if config.checkpoint:
        table = fill_absent_keys(table, config.checkpoint.model.schema)
    table = replace(table, categorical=categorical_places(config.categorical, table))
    table = table.densified() if table.categorical else table
    factors = class_factors(config.class_weight, read)
    may_be_sparse = backend.comm.is_local and not any(own.needs_all_columns for own in config.pool)
    table, read = weigh_classes(table, read, factors, "y")
    table, data = encode_training(backend, table, read, config, may_be_sparse, names)
    record = _record(data, labels, config)

    validation = []
    for X_valid, given in eval_sets:
        y = in_order_of(record.targets, given.y, VALIDATION_Y)
        given = replace(given, y=y, offset=offset_in_order_of(record.targets, given.offset))
        rows = weigh_classes(*read_rows(X_valid, given, backend, "eval_"), factors, VALIDATION_Y)
        validation.append(_encode_validation(*rows, data, config))
    if validation:
        data = replace(data, eval_set=validation[-1], watched=validation[:-1])
    cross_fitted = find_cross_fitted(table, data.schema, data.examples.labels.n_outputs)
    data = replace(
        data, cross_fitted=cross_fitted, record=record, started=started, class_factors=factors
    )
    if config.bagging:
        data = fill_bags(data, config, X, labels, table.positions)
        record.n_members = sum(bag.share > 0 for bag in data.bags)
    return data


def encode_training(
    backend: Backend,
    table: Table,
    labels: Labels,
    config: TrainConfig,
    may_be_sparse: bool = False,
    names: list[Any] | None = None,
) -> tuple[Table, TrainData]:
    """As one bag, and without values of y that would decide a mean. `names` are the targets'."""
    signs, earlier = constraint_signs(config.constraints, table), config.checkpoint
    given = code_labels(labels, "y", config, earlier and _trained_classes(earlier.record))
    if earlier:
        resuming.check_targets(earlier, given)
    if given.has_many_targets:
        require_values(given, names := names or [*range(given.n_outputs)])
    elif signs.any() and given.n_outputs > 1:
        raise ValueError(
            f"monotonic_cst needs regression or two classes, but y has {given.n_outputs}."
        )
    require_host_memory(ROUND_BYTES * len(given) * given.n_outputs)  # before means are made
    coded = given.in_units(units := units_of(given, config))
    objective, base_score = start_objective(backend, coded, config)
    coded = replace(coded, proxy=objective.proxy(coded, base_score))

    if earlier:
        schema = resuming.extend_schema(table, earlier.model.schema, config.name)
        signs = resuming.in_fitted_order(signs, table, schema, config.name)
        matrix, code_columns = resuming.encode_again(table, coded, schema, config.seed, config.name)
    else:
        schema, matrix = fit_schema(table, coded, signs, config.seed)
        code_columns = schema.code_columns
    matrix = in_best_form(matrix) if may_be_sparse and schema.is_plain else densified(matrix)
    searched = Examples(matrix, replace(given, proxy=coded.proxy))
    if objective.estimates_mean and (
        found := without_outliers(backend, table, searched, "y", names)
    ):
        table, data = encode_training(backend, *found[:2], config, may_be_sparse, names)
        data.record.left_out.insert(0, found[2])
        return table, data
    return table, TrainData(
        backend=backend,
        schema=schema,
        examples=Examples(matrix, coded, table=table if config.scoring else None),
        objective=objective,
        base_score=None if coded.offset is None else base_score,
        units=units,
        directions=signs[schema.sources],
        interactions=read_interactions(config.interactions, table, schema),
        code_columns=code_columns,
        new_codes=resuming.new_codes(schema, config.pool),
        record=FitRecord(backend.name, targets=names if given.has_many_targets else None),
    )


def _encode_validation(
    table: Table, labels: Labels, data: TrainData, config: TrainConfig
) -> Examples:
    known, objective = data.examples.labels, data.objective
    matrix = encode(fill_absent_keys(table, data.schema), data.schema, config.name)
    if not data.is_sparse:
        matrix = densified(matrix)
    elif not isinstance(matrix, SparseMatrix):
        matrix = as_sparse(as_array(matrix))
    if (labels.offset is None) != (known.offset is None):
        raise ValueError("With an eval_set, offset and eval_offset go together. Pass both.")
    given = code_labels(labels, VALIDATION_Y, config, known.classes)
    if given.y.shape[1:] != known.y.shape[1:]:
        found, wanted = (math.prod(own.y.shape[1:]) for own in (given, known))
        raise ValueError(f"{VALIDATION_Y} has {count(found, 'column')}, but y has {wanted}.")
    objective.check_target(given.y, VALIDATION_Y)
    coded = given.in_units(data.units)
    if data.base_score is not None:
        coded = replace(coded, proxy=objective.proxy(coded, data.base_score))
    searched = Examples(matrix, replace(given, proxy=coded.proxy))
    known = known if data.units is None else known.in_units(1 / data.units)
    names = data.record.targets
    if objective.estimates_mean and (
        rest := without_outliers(data.backend, table, searched, VALIDATION_Y, names, known)
    ):
        if not data.backend.comm.any(len(rest[1])):
            raise ValueError(
                f"All of {VALIDATION_Y} lies far outside y. Check that it has y's units."
            )
        return _encode_validation(*rest[:2], data, config)
    return Examples(matrix, coded, table=table if config.scoring else None)


def _trained_classes(record: FitRecord) -> HostArray | None:
    if record.classes is None or record.trained_classes is None:
        return record.classes
    trained: HostArray = record.classes[record.trained_classes]
    return trained


def _record(data: TrainData, given: Labels, config: TrainConfig) -> FitRecord:
    objective, parameter, trained = data.objective, config.objective_parameter, data.examples.labels
    samples = objective.samples() if isinstance(objective, UsersObjective) else None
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
    earlier = config.checkpoint and config.checkpoint.record
    if earlier and earlier.kept_columns is None:
        summary = earlier.column_quantiles, earlier.column_ranks
    else:  # new rounds may read columns that a wide model's record left out
        summary = quantiles_and_ranks(data.backend, data.examples.matrix, data.schema)
    record.column_quantiles, record.column_ranks = summary
    if config.checkpoint:
        resuming.check_continues(config.checkpoint, record, objective)
        before = config.checkpoint.record
        record.classes, record.trained_classes = before.classes, before.trained_classes
        return record

    if trained.classes is not None and trained.has_many_targets:
        record.classes = np.arange(trained.n_outputs)
    # The fit sees only the classes that have weight, but the others keep their places.
    elif trained.classes is not None and (given.weights is not None or config.class_weight):
        record.classes = with_other_labels(trained.classes, as_array(given.y).ravel(), trained.comm)
        if len(trained.classes) < len(record.classes):
            record.trained_classes = record.classes.searchsorted(trained.classes)
    return record
