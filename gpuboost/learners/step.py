"""What a round hands to its learners: weighted derivatives, and the rows drawn for each output."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuboost.backend import KernelLoss
from gpuboost.model.arrays import Array, Namespace
from gpuboost.model.terms import Term


class PastRound(NamedTuple):
    term: Term
    step: float
    fall: float  # of the mean training loss


@dataclass(frozen=True)
class NewtonStep:
    """A learner fits the response -g/h with weights h."""

    g: Array  # (K, rows of the table), and zero on those that the member does not train on
    h: Array
    rows: Array | None  # (K or 1, drawn) row numbers; None means all
    scores: Array = None  # where the derivatives were taken, for a learner that needs more of them
    number: int = 0  # of the round
    rate: float = 1.0  # the share of the fit that the round will take
    # For a blended learner: from row numbers and its own scores on those rows, to their g and h.
    afresh: Any = None
    deadline: float = math.inf  # on `time.monotonic`, for a learner that may take long
    loss: KernelLoss | None = None  # on the training rows, if the kernels know it
    largest: Array | None = None  # `Backend.largest_magnitudes` of g and h, if that is known
    is_logarithm: bool = False  # whether a score is the logarithm of the prediction
    is_robust: bool = False  # if so, h is inverse to a row's residual, and says nothing of noise
    past: Sequence[PastRound] | None = None  # up to the last look at least; None if it fits alone

    @property
    def n_drawn(self) -> int:
        return int((self.g if self.rows is None else self.rows).shape[1])

    def masked(self, xp: Namespace) -> tuple[Array, Array]:
        """`g` and `h`, with zeros in the rows that were not drawn."""
        if self.rows is None:
            return self.g, self.h
        is_drawn = xp.zeros(self.g.shape, bool)
        is_drawn[xp.arange(len(self.g))[:, None], self.rows] = True
        return self.g * is_drawn, self.h * is_drawn


def draw_rows(
    xp: Namespace, n_rows: int, n_drawn: int, n_outputs: int, rng: np.random.Generator
) -> Array:
    """For each output, `n_drawn` distinct rows, of which every row is as likely as any other.

    The rows are cut into `n_drawn` stretches from a random start, and a hash picks one row of each.
    That needs no sort and no upload, gives the same rows on any device, and keeps memory order.
    """
    starts, salts = xp.asarray(rng.integers(n_rows * n_drawn, size=(2, n_outputs, 1)))
    bounds = (xp.arange(n_drawn + 1) * n_rows + starts) // n_drawn
    hashes = (bounds[:, 1:] + salts).astype(np.uint32)
    for multiplier in (0x9E3779B1, 0x85EBCA6B):
        hashes = (hashes ^ (hashes >> 16)) * np.uint32(multiplier)
    rows = bounds[:, :-1] + ((hashes * (bounds[:, 1:] - bounds[:, :-1])) >> 32)
    return (rows - n_rows * (rows >= n_rows)).astype(np.uint32)
