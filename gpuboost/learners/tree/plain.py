"""Trees from the histogram grower."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuboost.backend import (
    Bins,
    CodeColumns,
    Draws,
    GrownTrees,
    LossKind,
    Screen,
    SplitRule,
    TreeSize,
    Update,
    collective_property,
)
from gpuboost.data.binned import BinnedColumns, DrawnColumns
from gpuboost.data.bins import Binning
from gpuboost.data.view import DataView
from gpuboost.learners.base import Fitter, Learner
from gpuboost.learners.planned import Plan, PlannedFitter, draw_seed
from gpuboost.learners.step import NewtonStep
from gpuboost.learners.tree.grower import grow, tree_scores
from gpuboost.learners.tree.reading import read_trees
from gpuboost.learners.tree.robust import robust_curvature
from gpuboost.learners.tree.screening import Screening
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
    l2_regularization: float = 0.0
    max_leaf_nodes: int | None = None
    min_split_gain: float = 0.0

    @property
    def depth(self) -> int:
        """The most that its leaves allow."""
        return min(self.max_depth, (self.max_leaf_nodes or self.max_depth + 1) - 1)

    @property
    def needs_all_columns(self) -> bool:
        """A share of 1.0 asks for the full search, of all rows too. The count 1 is one column."""
        return isinstance(self.max_features, float) and self.max_features == 1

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
        rule = SplitRule(self.depth, min_rows, n_tried, on_device, noise=TIE_BREAKING)
        if interactions := data.interactions:
            marks = data.backend.to_device(interactions.marks[binning.columns])
            rule = replace(rule, marks=marks, most_marks=interactions.most_marks)
        if self.max_leaf_nodes and self.max_leaf_nodes < 2**self.depth:
            rule = replace(rule, max_leaves=self.max_leaf_nodes)
        return rule


class Shape(NamedTuple):
    has_every_page: bool
    has_even_root: bool
    screen: Screen | None = None
    n_columns: int | None = None  # that were drawn, if not all are searched


class TreeFitter(PlannedFitter):
    def __init__(self, learner: TreeLearner, data: DataView) -> None:
        super().__init__(data)
        self._learner, self._screening = learner, data.shared(Screening)
        self._rules: dict[Shape, SplitRule] = {}
        self._offers: dict[bool, BinnedColumns] = {}
        self._is_recordable: dict[Shape, bool] = {}

    def plan(self, step: NewtonStep, rng: np.random.Generator) -> Plan:
        has_every_page = step.number % EVERY_PAGE_ROUNDS == 0 or not self._has_later_pages
        shape, chosen = Shape(has_every_page, self.has_even_root(step.number)), None
        learner, offer = self._learner, self._offer(shape)
        draws: Draws = [draw_seed(rng)]
        # A split gains more by chance on a sample, and would pass a bar that it should not.
        if not (learner.needs_all_columns or learner.min_split_gain):
            limits = learner.depth, learner.min_samples_leaf, self._has_many_levels
            shape = shape._replace(screen=self._screening.rows(step, *limits))
        if shape.screen:
            self._screening.rare_rows(learner.min_samples_leaf)  # finding them must not be recorded
        elif learner.max_features is None:
            chosen = self._screening.columns(step, offer.binning.columns, rng)
        if chosen is not None:
            interactions, columns = self.data.interactions, offer.binning.columns
            marks = interactions.marks[columns.take(chosen)] if interactions else None
            shape = shape._replace(n_columns=len(chosen))
            draws = [*draws, marks, *offer.draw(chosen)]
        if shape not in self._is_recordable:
            has_array_code = step.is_robust and learner.l2_regularization > 0
            can_record = self.backend.can_record(self._size(step, shape))
            self._is_recordable[shape] = can_record and not has_array_code
            self._rule(shape)  # making it must not be recorded
        return Plan(shape, draws, self._is_recordable[shape], chosen)

    def fit(self, step: NewtonStep, shape: Shape, *draws: Array) -> tuple[Update, Sequence[Array]]:
        grown = self.grow(step, shape, *draws)
        # A kernel's loss finds the leaves in the pass that ends the round.
        return grown if step.loss else tree_scores(self.backend, grown)[:, 0], grown.arrays

    def read(self, plans: Sequence[Plan], arrays: Sequence[Sequence[HostArray]]) -> list[Trees]:
        chosen = np.array([plan.notes for plan in plans]) if plans[0].shape.n_columns else None
        return read_trees(self._columns(plans[0].shape)[0], arrays, chosen)

    def grow(self, step: NewtonStep, shape: Shape, seed: Array, *columns: Array) -> GrownTrees:
        backend, bins, rule = self.backend, self._columns(shape)[1], self._rule(shape)
        if columns:
            marks, drawn, offer = columns[0], DrawnColumns(*columns[1:]), self._offer(shape)
            layout = backend.lay_out(CodeColumns(offer.tables, drawn.places), None)
            sizes = offer.most_bins[len(drawn.places) - 1], offer.most_bins[0]
            bins = Bins(*layout, drawn.offsets, drawn.is_nominal, *sizes, serve_many_trees=False)
            rule = replace(
                rule, columns_per_split=bins.n_columns, directions=drawn.directions, marks=marks
            )
        if self._learner.l2_regularization or self._learner.min_split_gain:
            rule = self._with_penalties(rule, step)
        if screen := shape.screen:
            screen = screen._replace(always=self._screening.rare_rows(rule.min_samples_leaf))
        g, h = step.g[:, None], step.h[:, None]
        return grow(backend, bins, rule, g, h, step.rows, seed, step.largest, screen)

    def has_even_root(self, number: int) -> bool:
        may_gain_nothing = self._learner.depth > 2 and not self._learner.min_split_gain
        return number % 2 == 1 and may_gain_nothing and self._has_many_levels

    def _with_penalties(self, rule: SplitRule, step: NewtonStep) -> SplitRule:
        """In the units of other libraries, where a row of squared or absolute error has h = 1."""
        unit = 2 if step.loss and step.loss.kind == LossKind.SQUARED_ERROR else 1
        l2 = unit * self._learner.l2_regularization
        if step.is_robust and l2:
            l2 = l2 * robust_curvature(self.data, step)
        return replace(rule, l2=l2, min_gain=unit * self._learner.min_split_gain)

    @collective_property
    def _has_many_levels(self) -> bool:
        return bool(self.data.binning.has_many_levels.any())

    @collective_property
    def _has_later_pages(self) -> bool:
        return len(np.unique(columns := self.data.binning.columns)) < len(columns)

    def _columns(self, shape: Shape) -> tuple[Binning, Bins]:
        data = self.data
        return (data.binning, data.bins) if shape.has_every_page else data.first_pages

    def _offer(self, shape: Shape) -> BinnedColumns:
        if (key := shape.has_every_page) not in self._offers:
            binning, bins = self._columns(shape)
            directions, places = self.data.directions[binning.columns], np.arange(bins.n_columns)
            table = (bins.by_column,), places.astype(np.uint32)
            self._offers[key] = BinnedColumns(binning, directions, *table)
        return self._offers[key]

    def _size(self, step: NewtonStep, shape: Shape) -> TreeSize:
        bounds, depth = self._offer(shape).most_bins, self._learner.depth
        n_trees = max(len(step.g), 0 if step.rows is None else len(step.rows))
        n_columns = shape.n_columns or len(bounds)
        size = n_trees, step.n_drawn, n_columns, bounds[n_columns - 1], 2, depth, step.g.size
        is_handed_out = bool(shape.screen and shape.screen.depth < depth)
        return TreeSize(*size, is_handed_out, self._rule(shape).is_pruned_early)

    def _rule(self, shape: Shape) -> SplitRule:
        if shape not in self._rules:
            rule = self._learner.split_rule(self.data, self._columns(shape)[0])
            self._rules[shape] = replace(rule, root_share=EVEN_ROOT_SHARE * shape.has_even_root)
        return self._rules[shape]
