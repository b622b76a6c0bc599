"""A distribution in a few thousand numbers, which workers can add up in place of their values."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuboost.backend.communicator import Team
from gpuboost.model.arrays import HostArray

# A tally of more than twice this many values is thinned, which moves no rank by more than one part
# in this many. It is also more than the classes that a target may have.
PARTS = 2048

# The most values that stand in for a tally, beyond one for each of its entries.
STAND_INS = 2**18

# Workers exchange no more of a column's levels, or an identifier would bring each all the rows.
MOST_LEVELS = 2**20


class Tally(NamedTuple):
    values: HostArray  # distinct and rising
    weights: HostArray


def tally(values: HostArray, weights: HostArray | None = None) -> Tally:
    """Counts rows if there are no `weights`. The values must have no gaps."""
    if weights is None:  # which takes no indirect sort
        distinct, counts = np.unique(values, return_counts=True)
        return _thinned(Tally(distinct.astype(np.float64), counts))
    distinct, places = np.unique(values.astype(np.float64), return_inverse=True)
    return _thinned(Tally(distinct, np.bincount(places, weights, len(distinct))))


def pool(team: Team, own: list[Tally]) -> list[Tally]:
    """Each of these tallies, over all workers."""

    def merge(first: Tally, second: Tally) -> Tally:
        return tally(*map(np.concatenate, zip(first, second, strict=True)))

    return team.all_reduce(own, lambda first, second: [*map(merge, first, second)])


def in_order(team: Team, own: Iterable[HostArray]) -> Iterator[HostArray]:
    """For each array, all workers' values, sorted, or stand-ins with the same distribution."""
    if team.is_alone:
        return map(np.sort, own)
    return (
        values.repeat(np.ceil(counts / max(1, counts.sum() / STAND_INS)).astype(np.intp))
        for values, counts in pool(team, [*map(tally, own)])
    )


def pool_levels(team: Team, own: Sequence[Any]) -> Sequence[Any]:
    """The distinct levels of all workers, or the first `MOST_LEVELS`."""
    if team.is_alone:
        return own
    return team.all_reduce(
        [*own[:MOST_LEVELS]], lambda first, second: [*dict.fromkeys(first + second)][:MOST_LEVELS]
    )


def pool_counts(team: Team, own: Counter[Any]) -> Counter[Any]:
    """The counts of all workers' levels. Of too many, those with over one in `MOST_LEVELS` rows.

    Which are kept must not depend on where their rows lie, or in a sorted table, that would leak y.
    """
    if team.is_alone:
        return own
    n_rows = team.sum(own.total())
    hitters = team.all_reduce(_heavy(own), lambda first, second: _heavy(first + second))
    if hitters.total() == n_rows:
        return hitters
    counts = team.sum(np.array([own[level] for level in hitters], np.int64)).tolist()
    exact = zip(hitters, counts, strict=True)
    return Counter({level: count for level, count in exact if count * MOST_LEVELS > n_rows})


def _heavy(counts: Counter[Any]) -> Counter[Any]:
    """A Misra-Gries summary. However often merged, no count falls by a `MOST_LEVELS`th of all."""
    if len(counts) <= MOST_LEVELS:
        return counts
    toll = sorted(counts.values())[-MOST_LEVELS - 1]
    return Counter({level: count - toll for level, count in counts.items() if count > toll})


def _thinned(whole: Tally) -> Tally:
    """Neighbours within one part become their mean, so the mean of all stays as it is.

    The extremes stay too, and so does any value that reaches into a second part.
    """
    values, weights = whole
    if len(values) <= 2 * PARTS:
        return whole
    parts = (np.append(0, weights.cumsum()) * (PARTS / weights.sum())).astype(np.intp)
    stays = parts[:-1] != parts[1:]
    stays[[0, -1]] = True
    starts = np.flatnonzero(np.append(True, stays[:-1] | stays[1:]))
    sizes, totals = np.diff(starts, append=len(values)), np.add.reduceat(weights, starts)
    with np.errstate(over="ignore"):  # by rounding, at the largest float
        means = np.add.reduceat(values * (weights / totals.repeat(sizes)), starts)
    return Tally(means.clip(values[starts], values[starts + sizes - 1]), totals)
