"""The device memory that a fit calls for."""

from collections.abc import Mapping

from gpuboost.backend import RECORDING_SHARE, SORTED_CELLS, SORTING_BYTES, Backend, block_rows
from gpuboost.data.bins import MAX_BINS
from gpuboost.data.dataset import SAMPLE_ROWS, Examples, FitSize
from gpuboost.data.pages import most_pages
from gpuboost.data.stats import BINNING_ROWS
from gpuboost.engine.config import TrainConfig

# The float64 cells that a score takes up in a block of the loss.
LOSS_CELLS = 4


def estimate_bytes(
    backend: Backend,
    members: list[list[Examples]],
    n_outputs: int,
    config: TrainConfig,
    code_columns: Mapping[int, int],
) -> int:
    """About the most device memory that a fit will take, beyond what is there already."""
    n_pages = sum(most_pages(n_levels) - 1 for n_levels in code_columns.values() if n_levels)
    return sum(_member_bytes(backend, examples, n_outputs, config, n_pages) for examples in members)


def _member_bytes(
    backend: Backend, examples: list[Examples], n_outputs: int, config: TrainConfig, n_pages: int
) -> int:
    """`n_pages` are those beyond each column's first."""
    matrices = [part.matrix for part in examples]
    n_rows, n_columns = sum(map(len, matrices)), matrices[0].shape[1]
    n_bins = n_columns * (config.max_bins + 1) + n_pages * (MAX_BINS + 1)
    size = FitSize(n_rows, n_columns + n_pages, n_outputs, n_bins, n_rows - len(matrices[0]))
    n_scores = n_rows * n_outputs

    uploads = sum(
        matrix.nbytes for matrix in matrices if not isinstance(matrix, backend.xp.ndarray)
    )
    table = n_rows * n_columns * max(matrix.dtype.itemsize for matrix in matrices)
    joined = len(matrices) > 1
    own = min(n_rows, BINNING_ROWS) * (8 * n_columns + 64)
    if backend.fused:
        own += SORTING_BYTES * min(SORTED_CELLS, min(n_rows, BINNING_ROWS) * n_columns)
    setup = uploads + joined * table + own

    codes, row_data, scores_g_and_h = n_rows * (2 * size.columns + 16), 20 * n_rows, 32 * n_scores
    resident = (table if joined else uploads) + codes + row_data + scores_g_and_h
    resident += 8 * min(n_rows, SAMPLE_ROWS) * n_columns
    proposals = 8 * n_scores * config.selection.most_candidates(config.chances)
    losses = 64 * n_outputs * min(n_rows, block_rows(backend, LOSS_CELLS * n_outputs))
    draw = 44 * n_scores if config.subsample < 1 else 0
    *others, learners = sorted(learner.working_bytes(backend, size) for learner in config.pool)
    if backend.fused:  # which keeps the other learners' histograms too
        resident += min(sum(others), backend.histogram_bytes // RECORDING_SHARE)
    return int(max(setup, resident + proposals + max(losses, draw, learners)))
