"""The classifiers' losses as kernels. `gpuboost.losses` has their plain forms and test oracles.

The C library's exp and log1p would keep these loops from vectorising, so they are series here.
"""

import math

import numpy as np

from gpuboost.cpu.jit import fused_helper, fused_kernel, inlined
from gpuboost.model.arrays import HostArray

EPSILON = float(np.finfo(np.float64).eps)
LN_2 = math.log(2)

# Enough terms for 13 digits on the ranges in use.
EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12))
ATANH_SERIES = tuple(1 / (2 * n + 1) for n in range(12))


@inlined
def polynomial(c: tuple[float, ...], x: float) -> float:
    """Twelve terms by Estrin's scheme, whose steps overlap where Horner's wait on each other."""
    x2 = x * x
    low = (c[0] + c[1] * x) + (c[2] + c[3] * x) * x2
    middle = (c[4] + c[5] * x) + (c[6] + c[7] * x) * x2
    high = (c[8] + c[9] * x) + (c[10] + c[11] * x) * x2
    return low + (middle + high * (x2 * x2)) * (x2 * x2)


@inlined
def exp_of_negative(x: float) -> float:
    """exp(-x) for x >= 0, as a power of two times a series in what is left."""
    x = 700.0 if x > 700 else x
    halvings = np.int32(x * (1 / LN_2) + 0.5)
    power = np.int64((1023 - halvings) << 52).view(np.float64)
    return float(power * polynomial(EXP_SERIES, halvings * LN_2 - x))


@inlined
def log1p(x: float) -> float:
    """For 0 <= x <= 1, as 2 atanh(x / (2 + x))."""
    s = x / (2 + x)
    # The tiny term keeps the powers from being subnormal, which is slow.
    return 2 * s * polynomial(ATANH_SERIES, s * s + 1e-30)


@fused_kernel
def logistic_losses(
    y: HostArray, f: HostArray, update: HostArray, step: float, losses: HostArray
) -> None:
    # In two loops, whose shorter chains of arithmetic overlap better.
    for i in range(len(y)):
        losses[i] = exp_of_negative(abs(f[i] + step * update[i]))
    for i in range(len(y)):
        margin = (2 * y[i] - 1) * (f[i] + step * update[i])
        losses[i] = log1p(losses[i]) - (0.0 if margin > 0 else margin)


@fused_kernel
def logistic_derivatives(
    y: HostArray, f: HostArray, floor: float, g: HostArray, h: HostArray
) -> None:
    for i in range(len(y)):
        sign, odds = 2 * y[i] - 1, exp_of_negative(abs(f[i]))
        larger = 1 / (1 + odds)
        smaller = odds * larger
        wrong = smaller if sign * f[i] > 0 else larger
        g[i], h[i] = -sign * wrong, max(smaller * larger, floor * wrong, EPSILON)


@fused_helper
def exponentiate(f: HostArray, shares: HostArray) -> tuple[HostArray, HostArray]:
    """Write exp(score - its row's largest) into `shares`. Returns each row's largest and sum."""
    largest, totals = np.empty(f.shape[1]), np.empty(f.shape[1])
    for i in range(len(largest)):
        largest[i], totals[i] = f[0, i], 0
    for k in range(1, len(f)):
        for i in range(len(largest)):
            largest[i] = f[k, i] if f[k, i] > largest[i] else largest[i]
    for k in range(len(f)):
        for i in range(len(largest)):
            shares[k, i] = exp_of_negative(largest[i] - f[k, i])
        for i in range(len(largest)):
            totals[i] += shares[k, i]
    return largest, totals


@fused_kernel
def softmax_losses(y: HostArray, f: HostArray, shares: HostArray, losses: HostArray) -> None:
    largest, totals = exponentiate(f, shares)
    for i in range(len(y)):
        losses[i] = math.log(totals[i]) + (largest[i] - f[np.uint32(y[i]), i])


@fused_kernel
def softmax_derivatives(
    y: HostArray, f: HostArray, floor: float, g: HostArray, h: HostArray
) -> None:
    _, factors = exponentiate(f, g)
    for i in range(len(y)):
        factors[i] = 1 / factors[i]
    for k in range(len(f)):
        for i in range(len(y)):
            p = g[k, i] * factors[i]
            slope = p - 1 if y[i] == np.float32(k) else p
            g[k, i], h[k, i] = slope, max(p * (1 - p), floor * abs(slope), EPSILON)
