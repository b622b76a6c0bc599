"""The Gaussian kernel."""

from gpuboost.losses import EPSILON
from gpuboost.model.arrays import Array, Namespace

# Too small a kernel value to matter. Far smaller ones are subnormal, which slows every product.
LOWEST_EXPONENT = -100.0


def gaussian(xp: Namespace, left: Array, right: Array, gamma: float) -> Array:
    """exp(-γ‖l - r‖²) for each row l of `left` and each row r of `right`."""
    # A little less than γ, so that equal rows give one whatever the rounding, even far out.
    lowered = gamma * (1 - 2 * (left.shape[1] + 2) * EPSILON)
    exponents = (2 * gamma * left) @ right.T
    exponents -= lowered * (left * left).sum(axis=1, keepdims=True)
    exponents -= lowered * (right * right).sum(axis=1)
    return xp.exp(xp.clip(exponents, LOWEST_EXPONENT, 0.0, out=exponents), out=exponents)
