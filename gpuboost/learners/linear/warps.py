"""For each column a logarithm that takes out its skew, whatever its units and its zero."""

import numpy as np

from gpuboost.data.scaling import FENCE_QUARTILES, fences_of_each
from gpuboost.model.arrays import HostArray

# In deviations: how near the logarithm's pole may come to the short tail's end, and how far.
NEAREST_POLE, FARTHEST_POLE = 0.1, 20.0
# With outliers on one side only, they are likely a real tail, and its fence stands further out.
LONE_TAIL_QUARTILES = 2 * FENCE_QUARTILES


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
