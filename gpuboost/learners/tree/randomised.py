"""Trees that differ by chance, so that their errors cancel: in rows, in columns and in splits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpuboost.backend import GrownTrees, SplitRule, all_reduce
from gpuboost.data.bins import BinnedColumns, Binning, as_bins
from gpuboost.data.pages import PAGE_LEVELS
from gpuboost.data.view import DataView
from gpuboost.learners.base import Fitter, Learner, Proposal
from gpuboost.learners.gains import FeatureGains, feature_gains
from gpuboost.learners.linear.ridge import TINY
from gpuboost.learners.step import NewtonStep
from gpuboost.learners.tree.grower import grow, read_trees, tree_scores
from gpuboost.learners.tree.plain import EVEN_ROOT_SHARE
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Trees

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


class TreeState:
    """What a member's randomised trees have in common."""

    def __init__(self, data: DataView) -> None:
        self.data, self.gains = data, data.shared(feature_gains)
        self.row_share = min(ROW_SHARE, ROWS_PER_ROOT / math.sqrt(data.training.size))
        self._least_curvature: Array = None

    def draw_columns(
        self, share: float, rng: np.random.Generator, among: HostArray | None = None
    ) -> BinnedColumns:
        """A share of the binned columns, or of those at the places `among`."""
        places = np.arange(len(self.data.binning.columns)) if among is None else among
        places = self._without_idle_pages(rng.permutation(places))
        return self.data.binned_columns.take(places[: max(2, round(share * len(places)))])

    def leaf_penalty(self, step: NewtonStep) -> Array:
        backend = self.data.backend
        (total,) = all_reduce(backend, [step.h.sum()])
        mean = total / (len(step.h) * self.data.training.size)
        if self._least_curvature is None:
            self._least_curvature = LEAST_CURVATURE * len(step.h) ** 0.5 * mean
        return PRIOR_ROWS * backend.xp.maximum(mean, self._least_curvature)

    def _without_idle_pages(self, places: HostArray) -> HostArray:
        """An identifier of thousands of levels would otherwise take most of every tree's time."""
        data, gains = self.data, self.gains.values
        for column in (j for j, n_levels in data.code_columns.items() if n_levels > PAGE_LEVELS):
            pages = np.flatnonzero(data.binning.columns[places] == column)
            n_kept = math.ceil(len(pages) * (gains[column] / gains.sum() / EVERY_PAGE_GAIN) ** 2)
            places = np.delete(places, pages[n_kept:])
        return places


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

    def is_exploring(self, columns: BinnedColumns) -> bool:
        """Whether it takes sets that gain no more than chance would, to see what lies below them.

        That finds categories that matter only together, and overfits others. Held-out rows decide
        how many rounds such trees get.
        """
        return self.column_share == 1 and self.max_depth > 3 and columns.binning.has_many_levels

    def start(self, data: DataView) -> Fitter:
        return partial(self.fit, data.shared(TreeState))

    def fit(self, state: TreeState, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        columns = state.draw_columns(self.column_share, rng)
        return self.fit_columns(state, step, columns, state.gains, rng)

    def fit_columns(
        self,
        state: TreeState,
        step: NewtonStep,
        columns: BinnedColumns,
        gains: FeatureGains,
        rng: np.random.Generator,
    ) -> Proposal:
        data, backend, penalty = state.data, state.data.backend, state.leaf_penalty(step)
        searching = robust_penalty(data, step) if step.is_robust else penalty
        grown, leaves = self.grow(state, step, columns, searching, rng)
        is_rough = step.is_robust or state.row_share < ROW_SHARE
        if grown.n_trees < len(step.g) or (is_rough and not columns.directions.any()):
            own = leaves[0, data.training.rows]
            ones = backend.xp.ones((1, len(own)))

            def by_leaf(*arrays: Array) -> Sequence[Array]:
                sums = [backend.leaf_products(own, len(grown.records), a, ones) for a in arrays]
                return all_reduce(backend, [each[:, :, 0] for each in sums])

            g, h = by_leaf(step.g, step.h)
            if step.is_robust:  # the prior's rows are as far off as the leaf's, or it would crawl
                weights = data.training.labels.weights
                (n,) = by_leaf(ones if weights is None else ones * weights)
                penalty = backend.xp.minimum(penalty, PRIOR_ROWS * (h + TINY) / (n + TINY))
            grown = replace(grown, values=-g / (h + penalty))
        scores = tree_scores(backend, grown, leaves).reshape(len(step.g), len(data.matrix))
        if self.is_exploring(columns):  # its gains say little of its columns
            return Proposal(scores, grown.arrays, partial(read_trees, columns.binning))
        return Proposal(scores, grown.arrays, partial(read_and_credit, columns.binning, gains))

    def grow(
        self,
        state: TreeState,
        step: NewtonStep,
        columns: BinnedColumns,
        penalty: Array,
        rng: np.random.Generator,
        searched: Array | None = None,
    ) -> tuple[GrownTrees, Array]:
        """Trees of a sample of rows, and the leaves of all rows.

        With several outputs, only the splits count, unless each output needs its own tree. They are
        those that best tell apart the gradients, or the rows of `searched`.
        """
        data, backend, xp = state.data, state.data.backend, state.data.backend.xp
        n_own, own_rng = math.ceil(state.row_share * data.n_trained), backend.comm.own_rng(rng)
        rows, factors, offset = xp.empty(0, np.uint32), xp.empty(0), own_rng.random()
        if n_own:  # a worker may have no rows
            rows, factors = backend.importance_sample(step.g, step.h, n_own, offset)
        g, h = (own.take(rows, 1) for own in (step.g if searched is None else searched, step.h))
        if columns.directions.any():  # a constraint can bind only leaves of one value
            g, h = (g * factors)[:, None], (h * factors)[:, None]
        else:
            if len(g) > MOST_SEARCHED:
                g = xp.asarray(rng.standard_normal((MOST_SEARCHED, len(g))) / len(g) ** 0.5) @ g
            g, h = (g * factors)[None], (h.mean(axis=0) * factors)[None, None]
        n_drawn = math.ceil(state.row_share * data.training.size)
        min_rows = min(self.min_samples_leaf, 1 + n_drawn // 16)  # tiny tables must split too
        limits = self.max_depth, min_rows, len(columns.directions)
        rule = SplitRule(*limits, columns.directions, penalty, NOISE)
        if self.is_exploring(columns):
            rule = replace(rule, level_penalty=0.0, root_share=EVEN_ROOT_SHARE)
        codes = columns.locate(backend)
        bins = as_bins(backend, *backend.lay_out(codes, rows), columns.binning, is_kept=False)
        grown = grow(backend, bins, rule, g, h, None, int(rng.integers(2**62)))
        return grown, backend.find_leaves(grown, codes)


def robust_penalty(data: DataView, step: NewtonStep) -> Array:
    """For a robust loss, whose 1/h is a row's residual. The mean h would hide those far off."""
    h, weights = step.h, data.training.labels.weights
    squares = h**-2 if weights is None else weights * (weights / (h + (weights == 0))) ** 2
    (total,) = all_reduce(data.backend, [squares.sum()])
    return PRIOR_ROWS * (total / (len(h) * data.training.size)) ** -0.5


def read_and_credit(binning: Binning, gains: FeatureGains, *arrays: HostArray) -> Trees:
    trees = read_trees(binning, *arrays)
    gains.credit(trees)
    return trees
