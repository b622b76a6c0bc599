"""For each column a logarithm that takes out its skew, whatever its units and its zero."""

from dataclasses import replace

import numpy as np

from gpuboost.data.scaling import LARGEST
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import Scaling

# In deviations: where a column is clipped on the side of its short tail, and of its long one.
SHORT_FENCE, LONG_FENCE = 10.0, 1000.0
# How near the logarithm's pole may come to the short end, and how far from it it may lie.
NEAREST_POLE, FARTHEST_POLE = 0.1, 20.0
# A new value may pass the long end by as much as that passes this quantile.
TAIL = 0.99


def fit_warps(scaling: Scaling, z: HostArray) -> tuple[Scaling, HostArray, HostArray]:
    """The scaling with new limits, z within them, and the bends of log(1 + bend × z).

    So a heavy tail goes on past its largest value, and an even column, such as a date, does not.
    """
    low, middle, high = np.quantile(z, (0.05, 0.5, 0.95), axis=1)
    side = np.where(low + high < 2 * middle, -1.0, 1.0)  # of the long tail

    def ends(scaling: Scaling) -> HostArray:
        return np.divide(
            [scaling.low - scaling.centre, scaling.high - scaling.centre], scaling.scale
        )

    short, long = np.sort(side * ends(scaling), axis=0)
    long += (long - np.quantile(side[:, None] * z, TAIL, axis=1)).clip(0)
    limits = np.sort(side * [short.clip(-SHORT_FENCE), long.clip(None, LONG_FENCE)], axis=0)
    lowest, highest = (scaling.centre + scaling.scale * limits).clip(-LARGEST, LARGEST)
    scaling = replace(scaling, low=lowest, high=highest)

    # From this pole, the three quantiles are evenly spaced in the logarithm.
    skew = np.abs(low + high - 2 * middle).clip(1e-12)
    pole = side * middle - (high - middle) * (middle - low) / skew
    short = (side * ends(scaling)).min(axis=0, initial=0)
    pole = pole.clip(short - FARTHEST_POLE, short - NEAREST_POLE)
    return scaling, z.clip(*ends(scaling)[:, :, None]), -side / pole
