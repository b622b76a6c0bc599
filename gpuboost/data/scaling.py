"""Scaling for smooth learners, so that units do not matter.

A booster's is robust, so that no outlier decides a distance. A learner on its own standardises.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gpuboost.backend import Backend
from gpuboost.backend.communicator import Communicator
from gpuboost.data.sketch import in_order
from gpuboost.data.stats import ColumnStats
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Scaling

# The fences stand this many upper quartiles of |x - median| from the median: 3.5σ for a normal.
FENCE_QUARTILES = 3

# Linear terms are clipped only this many deviations out, where a square would soon overflow.
FAR_FENCE = 1e100

# The range in which differences and reciprocals stay finite.
SMALLEST, LARGEST = 1e-300, 8e307

# A column's low and high fence, centre and deviation.
Summary: TypeAlias = tuple[float, float, float, float]


@dataclass(frozen=True)
class ScaledColumns:
    scaling: Scaling
    on_device: Scaling
    total_variance: float  # of z, summed over its columns

    def gamma(self, given: float | str) -> float:
        """A kernel's inverse width, where "scale" is one over the total variance."""
        return 1 / (self.total_variance or 1) if isinstance(given, str) else given


def fences(ordered: HostArray) -> tuple[float, float]:
    """The range outside which a value is an outlier.

    Values equal to the median are left out, so that a mostly constant column keeps a range.
    """
    median = min(max(float(ordered[len(ordered) // 2]), -LARGEST), LARGEST)
    # Halved, so that they cannot overflow. Some programs write the lowest float for a gap.
    distances = np.abs(ordered[ordered != median].astype(np.float64) / 2 - median / 2)
    if not len(distances):
        return median, median
    quartile = (len(distances) - 1) * 3 // 4
    reach = 2 * FENCE_QUARTILES * float(np.partition(distances, quartile)[quartile])
    return max(median - reach, -LARGEST), min(median + reach, LARGEST)


def robust_summaries(
    comm: Communicator, sample: HostArray, stats: dict[int, ColumnStats]
) -> list[Summary]:
    """Each given column's mean and deviation in `sample`, within its fences."""
    columns = (sample[:, j] for j in stats)
    ordered = in_order(comm, (column[column == column] for column in columns))
    return [*map(_summarise, ordered, stats.values())]


def weighted_summaries(
    backend: Backend, matrix: Array, weights: Array | None, stats: dict[int, ColumnStats]
) -> list[Summary]:
    """Each given column's weighted mean and population deviation, with no fences."""

    def moments(index: int) -> Array:
        middle, reach = _middle_and_reach(*stats[index].extremes.tolist())
        values = matrix[:, index].astype(np.float64)
        is_present = values == values
        shares = is_present * (1.0 if weights is None else weights)
        shares /= shares.sum()
        relative = backend.xp.where(is_present, (values - middle) / reach, 0.0)
        mean = shares @ relative
        deviation = backend.xp.sqrt(shares @ (relative - mean) ** 2)
        return backend.xp.stack([middle + reach * mean, reach * deviation])

    found = backend.to_host(list(backend.map(moments, list(stats)))) if stats else []
    return [(-LARGEST, LARGEST, mean, max(deviation, SMALLEST)) for mean, deviation in found]


def scale_columns(
    backend: Backend, columns: list[int], summaries: list[Summary], *, clip: bool, rescale: bool
) -> ScaledColumns:
    low, high, centre, deviation = np.array(summaries).reshape(-1, 4).T.copy()
    if not (clip and rescale):
        with np.errstate(over="ignore"):
            low, high = centre - FAR_FENCE * deviation, centre + FAR_FENCE * deviation
        low, high = low.clip(-LARGEST), high.clip(None, LARGEST)
    scale = deviation if rescale else np.ones_like(deviation)
    scaling = Scaling(np.array(columns, np.uint32), low, high, centre, scale)
    variance = float(np.square(deviation / scale).sum())
    return ScaledColumns(scaling, scaling_on_device(backend, scaling), variance)


def scaling_on_device(backend: Backend, scaling: Scaling) -> Scaling:
    return Scaling(*map(backend.xp.asarray, vars(scaling).values()))


def _summarise(ordered: HostArray, own: ColumnStats) -> Summary:
    if not len(ordered) or ordered[0] == ordered[-1]:  # the other values are too rare to be sampled
        ordered = np.sort(np.append(ordered, own.extremes))
    low, high = fences(ordered)
    middle, reach = _middle_and_reach(low, high)
    relative = (ordered.astype(np.float64).clip(low, high) - middle) / reach
    return low, high, middle + reach * relative.mean(), max(reach * relative.std(), SMALLEST)


def _middle_and_reach(low: float, high: float) -> tuple[float, float]:
    """Relative to these, neither an offset nor the units can spoil a square."""
    return low / 2 + high / 2, max(high / 2 - low / 2, SMALLEST)
