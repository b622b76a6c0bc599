"""What a round hands to its learners: weighted derivatives, and the rows drawn for each output."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.backend import Backend, KernelLoss
from gpuboost.model.arrays import Array, HostArray, Namespace

# Chances are summed as integers, in these parts of a row, to come out alike on any device.
ROW_PARTS = 2**16
# What is cut off a chance above one is shared out again, this many times.
SHARINGS = 3


@dataclass(frozen=True)
class NewtonStep:
    """A learner fits the response -g/h with weights h."""

    g: Array  # (K, rows of the table), and zero on those that the member does not train on
    h: Array
    rows: Array | None  # (K or 1, drawn) row numbers; None means all
    scores: Array = None  # where the derivatives were taken, for a learner that needs more of them
    number: int = 0  # of the round
    # For a blended learner: from row numbers and its own scores on those rows, to their g and h.
    afresh: Any = None
    deadline: float = math.inf  # on `time.monotonic`, for a learner that may take long
    loss: KernelLoss | None = None  # on the training rows, if the backend has it fused
    largest: Array | None = None  # `Backend.largest_magnitudes` of g and h, if that is known
    is_robust: bool = False  # if so, h is inverse to a row's residual, and says nothing of noise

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


def importance_sample(
    backend: Backend, g: Array, h: Array, n_drawn: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Some rows, each by the size of its derivatives, and so none of weight zero.

    Also returns the factor on each one's derivatives that keeps their sums unbiased.
    """
    xp, offset = backend.xp, rng.random()
    if not n_drawn:
        return xp.empty(0, np.uint32), xp.empty(0)
    if backend.fused:
        return backend.fused.importance_sample(g, h, n_drawn, SHARINGS, offset)
    ends = _chances(g, h, n_drawn).cumsum()
    spacing = ends[-1] / n_drawn
    # Each of the evenly spaced marks picks the row in whose part it lies.
    marks = ((np.arange(n_drawn) + offset) * spacing).astype(np.int64)
    rows = ends[:-1].searchsorted(marks, side="right")
    parts = ends[rows] - np.where(rows, ends[rows - 1], 0)
    return rows.astype(np.uint32), spacing / np.maximum(parts, 1)


def _chances(g: HostArray, h: HostArray, n_drawn: int) -> HostArray:
    """In `ROW_PARTS`."""
    chances = np.abs(g).sum(axis=0)
    chances /= max(chances.sum(), 1e-300)
    chances *= h.sum() / 2  # so that curvatures count twice as much
    chances += h.sum(axis=0)
    for _ in range(SHARINGS):
        chances *= n_drawn / chances.sum()
        np.minimum(chances, 1, out=chances)
    chances *= ROW_PARTS
    parts: HostArray = chances.astype(np.int64)
    parts += chances > 0
    return parts
