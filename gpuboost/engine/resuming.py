"""What a warm start needs beyond a first fit: its rounds so far, and rows read as it read them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from gpuboost.data.encoding.categories import TargetMeans, add_levels, add_ranks
from gpuboost.data.encoding.matrix import encode, find_cross_fitted, read_levels
from gpuboost.data.labels import Labels
from gpuboost.data.reading.names import is_saved_index, match_columns
from gpuboost.data.reading.table import Table
from gpuboost.data.reading.text import GAP_WORDS
from gpuboost.data.wording import count
from gpuboost.engine.config import Checkpoint
from gpuboost.learners.base import Learner
from gpuboost.learners.step import PastRound
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import FitRecord, History, amend_rounds, keep_rounds
from gpuboost.model.schema import CategoryEncoding, EmptyEncoding, RankEncoding, Schema
from gpuboost.objectives import Objective, UsersObjective


def refuse_change(what: str) -> NoReturn:
    raise ValueError(
        f"warm_start adds rounds to the model so far, but {what}. Undo that, or set "
        "warm_start=False to fit a new model."
    )


def check_targets(earlier: Checkpoint, labels: Labels) -> None:
    before, now = len(earlier.record.targets or ()) or 1, math.prod(labels.y.shape[1:])
    if before != now:
        refuse_change(f"it was fitted to {count(before, 'target')}, and y has {now}")


def check_continues(earlier: Checkpoint, record: FitRecord, objective: Objective) -> None:
    """Refuse a fit whose `record` so far is at odds with the earlier one."""
    before = earlier.record
    if (record.constraints, record.interactions) != (before.constraints, before.interactions):
        refuse_change("the constraints changed since it was fitted")
    is_same = _loss_key(record) == _loss_key(before)
    if isinstance(objective, UsersObjective) and before.loss_samples is not None:
        is_same = is_same and objective.agrees_with(before.loss_samples)
    if not is_same:
        refuse_change("the objective changed since it was fitted")


def continued(earlier: Ensemble, blank: Ensemble) -> Ensemble:
    """The `earlier` model, as the start of a fit that would otherwise start from `blank`."""
    if earlier.needs_offset != blank.needs_offset:
        refuse_change(f"it was fitted {'with' if earlier.needs_offset else 'without'} an offset")
    floor = earlier.floor
    if floor is not None and blank.floor is not None:
        floor = np.minimum(floor, blank.floor)
    return replace(earlier.unshifted(), schema=blank.schema, floor=floor)


def inherit_rounds(earlier: Checkpoint, record: FitRecord, losses: list[float]) -> None:
    """Give the `record` the earlier rounds, at whose end the new rows have these `losses`."""
    before, n_rounds = earlier.record, len(earlier.model.terms)
    if record.most_rounds < n_rounds:
        refuse_change(f"num_iterations={record.most_rounds} is the total, and it has {n_rounds}")
    history = _history(earlier)
    is_same = math.isclose(history["training_loss"][-1], losses[0], rel_tol=1e-4)
    if record.most_rounds == n_rounds and not is_same:
        refuse_change(f"it has all {n_rounds} already, and would learn nothing of new rows")
    record.history, record.best_round = history, before.best_round
    record.starts = {number: own for number, own in before.starts.items() if number < n_rounds}


def past_rounds(earlier: Checkpoint) -> list[PastRound]:
    model, record = earlier.model.unshifted(), replace(earlier.record, history=_history(earlier))
    falls = record.losses_before()[:, 0] - record.history["training_loss"]
    return [*map(PastRound, model.terms, model.steps, falls.tolist())]


def _history(earlier: Checkpoint) -> History:
    """Of the rounds that the model kept, before any shift."""
    model, record = earlier
    history = keep_rounds(record.history, range(len(model.terms)))
    if model.unshifted() is model:
        return history
    return amend_rounds(history, model.last_move, record.unshifted)


def _loss_key(record: FitRecord) -> tuple[str, list[float]]:
    return getattr(record.loss, "__name__", type(record.loss).__name__), record.objective_parameters


def in_fitted_order(signs: HostArray, table: Table, schema: Schema, model_name: str) -> HostArray:
    """From a sign for each column of the table to one for each column of the first fit."""
    places = match_columns(table, schema, model_name)
    return np.array([0 if place is None else signs[place] for place in places], signs.dtype)


def extend_schema(table: Table, schema: Schema, model_name: str) -> Schema:
    """With codes for new levels. New rounds could learn nothing of what has no encoding."""
    encodings = []
    for place, known in zip(
        match_columns(table, schema, model_name), schema.encodings, strict=True
    ):
        encodings.append(known)
        if place is None:
            continue
        label = table.label(place)
        if isinstance(known, EmptyEncoding):
            column = table.column(place)
            has_values = any(value not in GAP_WORDS for value in column.present)
            if table.comm.any(has_values) and not is_saved_index(table, place, column):
                refuse_change(f"{label} was empty in the first fit")
        elif isinstance(known, CategoryEncoding | RankEncoding):
            if isinstance(known, RankEncoding):
                known = add_ranks(known, table.comm.all_reduce([*table.order(place)], _longer))
            encodings[-1] = longer = add_levels(read_levels(table, place), known, label, table.comm)
            is_coded = isinstance(known, CategoryEncoding) and known.is_coded
            if len(longer.levels) > len(known.levels) and not is_coded:
                refuse_change(
                    f"{label} has new categories that have no place: in an ordered type they must "
                    "come after the old ones, and a model from a format 1 file takes none"
                )
    return replace(schema, encodings=tuple(encodings))


def encode_again(
    table: Table, labels: Labels, schema: Schema, seed: int, model_name: str
) -> tuple[Array, dict[int, int]]:
    """The derived columns, and the `code_columns` with which new rounds are to read them.

    No learner may see a target mean that holds the row's own target. The first fit's rows get
    theirs from other folds again. Of other rows there is no telling which the means have seen, so
    those count as codes of no levels, which only the earlier rounds read.
    """
    matrix, means = encode(table, schema, model_name), TargetMeans.of(labels, seed)
    code_columns = schema.code_columns
    for levels in find_cross_fitted(table, schema, labels.n_outputs):
        columns, again = levels.columns, means.of_all_rows(levels)[levels.codes]
        if table.comm.all(np.allclose(matrix[:, columns], again, atol=1e-4)):
            matrix[:, columns] = means.of_other_folds(levels)
        else:
            code_columns |= dict.fromkeys(range(columns.start, columns.stop), 0)
    return matrix, code_columns


def new_codes(schema: Schema, pool: Sequence[Learner]) -> dict[int, range]:
    """By derived column, the codes that warm starts have added, unless trees will learn them."""
    if any(each.splits_on_levels for each in pool):
        return {}
    return {
        span.stop - 1: range(each.n_tabled, len(each.levels))
        for each, span in zip(schema.encodings, schema.spans, strict=True)
        if isinstance(each, CategoryEncoding) and len(each.levels) > each.n_tabled
    }


def _longer(first: list[object], second: list[object]) -> list[object]:
    return max(first, second, key=len)
