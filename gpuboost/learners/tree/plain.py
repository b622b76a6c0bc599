"""Trees from the histogram grower."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpuboost.backend import Bins, GrownTrees, SplitRule
from gpuboost.data.bins import Binning
from gpuboost.data.view import DataView
from gpuboost.learners.base import Proposal, StatelessLearner
from gpuboost.learners.step import NewtonStep
from gpuboost.learners.tree.grower import grow, read_trees, tree_scores
from gpuboost.model.arrays import Array

# Several columns often split the training rows alike. This much noise picks one at random, so that
# over the rounds all have a say on a new row where they disagree.
TIE_BREAKING = 1e-10

# A category may matter only together with another column. Then no first split gains, and chance
# favours one that peels off a few rows. An even split lets the next ones find the two together.
EVEN_ROOT_SHARE = 0.3

# An identifier's pages of levels would take most of the time. All but the first come this seldom.
EVERY_PAGE_ROUNDS = 5


@dataclass(frozen=True)
class TreeLearner(StatelessLearner):
    """A weighted least-squares tree for each output, or for each of several samples of rows."""

    splits_on_levels = True
    max_depth: int
    min_samples_leaf: int
    max_features: int | float | str | None

    def fit(self, data: DataView, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        is_whole = step.number % EVERY_PAGE_ROUNDS == 0
        binning, bins = (data.binning, data.bins) if is_whole else data.first_pages
        grown = self.grow(data, binning, bins, step, rng, step.largest)
        # A fused loss finds the leaves in the pass that ends the round.
        scores = grown if step.loss else tree_scores(data.backend, grown)[:, 0]
        return Proposal(scores, grown.arrays, partial(read_trees, binning))

    def grow(
        self,
        data: DataView,
        binning: Binning,
        bins: Bins,
        step: NewtonStep,
        rng: np.random.Generator,
        largest: Array | None = None,
    ) -> GrownTrees:
        g, h, seed = step.g[:, None], step.h[:, None], int(rng.integers(2**62))
        rule = self.split_rule(data, binning)
        if step.number % 2 and self.max_depth > 2 and binning.has_many_levels:
            rule = replace(rule, root_share=EVEN_ROOT_SHARE)
        return grow(data.backend, bins, rule, g, h, step.rows, seed, largest)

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
        return SplitRule(self.max_depth, min_rows, n_tried, directions, noise=TIE_BREAKING)
