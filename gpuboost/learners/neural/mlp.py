"""A small network that learns the target afresh, as a blended learner to the model so far.

On the residuals of trees it would find little: they are jagged, and the smooth part is spent.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from gpuboost.backend import Backend, NetworkTask, all_reduce, block_rows, ceil_div, for_blocks
from gpuboost.data.dataset import Dataset, FitSize
from gpuboost.data.scaling import scaling_on_device
from gpuboost.data.stats import sample_rows
from gpuboost.inference.mlp import forward, squash
from gpuboost.learners.base import Learner, Proposal
from gpuboost.learners.gains import feature_gains
from gpuboost.learners.linear.ridge import TINY
from gpuboost.learners.neural.adam import HIDDEN_UNITS, Training
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import MLP, Scaling

BATCHES_PER_EPOCH = 50
FEWEST_BATCH_ROWS, MOST_BATCH_ROWS = 80, 1024

# The length of the first turn. Each later one is twice as long as the one before.
EPOCHS = 10
FEWEST_STEPS, MOST_STEPS = 100, 2000

PEAK_RATE = 0.02
WARM_UP = 0.1  # of a turn's steps; over the others, the rate falls to zero

# Pulls the outputs toward zero, so that classes which are easy to part do not get endless scores.
OUTPUT_PENALTY = 0.002

# Noise on the scaled inputs, for classes. It widens their margins, but would blur a precise number.
JITTER = 0.05

# An input starts as loud as this power of what trees have gained from it.
GAIN_POWER = 0.5

UNIT_ROWS = 4096
ROW_CELLS = 4 * max(HIDDEN_UNITS)


@dataclass(frozen=True)
class MLPLearner(Learner):
    """Each turn goes on from the weights of the last."""

    is_blended = True
    restriction = (
        "GPUBoost's network, which takes turns that its held-out rows judge. Leave it out, as in "
        "base_learners_[:-1], or name 'network' in a GPUBoost estimator's learners"
    )

    def fit(self, data: Dataset, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        course = data.keep(self, lambda: _Course(data, step, rng))
        with np.errstate(all="ignore"):  # the loop declines a network that has diverged
            course.take_turn(step, JITTER if data.has_classes else 0.0, rng)
            return course.proposal()

    def working_bytes(self, backend: Backend, size: FitSize) -> int:
        width = max(ROW_CELLS, 2 * size.columns)
        block = 12 * width * min(size.rows, max(MOST_BATCH_ROWS, block_rows(backend, width)))
        parts = MOST_BATCH_ROWS // 2 * HIDDEN_UNITS[0] * (size.columns + size.outputs + 70)
        block = max(block, parts) if backend.fused else block
        return block + size.rows * (4 * size.columns + 24 * size.outputs + 8)


class _Course:
    """One member's network, and the inputs that it reads in every turn."""

    def __init__(self, data: Dataset, step: NewtonStep, rng: np.random.Generator) -> None:
        self._backend = backend = data.backend
        xp, (n_outputs, self._n_own) = backend.xp, step.g.shape
        self._n_rows = data.training.size
        self._scaling = scaling = data.scaling_in_range(fenced=False)
        on_device, n_inputs = scaling_on_device(backend, scaling), len(scaling.columns)
        self._inputs = xp.empty((len(data.matrix), n_inputs + 1), np.float32)

        def fill(rows: slice) -> None:
            z = backend.standardise(data.matrix[rows], on_device)
            self._inputs[rows] = squash(xp, z).T

        for_blocks(backend, len(data.matrix), n_inputs + 1, fill)
        gains = feature_gains(data).values[scaling.columns]
        factors = (gains * len(gains) / gains.sum()) ** GAIN_POWER
        self._network, self._n_turns = Training(backend, factors, n_outputs, rng), 0

        # The network's outputs and their gradients are counted in their usual sizes at the start.
        rows = sample_rows(xp, xp.arange(self._n_own, dtype=np.uint32), UNIT_ROWS, backend.comm)
        g, h = step.afresh(rows, xp.zeros((n_outputs, len(rows))))
        sums = xp.abs(g).sum(axis=0).sum(), h.sum(axis=0, keepdims=True).sum(axis=1)
        slope, curvature = (
            total / min(self._n_rows, UNIT_ROWS) for total in all_reduce(backend, sums)
        )
        self._gradient_unit = xp.maximum(slope, TINY)
        self._unit = self._gradient_unit / curvature

    def take_turn(self, step: NewtonStep, jitter: float, rng: np.random.Generator) -> None:
        size = min(max(self._n_rows // BATCHES_PER_EPOCH, FEWEST_BATCH_ROWS), MOST_BATCH_ROWS)
        n_steps = min(max(EPOCHS * self._n_rows // size, FEWEST_STEPS), MOST_STEPS)
        n_steps <<= self._n_turns
        self._n_turns += 1
        self._network.restart()
        backend, comm = self._backend, self._backend.comm
        own_size = min(ceil_div(size * self._n_own, self._n_rows), self._n_own)
        gradient_of, previous = self._gradient_function(step, jitter, own_size), None
        for taken, rows in enumerate(islice(self._batches(own_size, comm.own_rng(rng)), n_steps)):
            if comm.is_past(step.deadline):
                break
            gradient, previous = gradient_of(rows, previous), rows if jitter else None
            if not comm.is_local:  # each part of the batch counts for the rows that it stands for
                weight = self._n_own / self._n_rows * size / max(1, own_size)
                own = gradient.reshape(-1, gradient.shape[-1]).sum(axis=0)
                (gradient,) = all_reduce(backend, [weight * own])
            rising, falling = (taken + 1) / WARM_UP, (n_steps - taken) / (1 - WARM_UP)
            self._network.descend(gradient, PEAK_RATE * min(rising, falling) / n_steps)

    def proposal(self) -> Proposal:
        backend, xp, layers = self._backend, self._backend.xp, self._network.layers
        scores = xp.empty((len(layers[-1]), len(self._inputs)))

        def fill(rows: slice) -> None:
            scores[:, rows] = forward(backend, layers, self._inputs[rows].T)

        for_blocks(backend, len(self._inputs), ROW_CELLS, fill)
        scores *= self._unit
        arrays = self._unit, *layers
        return Proposal(scores, arrays, partial(_read, self._scaling))

    def _gradient_function(
        self, step: NewtonStep, jitter: float, batch_rows: int
    ) -> Callable[[Array, Array | None], Array]:
        """Of a batch, and of the previous one: that is noise of the right shape, at no cost."""
        if step.loss and (fused := self._backend.fused):
            units, penalty = (self._unit, self._gradient_unit), OUTPUT_PENALTY / len(step.g)
            task = NetworkTask(self._inputs, step.loss, *units, jitter, penalty)
            return fused.network_gradient(task, self._network.parameters, batch_rows)

        noise = self._backend.xp.full(self._inputs.shape[1], jitter, np.float32)
        noise[-1] = 0

        def gradient(rows: Array, previous: Array | None) -> Array:
            inputs = self._inputs.take(rows, axis=0)
            if previous is not None:
                inputs += noise * self._inputs.take(previous, axis=0)
            return self._network.gradient(inputs.T, partial(self._of_outputs, step, rows))

        return gradient

    def _batches(self, size: int, rng: np.random.Generator) -> Iterator[Array]:
        starts = range(0, self._n_own - size + 1, max(1, size))
        while True:
            order = self._backend.xp.asarray(rng.permutation(self._n_own))
            yield from (order[i : i + size] for i in starts)

    def _of_outputs(self, step: NewtonStep, rows: Array, outputs: Array) -> Array:
        g, _ = step.afresh(rows, outputs * self._unit)
        penalty = OUTPUT_PENALTY / len(outputs) * outputs
        return (g / self._gradient_unit).astype(np.float32) + penalty


def _read(scaling: Scaling, unit: HostArray, *arrays: HostArray) -> MLP:
    *hidden, output = (array.astype(np.float64) for array in arrays)
    return MLP(scaling, (*hidden, unit * output))
