"""What the loop asks of an objective."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from gpuboost.backend import Backend, LossKind
from gpuboost.data.labels import Labels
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
    parameter_range: ClassVar[str | None] = None  # such as "(0, 1)", if it has a parameter
    needs_scale: ClassVar[bool] = False  # whether it has a `residual_scale`
    base_score: HostArray  # (K,): the best constant
    least_loss: float = field(default=0.0, kw_only=True)  # the training loss of a perfect fit
    rate: float = field(default=1.0, kw_only=True)  # the learning rate, for which steps are bounded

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
