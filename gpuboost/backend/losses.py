"""The losses that the kernels know, and the records of the pass that ends a round."""

from enum import IntEnum
from typing import NamedTuple, TypeAlias

from gpuboost.backend.trees import GrownTrees
from gpuboost.model.arrays import Array

# What a step adds to the scores: an array of (K, rows) or, where the loss is a `KernelLoss`, a tree
# for each output whose leaves are yet to be found.
Update: TypeAlias = Array | GrownTrees


class LossKind(IntEnum):
    """Mirrored in cuda/kernels/losses.cu."""

    SQUARED_ERROR = 0
    LOGISTIC = 1
    SOFTMAX = 2


class KernelLoss(NamedTuple):
    """On the training rows, or on the validation rows."""

    kind: LossKind
    floor: float  # h is raised to at least this times abs(g)
    base_score: Array  # (K,)
    rows: slice | Array  # of the scores; any numbers are uint32, and among the training rows
    y: Array  # float64 numbers, or float32 classes; (rows, K) with gaps for several targets
    weights: Array | None  # float64 or bool
    size: int  # its rows on all workers, times its targets


class Move(NamedTuple):
    """From scores of (K, rows) to others, which may take their place."""

    before: Array
    after: Array
    update: Update
    step: float


class Derivatives(NamedTuple):
    """Of the training rows, and weighted."""

    g: Array
    h: Array
    largest: Array | None  # their `Backend.largest_magnitudes`, if there is one output


# The places of a ranking that count: a lane of a warp for each.
TOP_PLACES = 32


class Queries(NamedTuple):
    """Rows to be ranked, query by query. Of rows with equal scores, the earlier ranks higher."""

    rows: Array  # uint32
    starts: Array  # (queries + 1,) uint32, among the `rows`
    gains: Array  # of the `rows`, divided by their query's best possible DCG
    weights: Array  # (queries,)
    discounts: Array  # (TOP_PLACES,)
