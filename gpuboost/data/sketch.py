"""A distribution in a few thousand numbers, which workers can add up in place of their values."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuboost.backend.communicator import Communicator
from gpuboost.model.arrays import HostArray

# A sketch of more than twice this many values is thinned, which moves no rank by more than one part
# in this many. It is also more than the classes that a target may have.
PARTS = 2048

# The most values that stand in for a sketch, beyond one for each of its entries.
STAND_INS = 2**18

# Workers exchange no more of a column's levels, or an identifier would bring each all the rows.
MOST_LEVELS = 2**20


class QuantileSketch(NamedTuple):
    values: HostArray  # distinct and rising
    weights: HostArray


def sketch(values: HostArray, weights: HostArray | None = None) -> QuantileSketch:
    """Counts rows if there are no `weights`. The values must have no gaps."""
    if weights is None:  # which takes no indirect sort
        distinct, counts = np.unique(values, return_counts=True)
        return _thinned(QuantileSketch(distinct.astype(np.float64), counts))
    distinct, places = np.unique(values.astype(np.float64), return_inverse=True)
    return _thinned(QuantileSketch(distinct, np.bincount(places, weights, len(distinct))))


def merge_sketches(comm: Communicator, own: list[QuantileSketch]) -> list[QuantileSketch]:
    """Each of these sketches, over all workers."""

    def merge(first: QuantileSketch, second: QuantileSketch) -> QuantileSketch:
        return sketch(*map(np.concatenate, zip(first, second, strict=True)))

    return comm.all_reduce(own, lambda first, second: [*map(merge, first, second)])


def in_order(comm: Communicator, own: Iterable[HostArray]) -> Iterator[HostArray]:
    """For each array, all workers' values, sorted, or stand-ins with the same distribution."""
    if comm.is_local:
        return map(np.sort, own)
    return (
        values.repeat(np.ceil(counts / max(1, counts.sum() / STAND_INS)).astype(np.intp))
        for values, counts in merge_sketches(comm, [*map(sketch, own)])
    )


def merge_levels(comm: Communicator, own: Sequence[Any]) -> Sequence[Any]:
    """The distinct levels of all workers, or the first `MOST_LEVELS`."""
    if comm.is_local:
        return own
    return comm.all_reduce(
        [*own[:MOST_LEVELS]], lambda first, second: [*dict.fromkeys(first + second)][:MOST_LEVELS]
    )


def merge_counts(comm: Communicator, own: Counter[Any]) -> Counter[Any]:
    """The counts of all workers' levels. Of too many, those with over one in `MOST_LEVELS` rows.

    Which are kept must not depend on where their rows lie, or in a sorted table, that would leak y.
    """
    if comm.is_local:
        return own
    n_rows = comm.sum(own.total())
    hitters = comm.all_reduce(_heavy(own), lambda first, second: _heavy(first + second))
    if hitters.total() == n_rows:
        return hitters
    counts = comm.sum(np.array([own[level] for level in hitters], np.int64)).tolist()
    exact = zip(hitters, counts, strict=True)
    return Counter({level: count for level, count in exact if count * MOST_LEVELS > n_rows})


def _heavy(counts: Counter[Any]) -> Counter[Any]:
    """A Misra-Gries summary. However often merged, no count falls by a `MOST_LEVELS`th of all."""
    if len(counts) <= MOST_LEVELS:
        return counts
    floor = sorted(counts.values())[-MOST_LEVELS - 1]
    return Counter({level: count - floor for level, count in counts.items() if count > floor})


def _thinned(whole: QuantileSketch) -> QuantileSketch:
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
    return QuantileSketch(means.clip(values[starts], values[starts + sizes - 1]), totals)
