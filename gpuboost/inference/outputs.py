"""From the sum of a model's terms to what users get."""

from typing import Any

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.targets import offset_in_order_of, read_offset, shape_offset
from gpuboost.model.arrays import Array, HostArray, Namespace
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import FitRecord

# A hazard ratio up to exp of this has a finite product with any cumulative hazard.
LARGEST = 300.0


def offset_scores(model: Ensemble, record: FitRecord, given: Any, n_rows: int) -> HostArray | None:
    """A user's offset, to be added to raw scores of shape (K, rows)."""
    given = offset_in_order_of(record.targets, given)
    if (offset := shape_offset(given, n_rows)) is None:
        if model.needs_offset:
            raise ValueError(
                "This model was fitted with an offset, so it needs one for these rows too. Pass "
                "offset=, on the raw scale, or offset=0 for the model's own part of the score. A "
                "scorer's name cannot pass it on, so in a search keep to the model's own score."
            )
        return None
    is_multiclass = record.classes is not None and record.targets is None
    may_share = np.isscalar(given) or not is_multiclass
    offset = read_offset(offset, len(model.base_score), "offset", may_share=may_share)
    return (offset if model.units is None else offset / model.units).T


def predictions(backend: Backend, model: Ensemble, scores: Array) -> Array:
    """Shape (K, rows), like the raw scores."""
    xp = backend.xp
    if model.units is not None:
        scores = scores * backend.to_device(model.units[:, None])
    if model.link == "log":
        with np.errstate(over="ignore"):
            scores = xp.exp(scores)
    if not backend.is_finite(scores):
        raise FloatingPointError("Some scores overflowed. X holds values far outside those of fit.")
    if model.floor is not None:
        scores = xp.maximum(scores, backend.to_device(model.floor[:, None]))
    return xp.sort(scores.T, axis=1).T if model.link == "sorted" else scores


def survival(xp: Namespace, model: Ensemble, scores: Array, times: HostArray) -> Array:
    """Shape (rows, times), for raw scores of shape (rows,)."""
    assert model.baseline is not None
    ends, cumulative = model.baseline
    hazards = xp.asarray(np.append(0, cumulative)[ends.searchsorted(times, "right")])
    return xp.exp(-xp.exp(scores.clip(-LARGEST, LARGEST))[:, None] * hazards)
