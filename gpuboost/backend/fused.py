"""Whole steps as single kernels, which a GPU offers because its launches are dear.

Each stands in for array code, which the CPU and other losses run, and which is its test's oracle.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, Protocol, TypeAlias

from gpuboost.backend.trees import GrownTrees
from gpuboost.model.arrays import Array, HostArray

# To launch them again, a GPU keeps trees' histograms of up to one part in so many of its budget.
RECORDING_SHARE = 8

# What a step adds to the scores: an array of (K, rows) or, where the loss is a `KernelLoss`, a tree
# for each output whose leaves are yet to be found.
Update: TypeAlias = Array | GrownTrees


class LossKind(IntEnum):
    """Mirrored in cuda/kernels/losses.cu."""

    SQUARED_ERROR = 0
    LOGISTIC = 1
    SOFTMAX = 2


class KernelLoss(NamedTuple):
    """A loss that the kernels know, on the training rows or on the validation rows."""

    kind: LossKind
    floor: float  # h is raised to at least this times abs(g)
    base_score: Array  # (K,)
    rows: slice | Array  # of the scores; any numbers are uint32, and among the training rows
    y: Array
    weights: Array | None
    size: int  # its rows on all workers


class RoundEnd(NamedTuple):
    """Where a step leads."""

    scores: Array
    losses: list[Array]  # this worker's share of each part's mean
    g: Array  # the weighted derivatives at those scores, for the training rows
    h: Array
    largest: Array | None  # their `Backend.largest_magnitudes`, if there is one output


class NetworkTask(NamedTuple):
    """What a network learns. Its outputs count in `unit`s, from the base score."""

    inputs: Array  # (rows, inputs + 1) float32
    loss: KernelLoss
    unit: Array
    gradient_unit: Array
    jitter: float  # times the previous batch, which is added to the inputs as noise
    output_penalty: float


class FusedKernels(Protocol):
    def vet(self, matrix: Array, *along: Array) -> tuple[Array, bool, *tuple[HostArray, ...]]:
        """A contiguous float matrix as `Backend.to_device` leaves it, and if it has infinity.

        Any arrays `along` are fetched in the same wait.
        """

    def end_round(
        self, parts: list[KernelLoss], scores: Array, update: Update, step: float
    ) -> RoundEnd:
        """Take a step in one pass over each part of the rows. `scores` is left as it is."""

    def network_gradient(
        self, task: NetworkTask, parameters: Array, batch_rows: int
    ) -> Callable[[Array, Array | None], Array]:
        """`adam.Training.gradient` as a function of a batch's rows, and the previous batch's.

        Each call overwrites one array of (parts, parameters), whose sum is the gradient.
        """
