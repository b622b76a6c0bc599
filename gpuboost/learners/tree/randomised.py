"""Trees that differ by chance, so that their errors cancel: in rows, in columns and in splits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuboost.backend import (
    Bins,
    CodeColumns,
    Derivatives,
    GrownTrees,
    Sample,
    SplitRule,
    TreeSize,
    Update,
    all_reduce,
)
from gpuboost.data.binned import BinnedColumns
from gpuboost.data.pages import PAGE_LEVELS
from gpuboost.data.view import DataView
from gpuboost.learners.base import Fitter, Learner
from gpuboost.learners.gains import FeatureGains, feature_gains
from gpuboost.learners.linear.ridge import TINY
from gpuboost.learners.planned import Plan, PlannedFitter, draw_seed
from gpuboost.learners.step import NewtonStep
from gpuboost.learners.tree.grower import grow, tree_scores
from gpuboost.learners.tree.plain import EVEN_ROOT_SHARE
from gpuboost.learners.tree.reading import read_trees
from gpuboost.learners.tree.robust import robust_curvature
from gpuboost.learners.tree.turns import TakingTurns, emphasis
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Term, Trees

ROW_SHARE = 0.65
# In a large table, a tree's splits are searched on so many rows times the root of their number.
# Its leaves are then fitted to all.
ROWS_PER_ROOT = 400
NOISE = 1.5  # see `SplitRule`

# A leaf is shrunk as if it had this many more rows with no gradient. Their curvature is the mean,
# since a fixed one would stop easy classes from learning, but it falls only so far from the start.
PRIOR_ROWS = 10
LEAST_CURVATURE = 0.05

# With more outputs, splits are searched for this many random mixtures of their gradients.
MOST_SEARCHED = 3

# A tree gets all pages of a column of levels if that column has lately had this share of the gain.
# Below that it gets them by the square of the share, since more pages also gain more by chance.
EVERY_PAGE_GAIN = 0.4


@dataclass(frozen=True)
class RandomTreeLearner(Learner):
    """One tree for all outputs, with a vector in each leaf."""

    splits_on_levels = True
    max_depth: int
    column_share: float = 0.6
    min_samples_leaf: int = 5

    @property
    def is_opener(self) -> bool:
        """An opener must not lack the column of a sharp rule, nor blur it."""
        return type(self) is RandomTreeLearner and self.column_share == 1

    def start(self, data: DataView) -> Fitter:
        if data.training.labels.has_many_targets:
            return TakingTurns(data, partial(self.fitter, data))
        return self.fitter(data, None)

    def fitter(self, data: DataView, targets: range | None) -> "RandomTreeFitter":
        return RandomTreeFitter(self, data, targets)


class Shape(NamedTuple):
    n_columns: int
    n_bins: int
    most_bins: int
    is_constrained: bool
    has_many_levels: bool
    n_slopes: int
    unkept: tuple[int, ...] = ()  # columns of a subclass's that it must make for this one tree


class Drawn(NamedTuple):
    """A plan's draws."""

    seed: Array
    offset: Array  # of the sample
    places: Array  # these five are of the tree's columns
    offsets: Array
    is_nominal: Array | None
    directions: Array | None
    marks: Array | None
    mixing: Array | None
    sloped: Array | None = None  # the inputs of linear leaves


class Notes(NamedTuple):
    number: int
    chosen: HostArray  # of the offered columns


class _Prior:
    """The least penalty on a member's leaves, which its first tree sets."""

    def __init__(self, data: DataView) -> None:
        self.least = data.backend.xp.zeros(1)


class RandomTreeFitter(PlannedFitter):
    """Of several targets, only its own `targets` choose the splits."""

    def __init__(self, learner: RandomTreeLearner, data: DataView, targets: range | None) -> None:
        super().__init__(data)
        self._learner, self._targets = learner, targets
        self._emphasis: Array | None = None
        self._prior = (data.shortlist.lasting if data.shortlist else data).shared(_Prior)
        self._gains = data.shared(feature_gains, targets)
        self._row_share = min(ROW_SHARE, ROWS_PER_ROOT / math.sqrt(data.training.size))
        self._n_drawn = math.ceil(self._row_share * data.n_trained)
        self._paged = [j for j, n_levels in data.code_columns.items() if n_levels > PAGE_LEVELS]

    @property
    def offer(self) -> BinnedColumns:
        """The columns to draw from. The table's come first."""
        return self.data.binned_columns

    @property
    def marks(self) -> HostArray | None:
        """`Interactions.marks` of the columns that the `offer` is binned from."""
        return self.data.interactions.marks if self.data.interactions else None

    def plan(self, step: NewtonStep, rng: np.random.Generator) -> Plan:
        return self._plan(step, self._draw_columns(step.number, rng), rng)

    def fit(self, step: NewtonStep, shape: Shape, *draws: Array) -> tuple[Update, Sequence[Array]]:
        backend = self.backend
        grown, leaves, penalty = self._grow(step, shape, Drawn(*draws))
        is_rough = step.is_robust or self._row_share < ROW_SHARE
        if grown.n_trees < len(step.g) or (is_rough and not shape.is_constrained):
            no_slopes = backend.empty((0, leaves.shape[1]))
            own = backend.leaf_moments(leaves[0], len(grown.records), step.g, step.h, no_slopes)
            (moments,) = all_reduce(backend, [own])
            if step.is_robust:
                values = robust_values(self.data, leaves[0], moments, penalty)
            else:
                values = backend.solve_leaves(moments, penalty, 0.0, self._emphasis)[:, :, 0]
            grown = replace(grown, values=values)
        scores = tree_scores(backend, grown, leaves).reshape(len(step.g), leaves.shape[1])
        return scores, grown.arrays

    def read(self, plans: Sequence[Plan], arrays: Sequence[Sequence[HostArray]]) -> Sequence[Term]:
        return self._read(plans, arrays, self._gains)

    def _draw_columns(
        self, number: int, rng: np.random.Generator, among: HostArray | None = None
    ) -> HostArray:
        """A share of the table's binned columns, or of those at the places `among`."""
        columns = self.data.binning.columns
        if self._learner.column_share == 1 and among is None and not self._paged:
            return np.arange(len(columns))
        places = rng.permutation(len(columns) if among is None else among)
        # An identifier of thousands of levels would otherwise take most of every tree's time.
        for column in self._paged:
            pages, gains = np.flatnonzero(columns[places] == column), self._gains.at(number)
            n_kept = math.ceil(len(pages) * (gains[column] / gains.sum() / EVERY_PAGE_GAIN) ** 2)
            places = np.delete(places, pages[n_kept:])
        places = places[: max(2, round(self._learner.column_share * len(places)))]
        places.sort()
        return places

    def _plan(
        self,
        step: NewtonStep,
        chosen: HostArray,
        rng: np.random.Generator,
        sloped: HostArray | None = None,
        leaf_marks: HostArray | int = 0,
    ) -> Plan:
        """`leaf_marks` are those of the `sloped` columns, which act with every path."""
        if self._targets is not None and self._emphasis is None:
            self._emphasis = emphasis(self.data, self._targets, step.rate)
        offer, n_columns = self.offer, len(chosen)
        columns, many_levels = offer.draw(chosen), offer.kinds[1]
        if columns.directions is not None and not columns.directions.any():
            columns = columns._replace(directions=None)
        directions = columns.directions
        has_many_levels = many_levels is not None and bool(many_levels.take(chosen).any())
        # Levels may differ in a slope, and in nothing else.
        width = len(step.g) * (2 if sloped is not None and has_many_levels else 1)
        mixing = self._mixing(len(step.g), width, rng) if directions is None else None

        offsets, bounds = columns.offsets, offer.most_bins
        n_channels = 1 + (min(width, MOST_SEARCHED) if mixing is None else len(mixing))
        limits = bounds[n_columns - 1], n_channels, self._learner.max_depth
        size = TreeSize(1, self._n_drawn, n_columns, *limits, step.g.size)
        is_one_tree = directions is None or len(step.g) == 1
        is_recordable = is_one_tree and not step.is_robust and self.backend.can_record(size)
        n_bins = size.n_bins if is_recordable else int(offsets[-1])  # one size serves all draws
        kinds = directions is not None, has_many_levels, 0 if sloped is None else len(sloped)
        shape = Shape(n_columns, n_bins, bounds[0], *kinds)
        if (marks := self.marks) is not None:
            marks = marks[offer.binning.columns.take(chosen)] | leaf_marks
        seed, offset = draw_seed(rng), np.array([self.backend.comm.own_rng(rng).random()])
        draws = Drawn(seed, offset, *columns, marks, mixing, sloped)
        return Plan(shape, draws, is_recordable, Notes(step.number, chosen))

    def _mixing(self, n_outputs: int, width: int, rng: np.random.Generator) -> HostArray | None:
        """See `Backend.mix_sample`."""
        if (targets := self._targets) is not None:
            weights = np.zeros(n_outputs)
            weights[targets] = np.copysign(len(targets) ** -0.5, rng.normal(size=len(targets)))
            return weights[None] if width == n_outputs else np.kron(np.eye(2), weights)
        return rng.normal(0, width**-0.5, (MOST_SEARCHED, width)) if width > MOST_SEARCHED else None

    def _is_exploring(self, shape: Shape) -> bool:
        """Whether it takes sets that gain no more than chance would, to see what lies below them.

        That finds categories that matter only together, and overfits others. Held-out rows decide
        how many rounds such trees get.
        """
        learner = self._learner
        return learner.column_share == 1 and learner.max_depth > 3 and shape.has_many_levels

    def _tables(self, shape: Shape) -> tuple[Array, ...]:
        return self.offer.tables

    def _grow(
        self, step: NewtonStep, shape: Shape, drawn: Drawn, slope: Array | None = None
    ) -> tuple[GrownTrees, Array, Array]:
        """Trees of a sample of rows, the leaves of all rows, and the penalty on a leaf.

        With several outputs, only the splits count, unless each output needs its own tree.
        """
        backend = self.backend
        xp = self.backend.xp
        learner = self._learner
        n_rows = self.data.training.size
        if self._n_drawn:
            sample = backend.importance_sample(step.g, step.h, self._n_drawn, drawn.offset)
        else:  # a worker may have no rows
            sample = Sample(xp.empty(0, np.uint32), xp.empty(0), xp.zeros(1))
        (curvature,), n_outputs = all_reduce(backend, [sample.curvature]), len(step.g)
        floor = self._prior.least, LEAST_CURVATURE * n_outputs**0.5
        penalty = backend.leaf_penalty(curvature, PRIOR_ROWS / (n_outputs * n_rows), *floor)
        if shape.is_constrained and n_outputs > 1:  # a constraint binds only leaves of one value
            g, h = (
                (own.take(sample.rows, 1) * sample.factors)[:, None] for own in (step.g, step.h)
            )
            mixed = Derivatives(g, h, None)
        else:
            mixed = backend.mix_sample(sample, step.g, step.h, slope, drawn.mixing)

        n_drawn = math.ceil(self._row_share * n_rows)
        min_rows = min(learner.min_samples_leaf, 1 + n_drawn // 16)  # tiny tables must split too
        is_robust = step.is_robust and drawn.sloped is None
        l2 = PRIOR_ROWS * robust_curvature(self.data, step) if is_robust else penalty
        rule = SplitRule(learner.max_depth, min_rows, shape.n_columns, drawn.directions, l2, NOISE)
        if interactions := self.data.interactions:
            rule = replace(rule, marks=drawn.marks, most_marks=interactions.most_marks)
        if self._is_exploring(shape):
            rule = replace(rule, level_penalty=0.0, root_share=EVEN_ROOT_SHARE)
        columns = CodeColumns(self._tables(shape), drawn.places)
        layout = *backend.lay_out(columns, sample.rows), drawn.offsets, drawn.is_nominal
        bins = Bins(*layout, shape.n_bins, shape.most_bins, serve_many_trees=False)
        grown = grow(backend, bins, rule, mixed.g, mixed.h, None, drawn.seed, mixed.largest)
        return grown, backend.find_leaves(grown, columns), penalty

    def _read(
        self,
        plans: Sequence[Plan],
        arrays: Sequence[Sequence[HostArray]],
        gains: FeatureGains,
        slope_columns: HostArray | None = None,
    ) -> list[Trees]:
        chosen = np.array([plan.notes.chosen for plan in plans])
        rounds = read_trees(self.offer.binning, arrays, chosen, slope_columns)
        if not self._is_exploring(plans[0].shape):  # or its gains say little of its columns
            for plan, trees in zip(plans, rounds, strict=True):
                gains.credit(plan.notes.number, trees)
        return rounds


def without_recording(plan: Plan, unkept: HostArray) -> Plan:
    """For a tree with columns that array code must make."""
    return plan._replace(shape=plan.shape._replace(unkept=(*unkept.tolist(),)), is_recordable=False)


def robust_values(data: DataView, leaves: Array, moments: Array, penalty: Array) -> Array:
    """The prior's rows are as far off as the leaf's, or it would crawl."""
    backend, labels, n_outputs = data.backend, data.training.labels, moments.shape[1] // 2
    g, h = moments[:, 1 : 1 + n_outputs, 0], moments[:, 1 + n_outputs :, 0]
    ones = backend.xp.ones((1, len(labels)))
    weights = ones if labels.weights is None else ones * labels.weights
    own = backend.leaf_products(leaves[data.training.rows], len(moments), weights, ones)
    (n,) = all_reduce(backend, [own[:, :, 0]])
    return -g / (h + backend.xp.minimum(penalty, PRIOR_ROWS * (h + TINY) / (n + TINY)))
