"""The usual losses as kernels. `gpuboost.losses` has their plain forms and test oracles.

The C library's exp and log1p would keep these loops from vectorising, so they are series here.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuboost.backend import LossKind
from gpuboost.cpu.compiling import fused_lean_helper, helper, inlined, lean_helper
from gpuboost.cpu.jit import copy, read_only
from gpuboost.model.arrays import HostArray

EPSILON = float(np.finfo(np.float64).eps)
LN_2 = math.log(2)
# Rows that lie a power of two apart would share sets of the cache.
PADDING = 8
SQUARED_ERROR, LOGISTIC = int(LossKind.SQUARED_ERROR), int(LossKind.LOGISTIC)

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


@inlined
def bounded(h: float, least: float) -> float:
    """Never NaN: rounds go on after scores that the loop is yet to refuse."""
    least = least if least > EPSILON else EPSILON
    return h if h > least else least


class Loss(NamedTuple):
    """A `KernelLoss` with its arrays as bytes, so that one compilation serves all their types."""

    kind: int
    floor: float
    n_rows: int
    n_targets: int
    y: HostArray
    weights: HostArray  # or empty


def loss_of(kind: LossKind, floor: float, y: HostArray, weights: HostArray | None = None) -> Loss:
    def as_bytes(array: HostArray) -> HostArray:
        return read_only(np.ascontiguousarray(array).ravel().view(np.uint8))

    weights = np.empty(0) if weights is None else weights
    return Loss(int(kind), floor, len(y), math.prod(y.shape[1:]), as_bytes(y), as_bytes(weights))


class Tile(NamedTuple):
    """Some rows, while their losses are worked out. `y`, `f`, `g` and `h` are (K, rows)."""

    y: HostArray
    weights: HostArray
    losses: HostArray
    spare: HostArray
    f: HostArray
    g: HostArray
    h: HostArray


@inlined
def new_tile(n_outputs: int, n_rows: int) -> Tile:
    a, b = np.empty((3, n_rows)), np.empty((4, n_outputs, n_rows + PADDING))
    return Tile(b[0], a[0], a[1], a[2], b[1], b[2], b[3])


@inlined
def copy_every(source: HostArray, stride: int, count: int, target: HostArray) -> None:
    for i in range(count):
        target[i] = source[np.uint64(i * stride)]


@lean_helper
def read_labels(loss: Loss, first: int, n: int, tile: Tile, at: int) -> None:
    """Of the `n` rows from `first` on, into the tile from `at` on."""
    weights = tile.weights[at:]
    for k in range(loss.n_targets):
        start, y = first * loss.n_targets + k, tile.y[k, at:]
        if loss.kind == SQUARED_ERROR:
            copy_every(loss.y.view(np.float64)[start:], loss.n_targets, n, y)
        else:
            copy_every(loss.y.view(np.float32)[start:], loss.n_targets, n, y)
    if len(loss.weights) > loss.n_rows:
        copy(loss.weights.view(np.float64)[first:], n, weights)
    elif len(loss.weights):
        copy(loss.weights[first:], n, weights)
    else:
        for i in range(n):
            weights[i] = 1


@fused_lean_helper
def squared_error(tile: Tile, k: int, n: int) -> None:
    y, f, g, h = tile.y[k], tile.f[k], tile.g[k], tile.h[k]
    for i in range(n):
        is_gap, weight = y[i] != y[i], tile.weights[i]
        error = 0.0 if is_gap else f[i] - y[i]
        tile.losses[i] += error * error * weight
        g[i], h[i] = 2 * error * weight, (EPSILON if is_gap else 2.0) * weight


@fused_lean_helper
def logistic(tile: Tile, k: int, n: int, floor: float) -> None:
    # In several loops, whose shorter chains of arithmetic overlap better.
    y, f, g, h, odds = tile.y[k], tile.f[k], tile.g[k], tile.h[k], tile.spare
    for i in range(n):
        odds[i] = exp_of_negative(abs(f[i]))
    for i in range(n):
        margin = (2 * y[i] - 1) * f[i]
        loss = log1p(odds[i]) - (0.0 if margin > 0 else margin)
        tile.losses[i] += (0.0 if y[i] != y[i] else loss) * tile.weights[i]
    for i in range(n):
        is_gap, sign, larger = y[i] != y[i], 2 * y[i] - 1, 1 / (1 + odds[i])
        smaller = odds[i] * larger
        wrong = smaller if sign * f[i] > 0 else larger
        g[i] = (0.0 if is_gap else -sign * wrong) * tile.weights[i]
        h[i] = (EPSILON if is_gap else bounded(smaller * larger, floor * wrong)) * tile.weights[i]


@fused_lean_helper
def softmax(tile: Tile, n: int, floor: float) -> None:
    y, f, g, largest, totals = tile.y[0], tile.f, tile.g, tile.losses, tile.spare
    for i in range(n):
        largest[i], totals[i] = f[0, i], 0
    for k in range(1, len(f)):
        for i in range(n):
            largest[i] = f[k, i] if f[k, i] > largest[i] else largest[i]
    for k in range(len(f)):
        for i in range(n):
            g[k, i] = exp_of_negative(largest[i] - f[k, i])
        for i in range(n):
            totals[i] += g[k, i]
    for i in range(n):
        loss = math.log(totals[i]) + (largest[i] - f[np.uint32(y[i]), i])
        tile.losses[i], totals[i] = loss * tile.weights[i], 1 / totals[i]
    for k in range(len(f)):
        for i in range(n):
            p = g[k, i] * totals[i]
            slope = p - 1 if y[i] == k else p
            g[k, i] = slope * tile.weights[i]
            tile.h[k, i] = bounded(p * (1 - p), floor * abs(slope)) * tile.weights[i]


@helper
def evaluate(loss: Loss, tile: Tile, n: int) -> None:
    """From the labels and scores of a tile's first rows, to their weighted losses, g and h."""
    for i in range(n):
        tile.losses[i] = 0
    for k in range(loss.n_targets):
        if loss.kind == SQUARED_ERROR:
            squared_error(tile, k, n)
        elif loss.kind == LOGISTIC:
            logistic(tile, k, n, loss.floor)
        else:
            softmax(tile, n, loss.floor)
