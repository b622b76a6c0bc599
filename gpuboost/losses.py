"""Losses for each row, and their first two derivatives in the raw score `f`.

They run on NumPy arrays, or on CuPy arrays with `xp=cupy`.
"""

import numpy as np

from gpuboost.model.arrays import Array, Namespace

__all__ = [
    "AbsoluteError",
    "Gamma",
    "Logistic",
    "MeanSquaredError",
    "Poisson",
    "PseudoHuber",
    "Quantile",
    "Softmax",
    "Tweedie",
]

EPSILON = float(np.finfo(np.float64).eps)

# exp of this, and of its negative, is a normal float64.
_LARGEST_EXPONENT = 700.0


class MeanSquaredError:
    """(f - y)²."""

    @staticmethod
    def compute_loss(y: Array, f: Array, *, xp: Namespace = np) -> Array:
        error = xp.subtract(f, y)
        return error * error

    @staticmethod
    def compute_derivatives(y: Array, f: Array, *, xp: Namespace = np) -> tuple[Array, Array]:
        g = 2.0 * xp.subtract(f, y)
        return g, xp.full_like(g, 2.0)


class PseudoHuber:
    """δ²(√(1 + (e/δ)²) - 1) with e = f - y: squared near zero, and linear beyond δ."""

    @staticmethod
    def compute_loss(y: Array, f: Array, delta: float = 1.0, *, xp: Namespace = np) -> Array:
        squared = xp.subtract(f, y) ** 2
        return squared / (1 + xp.sqrt(1 + squared / delta / delta))  # the same, without cancelling

    @staticmethod
    def compute_derivatives(
        y: Array, f: Array, delta: float = 1.0, *, xp: Namespace = np
    ) -> tuple[Array, Array]:
        error = xp.subtract(f, y)
        damping = 1 / xp.sqrt(1 + (error / delta) ** 2)
        return error * damping, xp.maximum(damping * damping * damping, EPSILON)


class Quantile:
    """The pinball loss. It has no curvature, so 1 stands in for the Hessian."""

    @staticmethod
    def compute_loss(y: Array, f: Array, quantile: float = 0.5, *, xp: Namespace = np) -> Array:
        error = xp.subtract(f, y)
        return xp.maximum(-quantile * error, (1 - quantile) * error)

    @staticmethod
    def compute_derivatives(
        y: Array, f: Array, quantile: float = 0.5, *, xp: Namespace = np
    ) -> tuple[Array, Array]:
        g = (xp.subtract(f, y) >= 0) - quantile
        return g, xp.ones_like(g)


class AbsoluteError:
    """|f - y|. It has no curvature, so 1 stands in for the Hessian."""

    @staticmethod
    def compute_loss(y: Array, f: Array, *, xp: Namespace = np) -> Array:
        return xp.abs(xp.subtract(f, y))

    @staticmethod
    def compute_derivatives(y: Array, f: Array, *, xp: Namespace = np) -> tuple[Array, Array]:
        g = 1.0 * xp.sign(xp.subtract(f, y))
        return g, xp.ones_like(g)


class Poisson:
    """The deviance 2(y log(y/μ) - y + μ) of the mean μ = exp(f), for y ≥ 0."""

    link = "log"

    @staticmethod
    def compute_loss(y: Array, f: Array, *, xp: Namespace = np) -> Array:
        log_y = xp.log(xp.add(y, xp.equal(y, 0)))
        return 2 * xp.maximum(y * (log_y - f) - y + xp.exp(f), 0)

    @staticmethod
    def compute_derivatives(y: Array, f: Array, *, xp: Namespace = np) -> tuple[Array, Array]:
        mean = xp.exp(f)
        return 2 * (mean - y), 2 * mean


class Gamma:
    """The deviance 2(log(μ/y) + y/μ - 1) of the mean μ = exp(f), for y > 0."""

    link = "log"

    @staticmethod
    def compute_loss(y: Array, f: Array, *, xp: Namespace = np) -> Array:
        log_ratio = xp.log(y) - f
        return 2 * xp.maximum(xp.exp(log_ratio) - 1 - log_ratio, 0)

    @staticmethod
    def compute_derivatives(y: Array, f: Array, *, xp: Namespace = np) -> tuple[Array, Array]:
        ratio = y / xp.exp(f)
        return 2 * (1 - ratio), 2 * ratio


class Tweedie:
    """The deviance of the mean μ = exp(f), for y ≥ 0 with a variance in proportion to μ^power.

    The power lies between Poisson's 1 and gamma's 2.
    """

    link = "log"

    @staticmethod
    def compute_loss(y: Array, f: Array, power: float = 1.5, *, xp: Namespace = np) -> Array:
        a, b = 2 - power, 1 - power
        at_y = xp.power(y, a)
        fall = y * xp.exp(xp.multiply(b, f)) - at_y
        rise = xp.exp(xp.multiply(a, f)) - at_y
        return 2 * xp.maximum(rise / a - fall / b, 0)

    @staticmethod
    def compute_derivatives(
        y: Array, f: Array, power: float = 1.5, *, xp: Namespace = np
    ) -> tuple[Array, Array]:
        a, b = 2 - power, 1 - power
        expected, observed = xp.exp(xp.multiply(a, f)), y * xp.exp(xp.multiply(b, f))
        return 2 * (expected - observed), 2 * (a * expected - b * observed)


class Logistic:
    """log(1 + exp(-yf)), for y = ±1."""

    @staticmethod
    def probabilities(f: Array, *, xp: Namespace = np) -> Array:
        """σ(f), to full relative precision however small it is."""
        return 1 / (1 + xp.exp(xp.minimum(xp.negative(f), _LARGEST_EXPONENT)))

    @staticmethod
    def compute_loss(y: Array, f: Array, *, xp: Namespace = np) -> Array:
        margin = xp.multiply(y, f)
        return xp.log1p(xp.exp(-xp.abs(margin))) - xp.minimum(margin, 0)

    @staticmethod
    def compute_derivatives(y: Array, f: Array, *, xp: Namespace = np) -> tuple[Array, Array]:
        odds = xp.exp(xp.minimum(xp.multiply(y, f), _LARGEST_EXPONENT))
        wrong = 1 / (1 + odds)
        return -wrong * y, xp.maximum(wrong * (odds * wrong), EPSILON)


class Softmax:
    """-log p[y], for y = 0 … K - 1 and f of shape (rows, K). The Hessian is its diagonal."""

    @staticmethod
    def probabilities(f: Array, *, xp: Namespace = np) -> Array:
        shares = xp.exp(_below_largest(f, xp))
        return (shares / shares.sum(axis=0)).T

    @staticmethod
    def compute_loss(y: Array, f: Array, *, xp: Namespace = np) -> Array:
        shifted = _below_largest(f, xp)
        own = shifted[xp.asarray(y, np.int64), xp.arange(len(f))]
        return xp.log(xp.exp(shifted).sum(axis=0)) - own

    @staticmethod
    def compute_derivatives(y: Array, f: Array, *, xp: Namespace = np) -> tuple[Array, Array]:
        p = Softmax.probabilities(f, xp=xp).T
        is_own = xp.arange(len(p))[:, None] == xp.asarray(y)
        return (p - is_own).T, xp.maximum(p * (1 - p), EPSILON).T


def _below_largest(f: Array, xp: Namespace) -> Array:
    """Scores less their row's largest, with classes first: that way round, sums vectorise."""
    by_class = xp.asarray(f).T
    return by_class - by_class.max(axis=0)
