"""Trees that may also split on differences, products, ratios and sums of two columns."""

from dataclasses import dataclass, replace

import numpy as np

from gpuboost.backend import Backend, block_rows, row_blocks
from gpuboost.data.bins import BinnedColumns, fit_binning
from gpuboost.data.dataset import Dataset, FitSize
from gpuboost.data.pairs import n_pair_columns, pair_columns
from gpuboost.data.scaling import scaling_on_device
from gpuboost.data.stats import column_stats, sample_rows
from gpuboost.learners.base import Proposal
from gpuboost.learners.gains import FeatureGains, best_numeric_columns, draw_by_weight
from gpuboost.learners.step import NewtonStep
from gpuboost.learners.tree.randomised import RandomTreeLearner, draw_columns
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Pairs, Trees, WidenedTrees

PAIRED_COLUMNS = 6
PAIRS_PER_TREE = 12
PAIR_BINS = 128
BINNING_ROWS = 2048

# What a pair counts as having gained at least, so that it still gets a turn.
LEAST_GAIN = 0.05

# The columns to pair are chosen anew whenever the fit has grown this many times as long.
RENEWAL = 4


@dataclass(frozen=True)
class PairTreeLearner(RandomTreeLearner):
    def fit(self, data: Dataset, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        bank = data.keep(_Bank, _Bank)
        bank.renew(data, step.number)
        if (offer := bank.offer) is None:
            return super().fit(data, step, rng)
        chances = offer.gains.values[offer.columns.binning.columns - data.matrix.shape[1]]
        drawn = draw_by_weight(chances + LEAST_GAIN, PAIRS_PER_TREE, rng)
        columns = draw_columns(data, self.column_share, rng).join(
            data.backend, offer.columns.take(data.backend, drawn)
        )
        proposal = self.fit_columns(data, step, columns, offer.gains, rng)

        def read(*arrays: HostArray) -> WidenedTrees:
            trees = proposal.read(*arrays)
            assert isinstance(trees, Trees)
            return WidenedTrees(offer.pairs, trees)

        return replace(proposal, read=read)

    def working_bytes(self, backend: Backend, size: FitSize) -> int:
        width = n_pair_columns(min(size.columns, PAIRED_COLUMNS))
        block = 32 * width * min(size.rows, block_rows(backend, 1 + width))
        wider = replace(size, columns=size.columns + PAIRS_PER_TREE)
        return 2 * width * size.rows + max(block, super().working_bytes(backend, wider))


@dataclass(frozen=True)
class _Offer:
    pairs: Pairs
    columns: BinnedColumns
    gains: FeatureGains


class _Bank:
    """The binned pairs of a member's best columns. It has none with fewer than two of those."""

    def __init__(self) -> None:
        self.offer: _Offer | None = None
        self._due = 0

    def renew(self, data: Dataset, number: int) -> None:
        if number < self._due:
            return
        self._due = RENEWAL * (number + 1)
        best = best_numeric_columns(data, PAIRED_COLUMNS)
        if len(best) > 1 and not (
            self.offer and np.array_equal(best, self.offer.pairs.scaling.columns)
        ):
            self.offer = _offer(data, best)


def _offer(data: Dataset, best: HostArray) -> _Offer:
    backend, (n_rows, width) = data.backend, data.matrix.shape
    scaling = data.scaling_in_range(fenced=False).take(best)
    on_device = scaling_on_device(backend, scaling)
    sample = sample_rows(backend.xp, data.matrix[data.training.rows], BINNING_ROWS, backend.comm)
    stats = column_stats(backend, pair_columns(backend, sample, on_device), PAIR_BINS)
    binning = fit_binning(stats)

    def codes_of(rows: slice) -> Array:
        made = pair_columns(backend, data.matrix[rows], on_device)
        return backend.bin(made, binning.columns, binning.edges)[1][: len(binning.columns)]

    blocks = row_blocks(backend, n_rows, len(stats))
    codes = backend.xp.concatenate([codes_of(rows) for rows in blocks], axis=1)
    widened = replace(binning, columns=binning.columns + np.uint32(width))
    columns = BinnedColumns(widened, codes, binning.sizes, np.zeros(len(codes), np.int8))
    return _Offer(Pairs(scaling), columns, FeatureGains(len(stats), width))
