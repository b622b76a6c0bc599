"""Cox's partial likelihood. The raw score is the logarithm of a row's hazard ratio.

Time is cut into periods that end at events, so that the rows at risk are sums by period, which
workers can add up. Events of one period count as tied, by Breslow's rule.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpuboost.backend import Backend, all_reduce
from gpuboost.data.events import as_events
from gpuboost.data.labels import Labels
from gpuboost.data.sketch import in_order
from gpuboost.losses import EPSILON
from gpuboost.model.arrays import Array, HostArray, Namespace
from gpuboost.objectives.coupled import CoupledObjective, Coupling
from gpuboost.objectives.deviance import LOG_MEAN_REACH

MOST_PERIODS = 1024
WIDEST_LOG_RATIO = 100.0
BASELINE_PASSES = 100
TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Cox(CoupledObjective):
    name = "cox"
    loss = None
    ends: HostArray  # of the periods

    @classmethod
    def read(cls, labels: Labels, name: str, classes: HostArray | None = None) -> Labels:
        return as_events(labels, name)

    @classmethod
    def start(cls, labels: Labels, parameter: None = None) -> Self:
        (times,) = in_order(labels.comm, [np.asarray(labels.times)[labels.y > 0]])
        if len(ends := np.unique(times)) > MOST_PERIODS:
            ends = np.unique(times[np.linspace(0, len(times) - 1, MOST_PERIODS).astype(np.intp)])
        return cls(np.zeros(1), ends)

    def proxy(self, labels: Labels, base_score: HostArray) -> HostArray:
        """The martingale residual: the event, less the number to be expected by its time."""
        expected = np.append(0, self.baseline(labels, np.zeros(len(labels)), passes=0)[1])
        residuals: HostArray = labels.y - expected[self.periods(labels)]
        return residuals

    def evidence(self, before: float, after: float) -> float:
        return before - after

    def periods(self, labels: Labels) -> HostArray:
        """The last in which each row is at risk, counting from one."""
        times = np.asarray(labels.times)
        passed, reached = self.ends.searchsorted(times, "right"), self.ends.searchsorted(times) + 1
        return np.where(labels.y > 0, reached.clip(max=len(self.ends)), passed).astype(np.uint32)

    def baseline(self, labels: Labels, f: HostArray, passes: int = BASELINE_PASSES) -> HostArray:
        """See `Ensemble.baseline`. It starts from Breslow's, which is too low where events tie.

        The passes lead to that of Kalbfleisch and Prentice, which for equal scores is Kaplan-Meier.
        """
        periods, weights = self.periods(labels), labels.row_weights
        risks, has_event = hazard_ratios(np, f), labels.y > 0

        def by_period(rows: HostArray | slice, amounts: HostArray) -> HostArray:
            own = np.bincount(periods[rows], weights[rows] * amounts, len(self.ends) + 1)
            return labels.comm.sum(own)

        at_risk = by_period(slice(None), risks)[::-1].cumsum()[::-1] + TINY
        hazards = by_period(has_event, np.ones(1)) / at_risk
        for _ in range(passes):
            expected = hazards[periods[has_event]] * risks[has_event] + TINY
            hazards = by_period(has_event, expected / -np.expm1(-expected)) / at_risk
        return np.array([self.ends, hazards[1:].cumsum()])

    def couple(self, backend: Backend, labels: Labels) -> Coupling:
        return _RiskSets(backend, self, labels)


def hazard_ratios(xp: Namespace, f: Array) -> Array:
    return xp.exp(f.clip(-WIDEST_LOG_RATIO, WIDEST_LOG_RATIO))


class _RiskSets(Coupling):
    """Periods are numbered from the last, so that those at risk are a running sum."""

    def __init__(self, backend: Backend, objective: Cox, labels: Labels) -> None:
        self._backend, self._floor = backend, objective.rate / LOG_MEAN_REACH
        weights, n_periods = 1.0 * labels.row_weights, len(objective.ends) + 1
        periods, events = np.uint32(n_periods - 1) - objective.periods(labels), weights * labels.y
        totals = backend.comm.sum(np.bincount(periods, events, n_periods))
        self._size = backend.comm.sum(np.count_nonzero(weights))
        arrays = periods, weights, events, totals
        self._periods, self._weights, self._events, self._totals = map(backend.to_device, arrays)
        self._cumulative: Array = None

    def mean_loss(self, f: Array) -> Array:
        xp, f = self._backend.xp, f.clip(-WIDEST_LOG_RATIO, WIDEST_LOG_RATIO)
        of_periods = (self._totals * xp.log(self._hazards(xp.exp(f)) + TINY)).sum()
        return -(of_periods / self._backend.comm.size + (self._events * f).sum()) / self._size

    def fill_derivatives(self, f: Array, g: Array, h: Array) -> None:
        hazards = self._hazards(ratios := hazard_ratios(self._backend.xp, f))
        self._cumulative = hazards[::-1].cumsum()[::-1]
        g[...], h[...] = self._derivatives(slice(None), ratios)

    def derivatives_of(self, rows: Array, f: Array) -> tuple[Array, Array]:
        return self._derivatives(rows, hazard_ratios(self._backend.xp, f))

    def _derivatives(self, rows: Array | slice, ratios: Array) -> tuple[Array, Array]:
        xp, weights = self._backend.xp, self._weights[rows]
        expected = self._cumulative.take(self._periods[rows]) * ratios * weights
        g = expected - self._events[rows]
        return g, xp.maximum(expected, self._floor * xp.abs(g) + EPSILON * weights)

    def _hazards(self, ratios: Array) -> Array:
        backend, factors = self._backend, (ratios[None], self._weights[None])
        own = backend.leaf_products(self._periods, len(self._totals), *factors)
        (sums,) = all_reduce(backend, [own.ravel()])
        return self._totals / (sums.cumsum() + TINY)
