"""What a hidden unit applies to its input. Each function overwrites the array that it gets."""

from collections.abc import Callable

import numpy as np

from gpuboost.model.arrays import Array, Namespace

# A network's units saturate here. So a unit with only this bias is constant, and is its intercept.
SATURATION = 50.0


def _logistic(xp: Namespace, x: Array) -> Array:
    """As a tanh, which overflows for no input."""
    x *= 0.5
    xp.tanh(x, out=x)
    x += 1
    x *= 0.5
    return x


ACTIVATIONS: dict[str, Callable[[Namespace, Array], Array]] = {
    "relu": lambda xp, x: xp.clip(x, 0, SATURATION, out=x),
    "tanh": lambda xp, x: xp.tanh(x, out=x),
    "logistic": _logistic,
}


def saturated(activation: str) -> float:
    """The value of a network's constant unit."""
    return float(ACTIVATIONS[activation](np, np.full(1, SATURATION))[0])


def _tanh_slope(xp: Namespace, value: Array) -> Array:
    value *= value
    return xp.subtract(1, value, out=value)


def _logistic_slope(xp: Namespace, value: Array) -> Array:
    value *= 1 - value
    return value


def _relu_slope(xp: Namespace, value: Array) -> Array:
    is_rising = value > 0
    is_rising &= value < SATURATION
    value[...] = is_rising
    return value


# The derivatives of the activations that a network can have, from their values.
SLOPES: dict[str, Callable[[Namespace, Array], Array]] = {
    "relu": _relu_slope,
    "tanh": _tanh_slope,
    "logistic": _logistic_slope,
}
