"""The device memory that a fit calls for."""

from gpuboost.backend import RECORDING_SHARE, SORTED_CELLS, SORTING_BYTES, block_rows
from gpuboost.data.bins import MAX_BINS
from gpuboost.data.dataset import FitSize
from gpuboost.data.pages import most_pages
from gpuboost.data.stats import BINNING_ROWS
from gpuboost.data.view import SAMPLE_ROWS
from gpuboost.engine.config import TrainConfig
from gpuboost.engine.data import TrainData

# The float64 cells that a score takes up in a block of the loss.
LOSS_CELLS = 4


def estimate_bytes(data: TrainData, config: TrainConfig) -> int:
    """About the most device memory that a fit will take, beyond what is there already."""
    backend, matrices = data.backend, [own.matrix for own in data.pieces]
    n_rows, n_columns = sum(map(len, matrices)), matrices[0].shape[1]
    n_outputs, n_members = len(data.objective.base_score), len(data.bags)
    n_pages = sum(most_pages(n_levels) - 1 for n_levels in data.code_columns.values() if n_levels)
    n_bins = n_columns * (config.max_bins + 1) + n_pages * (MAX_BINS + 1)
    n_trained = max(len(matrices[0] if bag.training is None else bag.training) for bag in data.bags)
    size = FitSize(n_rows, n_columns + n_pages, n_outputs, n_bins, n_rows - n_trained, n_members)
    n_scores = n_rows * n_outputs

    uploads = sum(own.nbytes for own in matrices if not isinstance(own, backend.xp.ndarray))
    uploads += sum(2 * bag.means.values.nbytes for bag in data.bags if bag.means)
    sorting = min(n_rows, BINNING_ROWS) * (8 * n_columns + 64)
    if backend.fused:
        sorting += SORTING_BYTES * min(SORTED_CELLS, min(n_rows, BINNING_ROWS) * n_columns)

    codes = n_rows * (2 * size.columns + 16)
    proposals = 8 * n_scores * config.selection.most_candidates(config.chances)
    # With fused kernels, each member has its derivatives ready for the next round.
    scores = 32 * n_scores if backend.fused else 8 * n_scores + 24 * n_scores // n_members
    member = 20 * n_rows + scores + proposals + 8 * min(n_rows, SAMPLE_ROWS) * n_columns
    losses = 64 * n_outputs * min(n_rows, block_rows(backend, LOSS_CELLS * n_outputs))
    draw = 44 * n_scores if config.subsample < 1 else 0
    *others, learners = sorted(learner.working_bytes(backend, size) for learner in config.pool)
    # Fused kernels keep the other learners' histograms too.
    kept = min(sum(others), backend.histogram_bytes // RECORDING_SHARE) if backend.fused else 0
    working = max(losses, draw, learners, codes * (len(matrices) > 1))
    return int(uploads + max(sorting, codes + n_members * member + kept + working))
