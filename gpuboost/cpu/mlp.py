"""A network's training step, as in cuda/kernels/mlp.cu."""

import numpy as np

from gpuboost.backend.network import DAMPING, GAIN, HIDDEN_UNITS, LEVELLING_STEPS
from gpuboost.cpu.compiling import helper, kernel, lean_helper
from gpuboost.cpu.jit import copy
from gpuboost.cpu.losses import Loss, evaluate, new_tile, read_labels
from gpuboost.cpu.products import TILE_COLUMNS, multiply
from gpuboost.model.arrays import HostArray

assert HIDDEN_UNITS % TILE_COLUMNS == 0

HALF, ONE, TINY = np.float32(0.5), np.float32(1), np.float32(1e-20)


@lean_helper
def gated(x: np.float32) -> tuple[np.float32, np.float32]:
    """A unit's value and slope."""
    reciprocal = ONE / np.sqrt(ONE + x * x)
    sine = x * reciprocal
    opening = HALF + HALF * sine
    return x * opening, opening + HALF * sine * reciprocal * reciprocal


@kernel
def gate(inputs: HostArray, values: HostArray) -> None:
    for i in range(len(inputs)):
        values[i], inputs[i] = gated(inputs[i])
    for i in range(len(inputs), len(values)):
        values[i] = ONE


@lean_helper
def layer_starts(n_inputs: int) -> tuple[int, int]:
    """Of the second and the last. The first follows the inputs' factors."""
    second = n_inputs * (1 + HIDDEN_UNITS)
    return second, second + HIDDEN_UNITS * (HIDDEN_UNITS + 1)


@helper
def layers_at(
    vector: HostArray, n_inputs: int, n_outputs: int
) -> tuple[HostArray, HostArray, HostArray]:
    """Of parameters or gradients. Each is (units, inputs + 1)."""
    second, last = layer_starts(n_inputs)
    return (
        vector[n_inputs:second].reshape((HIDDEN_UNITS, n_inputs)),
        vector[second:last].reshape((HIDDEN_UNITS, HIDDEN_UNITS + 1)),
        vector[last:].reshape((n_outputs, HIDDEN_UNITS + 1)),
    )


@helper
def by_input(layer: HostArray) -> HostArray:
    """Its transpose, padded to whole tiles."""
    turned = np.zeros((layer.shape[1], len(layer) + -len(layer) % TILE_COLUMNS), np.float32)
    for j in range(len(turned)):
        for u in range(len(layer)):
            turned[j, u] = layer[u, j]
    return turned


@helper
def activate(inputs: HostArray, turned: HostArray, values: HostArray, slopes: HostArray) -> None:
    """A hidden layer, by row. The `values` end in a one."""
    multiply(inputs, turned, slopes)
    for i in range(len(slopes)):
        own, out = slopes[i], values[i]
        for u in range(len(own)):
            out[u], own[u] = gated(own[u])
        out[-1] = ONE


@helper
def pass_back(
    errors: HostArray, layer: HostArray, values: HostArray, slopes: HostArray, of_layer: HostArray
) -> None:
    """From a layer's errors to its gradient. The errors of the units below replace their slopes."""
    multiply(errors.T, values, of_layer[:, :-1])
    sums, below = np.zeros(len(layer), np.float32), np.empty(slopes.shape, np.float32)
    for i in range(len(errors)):
        for u in range(len(sums)):
            sums[u] += errors[i, u]
    copy(sums, len(sums), of_layer[:, -1])
    multiply(errors, layer, below)
    for i in range(slopes.size):
        slopes.flat[i] *= below.flat[i]


@kernel
def network_gradient(
    inputs: HostArray,
    loss: Loss,
    scales: tuple[HostArray, HostArray, HostArray],
    settings: tuple[float, float, int],
    parameters: HostArray,
    batch: HostArray,
    gradient: HostArray,
) -> None:
    (base_score, unit, gradient_unit), (jitter, output_penalty, n_rows) = scales, settings
    n_inputs, tile = inputs.shape[1], new_tile(len(base_score), n_rows)
    first, second, last = layers_at(parameters, n_inputs, len(base_score))
    of_first, of_second, of_last = layers_at(gradient, n_inputs, len(base_score))

    x, row, previous = np.empty((n_rows, n_inputs), np.float32), batch[0], batch[2]
    for i in range(n_rows):
        read_labels(loss, row, 1, tile, i)
        copy(inputs[row], n_inputs, x[i])
        for j in range(n_inputs - 1 if jitter else 0):
            x[i, j] += np.float32(jitter) * inputs[previous, j]
        row, previous = row + batch[1], previous + batch[3]
        row -= len(inputs) * (row >= len(inputs))
        previous -= len(inputs) * (previous >= len(inputs))
    folded = by_input(first)
    for j in range(n_inputs):
        for u in range(len(first)):
            folded[j, u] *= parameters[j]

    values = np.empty((2, n_rows, HIDDEN_UNITS + 1), np.float32)
    slopes, turned = np.empty((2, n_rows, HIDDEN_UNITS), np.float32), by_input(last)
    activate(x, folded, values[0], slopes[0])
    activate(values[0], by_input(second), values[1], slopes[1])
    outputs = np.empty((n_rows, turned.shape[1]), np.float32)
    multiply(values[1], turned, outputs)
    for k in range(len(last)):
        for i in range(n_rows):
            tile.f[k, i] = outputs[i, k] * unit[0] + base_score[k]
    evaluate(loss, tile, n_rows)
    errors, per_unit = np.empty((n_rows, len(last)), np.float32), 1 / gradient_unit[0]
    for i in range(n_rows):
        for k in range(len(last)):
            errors[i, k] = (
                np.float32(tile.g[k, i] * per_unit) + np.float32(output_penalty) * outputs[i, k]
            )

    pass_back(errors, last, values[1], slopes[1], of_last)
    pass_back(slopes[1], second, values[0], slopes[0], of_second)
    multiply(x.T, slopes[0], folded)
    for j in range(n_inputs):
        of_factor = np.float32(0)
        for u in range(len(first)):
            of_factor += folded[j, u] * first[u, j]
            of_first[u, j] = folded[j, u] * parameters[j]
        gradient[j] = of_factor


@helper
def adam(
    parameters: HostArray,
    gradient: HostArray,
    sums: HostArray,
    squares: HostArray,
    factors: HostArray,
) -> None:
    memory, decay, length = factors[1], factors[2], factors[3]
    for i in range(len(parameters)):
        squares[i] = memory * squares[i] + gradient[i] * gradient[i] + TINY
        parameters[i] = decay * parameters[i] - length * sums[i] / np.sqrt(squares[i])


@helper
def level(x: HostArray) -> None:
    """See `neural.training`. `x` is (inputs, units)."""
    gram, cubed = np.empty((HIDDEN_UNITS, HIDDEN_UNITS), np.float32), np.empty(x.shape, np.float32)
    for step in range(LEVELLING_STEPS):
        multiply(x.T, x, gram)
        multiply(x, gram, cubed)
        norm = ONE
        if step == 0:
            squares = np.zeros(HIDDEN_UNITS, np.float32)
            for v in range(HIDDEN_UNITS):
                for u in range(HIDDEN_UNITS):
                    squares[u] += gram[v, u] * gram[v, u]
            norm = np.sqrt(squares.sum()) + TINY
        gain, damping = np.float32(GAIN) / np.sqrt(norm), np.float32(DAMPING) / norm
        for i in range(x.size):
            x.flat[i] = gain * (x.flat[i] - damping * cubed.flat[i])


@helper
def muon(
    layer: HostArray, gradient: HostArray, sums: HostArray, room: HostArray, factors: HostArray
) -> None:
    momentum, decay, length = factors[0], factors[2], factors[4]
    ahead = room.reshape((len(layer) // HIDDEN_UNITS, HIDDEN_UNITS))
    for u in range(HIDDEN_UNITS):
        for j in range(len(ahead)):
            i = np.uint64(u * len(ahead) + j)
            ahead[j, u] = momentum * sums[i] + gradient[i]
    level(ahead)
    for u in range(HIDDEN_UNITS):
        for j in range(len(ahead)):
            i = np.uint64(u * len(ahead) + j)
            layer[i] = decay * layer[i] - length * ahead[j, u]


@kernel
def descend(
    parameters: HostArray,
    gradient: HostArray,
    moments: HostArray,
    factors: HostArray,
    n_inputs: int,
) -> None:
    momentum, sums, squares = factors[0], moments[0], moments[1]
    for i in range(len(sums)):
        sums[i] = momentum * sums[i] + gradient[i]
    second, last = layer_starts(n_inputs)
    for start, stop in (0, n_inputs), (last, len(sums)):
        own = slice(start, stop)
        adam(parameters[own], gradient[own], sums[own], squares[own], factors)
    for start, stop in (n_inputs, second), (second, last):
        own = slice(start, stop)
        muon(parameters[own], gradient[own], sums[own], squares[own], factors)
