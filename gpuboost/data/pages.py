"""Bins for a column of level codes, which trees split on sets of bins.

A bin is a byte, so a column of many levels is binned several times, a page of levels each time.
The codes before and after a page share its first and its last bin.
"""

from collections.abc import Mapping

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.stats import sample_rows
from gpuboost.model.arrays import Array, HostArray

PAGE_LEVELS = 253
MOST_PAGES = 32

# A level with fewer rows is not worth a page. The tree knows it by its mean target.
FEWEST_ROWS = 8
COUNTED_ROWS = 1_000_000


def page_cuts(
    backend: Backend, matrix: Array, code_columns: Mapping[int, int]
) -> dict[int, list[HostArray]]:
    """For each of `Schema.code_columns`, the cuts of each page. `matrix` is the training rows."""
    counts = {j: np.full(n, FEWEST_ROWS) for j, n in code_columns.items() if n <= PAGE_LEVELS}
    if long := [j for j in code_columns if j not in counts]:
        samples = [sample_rows(backend.xp, matrix[:, j], COUNTED_ROWS, backend.comm) for j in long]
        for j, codes in zip(long, backend.to_host(samples), strict=True):
            own = np.bincount(codes[codes == codes].astype(np.intp), minlength=code_columns[j])
            counts[j] = backend.comm.sum(own)
    # Two levels have their indicator.
    return {j: _pages(own) if len(own) > 2 else [] for j, own in counts.items()}


def _pages(counts: HostArray) -> list[HostArray]:
    """The first code needs no bin of its own, since it is all that comes before the first page."""
    common = np.flatnonzero(counts[1:] >= FEWEST_ROWS)
    pages = np.unique(common // PAGE_LEVELS)[:MOST_PAGES]
    lasts = common[common.searchsorted((pages + 1) * PAGE_LEVELS) - 1]
    return [*map(np.arange, pages * PAGE_LEVELS + 0.5, lasts + 2)]
