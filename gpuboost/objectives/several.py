"""Objectives with a raw score for each of their parts. The loss is the mean of the parts'."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpuboost.backend import Backend, LossKind
from gpuboost.data.labels import Labels
from gpuboost.losses import EPSILON, Quantile
from gpuboost.model.arrays import Array, HostArray
from gpuboost.objectives.base import Objective
from gpuboost.objectives.residual import QuantileLoss


@dataclass(frozen=True, eq=False)
class Several(Objective):
    parts: tuple[Objective, ...]

    @classmethod
    def of(cls, parts: Sequence[Objective], **more: Any) -> Self:
        return cls(np.concatenate([part.base_score for part in parts]), tuple(parts), **more)

    @property
    def estimates_mean(self) -> bool:
        return self.parts[0].estimates_mean

    @property
    def is_quantile(self) -> bool:
        return self.parts[0].is_quantile

    def at_rate(self, rate: float) -> Self:
        return replace(self, parts=tuple(part.at_rate(rate) for part in self.parts))


class QuantileLosses(Several):
    """A score for each of several levels."""

    name = "quantile"
    loss = Quantile
    needs_scale = True

    @classmethod
    def start(cls, labels: Labels, parameter: Sequence[float] = (0.5,)) -> Self:
        if labels.offset is not None:
            labels = replace(labels, offset=labels.offset.mean(axis=1, keepdims=True))
        return cls.of([QuantileLoss.start(labels, level) for level in parameter])

    @property
    def link(self) -> str:
        return "sorted"

    def start_beside(self, mean_offset: HostArray) -> HostArray:
        start: HostArray = self.base_score - (mean_offset - mean_offset.mean())
        return start

    def losses(
        self, backend: Backend, labels: Labels, f: Array, update: Array, step: float
    ) -> Array:
        each = (
            part.losses(backend, labels, f[k:], update[k:], step)
            for k, part in enumerate(self.parts)
        )
        return sum(each) / len(self.parts)

    def residual_scale(self, backend: Backend, labels: Labels, f: Array) -> list[Array]:
        return [part.residual_scale(backend, labels, f[k:]) for k, part in enumerate(self.parts)]

    def fill_derivatives(
        self, backend: Backend, labels: Labels, f: Array, scale: Array, g: Array, h: Array
    ) -> None:
        for k, part in enumerate(self.parts):
            part.fill_derivatives(backend, labels, f[k:], scale[k], g[k:], h[k:])


@dataclass(frozen=True, eq=False)
class ManyTargets(Several):
    """One objective for each column of y, in its `unit_of`. A gap has no loss and no gradient."""

    fillers: tuple[float, ...]  # for each target, a value for which the loss is defined

    @classmethod
    def start(cls, labels: Labels, parameter: Any = None) -> Self:
        """The parameter is the targets' objective, and its own parameter."""
        (kind, own_parameter), targets = parameter, [own for _, own in labels.targets()]
        fillers = (labels.comm.all_reduce(own.y.max(initial=-np.inf), max) for own in targets)
        parts = [kind.start(own, own_parameter) for own in targets]
        return cls.of(parts, fillers=tuple(map(float, fillers)))

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.parts[0].name

    @property
    def loss(self) -> Any:
        return self.parts[0].loss

    @property
    def kind(self) -> LossKind | None:  # type: ignore[override]
        return self.parts[0].kind

    @property
    def needs_scale(self) -> bool:  # type: ignore[override]
        return self.parts[0].needs_scale

    @property
    def curvature_floor(self) -> float:
        return self.parts[0].curvature_floor

    def check_target(self, y: HostArray, name: str) -> None:
        for part, own in zip(self.parts, y.T, strict=True):
            part.check_target(own[~np.isnan(own)], name)

    def start_beside(self, mean_offset: HostArray) -> HostArray:
        pairs = zip(self.parts, np.broadcast_to(mean_offset, len(self.parts)), strict=True)
        return np.concatenate([part.start_beside(own[None]) for part, own in pairs])

    def proxy(self, labels: Labels, base_score: HostArray) -> HostArray | None:
        own = [part.proxy(labels.column(k), base_score[k:]) for k, part in enumerate(self.parts)]
        return None if own[0] is None else np.column_stack([*map(np.asarray, own)])

    def losses(
        self, backend: Backend, labels: Labels, f: Array, update: Array, step: float
    ) -> Array:
        each = (
            is_known * part.losses(backend, own, f[k:], update[k:], step) / part.loss_unit
            for k, part, own, is_known in self._targets(backend, labels)
        )
        return sum(each) / len(self.parts)

    def residual_scale(self, backend: Backend, labels: Labels, f: Array) -> list[Array]:
        xp, scales = backend.xp, []
        for k, part, own, is_known in self._targets(backend, labels):
            # The rows that have a value take turns, since counting them would cost a wait.
            turns = xp.arange(len(own)) % xp.maximum(is_known.sum(), 1)
            rows = xp.argsort(~is_known, kind="stable")[turns]
            scales.append(part.residual_scale(backend, own[rows], f[k : k + 1, rows]))
        return scales

    def fill_derivatives(
        self, backend: Backend, labels: Labels, f: Array, scale: Array, g: Array, h: Array
    ) -> None:
        for k, part, own, is_known in self._targets(backend, labels):
            part.fill_derivatives(backend, own, f[k:], scale and scale[k], g[k, None], h[k, None])
            g[k], h[k] = g[k] * is_known, backend.xp.where(is_known, h[k], EPSILON)

    def _targets(
        self, backend: Backend, labels: Labels
    ) -> Iterator[tuple[int, Objective, Labels, Array]]:
        for k, (part, filler) in enumerate(zip(self.parts, self.fillers, strict=True)):
            is_known = ~backend.xp.isnan(y := labels.y[:, k])
            yield k, part, Labels(backend.xp.where(is_known, y, filler)), is_known
