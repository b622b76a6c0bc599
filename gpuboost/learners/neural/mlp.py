"""A small network that learns the target afresh, to be blended with the model so far.

On the residuals of trees it would find little: they are jagged, and the smooth part is spent.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuboost.backend import (
    HIDDEN_UNITS,
    KernelLoss,
    NetworkTask,
    all_reduce,
    ceil_div,
    for_blocks,
    upload_draws,
)
from gpuboost.data.scaling import scaling_on_device
from gpuboost.data.stats import sample_rows
from gpuboost.data.view import DataView
from gpuboost.inference.mlp import forward, squash
from gpuboost.learners.base import Fitter, Learner, Proposal
from gpuboost.learners.gains import feature_gains
from gpuboost.learners.linear.ridge import TINY
from gpuboost.learners.neural.training import Training, step_factors
from gpuboost.learners.step import NewtonStep, draw_rows
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import MLP, Scaling

BATCHES_PER_EPOCH = 40
FEWEST_BATCH_ROWS, MOST_BATCH_ROWS = 96, 1024

# The length of the first turn. Each later one is twice as long as the one before.
EPOCHS = 6
FEWEST_STEPS, MOST_STEPS = 50, 1000

# So many steps are recorded, and replayed as one.
RUN_STEPS = 25

PEAK_RATE = 0.03
WARM_UP = 0.1  # of a turn's steps; over the others, the rate falls to zero

# Pulls the outputs toward zero, so that classes which are easy to part do not get endless scores.
OUTPUT_PENALTY = 0.002

# Noise on the scaled inputs, for classes. It widens their margins, but would blur a precise number.
JITTER = 0.05

# An input starts as loud as this power of what trees have gained from it.
GAIN_POWER = 0.5

# A turn trains on a fresh sample of so many rows at most, whose scaled inputs it keeps.
MOST_ROWS = 2**19

UNIT_ROWS = 4096
ROW_CELLS = 4 * HIDDEN_UNITS


@dataclass(frozen=True)
class MLPLearner(Learner):
    """Each turn goes on from the weights of the last."""

    is_blended = True
    restriction = (
        "GPUBoost's network, which takes turns that its held-out rows judge. Leave it out, as in "
        "base_learners_[:-2], or name 'network' in a GPUBoost estimator's learners"
    )

    def start(self, data: DataView) -> Fitter:
        return _Network(data)


class _Network:
    """One member's."""

    def __init__(self, data: DataView) -> None:
        self._data, self._backend, self._n_turns = data, data.backend, 0
        self._scaling = data.scaling_in_range(fenced=False)
        self._on_device = scaling_on_device(data.backend, self._scaling)

    def __call__(self, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        if not self._n_turns:
            self._initialise(step, rng)
        with np.errstate(all="ignore"):  # the loop declines a network that has diverged
            self._take_turn(step, rng)
            return self._proposal()

    def _initialise(self, step: NewtonStep, rng: np.random.Generator) -> None:
        backend, xp, n_outputs = self._backend, self._backend.xp, len(step.g)
        gains = self._data.shared(feature_gains, None).at(step.number)[self._scaling.columns]
        factors = (gains * len(gains) / gains.sum()) ** GAIN_POWER
        self._training = Training(backend, factors, n_outputs, rng)

        # The network's outputs and their gradients are counted in their usual sizes at the start.
        rows = sample_rows(xp, self._data.training_row_numbers(), UNIT_ROWS, backend.comm)
        g, h = step.afresh(rows, xp.zeros((n_outputs, len(rows))))
        sums = xp.abs(g).sum(axis=0).sum(), h.sum(axis=0, keepdims=True).sum(axis=1)
        slope, curvature = (
            total / min(self._data.training.size, UNIT_ROWS) for total in all_reduce(backend, sums)
        )
        self._gradient_unit = xp.maximum(slope, TINY).reshape(1)
        self._unit = self._gradient_unit / curvature

    def _take_turn(self, step: NewtonStep, rng: np.random.Generator) -> None:
        backend, comm = self._backend, self._backend.comm
        n_rows, n_own, rng = self._data.training.size, self._data.n_trained, comm.own_rng(rng)
        size = min(max(n_rows // BATCHES_PER_EPOCH, FEWEST_BATCH_ROWS), MOST_BATCH_ROWS)
        n_steps = min(max(EPOCHS * n_rows // size, FEWEST_STEPS), MOST_STEPS) << self._n_turns
        run = min(n_steps, RUN_STEPS)
        n_steps, self._n_turns = run * round(n_steps / run), self._n_turns + 1
        self._training.restart()

        sample = self._data.training_row_numbers()
        own_size = min(ceil_div(size * n_own, n_rows), n_own)
        if (n_sampled := ceil_div(MOST_ROWS * n_own, n_rows)) < n_own:
            sample = sample[draw_rows(backend.xp, n_own, n_sampled, 1, rng)[0]]
        sample = sample[backend.to_device(rng.permutation(len(sample)))]
        gradient_of = self._gradient_function(step, sample, own_size)

        # On a cluster, each part of a batch counts for the rows that it stands for.
        weight = n_own / n_rows * size / max(1, own_size)

        def take_steps(batches: Array, factors: Array) -> tuple[None, list[Array]]:
            for taken in range(run):
                gradient = gradient_of(batches[taken])
                if not comm.is_local:
                    own = weight * gradient.sum(axis=0, keepdims=True)
                    (gradient,) = all_reduce(backend, [own])
                self._training.descend(gradient, factors[taken])
            return None, []

        batches = _batches(len(sample), own_size, n_steps, rng).reshape(n_steps // run, run, -1)
        factors = step_factors(_rates(n_steps)).reshape(n_steps // run, run, -1)
        runs = list(zip(batches, factors, strict=True))
        recording = None
        if self._kernel_loss(step) and comm.is_local:
            recording = backend.record(take_steps, runs[0])
        for draws in runs:
            if comm.is_past(step.deadline):
                break
            if recording:
                recording.replay(draws)
            else:
                take_steps(*upload_draws(backend, draws))

    def _proposal(self) -> Proposal:
        backend, xp, layers = self._backend, self._backend.xp, self._training.layers
        scores = xp.empty((len(layers[-1]), len(self._data.matrix)))

        def fill(rows: slice) -> None:
            scores[:, rows] = forward(backend, layers, self._inputs(rows))

        for_blocks(backend, len(self._data.matrix), ROW_CELLS, fill)
        scores *= self._unit
        arrays = self._unit, *layers
        return Proposal(scores, arrays, partial(_read, self._scaling))

    def _gradient_function(
        self, step: NewtonStep, sample: Array, batch_rows: int
    ) -> Callable[[Array], Array]:
        """Of a row of `_batches` over the `sample`."""
        backend, width = self._backend, len(self._scaling.columns) + 1
        inputs = backend.xp.empty((len(sample), width), np.float32)

        def fill(block: slice) -> None:
            inputs[block] = self._inputs(sample[block]).T

        for_blocks(backend, len(sample), self._data.matrix.shape[1] + 1, fill)
        jitter = 0.0 if self._data.training.labels.classes is None else JITTER
        if loss := self._kernel_loss(step):
            weights = None if loss.weights is None else loss.weights[sample]
            loss = loss._replace(y=loss.y[sample], weights=weights)
            settings = jitter, OUTPUT_PENALTY / len(step.g), batch_rows
            task = NetworkTask(inputs, loss, self._unit, self._gradient_unit, *settings)
            return partial(backend.network_gradient, task, self._training.parameters)

        places = backend.xp.arange(batch_rows)

        def gradient(batch: Array) -> Array:
            rows, previous = (batch[::2, None] + batch[1::2, None] * places) % max(1, len(sample))
            own = inputs.take(rows, axis=0)
            if jitter:
                own[:, :-1] += jitter * inputs.take(previous, axis=0)[:, :-1]
            return self._training.gradient(own.T, partial(self._of_outputs, step, sample[rows]))

        return gradient

    def _kernel_loss(self, step: NewtonStep) -> KernelLoss | None:
        """The network's kernel starts all rows from one score."""
        return step.loss if self._data.training.labels.offset is None else None

    def _inputs(self, rows: slice | Array) -> Array:
        z = self._backend.standardise(self._data.matrix[rows], self._on_device)
        return squash(self._backend.xp, z).astype(np.float32)

    def _of_outputs(self, step: NewtonStep, rows: Array, outputs: Array) -> Array:
        g, _ = step.afresh(rows, outputs * self._unit)
        penalty = OUTPUT_PENALTY / len(outputs) * outputs
        return (g / self._gradient_unit).astype(np.float32) + penalty


def _rates(n_steps: int) -> HostArray:
    taken = np.arange(n_steps)
    rising, falling = (taken + 1) / WARM_UP, (n_steps - taken) / (1 - WARM_UP)
    rates: HostArray = PEAK_RATE * np.minimum(rising, falling) / n_steps
    return rates


def _batches(n_rows: int, size: int, n_steps: int, rng: np.random.Generator) -> HostArray:
    """For each step, its batch and the one before, as `Backend.network_gradient` takes them.

    An epoch walks the shuffled rows from a random start, with a stride that meets each once.
    """
    n_rows, per_epoch = max(1, n_rows), max(1, n_rows // max(1, size))
    epochs, places = np.divmod(np.arange(n_steps + 1), per_epoch)
    starts, strides = rng.integers(n_rows, size=(2, epochs[-1] + 1))
    while (is_short := np.gcd(strides, n_rows) > 1).any():
        strides[is_short] = rng.integers(n_rows, size=is_short.sum())
    walks = np.column_stack(
        [(starts[epochs] + places * size * strides[epochs]) % n_rows, strides[epochs]]
    )
    return np.hstack([walks[1:], walks[:-1]])


def _read(scaling: Scaling, unit: HostArray, *arrays: HostArray) -> MLP:
    *hidden, output = (array.astype(np.float64) for array in arrays)
    return MLP(scaling, (*hidden, unit * output))
