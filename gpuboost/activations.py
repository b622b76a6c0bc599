"""What a hidden unit applies to its input. Each function overwrites the array that it gets."""

from collections.abc import Callable

from gpuboost.arrays import Array, Namespace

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
    "cos": lambda xp, x: xp.cos(x, out=x),
    "relu": lambda xp, x: xp.clip(x, 0, SATURATION, out=x),
    "tanh": lambda xp, x: xp.tanh(x, out=x),
    "logistic": _logistic,
}
