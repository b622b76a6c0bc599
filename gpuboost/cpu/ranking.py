"""LambdaMART's derivatives and the NDCG, as in cuda/kernels/ranking.cu.

Only the top places have a discount, so no query is sorted, and a row meets only the top rows.
"""

import math

import numpy as np

from gpuboost.backend import TOP_PLACES, Queries
from gpuboost.cpu.compiling import kernel, lean_helper, summing_helper
from gpuboost.cpu.losses import exp_of_negative
from gpuboost.model.arrays import HostArray

# Scores further below their query's best count as equal. The product of two odds is then normal.
WIDEST_GAP = 300.0


@lean_helper
def find_top(scores: HostArray, top: HostArray) -> None:
    """By insertion. Once the list is full, few rows get past its last."""
    n_listed = 0
    for j in range(len(scores)):
        if n_listed == len(top) and not scores[j] > scores[top[-1]]:
            continue
        n_listed = min(n_listed + 1, len(top))
        place = n_listed - 1
        while place and scores[j] > scores[top[place - 1]]:
            top[place] = top[place - 1]
            place -= 1
        top[place] = j


@summing_helper
def meet_rows(own: tuple[float, float, float], rows: HostArray, n: int) -> tuple[float, ...]:
    """A top row's pairs with those ranked below it. Returns its g and h, and their total pull."""
    own_odds, own_gain, own_discount = own
    odds, gains, discounts, g, h = rows[0], rows[1], rows[2], rows[3], rows[4]
    own_g = own_h = total = 0.0
    for j in range(n):
        change = (own_gain - gains[j]) * max(own_discount - discounts[j], 0.0)
        share = 1 / (own_odds + odds[j])
        wins, loses = own_odds * share, odds[j] * share
        pull, curvature = change * (loses if change > 0 else wins), abs(change) * wins * loses
        g[j], h[j] = g[j] + pull, h[j] + curvature
        own_g, own_h, total = own_g - pull, own_h + curvature, total + abs(pull)
    return own_g, own_h, total


@kernel
def rank_queries(
    queries: Queries,
    f: HostArray,
    g: HostArray,
    h: HostArray,
    found: HostArray,
    worker: int,
    n_workers: int,
) -> None:
    starts, longest = queries.starts, 0
    for query in range(worker, len(found), n_workers):
        longest = max(longest, len(queries.rows[starts[query] : starts[query + 1]]))
    own, places = np.empty((5, longest)), np.empty(TOP_PLACES, np.int64)
    for query in range(worker, len(found), n_workers):
        rows = queries.rows[starts[query] : starts[query + 1]]
        n, gains, top = len(rows), queries.gains[starts[query] :], places[: len(rows)]
        for j in range(n):
            own[0, j] = f[rows[j]]
        find_top(own[0, :n], top)
        ndcg = 0.0
        for place in range(len(top)):
            ndcg += gains[top[place]] * queries.discounts[place]
        found[query] = queries.weights[query] * ndcg
        if not len(g):
            continue

        best, total = own[0, top[0]], 0.0
        for j in range(n):
            gap = best - own[0, j]
            own[0, j], own[1, j] = (
                exp_of_negative(gap if gap < WIDEST_GAP else WIDEST_GAP),
                gains[j],
            )
            own[2, j] = own[3, j] = own[4, j] = 0
        for place in range(len(top)):
            own[2, top[place]] = queries.discounts[place]
        for i in top:
            own_g, own_h, pull = meet_rows((own[0, i], own[1, i], own[2, i]), own, n)
            own[3, i], own[4, i], total = own[3, i] + own_g, own[4, i] + own_h, total + pull
        # A query with many pairs out of order has more say, but far from in proportion.
        factor = queries.weights[query] * (math.log1p(2 * total) / (2 * total) if total else 0.0)
        for j in range(n):
            g[rows[j]], h[rows[j]] = factor * own[3, j], factor * own[4, j]
