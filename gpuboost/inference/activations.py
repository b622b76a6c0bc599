"""What a hidden unit, or a kernel's centre, applies to its input."""

from collections.abc import Callable

import numpy as np

from gpuboost.losses import EPSILON
from gpuboost.model.arrays import Array, Namespace

# A network's units saturate here. So a unit with only this bias is constant, and is its intercept.
SATURATION = 50.0

# Too small a kernel value to matter. Far smaller ones are subnormal, which slows every product.
LOWEST_EXPONENT = -100.0


def _logistic(xp: Namespace, x: Array) -> Array:
    """As a tanh, which overflows for no input."""
    x *= 0.5
    xp.tanh(x, out=x)
    x += 1
    x *= 0.5
    return x


# Each overwrites the array that it gets, and so do the `SLOPES`.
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


def gaussian(xp: Namespace, left: Array, right: Array, gamma: float) -> Array:
    """exp(-γ‖l - r‖²) for each row l of `left` and each row r of `right`."""
    # A little less than γ, so that equal rows give one whatever the rounding, even far out.
    lowered = gamma * (1 - 2 * (left.shape[1] + 2) * EPSILON)
    exponents = (2 * gamma * left) @ right.T
    exponents -= lowered * (left * left).sum(axis=1, keepdims=True)
    exponents -= lowered * (right * right).sum(axis=1)
    return xp.exp(xp.clip(exponents, LOWEST_EXPONENT, 0.0, out=exponents), out=exponents)
