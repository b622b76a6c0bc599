"""What rankers and survival models are scored by."""

import numpy as np

from gpuboost.model.arrays import HostArray


def discounts(n_places: int) -> HostArray:
    return 1 / np.log2(np.arange(n_places) + 2)


def places_in_runs(ordered: HostArray) -> HostArray:
    """Each entry's place among those equal to it."""
    return np.arange(len(ordered)) - ordered.searchsorted(ordered)


def mean_ndcg(
    relevance: HostArray, scores: HostArray, queries: HostArray, weights: HostArray, k: int
) -> float:
    """Over the queries that have a relevant row. Rows with equal scores share their places.

    `queries` are codes from zero. A query weighs the mean of its rows' `weights`.
    """

    def dcg(by: HostArray) -> HostArray:
        order = np.lexsort([-by, queries])
        own = np.append(discounts(min(k, len(by))), 0).take(
            places_in_runs(queries[order]), mode="clip"
        )
        ties = np.append(0, (np.diff(by[order]) != 0) | (np.diff(queries[order]) != 0)).cumsum()
        shared = (np.bincount(ties, own) / np.bincount(ties))[ties]
        return np.bincount(queries[order], relevance[order] * shared)

    found, best = dcg(scores), dcg(relevance)
    weights = np.bincount(queries, weights) / np.bincount(queries).clip(1) * (best > 0)
    if not weights.any():
        raise ValueError("No query has a row with a relevance above zero, so none has an NDCG.")
    return float(np.average(found / np.where(best, best, 1), weights=weights))


def concordance(events: HostArray, times: HostArray, risks: HostArray, weights: HostArray) -> float:
    """Harrell's C: how often a row has a higher risk than one that outlived it. A tie is half.

    Each event's rivals are a range of the rows. The ranges are narrowed together, by one bit of the
    risks' ranks at a time, as in a wavelet matrix.
    """
    moments = 2 * np.unique(times, return_inverse=True)[1] + (events == 0)
    order = moments.argsort()
    ranks, weights = np.unique(risks, return_inverse=True)[1][order], weights[order]
    has_event = events[order] > 0
    own_ranks, own_weights = ranks[has_event], weights[has_event]
    starts = moments[order].searchsorted(moments[order][has_event], "right")
    ranges = np.array([starts, np.full(len(starts), len(ranks))])

    def within_ranges(amounts: HostArray) -> HostArray:
        return np.diff(np.append(0, amounts.cumsum())[ranges], axis=0)[0]  # type: ignore[no-any-return]

    if not (total := own_weights @ within_ranges(weights)):
        raise ValueError("No row outlives an event, so there is no pair to compare.")
    lower = 0.0
    for bit in reversed(range(int(ranks.max()).bit_length())):
        is_low, own_is_high = ranks >> bit & 1 == 0, own_ranks >> bit & 1 == 1
        lower += (own_weights * own_is_high) @ within_ranges(weights * is_low)
        n_low = np.append(0, is_low.cumsum())
        ranges = np.where(own_is_high, n_low[-1] + ranges - n_low[ranges], n_low[ranges])
        order = (~is_low).argsort(kind="stable")
        ranks, weights = ranks[order], weights[order]
    return float((lower + own_weights @ within_ranges(weights) / 2) / total)
