"""Trees that may also split on differences, products, ratios and sums of two columns."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpuboost.data.bins import BinnedColumns, fit_binning
from gpuboost.data.pairs import pair_columns
from gpuboost.data.scaling import scaling_on_device
from gpuboost.data.stats import column_stats
from gpuboost.data.view import DataView
from gpuboost.learners.base import Fitter, Proposal
from gpuboost.learners.gains import FeatureGains, best_numeric_columns, draw_by_weight
from gpuboost.learners.step import NewtonStep
from gpuboost.learners.tree.randomised import RandomTreeLearner, TreeState
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import Pairs, Trees, WidenedTrees

PAIRED_COLUMNS = 6
PAIRS_PER_TREE = 12
PAIR_BINS = 128
BINNING_ROWS = 2048

# A member keeps the codes of all its pairs if they take no more. If not, each tree bins its own.
MOST_KEPT_BYTES = 2**25

# What a pair counts as having gained at least, so that it still gets a turn.
LEAST_GAIN = 0.05

# The columns to pair are chosen anew whenever the fit has grown this many times as long.
RENEWAL = 4


@dataclass(frozen=True)
class PairTreeLearner(RandomTreeLearner):
    def start(self, data: DataView) -> Fitter:
        return partial(self._fit, data.shared(TreeState), data.shared(_PairChoice))

    def _fit(
        self, state: TreeState, choice: "_PairChoice", step: NewtonStep, rng: np.random.Generator
    ) -> Proposal:
        if (offer := choice.current(state.gains, step.number)) is None:
            return self.fit(state, step, rng)
        pairs = offer.draw(rng)
        columns = state.draw_columns(self.column_share, rng).join(pairs)
        proposal = self.fit_columns(state, step, columns, offer.gains, rng)

        def read(*arrays: HostArray) -> WidenedTrees:
            trees = proposal.read(*arrays)
            assert isinstance(trees, Trees)
            return WidenedTrees(offer.pairs, trees)

        return replace(proposal, read=read)


class _BinnedPairs:
    """All pairs of some columns, and what each has gained."""

    def __init__(self, data: DataView, columns: HostArray) -> None:
        backend, self._matrix = data.backend, data.matrix
        self.pairs = Pairs(data.scaling_in_range(fenced=False).take(columns))
        on_device = scaling_on_device(backend, self.pairs.scaling)
        self._make = partial(pair_columns, backend, on_device=on_device)
        sample = self._make(data.sample(BINNING_ROWS, backend.comm))
        stats = column_stats(backend, sample, PAIR_BINS)
        self._binning = fit_binning(stats)
        self.gains = FeatureGains(len(stats), data.matrix.shape[1])
        self._kept = None
        if len(stats) * len(data.matrix) <= MOST_KEPT_BYTES:
            self._kept = data.matrix.codes(self._binning, self._make, len(stats))

    def draw(self, rng: np.random.Generator) -> BinnedColumns:
        """Numbered as the columns after the table's own."""
        chances = self.gains.values[self._binning.columns] + LEAST_GAIN
        places = np.sort(draw_by_weight(chances, PAIRS_PER_TREE, rng))
        binning, codes = self._binning.take(places), self._kept
        if codes is None:
            places, make = np.arange(len(places)), partial(self._make, wanted=binning.columns)
            own = replace(binning, columns=places.astype(np.uint32))
            codes = self._matrix.codes(own, make, len(places))
        widened = replace(binning, columns=binning.columns + np.uint32(self._matrix.shape[1]))
        return BinnedColumns(widened, np.zeros(len(places), np.int8), [codes], places)


class _PairChoice:
    """Which columns a member pairs: its best, as long as it has two."""

    def __init__(self, data: DataView) -> None:
        self._data, self._due = data, 0
        self._offer: _BinnedPairs | None = None

    def current(self, gains: FeatureGains, number: int) -> _BinnedPairs | None:
        if number >= self._due:
            self._due = RENEWAL * (number + 1)
            best, offer = best_numeric_columns(self._data, gains, PAIRED_COLUMNS), self._offer
            if len(best) > 1 and not (offer and np.array_equal(best, offer.pairs.scaling.columns)):
                self._offer = _BinnedPairs(self._data, best)
        return self._offer
