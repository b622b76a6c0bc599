"""A network with one hidden layer for each output."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from gpuboost.backend import row_blocks
from gpuboost.data.scaling import scaling_on_device
from gpuboost.data.view import DataView
from gpuboost.inference.activations import ACTIVATIONS, SATURATION, saturated
from gpuboost.learners.base import Proposal, StatelessLearner
from gpuboost.learners.linear.ridge import TINY, Design, ridge_scores
from gpuboost.learners.neural.descent import Block, Descent
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import Array, HostArray, Namespace
from gpuboost.model.terms import HiddenLayer, Scaling


@dataclass(frozen=True, eq=False)
class Networks(HiddenLayer):
    """A round's networks side by side, with notes on their training that prediction never reads."""

    n_steps: HostArray = field(kw_only=True)  # (K,)
    deviations: HostArray = field(kw_only=True)  # (K, 1) of the responses


@dataclass(frozen=True)
class NetworkLearner(StatelessLearner):
    """Each network fits its output's standardised response. All read the same scaled columns.

    Under interaction constraints, those are one allowed set, which each round draws.
    """

    needs_all_columns = True
    descent: Descent

    def fit(self, data: DataView, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        backend, xp, descent = data.backend, data.backend.xp, self.descent
        inputs = data.scaled_columns(for_distances=True, rescale=True)
        scaling, on_device = inputs.scaling, inputs.on_device
        if data.interactions:
            (is_read,) = data.interactions.draw_sets(scaling.columns, 1, rng)
            scaling = scaling.take(scaling.columns[is_read])
            on_device = scaling_on_device(backend, scaling)
        (n_outputs, n_rows), n_columns = step.g.shape, len(scaling.columns)
        backend.require_memory(8 * n_outputs * descent.n_units * (4 * n_columns + n_outputs))

        def scaled(rows: slice) -> Array:
            return backend.standardise(data.matrix[rows], on_device).astype(np.float32)

        roots, targets, mean, deviation = _standardised_response(xp, step)

        def block(rows: slice) -> Block:
            return Block(scaled(rows), roots[:, rows], targets[:, rows])

        # Every step reads the scaled columns, so they are kept for the length of the descent.
        blocks = list(backend.map(block, row_blocks(backend, n_rows, self._row_cells(n_columns))))
        start = xp.asarray(descent.draw(n_outputs, n_columns, rng))
        networks, n_steps = descent.run(backend, blocks, start)
        del blocks
        projection, coefficients = self._side_by_side(xp, networks, mean, deviation)

        def units(rows: slice) -> Array:
            return ACTIVATIONS[descent.activation](xp, projection @ scaled(rows))

        design = Design(len(projection), max(projection.shape), np.float32, units)
        scores = ridge_scores(backend, design, coefficients, data.matrix.spans)
        read = partial(self._read, scaling)
        return Proposal(scores, [projection, coefficients, n_steps, deviation], read)

    def _row_cells(self, n_columns: int) -> int:
        return self.descent.n_units + n_columns + 1

    def _read(self, scaling: Scaling, *arrays: HostArray) -> Networks:
        projection, coefficients, n_steps, deviations = arrays
        layer = scaling, projection, coefficients, self.descent.activation
        return Networks(*layer, n_steps=n_steps, deviations=deviations)

    def _side_by_side(
        self, xp: Namespace, networks: Array, mean: Array, deviation: Array
    ) -> tuple[Array, Array]:
        """The arrays of one `HiddenLayer` that holds all networks, in the response's units."""
        hidden, output, bias = self.descent.layers(networks)
        n_outputs, n_units, n_inputs = hidden.shape
        projection = xp.zeros((n_outputs * n_units + 1, n_inputs), np.float32)
        projection[:-1] = hidden.reshape(-1, n_inputs)
        projection[-1, -1] = SATURATION
        own_units = xp.eye(n_outputs)[:, :, None] * (deviation * output)
        intercepts = (mean + deviation * bias) / saturated(self.descent.activation)
        return projection, xp.concatenate([own_units.reshape(n_outputs, -1), intercepts], axis=1)


def _standardised_response(xp: Namespace, step: NewtonStep) -> tuple[Array, Array, Array, Array]:
    """The `roots` and `targets` of a `Block`, then the response's weighted mean and deviation."""
    g, h = step.masked(xp)
    weights = h / h.sum(axis=1, keepdims=True)
    response = -g / xp.maximum(h, TINY)
    mean = (weights * response).sum(axis=1, keepdims=True)
    roots = xp.sqrt(weights, out=weights)
    response -= mean
    response *= roots
    # Unit magnitudes keep the squares in range, whatever the target's units.
    largest = xp.maximum(xp.abs(response).max(axis=1, keepdims=True), TINY)
    response /= largest
    norm = xp.sqrt((response * response).sum(axis=1, keepdims=True))
    response /= xp.maximum(norm, TINY)
    return roots.astype(np.float32), response.astype(np.float32), mean, largest * norm
