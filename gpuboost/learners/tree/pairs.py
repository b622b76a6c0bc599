"""Trees that may also split on differences, products, ratios and sums of two columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpuboost.data.binned import BinnedColumns
from gpuboost.data.bins import fit_binning
from gpuboost.data.interactions import Interactions
from gpuboost.data.pairs import OPERATIONS, pair_columns
from gpuboost.data.scaling import scaling_on_device
from gpuboost.data.stats import column_stats
from gpuboost.data.view import DataView
from gpuboost.learners.gains import FeatureGains, best_columns, draw_by_weight, numeric_columns
from gpuboost.learners.planned import LOOK_ROUNDS, Plan, last_look
from gpuboost.learners.step import NewtonStep
from gpuboost.learners.tree.randomised import (
    Drawn,
    RandomTreeFitter,
    RandomTreeLearner,
    Shape,
    without_recording,
)
from gpuboost.learners.tree.turns import count_turns
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Pairs, Term, WidenedTrees

PAIRED_COLUMNS = 6
PAIRS_PER_TREE = 12
PAIR_BINS = 128
BINNING_ROWS = 2048
ROUNDING = 1e-13

# What a pair counts as having gained at least, so that it still gets a turn.
LEAST_GAIN = 0.05

# The columns to pair are chosen anew whenever the fit has grown this many times as long.
RENEWAL = 4


@dataclass(frozen=True)
class PairTreeLearner(RandomTreeLearner):
    def fitter(self, data: DataView, targets: range | None) -> RandomTreeFitter:
        return _PairFitter(self, data, targets)


class _PairFitter(RandomTreeFitter):
    """With no two columns to pair, its trees are plain."""

    def __init__(self, learner: RandomTreeLearner, data: DataView, targets: range | None) -> None:
        super().__init__(learner, data, targets)
        self._choice = data.shared(_PairChoice, targets)
        self._pairs: _BinnedPairs | None = None

    @property
    def offer(self) -> BinnedColumns:
        return self._pairs.offer if self._pairs else super().offer

    @property
    def marks(self) -> HostArray | None:
        return self._pairs.marks if self._pairs else super().marks

    def plan(self, step: NewtonStep, rng: np.random.Generator) -> Plan:
        if (pairs := self._choice.current(self._gains, step.number)) is not self._pairs:
            self._pairs, self.recordings = pairs, {}
        if pairs is None:
            return super().plan(step, rng)
        drawn, n_own = pairs.draw(step.number, rng), len(self.data.binning.columns)
        chosen = np.concatenate([self._draw_columns(step.number, rng), n_own + drawn])
        plan = self._plan(step, chosen, rng)
        if pairs.is_kept:
            return plan
        # The tree gets a table of its own pairs alone.
        draws = Drawn(*plan.draws)
        places = np.append(draws.places[: -len(drawn)], pairs.offer.places[n_own:][: len(drawn)])
        return without_recording(plan._replace(draws=draws._replace(places=places)), drawn)

    def read(self, plans: Sequence[Plan], arrays: Sequence[Sequence[HostArray]]) -> Sequence[Term]:
        if (pairs := self._pairs) is None:
            return super().read(plans, arrays)
        return [WidenedTrees(pairs.pairs, own) for own in self._read(plans, arrays, pairs.gains)]

    def _tables(self, shape: Shape) -> tuple[Array, ...]:
        if self._pairs and shape.unkept:
            return *self.offer.tables, self._pairs.codes(np.array(shape.unkept))
        return self.offer.tables


class _BinnedPairs:
    """All pairs of some columns, and what each has gained.

    Their codes are kept if there is room. If not, each tree bins its own.
    """

    def __init__(self, data: DataView, columns: HostArray) -> None:
        backend, self._matrix, width = data.backend, data.matrix, data.matrix.shape[1]
        self.pairs = Pairs(data.scaling_in_range(fenced=False).take(columns))
        on_device = scaling_on_device(backend, self.pairs.scaling)
        self._make = partial(pair_columns, backend, on_device=on_device)
        sample = self._make(data.sample(BINNING_ROWS, backend.comm))
        stats = column_stats(backend, sample, PAIR_BINS)
        # A pair that is ruled out counts as constant, and so gets no bins. So does one that varies
        # only by rounding, as the sum of two columns that mirror each other.
        stats, self.marks = replace(stats, extremes=stats.extremes.copy()), None
        sizes = np.abs(stats.extremes).max(axis=1)
        of_scaled = sizes[len(stats) // len(OPERATIONS) * OPERATIONS.index("z1 + z2") :]
        of_scaled.clip(1, out=of_scaled)
        with np.errstate(over="ignore"):
            stats.extremes[np.ptp(stats.extremes, axis=1) <= ROUNDING * sizes] = np.nan
        if interactions := data.interactions:
            marks = _pair_marks(interactions, columns)
            self.marks = np.vstack([interactions.marks, marks])
            stats.extremes[~interactions.allows(marks)] = np.nan
        self._binning = binning = fit_binning(stats)
        self.gains = FeatureGains(len(stats), width)
        self.is_kept = len(stats) * len(data.matrix) <= data.spare_bytes // count_turns(data)
        tables = (data.matrix.codes(binning, self._make, len(stats)),) if self.is_kept else ()
        # In a tree, they are numbered as the columns after the table's own.
        widened = replace(binning, columns=binning.columns + np.uint32(width))
        n = len(binning.columns)
        own = BinnedColumns(widened, np.zeros(n, np.int8), tables, np.arange(n, dtype=np.uint32))
        self.offer = data.binned_columns.join(own)

    def draw(self, number: int, rng: np.random.Generator) -> HostArray:
        chances = self.gains.at(number).take(self._binning.columns) + LEAST_GAIN
        return np.sort(draw_by_weight(chances, PAIRS_PER_TREE, rng))

    def codes(self, places: HostArray) -> Array:
        binning = self._binning.take(places)
        own = replace(binning, columns=np.arange(len(places), dtype=np.uint32))
        return self._matrix.codes(own, partial(self._make, wanted=binning.columns), len(places))


class _PairChoice:
    """Which columns a member pairs: its best, as long as two of them may act together."""

    def __init__(self, data: DataView, targets: range | None) -> None:
        self._data, self._due = data, -LOOK_ROUNDS
        self._pairs: _BinnedPairs | None = None

    def current(self, gains: FeatureGains, number: int) -> _BinnedPairs | None:
        if last_look(number) >= self._due:
            self._due = RENEWAL * max(last_look(number), 1)
            best = best_columns(numeric_columns(self._data), gains.at(number), PAIRED_COLUMNS)
            is_known = self._pairs and np.array_equal(best, self._pairs.pairs.scaling.columns)
            if self._has_pair(best) and not is_known:
                self._pairs = _BinnedPairs(self._data, best)
        return self._pairs

    def _has_pair(self, columns: HostArray) -> bool:
        if interactions := self._data.interactions:
            return bool(interactions.allows(_pair_marks(interactions, columns)).any())
        return len(columns) > 1


def _pair_marks(interactions: Interactions, columns: HostArray) -> HostArray:
    """For each of the `pair_columns` of these."""
    first, second = (interactions.marks[columns[own]] for own in np.triu_indices(len(columns), 1))
    return np.tile(first | second, (len(OPERATIONS), 1))
