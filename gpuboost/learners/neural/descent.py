"""Full-batch gradient descent for a batch of networks with one hidden layer of q units.

A network is one row of weights: the (q, d + 1) of its hidden units, each with its bias last, then
the q of its output, then the output's bias.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuboost.backend import Backend
from gpuboost.inference.activations import ACTIVATIONS, SLOPES
from gpuboost.model.arrays import Array, HostArray, Namespace

LARGEST_GRADIENT_NORM = 5.0

# Learning which networks have stopped means waiting for the device, so it is done this seldom.
STEPS_PER_WAIT = 10


@dataclass(frozen=True)
class Block:
    """Rows of the problem. For each network, the weights v sum to one over all blocks."""

    inputs: Array  # (d + 1, rows), the last constant at 1
    roots: Array  # (K, rows) √v
    targets: Array  # (K, rows) √v·y, which stays in range where y alone would not


@dataclass(frozen=True)
class Descent:
    """Minimises Σv(f - y)² + α‖weights‖², where the biases are not penalised."""

    n_units: int
    activation: str
    alpha: float
    learning_rate: float
    max_iter: int
    tol: float

    def layers(self, networks: Array) -> tuple[Array, Array, Array]:
        """Hidden weights (K, q, d + 1), output weights (K, q) and output biases (K, 1)."""
        first_output = -self.n_units - 1
        hidden = networks[:, :first_output].reshape(len(networks), self.n_units, -1)
        return hidden, networks[:, first_output:-1], networks[:, -1:]

    def draw(self, n_networks: int, n_columns: int, rng: np.random.Generator) -> HostArray:
        """Starting weights, with which a layer keeps about the variance of its input."""
        gain = 2 if self.activation == "relu" else 1
        deviations = self._spread(n_columns, gain / max(n_columns, 1), 1 / self.n_units) ** 0.5
        return deviations * rng.standard_normal((n_networks, len(deviations)))

    def run(self, backend: Backend, blocks: Sequence[Block], start: Array) -> tuple[Array, Array]:
        """The trained networks, and the number of steps that each took."""
        xp, networks = backend.xp, start.copy()
        penalties = xp.asarray(self._spread(len(blocks[0].inputs) - 1, self.alpha, self.alpha))
        groups = self._groups(backend, len(networks), blocks[0].inputs.shape[1])
        is_moving, n_steps = xp.ones(len(networks), bool), xp.zeros(len(networks), np.int64)
        last_losses = None
        for taken in range(self.max_iter):
            losses, gradients = self.evaluate(backend, blocks, groups, networks, penalties)
            # The pass for this step's gradient gives the loss after the last step.
            if taken >= 2:
                is_moving &= xp.abs(losses - last_losses) >= self.tol
            last_losses = losses

            norms = xp.sqrt((gradients * gradients).sum(axis=1))
            shares = LARGEST_GRADIENT_NORM / xp.maximum(norms, LARGEST_GRADIENT_NORM)
            networks -= (self.learning_rate * shares * is_moving)[:, None] * gradients
            n_steps += is_moving

            if 0 < taken < self.max_iter - 1 and taken % STEPS_PER_WAIT == 0:
                (on_host,) = backend.to_host([is_moving])
                if not (groups := [group for group in groups if on_host[group].any()]):
                    break
        return networks, n_steps

    def evaluate(
        self,
        backend: Backend,
        blocks: Sequence[Block],
        groups: Sequence[slice],
        networks: Array,
        penalties: Array,
    ) -> tuple[Array, Array]:
        """The losses and gradients of the networks in `groups`. The others' mean nothing."""
        xp = backend.xp
        layers = self.layers(networks.astype(blocks[0].inputs.dtype))
        tiles = [(group, block) for block in blocks for group in groups]
        parts = backend.map(partial(self._tile_sums, xp, layers), tiles)
        sums = xp.zeros((len(networks), networks.shape[1] + 1))
        for (group, _), part in zip(tiles, parts, strict=True):
            total = sums[group]
            total += part
        decay = penalties * networks
        return sums[:, -1] + (decay * networks).sum(axis=1), 2 * (sums[:, :-1] + decay)

    def _tile_sums(
        self, xp: Namespace, layers: tuple[Array, Array, Array], tile: tuple[slice, Block]
    ) -> Array:
        """For some networks on a block: half the gradient of the squared error, then that error.

        The only large array holds in turn the units' inputs, values, slopes and errors.
        """
        group, block = tile
        hidden, output, bias = (layer[group] for layer in layers)
        (n_inputs, n_rows), roots = block.inputs.shape, block.roots[group]

        units = hidden.reshape(-1, n_inputs) @ block.inputs
        units = ACTIVATIONS[self.activation](xp, units).reshape(len(output), -1, n_rows)
        errors = (output[:, None] @ units)[:, 0]
        errors += bias
        errors *= roots
        errors -= block.targets[group]
        squares = (errors * errors).sum(axis=1, keepdims=True)

        errors *= roots
        of_output = (units @ errors[:, :, None])[:, :, 0]
        units = SLOPES[self.activation](xp, units)
        units *= errors[:, None]
        of_hidden = units.reshape(-1, n_rows) @ block.inputs.T
        of_hidden *= output.reshape(-1, 1)  # after the sum over rows, which saves a pass
        of_bias = errors.sum(axis=1, keepdims=True)
        return xp.concatenate([of_hidden.reshape(len(output), -1), of_output, of_bias, squares], 1)

    def _groups(self, backend: Backend, n_networks: int, n_rows: int) -> list[slice]:
        """As many networks share a pass over a block as the backend has room for."""
        size = max(1, backend.block_cells // (self.n_units * n_rows))
        return [slice(first, first + size) for first in range(0, n_networks, size)]

    def _spread(self, n_columns: int, hidden: float, output: float) -> HostArray:
        """A row of weights with one value for each layer, and zero for the biases."""
        unit = np.append(np.full(n_columns, hidden), 0)
        return np.concatenate([np.tile(unit, self.n_units), np.full(self.n_units, output), [0]])
