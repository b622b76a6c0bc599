"""Objectives in which a row's loss depends on the scores of other rows."""

from abc import ABC, abstractmethod

from gpuboost.backend import Backend
from gpuboost.data.labels import Labels
from gpuboost.model.arrays import Array
from gpuboost.objectives.base import Objective


class Coupling(ABC):
    """The loss of one set of rows. It must bear any scores, since rounds run ahead unchecked."""

    @abstractmethod
    def mean_loss(self, f: Array) -> Array:
        """This worker's share, for scores of shape (rows,)."""

    @abstractmethod
    def fill_derivatives(self, f: Array, g: Array, h: Array) -> None:
        """Weighted, and each of shape (rows,)."""

    def derivatives_of(self, rows: Array, f: Array) -> tuple[Array, Array]:
        """If only those rows moved, from where the derivatives were last taken to `f`."""
        raise NotImplementedError


class CoupledObjective(Objective):
    """Only differences between scores count, so it starts from zero and has no total to keep."""

    @property
    def estimates_mean(self) -> bool:
        return False

    @property
    def is_robust(self) -> bool:
        return False

    @abstractmethod
    def couple(self, backend: Backend, labels: Labels) -> Coupling:
        """For labels on the host, some of which may have a weight of zero."""

    def losses(
        self, backend: Backend, labels: Labels, f: Array, update: Array, step: float
    ) -> Array:
        raise NotImplementedError

    def fill_derivatives(
        self, backend: Backend, labels: Labels, f: Array, scale: Array, g: Array, h: Array
    ) -> None:
        raise NotImplementedError
