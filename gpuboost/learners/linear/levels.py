"""The columns in which each level gets an effect of its own, as in a mixed model.

They are categories of many levels, and numbers that behave as such: a shop's, or a postal code.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.stats import rankdata

from gpuboost.data.scaling import FAR_FENCE, LARGEST
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import Scaling

# With fewer rows a level, as in an identifier, effects cannot be told from noise.
FEWEST_LEVEL_ROWS = 1.5
# Of all factors but the largest, whose levels cost little.
MOST_LEVELS = 128
# In a forecast, the effects of periods would take the trend's place. So the levels of the last
# share of the rows must cover this share of the others.
LAST_ROWS, CURRENT_ROWS = 0.1, 0.75

FEWEST_VALUES = 4  # the lines on a column and on its warp fit any three
# The levels' differences must pass the noise by so many standard errors.
FEWEST_ERRORS = 3.0
# Jumps between neighbours, over those between any two values: 1 for a code, 0 for a smooth effect.
LEAST_JUMPS = 0.4
LEAST_SHARE = 0.02  # of y's variance

# A value is at a level if they differ by this share of it, as in float32. The reach is also at
# most this share of the way to the next level, or to the next whole number if all are whole.
ROUNDING, MOST_REACH = 2.4e-7, 0.4


@dataclass(frozen=True, eq=False)
class Factor:
    place: int  # among the columns
    levels: HostArray  # their z, rising
    codes: HostArray  # each row's level, counted from 1, or 0 for a gap

    @classmethod
    def of(cls, place: int, z: HostArray) -> Self:
        codes, is_present = np.zeros(len(z), np.intp), (z != 0) & (np.abs(z) < FAR_FENCE)
        levels, found = np.unique_inverse(z[is_present])
        codes[is_present] = found + 1
        return cls(place, levels, codes)

    @property
    def is_current(self) -> bool:
        """Whether its levels are still in use in the last rows, as shops are and months are not."""
        earlier, later = np.split(self.codes, [int((1 - LAST_ROWS) * len(self.codes))])
        return bool(np.isin(earlier, later).mean() > CURRENT_ROWS)


def strongest(
    z: HostArray, y: HostArray, named: HostArray, numbered: HostArray, *, is_forward: bool
) -> list[Factor]:
    """Of the columns at these places, those that are worth their cost for y, the largest last."""
    ranks = rankdata(y, axis=1)  # so that a few large amounts do not decide
    factors = (Factor.of(place, z[place]) for place in [*named, *numbered])
    factors = (own for own in factors if not is_forward or own.is_current)
    shares = {own: _share(own, ranks, is_number=own.place in numbered) for own in factors}
    chosen: list[Factor] = []
    for factor in sorted(shares, key=shares.__getitem__, reverse=True):
        *others, largest = sorted([*chosen, factor], key=lambda own: len(own.levels))
        if shares[factor] > LEAST_SHARE and sum(len(own.levels) for own in others) <= MOST_LEVELS:
            chosen = [*others, largest]
    return chosen


def _share(factor: Factor, y: HostArray, *, is_number: bool) -> float:
    """Of y's variance, what the levels explain. Of a number, only what no smooth curve would."""
    codes, y = factor.codes[factor.codes > 0] - 1, y[:, factor.codes > 0]
    counts = np.bincount(codes)
    if len(counts) < FEWEST_VALUES or len(codes) < FEWEST_LEVEL_ROWS * len(counts):
        return 0.0
    y -= y.mean(axis=1, keepdims=True)
    means = np.array([np.bincount(codes, own) for own in y]) / counts
    squares = np.bincount(codes, np.square(y - means[:, codes]).sum(axis=0))
    # Each level has an equal say in the noise, as it has in the differences.
    noise = np.mean(squares[counts > 1] / (counts[counts > 1] - 1))
    n_gaps = len(counts) - 1
    excess = spread = np.sum(means**2 @ counts) / n_gaps - noise
    if is_number:  # von Neumann's test
        jumps = np.square(np.diff(means)).sum(axis=0) / (1 / counts[1:] + 1 / counts[:-1])
        excess = jumps.mean() - noise
    is_clear = excess > max(FEWEST_ERRORS * noise * np.sqrt(3 / n_gaps), LEAST_JUMPS * spread)
    return float(excess * n_gaps / np.vdot(y, y) * np.mean(factor.codes > 0)) if is_clear else 0.0


def unclipped(scaling: Scaling) -> Scaling:
    """So that a value beyond the levels is not taken for the last of them."""
    reach = 2 * FAR_FENCE * scaling.scale
    low, high = np.clip([scaling.centre - reach, scaling.centre + reach], -LARGEST, LARGEST)
    return replace(scaling, low=low, high=high)


def as_steps(
    factors: list[Factor], scaling: Scaling, effects: HostArray
) -> tuple[tuple[HostArray, ...], tuple[HostArray, ...]]:
    """Each factor's edges, and its steps: the levels' `effects`, and zeros around each."""
    edges, steps = [], []
    for factor, centre, scale in zip(factors, scaling.centre, scaling.scale, strict=True):
        z, x = factor.levels, centre + scale * factor.levels
        gaps = np.diff(z, prepend=-np.inf, append=np.inf)
        room = np.min([gaps[:-1], gaps[1:], np.abs(z)], axis=0)  # a missing value's z is 0
        if np.allclose(x, x.round(), rtol=1e-15, atol=1e-6):
            room = room.clip(None, 1 / scale)
        reach = np.minimum(ROUNDING * np.abs(x / scale).clip(1), MOST_REACH * room)
        edges.append(np.c_[np.nextafter(z - reach, -np.inf), z + reach].ravel())
        steps.append(np.zeros((len(effects), 2 * len(z) + 1)))
        steps[-1][:, 1::2], effects = np.hsplit(effects, [len(z)])
    return (*edges,), (*steps,)
