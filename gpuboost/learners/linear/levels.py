"""The columns in which each level gets an effect of its own, as in a mixed model.

They are categories of many levels, and numbers that behave as such: a shop's, or a postal code.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from gpuboost.data.scaling import LARGEST
from gpuboost.model.arrays import HostArray
from gpuboost.model.terms import Scaling

# With fewer rows a level, as in an identifier, effects cannot be told from noise.
FEWEST_LEVEL_ROWS = 1.5
# Of all factors but the largest, whose levels cost little.
MOST_LEVELS = 128

FEWEST_VALUES = 4  # the lines on a column and on its warp fit any three
# The levels' differences must pass the noise by so many standard errors.
FEWEST_ERRORS = 3.0
# Jumps between neighbours, over those between any two values: 1 for a code, 0 for a smooth effect.
LEAST_JUMPS = 0.4
LEAST_SHARE = 0.02  # of y's variance

MOST_PLACES = 2**17  # in a number's table: enough for codes of five digits
# How far into its place a value stands. At a simple fraction, others might fall on a border.
INSET = 0.382


@dataclass(frozen=True, eq=False)
class Factor:
    """A value's place is ⌊(x - origin) / step⌋."""

    column: int
    origin: float
    step: float
    places: HostArray  # of the levels, rising from 1
    codes: HostArray  # each row's level, counted from 1, or 0 for a gap

    @classmethod
    def at(cls, column: int, origin: float, step: float, places: HostArray) -> "Factor":
        """From each row's place, which is 0 for a gap."""
        seen, codes = np.unique_inverse(np.append(0, places.astype(np.intp)))
        return cls(column, origin, step, seen[1:], codes[1:])


def categories(columns: HostArray, z: HostArray) -> Iterator[Factor]:
    """Their z is the code plus one."""
    for column, own in zip(columns.tolist(), z, strict=True):
        yield Factor.at(column, -1 - INSET, 1.0, own)


def numbers(scaling: Scaling, z: HostArray) -> Iterator[Factor]:
    """The columns whose values repeat."""
    for own, column, _, _, centre, scale in zip(z, *vars(scaling).values(), strict=True):
        values = np.unique(own[own != 0])
        if not FEWEST_VALUES <= len(values) < len(own) / FEWEST_LEVEL_ROWS:
            continue
        step = max(np.diff(values).min(), np.ptp(values) / MOST_PLACES)
        origin = values[0] - (1 + INSET) * step
        places = np.where(own == 0, 0, (own - origin) / step)
        factor = Factor.at(column, centre + scale * origin, scale * step, places)
        if max(abs(factor.origin), 1e-280) < 1e12 * factor.step < LARGEST:  # or rounding would tell
            yield factor


def strongest(named: Iterable[Factor], numbered: Iterable[Factor], y: HostArray) -> list[Factor]:
    """Those that are worth their cost for this y of shape (outputs, rows), the largest last."""
    ranks = rankdata(y, axis=1)  # so that a few large amounts do not decide
    shares = {own: _share(own, ranks, is_number=False) for own in named}
    shares |= {own: _share(own, ranks, is_number=True) for own in numbered}
    chosen: list[Factor] = []
    for factor in sorted(shares, key=shares.__getitem__, reverse=True):
        *others, largest = sorted([*chosen, factor], key=lambda own: len(own.places))
        if shares[factor] > LEAST_SHARE and sum(len(own.places) for own in others) <= MOST_LEVELS:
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


def tabulate(factors: list[Factor], effects: HostArray) -> tuple[Scaling, HostArray]:
    """A table of the levels' `effects`, and a scaling whose z is a value's place in it.

    The first place is for gaps. Each factor's first and last are for values beyond those seen.
    """
    table, fields = [np.zeros((len(effects), 1))], []
    for factor in factors:
        own, effects = np.hsplit(effects, [len(factor.places)])
        n_before, size = sum(part.shape[1] for part in table), factor.places[-1] + 2
        table.append(np.zeros((len(own), size)))
        table[-1][:, factor.places] = own
        low, high, centre = factor.origin + factor.step * np.array([0.5, size - 0.5, -n_before])
        fields.append((low, high, centre, factor.step))
    columns = np.array([factor.column for factor in factors], np.uint32)
    return Scaling(columns, *np.reshape(fields, (-1, 4)).T.copy()), np.hstack(table)
