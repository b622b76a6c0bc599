"""Trees that differ by chance, so that their errors cancel: in rows, in columns and in splits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpuboost.backend import Backend, GrownTrees, SplitRule, all_reduce
from gpuboost.data.bins import BinnedColumns, Binning
from gpuboost.data.dataset import Dataset, FitSize
from gpuboost.data.pages import PAGE_LEVELS
from gpuboost.learners.base import Learner, Proposal
from gpuboost.learners.gains import FeatureGains, feature_gains
from gpuboost.learners.linear.ridge import TINY
from gpuboost.learners.step import NewtonStep, importance_sample
from gpuboost.learners.tree.grower import grow, grower_bytes, read_trees, tree_scores
from gpuboost.learners.tree.plain import EVEN_ROOT_SHARE
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Trees

ROW_SHARE = 0.65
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

    def is_bold(self, columns: BinnedColumns) -> bool:
        """Whether it takes sets that gain no more than chance would, to see what lies below them.

        That finds categories that matter only together, and overfits others. Held-out rows decide
        how many rounds such trees get.
        """
        return self.column_share == 1 and self.max_depth > 3 and columns.binning.has_many_levels

    def fit(self, data: Dataset, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        columns = draw_columns(data, self.column_share, rng)
        return self.fit_columns(data, step, columns, feature_gains(data), rng)

    def working_bytes(self, backend: Backend, size: FitSize) -> int:
        n_derivatives = 1 + min(size.outputs, MOST_SEARCHED)
        limits = self.max_depth, self.min_samples_leaf, 1, n_derivatives
        drawn = size.rows * (3 * size.columns + 32 * size.outputs + 48)
        return drawn + grower_bytes(backend, size, *limits)

    def fit_columns(
        self,
        data: Dataset,
        step: NewtonStep,
        columns: BinnedColumns,
        gains: FeatureGains,
        rng: np.random.Generator,
    ) -> Proposal:
        backend, penalty = data.backend, leaf_penalty(data, step)
        searching = far_sighted_penalty(data, step) if step.is_robust else penalty
        grown = self.grow(data, step, columns, searching, rng)
        leaves = backend.find_leaves(grown)
        if grown.n_trees < len(step.g) or (step.is_robust and not columns.directions.any()):
            own = leaves[0, data.training.rows]
            ones = backend.xp.ones((1, len(own)))

            def by_leaf(*arrays: Array) -> Sequence[Array]:
                sums = [backend.leaf_products(own, len(grown.records), a, ones) for a in arrays]
                return all_reduce(backend, [each[:, :, 0] for each in sums])

            g, h = by_leaf(step.g, step.h)
            if step.is_robust:  # the prior's rows are as far off as the leaf's, or it would crawl
                weights = data.training.labels.weights
                (n,) = by_leaf(ones if weights is None else weights[None])
                penalty = backend.xp.minimum(penalty, PRIOR_ROWS * (h + TINY) / (n + TINY))
            grown = replace(grown, values=-g / (h + penalty))
        scores = tree_scores(backend, grown, leaves).reshape(len(step.g), len(data.matrix))
        if self.is_bold(columns):  # its gains say little of its columns
            return Proposal(scores, grown.arrays, partial(read_trees, columns.binning))
        return Proposal(scores, grown.arrays, partial(read_and_credit, columns.binning, gains))

    def grow(
        self,
        data: Dataset,
        step: NewtonStep,
        columns: BinnedColumns,
        penalty: Array,
        rng: np.random.Generator,
        searched: Array | None = None,
    ) -> GrownTrees:
        """With several outputs, only the splits count, unless each output needs its own tree.

        The splits are those that best tell apart the gradients, or the rows of `searched`.
        """
        backend, xp, g, h = data.backend, data.backend.xp, step.g, step.h
        rows, factors = importance_sample(backend, g, h, ROW_SHARE, backend.comm.own_rng(rng))
        g = g if searched is None else searched
        if columns.directions.any():  # a constraint can bind only leaves of one value
            g, h = (g * factors)[:, None], (h * factors)[:, None]
        else:
            if len(g) > MOST_SEARCHED:
                g = xp.asarray(rng.standard_normal((MOST_SEARCHED, len(g))) / len(g) ** 0.5) @ g
            g, h = (g * factors)[None], (h.mean(axis=0) * factors)[None, None]
        n_drawn = math.ceil(ROW_SHARE * data.training.size)
        min_rows = min(self.min_samples_leaf, 1 + n_drawn // 16)  # tiny tables must split too
        limits = self.max_depth, min_rows, len(columns.directions)
        rule = SplitRule(*limits, columns.directions, penalty, NOISE)
        if self.is_bold(columns):
            rule = replace(rule, level_penalty=0.0, root_share=EVEN_ROOT_SHARE)
        return grow(backend, columns.lay_out(backend), rule, g, h, rows, int(rng.integers(2**62)))


def draw_columns(
    data: Dataset, share: float, rng: np.random.Generator, among: HostArray | None = None
) -> BinnedColumns:
    """A share of the binned columns, or of those at the places `among`."""
    places = np.arange(len(data.binning.columns)) if among is None else among
    places = _without_idle_pages(data, rng.permutation(places))
    return data.binned_columns.take(data.backend, places[: max(2, round(share * len(places)))])


def _without_idle_pages(data: Dataset, places: HostArray) -> HostArray:
    """An identifier of thousands of levels would otherwise take most of every tree's time."""
    for column in (j for j, n_levels in data.code_columns.items() if n_levels > PAGE_LEVELS):
        pages = np.flatnonzero(data.binning.columns[places] == column)
        gains = feature_gains(data).values
        n_kept = math.ceil(len(pages) * (gains[column] / gains.sum() / EVERY_PAGE_GAIN) ** 2)
        places = np.delete(places, pages[n_kept:])
    return places


def leaf_penalty(data: Dataset, step: NewtonStep) -> Array:
    (total,) = all_reduce(data.backend, [step.h.sum()])
    mean = total / (len(step.h) * data.training.size)
    least = data.keep("least curvature", lambda: LEAST_CURVATURE * len(step.h) ** 0.5 * mean)
    return PRIOR_ROWS * data.backend.xp.maximum(mean, least)


def far_sighted_penalty(data: Dataset, step: NewtonStep) -> Array:
    """For a robust loss, whose 1/h is a row's residual. The mean h would hide those far off."""
    h, weights = step.h, data.training.labels.weights
    squares = h**-2 if weights is None else weights * (weights / h) ** 2
    (total,) = all_reduce(data.backend, [squares.sum()])
    return PRIOR_ROWS * (total / (len(h) * data.training.size)) ** -0.5


def read_and_credit(binning: Binning, gains: FeatureGains, *arrays: HostArray) -> Trees:
    trees = read_trees(binning, *arrays)
    gains.credit(trees)
    return trees
