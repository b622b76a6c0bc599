"""Trees from the histogram grower."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuboost.backend import Bins, GrownTrees, SplitRule, TreeSize, Update, collective_property
from gpuboost.data.bins import Binning
from gpuboost.data.view import DataView
from gpuboost.learners.base import Fitter, Learner
from gpuboost.learners.planned import Plan, PlannedFitter, draw_seed
from gpuboost.learners.step import NewtonStep
from gpuboost.learners.tree.grower import grow, tree_scores
from gpuboost.learners.tree.reading import read_trees
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Trees

# Several columns often split the training rows alike. This much noise picks one at random, so that
# over the rounds all have a say on a new row where they disagree.
TIE_BREAKING = 1e-10

# A category may matter only together with another column. Then no first split gains, and chance
# favours one that peels off a few rows. An even split lets the next ones find the two together.
EVEN_ROOT_SHARE = 0.3

# An identifier's pages of levels would take most of the time. All but the first come this seldom.
EVERY_PAGE_ROUNDS = 5


@dataclass(frozen=True)
class TreeLearner(Learner):
    """A weighted least-squares tree for each output, or for each of several samples of rows."""

    splits_on_levels = True
    max_depth: int
    min_samples_leaf: int
    max_features: int | float | str | None

    def start(self, data: DataView) -> Fitter:
        return TreeFitter(self, data)

    def split_rule(self, data: DataView, binning: Binning) -> SplitRule:
        n_columns = len(binning.columns)
        match self.max_features:
            case "sqrt":
                wanted = math.sqrt(n_columns)
            case "log2":
                wanted = math.log2(n_columns)
            case float(share):
                wanted = share * n_columns
            case int(count):
                wanted = min(count, n_columns)
            case _:
                wanted = n_columns
        min_rows = min(self.min_samples_leaf, data.training.size)  # more would not fit the kernels
        n_tried, directions = max(1, int(wanted)), data.directions[binning.columns]
        on_device = data.backend.to_device(directions) if directions.any() else None
        return SplitRule(self.max_depth, min_rows, n_tried, on_device, noise=TIE_BREAKING)


class Shape(NamedTuple):
    has_every_page: bool
    has_even_root: bool


class TreeFitter(PlannedFitter):
    def __init__(self, learner: TreeLearner, data: DataView) -> None:
        super().__init__(data)
        self._learner = learner
        self._rules: dict[Shape, SplitRule] = {}
        self._is_recordable: bool | None = None

    def plan(self, step: NewtonStep, rng: np.random.Generator) -> Plan:
        has_every_page = step.number % EVERY_PAGE_ROUNDS == 0 or not self._has_later_pages
        shape = Shape(has_every_page, self.has_even_root(step.number))
        if self._is_recordable is None:
            bins = self.data.bins
            n_trees = max(len(step.g), 0 if step.rows is None else len(step.rows))
            size = n_trees, step.n_drawn, bins.n_columns, bins.n_bins, 2, self._learner.max_depth
            self._is_recordable = self.backend.can_record(TreeSize(*size, step.g.size))
        self._rule(shape)  # making it and its bins must not be recorded
        return Plan(shape, [draw_seed(rng)], self._is_recordable)

    def fit(self, step: NewtonStep, shape: Shape, *draws: Array) -> tuple[Update, Sequence[Array]]:
        grown = self.grow(step, shape, *draws)
        # A kernel's loss finds the leaves in the pass that ends the round.
        return grown if step.loss else tree_scores(self.backend, grown)[:, 0], grown.arrays

    def read(self, plans: Sequence[Plan], arrays: Sequence[Sequence[HostArray]]) -> list[Trees]:
        return read_trees(self._columns(plans[0].shape)[0], arrays)

    def grow(self, step: NewtonStep, shape: Shape, seed: Array) -> GrownTrees:
        g, h, bins = step.g[:, None], step.h[:, None], self._columns(shape)[1]
        return grow(self.backend, bins, self._rule(shape), g, h, step.rows, seed, step.largest)

    def has_even_root(self, number: int) -> bool:
        return number % 2 == 1 and self._learner.max_depth > 2 and self._has_many_levels

    @collective_property
    def _has_many_levels(self) -> bool:
        return bool(self.data.binning.has_many_levels.any())

    @collective_property
    def _has_later_pages(self) -> bool:
        return len(np.unique(columns := self.data.binning.columns)) < len(columns)

    def _columns(self, shape: Shape) -> tuple[Binning, Bins]:
        data = self.data
        return (data.binning, data.bins) if shape.has_every_page else data.first_pages

    def _rule(self, shape: Shape) -> SplitRule:
        if shape not in self._rules:
            rule = self._learner.split_rule(self.data, self._columns(shape)[0])
            self._rules[shape] = replace(rule, root_share=EVEN_ROOT_SHARE * shape.has_even_root)
        return self._rules[shape]
