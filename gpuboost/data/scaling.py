"""Scaling for smooth learners, so that units do not matter.

A booster's is robust, so that no outlier decides a distance. A learner on its own standardises.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.sketch import in_order
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Scaling

# The fences stand this many upper quartiles of |x - median| from the median: 3.5σ for a normal.
FENCE_QUARTILES = 3

# Linear terms are clipped only this many deviations out, where a square would soon overflow.
FAR_FENCE = 1e100

# The range in which differences and reciprocals stay finite.
SMALLEST, LARGEST = 1e-300, 8e307

# Columns are summarised so many cells at a time, which stay in the cache.
SUMMARISED_CELLS = 2**16


@dataclass(frozen=True)
class ScaledColumns:
    backend: Backend
    scaling: Scaling
    total_variance: float  # of z, summed over its columns

    @cached_property
    def on_device(self) -> Scaling:
        return scaling_on_device(self.backend, self.scaling)

    def gamma(self, given: float | str) -> float:
        """A kernel's inverse width, where "scale" is one over the total variance."""
        return 1 / (self.total_variance or 1) if isinstance(given, str) else given


def fences(ordered: HostArray) -> tuple[float, float]:
    """The range outside which one of these sorted values is an outlier."""
    low, high = fences_of_each(ordered[None].astype(np.float64), np.array([len(ordered)]))
    return low.item(), high.item()


def robust_summaries(
    backend: Backend, sample: HostArray, columns: HostArray, extremes: HostArray
) -> HostArray:
    """Shape (4, columns): each one's fences, and its mean and deviation in `sample` within them.

    `extremes` is (columns, 2), of all training rows.
    """
    if not backend.comm.is_local:
        own = (column[column == column] for column in sample.T[columns])
        pooled = [*in_order(backend.comm, own)]
        sample = np.full((max(map(len, pooled), default=0), sample.shape[1]), np.nan)
        for column, values in zip(columns, pooled, strict=True):
            sample[: len(values), column] = values

    size = max(1, SUMMARISED_CELLS // (len(sample) + 2))
    batches = [slice(first, first + size) for first in range(0, len(columns), size)]
    found = backend.map_on_host(lambda b: _summarise(sample.T[columns[b]], extremes[b]), batches)
    return np.hstack([np.empty((4, 0)), *found])


def weighted_summaries(
    backend: Backend, matrix: Array, weights: Array | None, columns: HostArray, extremes: HostArray
) -> HostArray:
    """The same with no fences, and with each one's weighted mean and population deviation."""
    middles, reaches = (each.tolist() for each in _middle_and_reach(*extremes.T))

    def moments(place: int) -> Array:
        middle, reach = middles[place], reaches[place]
        values = matrix[:, int(columns[place])].astype(np.float64)
        is_present = values == values
        shares = is_present * (1.0 if weights is None else weights)
        shares /= shares.sum()
        relative = backend.xp.where(is_present, (values - middle) / reach, 0.0)
        mean = shares @ relative
        deviation = backend.xp.sqrt(shares @ (relative - mean) ** 2)
        return backend.xp.stack([middle + reach * mean, reach * deviation])

    found = backend.to_host([*backend.map(moments, range(len(columns)))])
    mean, deviation = np.reshape(found, (-1, 2)).T
    far = np.full(len(columns), LARGEST)
    return np.array([-far, far, mean, deviation.clip(SMALLEST)])


def scale_columns(
    backend: Backend, columns: HostArray, summaries: HostArray, *, clip: bool, rescale: bool
) -> ScaledColumns:
    low, high, centre, deviation = np.ascontiguousarray(summaries)
    if not (clip and rescale):
        with np.errstate(over="ignore"):
            low, high = centre - FAR_FENCE * deviation, centre + FAR_FENCE * deviation
        low, high = low.clip(-LARGEST), high.clip(None, LARGEST)
    scale = deviation if rescale else np.ones_like(deviation)
    scaling = Scaling(columns.astype(np.uint32), low, high, centre, scale)
    variance = float(np.square(deviation / scale).sum())
    return ScaledColumns(backend, scaling, variance)


def scaling_on_device(backend: Backend, scaling: Scaling) -> Scaling:
    columns, *floats = vars(scaling).values()
    return Scaling(backend.xp.asarray(columns), *backend.xp.asarray(np.array(floats)))


def fences_of_each(
    ordered: HostArray, counts: HostArray, quartiles: HostArray | float = FENCE_QUARTILES
) -> tuple[HostArray, HostArray]:
    """For sorted rows of so many values each, and then gaps.

    Values equal to the median are left out, so that a mostly constant column keeps a range.
    """
    rows = np.arange(len(ordered))
    median = ordered[rows, counts // 2].clip(-LARGEST, LARGEST)
    n_equal = (ordered == median[:, None]).sum(axis=1)
    # Halved, so that they cannot overflow. Some programs write the lowest float for a gap.
    distances = ordered * 0.5
    distances -= median[:, None] / 2
    np.abs(distances, out=distances).sort()
    quartile = distances[rows, n_equal + (counts - n_equal - 1) * 3 // 4]
    with np.errstate(over="ignore"):
        reach = 2 * quartiles * quartile
        return np.maximum(median - reach, -LARGEST), np.minimum(median + reach, LARGEST)


def _summarise(columns: HostArray, extremes: HostArray) -> HostArray:
    """`columns` is (columns, rows)."""
    ordered = np.empty((len(columns), columns.shape[1] + 2))
    ordered[:, :-2], ordered[:, -2:] = columns, np.nan
    ordered.sort()
    counts = np.isnan(ordered).argmax(axis=1)
    is_flat = ~(ordered[:, 0] < ordered[np.arange(len(ordered)), counts - 1])
    if is_flat.any():  # their other values are too rare to be sampled
        ordered[is_flat] = np.sort(np.hstack([ordered[is_flat, :-2], extremes[is_flat]]))
        counts += 2 * is_flat
    low, high = fences_of_each(ordered, counts)
    middle, reach = _middle_and_reach(low, high)
    relative = ordered.clip(low[:, None], high[:, None], out=ordered)
    relative -= middle[:, None]
    relative /= reach[:, None]
    tail = relative[:, counts.min() :]
    tail[is_gap := np.isnan(tail)] = 0
    mean = relative.sum(axis=1) / counts
    relative -= mean[:, None]
    tail[is_gap] = 0
    deviation = np.sqrt(np.square(relative, out=relative).sum(axis=1) / counts)
    return np.array([low, high, middle + reach * mean, np.maximum(reach * deviation, SMALLEST)])


def _middle_and_reach(low: HostArray, high: HostArray) -> tuple[HostArray, HostArray]:
    """Relative to these, neither an offset nor the units can spoil a square."""
    return low / 2 + high / 2, np.maximum(high / 2 - low / 2, SMALLEST)
