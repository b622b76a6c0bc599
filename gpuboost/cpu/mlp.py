"""The elementwise parts of a network's step. As array code they took half of its time."""

import numpy as np

from gpuboost.cpu.jit import kernel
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


@kernel
def adam_step(
    parameters: HostArray, gradient: HostArray, moments: HostArray, factors: tuple[float, ...]
) -> None:
    momentum, memory, decay, length = factors
    sums, squares = moments[0], moments[1]
    for i in range(len(parameters)):
        sums[i] = np.float32(momentum) * sums[i] + gradient[i]
        squares[i] = np.float32(memory) * squares[i] + gradient[i] * gradient[i] + np.float32(1e-20)
        move = np.float32(length) * sums[i] / np.sqrt(squares[i])
        parameters[i] = np.float32(decay) * parameters[i] - move
