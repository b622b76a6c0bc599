"""LambdaMART. The loss is one less the queries' mean NDCG, with the relevance as the gain."""

from dataclasses import replace
from typing import Self

import numpy as np

from gpuboost.backend import TOP_PLACES, Backend, Queries
from gpuboost.data.dependence.repeats import scramble
from gpuboost.data.labels import Labels
from gpuboost.data.targets import as_numbers, require_one_target
from gpuboost.inference.metrics import discounts, places_in_runs
from gpuboost.losses import EPSILON
from gpuboost.model.arrays import Array, HostArray
from gpuboost.objectives.coupled import CoupledObjective, Coupling
from gpuboost.objectives.log_loss import LOG_ODDS_REACH


class LambdaRank(CoupledObjective):
    name = "lambdarank"
    loss = None
    is_ranking = True

    @classmethod
    def read(cls, labels: Labels, name: str, classes: HostArray | None = None) -> Labels:
        """A query whose rows are all as relevant has no right order, and gets a negative code."""
        if (groups := labels.groups) is None:
            argument = "groups" if name == "y" else "eval_groups"
            raise ValueError(
                f"A ranker needs {argument}: a label of its query for each row. A search "
                " passes it on only with scikit-learn's metadata routing."
            )
        require_one_target(labels, name, "A ranker")
        y = (labels := as_numbers(labels, name)).y
        if (y < 0).any():
            raise ValueError(f"{name} holds {y.min():g}, but relevance must not be negative.")
        if labels.weights is not None and _varies(labels.weights, groups).any():
            raise ValueError(
                "A ranker weighs whole queries, but the weights differ within one. Give all its "
                "rows the same weight, or zero to leave a row out."
            )
        if not labels.comm.any((has_order := _varies(y, groups)).any()):
            raise ValueError(
                f"No query has two rows that differ in {name}, so there is nothing to rank. Check "
                "that the groups are the queries, and not a label for each row."
            )
        return replace(labels, groups=np.where(has_order, groups, ~groups))

    @classmethod
    def start(cls, labels: Labels, parameter: None = None) -> Self:
        return cls(np.zeros(1))

    def proxy(self, labels: Labels, base_score: HostArray) -> HostArray:
        """How far a row's relevance is above that of its query."""
        assert labels.groups is not None
        codes = (labels.groups + 1).clip(0)
        means = np.bincount(codes, labels.y) / np.bincount(codes).clip(1)
        return np.where(codes, labels.y - means[codes], 0)

    def evidence(self, before: float, after: float) -> float:
        """Of a query, whose loss varies about a quarter as much as a row's squared error."""
        return 4 * super().evidence(before, after)

    def couple(self, backend: Backend, labels: Labels) -> Coupling:
        return _Ranking(backend, labels, self.rate)


class _Ranking(Coupling):
    def __init__(self, backend: Backend, labels: Labels, rate: float) -> None:
        self._backend, self._floor = backend, rate / LOG_ODDS_REACH
        queries = _queries(labels)
        self._own_weight = queries.weights.sum()
        self._weight = backend.comm.sum(self._own_weight) or 1.0
        self._queries = Queries(*map(backend.to_device, queries))
        self._least = backend.to_device(EPSILON * labels.row_weights)

    def mean_loss(self, f: Array) -> Array:
        found = self._backend.rank_queries(self._queries, f, None, None)
        return (self._own_weight - found.sum()) / self._weight

    def fill_derivatives(self, f: Array, g: Array, h: Array) -> None:
        xp, g[...], h[...] = self._backend.xp, 0, 0
        self._backend.rank_queries(self._queries, f, g, h)
        h[...] = xp.maximum(h, self._floor * xp.abs(g) + self._least)


def _queries(labels: Labels) -> Queries:
    """Those that have an order. Rows are shuffled, or a file sorted by y would win every tie."""
    groups, weights = np.asarray(labels.groups), 1.0 * labels.row_weights
    rows = np.flatnonzero((groups >= 0) & (weights > 0))
    rows = rows[_varies(labels.y[rows], groups[rows])]
    rows = rows[np.lexsort([scramble(rows.astype(np.uint64)), groups[rows]])]
    _, starts, codes = np.unique(groups[rows], return_index=True, return_inverse=True)
    gains, by_place = labels.y[rows], discounts(TOP_PLACES)
    ideal = gains[np.lexsort([-gains, codes])]
    best = np.bincount(
        codes, ideal * np.append(by_place, 0).take(places_in_runs(codes), mode="clip")
    )
    ends = np.append(starts, len(rows)).astype(np.uint32)
    return Queries(
        rows.astype(np.uint32), ends, gains / best[codes], weights[rows[starts]], by_place
    )


def _varies(values: HostArray, groups: HostArray) -> HostArray:
    """For each row, whether its group has two different values."""
    some = np.empty(groups.max(initial=0) + 1)
    some[groups] = values
    varies: HostArray = np.bincount(groups, values != some[groups])[groups] > 0
    return varies
