"""What the loop asks of an objective."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from gpuboost.backend import Backend, LossKind
from gpuboost.data.labels import Labels
from gpuboost.data.targets import as_classes, as_numbers
from gpuboost.model.arrays import Array, HostArray

# What a row counts as where its loss or prediction overflows, so that the loop declines the step.
HUGE_LOSS = 1e200

# The float64 cells that a score takes up in a block of the loss.
LOSS_CELLS = 4


@dataclass(frozen=True, eq=False)
class Objective(ABC):
    name: ClassVar[str]
    loss: ClassVar[Any]
    kind: ClassVar[LossKind | None] = (
        None  # if the kernels have it, for which its methods are the oracle
    )
    is_classification: ClassVar[bool] = False
    is_ranking: ClassVar[bool] = False
    parameter_range: ClassVar[str | None] = None  # such as "(0, 1)", if it has a parameter
    needs_scale: ClassVar[bool] = False  # whether it has a `residual_scale`
    base_score: HostArray  # (K,): the best constant
    least_loss: float = field(default=0.0, kw_only=True)  # the training loss of a perfect fit
    rate: float = field(default=1.0, kw_only=True)  # the learning rate, for which steps are bounded

    @classmethod
    def read(cls, labels: Labels, name: str, classes: HostArray | None = None) -> Labels:
        """From y as the user gave it. `classes` are those of the training rows, if known."""
        if cls.is_classification:
            return as_classes(labels, name, classes)
        return as_numbers(labels, name)

    @classmethod
    def unit_of(cls, labels: Labels) -> float:
        """What to divide one of several targets by, so that all count alike."""
        return 1.0

    @classmethod
    @abstractmethod
    def start(cls, labels: Labels, parameter: Any = None) -> "Objective":
        """For these training rows. None is the parameter's default."""

    @property
    def link(self) -> str:
        """How the raw score follows from the prediction: "log" or "identity", by the loss."""
        return "log" if getattr(self.loss, "link", None) == "log" else "identity"

    @property
    def estimates_mean(self) -> bool:
        """Whether a prediction is the mean of y, or each class's probability."""
        return True

    @property
    def is_robust(self) -> bool:
        """Whether a row's pull stays bounded, so that its curvature falls with its residual."""
        return not self.estimates_mean

    @property
    def is_quantile(self) -> bool:
        return False

    @property
    def loss_unit(self) -> float:
        """What the loss of one of several targets is divided by."""
        return 1.0

    def evidence(self, before: float, after: float) -> float:
        """What such a fall in the mean loss adds to a row's log-likelihood, roughly."""
        if self.is_classification:
            return before - after
        return (before - after) / (2 * abs(before)) if before else 0.0

    def start_beside(self, mean_offset: HostArray) -> HostArray:
        """About the best constant, for rows whose offsets have that mean."""
        return self.base_score - mean_offset

    def proxy(self, labels: Labels, base_score: HostArray) -> HostArray | None:
        """What stands for y in target means and folds, where y itself would mislead."""
        if labels.offset is None or self.is_classification:
            return None
        start = base_score[0] + labels.offset.mean(axis=1)
        if self.link != "log":
            return np.asarray(labels.y - start)
        # A relative error, but one that counts for little where little was expected.
        expected = np.exp(start)
        return np.asarray((labels.y - expected) / (expected + labels.comm.average(expected)))

    def check_target(self, y: HostArray, name: str) -> None:  # noqa: B027
        """Refuse values for which the loss is not defined."""

    def at_rate(self, rate: float) -> Self:
        return replace(self, rate=min(rate, 1.0))

    @property
    def curvature_floor(self) -> float:
        """The factor on abs(g) that h is raised to, in an objective that has a `kind`."""
        return 0.0

    @abstractmethod
    def losses(
        self, backend: Backend, labels: Labels, f: Array, update: Array, step: float
    ) -> Array:
        """Each row's loss at `f + step * update`."""

    def residual_scale(self, backend: Backend, labels: Labels, f: Array) -> Array:
        """What `fill_derivatives` needs to know of all rows, from a sample of the training ones."""
        return None

    @abstractmethod
    def fill_derivatives(
        self, backend: Backend, labels: Labels, f: Array, scale: Array, g: Array, h: Array
    ) -> None:
        """Write the gradients and curvatures at `f` into `g` and `h`."""
