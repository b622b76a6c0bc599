"""Trees with a ridge fit in each leaf."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import add

import numpy as np

from gpuboost.backend import (
    MOST_SLOPES,
    Backend,
    Update,
    all_reduce,
    collective_property,
    row_blocks,
)
from gpuboost.data.scaling import scaling_on_device
from gpuboost.data.view import DataView
from gpuboost.learners.gains import best_columns, draw_by_weight, numeric_columns
from gpuboost.learners.planned import Plan
from gpuboost.learners.step import NewtonStep
from gpuboost.learners.tree.randomised import (
    Drawn,
    RandomTreeFitter,
    RandomTreeLearner,
    Shape,
    without_recording,
)
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Scaling, Term, WidenedTrees

# The slopes of a tree are drawn among so many of the best columns.
CANDIDATES = 24
# Of `DataView.spare_bytes`. Scaling a few columns in each round costs a large table little.
KEPT_SHARE = 0.25
SLOPE_PENALTY = 2.0  # times that of a leaf's value


@dataclass(frozen=True)
class LinearLeafTreeLearner(RandomTreeLearner):
    """It leaves out constrained columns, since neighbouring slopes could cross.

    With no column to slope on, it is a plain tree. Under interaction constraints, its first slope
    decides which columns the paths may have.
    """

    min_samples_leaf: int = 20

    def fitter(self, data: DataView, targets: range | None) -> RandomTreeFitter:
        return _LinearLeafFitter(self, data, targets)


class _Amounts:
    """The columns that a leaf may slope on. They are kept scaled if there is room."""

    def __init__(self, data: DataView) -> None:
        backend, self.scaling = data.backend, data.scaling_in_range(fenced=True)
        self.columns, self.kept = numeric_columns(data), None
        self.free = np.flatnonzero(data.binned_columns.directions == 0)
        if 0 < 8 * len(self.columns) * len(data.matrix) <= data.spare_bytes * KEPT_SHARE:
            on_device = scaling_on_device(backend, self.scaling.take(self.columns))
            self.kept = backend.standardise(data.matrix[:], on_device)


class _LinearLeafFitter(RandomTreeFitter):
    @collective_property
    def _amounts(self) -> _Amounts:
        return self.data.shared(_Amounts)

    def plan(self, step: NewtonStep, rng: np.random.Generator) -> Plan:
        amounts, gains = self._amounts, self._gains.at(step.number)
        if not len(best := best_columns(amounts.columns, gains, CANDIDATES)):
            return super().plan(step, rng)
        if interactions := self.data.interactions:
            ranked = best.take(draw_by_weight(gains.take(best), len(best), rng))
            marks, leaf_marks = interactions.marks, interactions.marks[ranked[0]]
            # Any other slope must cost the paths no further column.
            sloped = ranked[~(marks[ranked] & ~leaf_marks).any(axis=1)][:MOST_SLOPES]
            is_open = interactions.allows(marks[self.data.binning.columns] | leaf_marks)
            chosen = self._draw_columns(step.number, rng, amounts.free[is_open[amounts.free]])
        else:
            chosen, leaf_marks = self._draw_columns(step.number, rng, amounts.free), 0
            sloped = best.take(draw_by_weight(gains.take(best), MOST_SLOPES, rng))
        places = amounts.columns.searchsorted(sloped).astype(np.uint32)
        plan = self._plan(step, chosen, rng, places, leaf_marks)
        return without_recording(plan, sloped) if amounts.kept is None else plan

    def fit(self, step: NewtonStep, shape: Shape, *draws: Array) -> tuple[Update, Sequence[Array]]:
        backend, amounts, drawn = self.backend, self._amounts, Drawn(*draws)
        if drawn.sloped is None:
            return super().fit(step, shape, *draws)
        inputs = (
            _InputsInBlocks(self.data, amounts.scaling.take(np.array(shape.unkept)))
            if shape.unkept
            else _Inputs(backend, backend.take_rows(amounts.kept, drawn.sloped))
        )
        slope = inputs.first() if shape.has_many_levels else None
        grown, leaves, penalty = self._grow(step, shape, drawn, slope)
        (moments,) = all_reduce(backend, [inputs.moments(leaves[0], len(grown.records), step)])
        values = backend.solve_leaves(moments, penalty, SLOPE_PENALTY, self._emphasis)
        return inputs.scores(leaves, values), (grown.records, values, grown.gain_units)

    def read(self, plans: Sequence[Plan], arrays: Sequence[Sequence[HostArray]]) -> Sequence[Term]:
        columns, scaling = self._amounts.columns, self._amounts.scaling
        if not len(columns):
            return super().read(plans, arrays)
        sloped = columns.take(np.array([Drawn(*plan.draws).sloped for plan in plans]))
        places = (self.data.matrix.shape[1] + scaling.columns.searchsorted(sloped)).astype(
            np.uint32
        )
        return [
            WidenedTrees(scaling, own) for own in self._read(plans, arrays, self._gains, places)
        ]


class _Inputs:
    """What the leaves of one tree slope on, for all rows of the matrix."""

    def __init__(self, backend: Backend, z: Array) -> None:
        self._backend, self._z = backend, z

    def first(self) -> Array:
        return self._z[0]

    def moments(self, leaves: Array, n_records: int, step: NewtonStep) -> Array:
        return self._backend.leaf_moments(leaves, n_records, step.g, step.h, self._z)

    def scores(self, leaves: Array, values: Array) -> Array:
        return self._backend.leaf_scores(leaves, values, self._z)[0]


class _InputsInBlocks:
    """The same, made as they are needed."""

    def __init__(self, data: DataView, scaling: Scaling) -> None:
        backend, on_device = data.backend, scaling_on_device(data.backend, scaling)
        self._backend, self._matrix = backend, data.matrix
        self._training = row_blocks(backend, len(data.training.labels), 2)

        @lru_cache(maxsize=1)
        def z(start: int, stop: int) -> Array:
            return backend.standardise(data.matrix[start:stop], on_device)[:-1]

        self._z: Callable[[slice], Array] = lambda rows: z(rows.start, rows.stop)

    def first(self) -> Array:
        return self._backend.xp.concatenate([self._z(rows)[0].copy() for rows in self._training])

    def moments(self, leaves: Array, n_records: int, step: NewtonStep) -> Array:
        def of_block(rows: slice) -> Array:
            g, h = (self._backend.xp.ascontiguousarray(own[:, rows]) for own in (step.g, step.h))
            return self._backend.leaf_moments(leaves[rows], n_records, g, h, self._z(rows))

        return reduce(add, map(of_block, self._training))

    def scores(self, leaves: Array, values: Array) -> Array:
        scores = self._backend.xp.empty((values.shape[1], len(self._matrix)))
        for rows in self._matrix.blocks(2):
            scores[:, rows] = self._backend.leaf_scores(leaves[:, rows], values, self._z(rows))[0]
        return scores
