"""For each column a logarithm that takes out its skew, whatever its units and its zero."""

from dataclasses import replace

import numpy as np

from gpuboost.data.scaling import FENCE_QUARTILES, LARGEST, fences_of_each
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import Scaling

# In deviations: how near the logarithm's pole may come to the short tail's end, and how far.
NEAREST_POLE, FARTHEST_POLE = 0.1, 20.0
# A new value may pass an extreme by as much as that passes this share of the rows from its end.
TAIL = 0.01
FARTHEST_Z = 1000.0
# With outliers on one side only, they are likely a real tail, and its fence stands further out.
LONE_TAIL_QUARTILES = 2 * FENCE_QUARTILES


def with_tails(scaling: Scaling, z: HostArray) -> tuple[Scaling, HostArray]:
    """New limits, and z within them. A heavy tail goes on; an evenly spread column hardly does."""
    ends = (np.array([scaling.low, scaling.high]) - scaling.centre) / scaling.scale
    limits = (2 * ends - np.quantile(z, (TAIL, 1 - TAIL), axis=1)).clip(-FARTHEST_Z, FARTHEST_Z)
    low, high = (scaling.centre + scaling.scale * limits).clip(-LARGEST, LARGEST)
    return replace(scaling, low=low, high=high), z.clip(-FARTHEST_Z, FARTHEST_Z)


def fit_warps(z: HostArray) -> tuple[HostArray, HostArray]:
    """The bends and the fences (2, columns) of log(1 + bend × clip(z, *fences)).

    Past a fence, a value is an outlier even in the logarithm, and would decide every distance.
    """
    low, middle, high = np.quantile(z, (0.05, 0.5, 0.95), axis=1)
    side = np.where(low + high < 2 * middle, -1.0, 1.0)  # of the long tail
    ordered, counts = np.sort(side[:, None] * z), np.full(len(z), z.shape[1])
    short = np.maximum(ordered[:, 0], fences_of_each(ordered, counts)[0]).clip(None, 0)

    # From this pole, the three quantiles are evenly spaced in the logarithm.
    skew = np.abs(low + high - 2 * middle).clip(1e-12)
    pole = side * middle - (high - middle) * (middle - low) / skew
    pole = pole.clip(short - FARTHEST_POLE, short - NEAREST_POLE)
    logs = np.log(ordered.clip(short[:, None]) - pole[:, None])
    quartiles = np.where(ordered[:, 0] < short, FENCE_QUARTILES, LONE_TAIL_QUARTILES)
    long = pole + np.exp(fences_of_each(logs, counts, quartiles)[1])
    return -side / pole, np.sort(side * [short, long], axis=0)
