"""What a fit trains on."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypedDict

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.bags import Bag
from gpuboost.data.dataset import Dataset, Examples
from gpuboost.data.encoding.categories import CrossFitted
from gpuboost.data.interactions import Interactions
from gpuboost.data.sparse import SparseMatrix
from gpuboost.model.arrays import HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import FitRecord
from gpuboost.model.schema import Schema
from gpuboost.objectives import Objective

# For each score: its two derivatives, also in fixed point; and for each member, it and its update.
ROUND_BYTES, MEMBER_BYTES = 32, 16


class Holdout(TypedDict, total=False):
    """What the rest of the fit needs to know of the held-out rows.

    Members are given as the start and stop of a slice, and are by default all.
    """

    is_forward: bool  # whether some come after the rows that their member trains on
    unfamiliar: list[int]  # the members that hold out later rows, or else new subjects
    familiar: list[int]  # those that hold out rows in the `ranges`
    expected: list[int]  # those whose rows are most like the ones to come
    column: int  # the derived column that tells familiar rows: a time, or a subject's code
    ranges: list[list[float]]  # the first and last value of each stretch that was trained on


@dataclass(frozen=True, kw_only=True)
class TrainData:
    """`engine.prepare` makes it of a user's table."""

    backend: Backend
    schema: Schema
    examples: Examples  # all training rows
    objective: Objective  # started on those
    base_score: HostArray | None = None  # if the objective's own does not suit the rows' offsets
    class_factors: dict[Any, float] = field(default_factory=dict)  # that the weights hold
    units: HostArray | None = None  # see `Ensemble.units`
    distinct: Examples | None = None  # if those have copies, one of each, for the members
    eval_set: Examples | None = None
    watched: Sequence[Examples] = ()  # more sets of validation rows, which decide nothing
    directions: HostArray  # the monotone constraint on each derived column
    interactions: Interactions | None = None
    code_columns: dict[int, int]  # see `Schema.code_columns`
    new_codes: dict[int, range] = field(default_factory=dict)  # of levels that no tree can learn
    cross_fitted: list[CrossFitted] = field(default_factory=list)
    bags: Sequence[Bag] = (Bag(),)  # the rows of each member
    holdout: Holdout = field(default_factory=Holdout)
    record: FitRecord  # as far as it is known before the first round
    started: float = field(default_factory=time.monotonic)  # from when a time limit counts

    @property
    def has_validation(self) -> bool:
        return self.eval_set is not None or self.bags[0].held_out is not None

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.examples.matrix, SparseMatrix)

    def blank_model(self) -> Ensemble:
        """With no rounds yet."""
        objective, labels = self.objective, self.examples.labels
        base_score = objective.base_score if self.base_score is None else self.base_score
        floor = None
        if objective.is_quantile:
            has_negatives = labels.comm.sum(np.count_nonzero(labels.y < 0, axis=0)) > 0
            floor = np.where(has_negatives, -np.inf, np.zeros(len(base_score)))
        return Ensemble(
            *(self.schema, base_score, (), (), objective.link),
            units=self.units,
            needs_offset=labels.offset is not None,
            floor=floor,
        )

    @property
    def pieces(self) -> list[Examples]:
        """The table that the members share, and then any `eval_set` and those `watched`."""
        table = self.distinct or self.examples
        return [table, self.eval_set, *self.watched] if self.eval_set else [table]

    def upload(self, max_bins: int, columns: HostArray | None = None) -> Dataset:
        """Of a sparse table, only some `columns`: by default the first, so that it has its rows.

        It refuses a fit whose table, codes and scores alone are more than the device can hold.
        """
        pieces, directions, xp = self.pieces, self.directions, self.backend.xp
        interactions = self.interactions
        if self.is_sparse:
            columns = np.arange(1) if columns is None else columns
            self.backend.require_memory(10 * len(columns) * sum(len(own.labels) for own in pieces))
            dense = (own.matrix.columns(columns).on_device(self.backend) for own in pieces)
            pieces = [*map(Examples, dense, (own.labels for own in pieces))]
            directions, interactions = (
                directions[columns],
                interactions and interactions.take(columns),
            )
        matrices = [own.matrix for own in pieces]
        n_rows, n_outputs = sum(map(len, matrices)), len(self.objective.base_score)
        uploads = sum(own.nbytes for own in matrices if not isinstance(own, xp.ndarray))
        row_bytes = matrices[0].shape[1] + n_outputs * (ROUND_BYTES + MEMBER_BYTES * len(self.bags))
        self.backend.require_memory(uploads + n_rows * row_bytes)
        of_columns = directions, max_bins, self.code_columns, interactions
        is_forward = self.holdout.get("is_forward", False)
        levels = partial(self.schema.level_columns, self.examples.labels.n_outputs)
        return Dataset(
            self.backend, pieces, *of_columns, level_columns=levels, is_forward=is_forward
        )
