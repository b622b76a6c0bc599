"""Prediction intervals from a fitted model."""

import numpy as np
import scipy.sparse

from gpuboost.backend import Backend
from gpuboost.data.sparse import SparseMatrix, as_sparse
from gpuboost.inference.scores import raw_scores
from gpuboost.model.arrays import Array
from gpuboost.model.ensemble import Ensemble


def interval_ends(
    backend: Backend, model: Ensemble, matrix: Array, scores: Array, coverage: float
) -> Array:
    """Shape (rows, 2), with equal chances of a miss on either side. `scores` are the raw ones."""
    xp, tail = backend.xp, (1 - coverage) / 2
    if (intervals := model.intervals) is None:
        raise ValueError(
            "This model has no intervals: it was compacted, its fit had not ended, or no rows "
            "could be held out. Fit it again."
        )
    if tail < intervals.levels[0] - 1e-12:
        most = np.floor(1e4 * (1 - 2 * intervals.levels[0])) / 1e4
        raise ValueError(
            f"coverage={coverage} is more than this model can vouch for, which is at most {most}: "
            f"its held-out rows count as {1 / intervals.levels[0] - 1:,.0f}, given any weights. "
            "Fit with more rows, more bags, a longer eval_set or more even weights."
        )
    errors = np.interp([tail, 1 - tail], intervals.levels, intervals.errors)
    raw = scores.mean(axis=0)  # of several quantiles, say
    spread = raw_scores(backend, intervals.spread, spread_input(backend, matrix, raw))[0]
    centres = xp.exp(raw) if model.link == "log" else raw
    ends = centres[:, None] + xp.exp(spread)[:, None] * xp.asarray(errors)
    return xp.maximum(ends, 0) if intervals.is_nonnegative or model.link == "log" else ends


def spread_input(backend: Backend, matrix: Array, raw: Array) -> Array:
    """What the spread is a function of."""
    if isinstance(matrix, SparseMatrix):
        return as_sparse(
            scipy.sparse.hstack([matrix.plain, backend.to_host([raw])[0][:, None]], "csr")
        )
    return backend.xp.concatenate([matrix, raw[:, None]], axis=1)
