"""A network's training step, as in cuda/kernels/mlp.cu."""

import numpy as np

from gpuboost.backend import HIDDEN_UNITS
from gpuboost.cpu.jit import copy, helper, kernel
from gpuboost.cpu.losses import Loss, evaluate, new_tile, read_labels
from gpuboost.model.arrays import HostArray

HALF, ONE = np.float32(0.5), np.float32(1)


@kernel
def gate(inputs: HostArray, values: HostArray) -> None:
    for i in range(len(inputs)):
        x = inputs[i]
        reciprocal = ONE / np.sqrt(ONE + x * x)
        sine = x * reciprocal
        opening = HALF + HALF * sine
        values[i], inputs[i] = x * opening, opening + HALF * sine * reciprocal * reciprocal
    for i in range(len(inputs), len(values)):
        values[i] = ONE


@helper
def layers_at(
    vector: HostArray, n_inputs: int, n_outputs: int
) -> tuple[HostArray, HostArray, HostArray]:
    """Of parameters or gradients, after the inputs' factors. Each is (units, inputs + 1)."""
    lower, upper = HIDDEN_UNITS
    second, last = n_inputs * (1 + lower), n_inputs * (1 + lower) + upper * (lower + 1)
    return (
        vector[n_inputs:second].reshape((lower, n_inputs)),
        vector[second:last].reshape((upper, lower + 1)),
        vector[last:].reshape((n_outputs, upper + 1)),
    )


@helper
def activate(layer: HostArray, inputs: HostArray) -> tuple[HostArray, HostArray]:
    """A hidden layer's values and slopes, by unit."""
    slopes = np.dot(layer, inputs)
    values = np.empty((len(slopes) + 1, slopes.shape[1]), np.float32)
    gate(slopes.reshape(-1), values.reshape(-1))
    return values, slopes


@helper
def pass_back(errors: HostArray, layer: HostArray, slopes: HostArray) -> None:
    """The errors of the layer below take the place of its slopes."""
    below = np.dot(layer.T, errors)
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
    folded = np.empty(first.shape, np.float32)
    for u in range(len(first)):
        for j in range(n_inputs):
            folded[u, j] = first[u, j] * parameters[j]

    lower, lower_errors = activate(folded, x.T)
    upper, upper_errors = activate(second, lower)
    errors = np.dot(last, upper)
    for k in range(len(errors)):
        for i in range(n_rows):
            tile.f[k, i] = errors[k, i] * unit[0] + base_score[k]
    evaluate(loss, tile, n_rows)
    for k in range(len(errors)):
        for i in range(n_rows):
            penalty = np.float32(output_penalty) * errors[k, i]
            errors[k, i] = np.float32(tile.g[k, i] / gradient_unit[0]) + penalty

    pass_back(errors, last, upper_errors)
    pass_back(upper_errors, second, lower_errors)
    np.dot(errors, upper.T, of_last)
    np.dot(upper_errors, lower.T, of_second)
    np.dot(lower_errors, x, of_first)
    for j in range(n_inputs):
        gradient[j] = 0
    for u in range(len(first)):
        for j in range(n_inputs):
            gradient[j] += of_first[u, j] * first[u, j]
            of_first[u, j] *= parameters[j]


@kernel
def adam_step(
    parameters: HostArray, gradient: HostArray, moments: HostArray, factors: HostArray
) -> None:
    momentum, memory, decay, length = factors[0], factors[1], factors[2], factors[3]
    sums, squares = moments[0], moments[1]
    for i in range(len(parameters)):
        sums[i] = momentum * sums[i] + gradient[i]
        squares[i] = memory * squares[i] + gradient[i] * gradient[i] + np.float32(1e-20)
        parameters[i] = decay * parameters[i] - length * sums[i] / np.sqrt(squares[i])
