"""Products of small float32 matrices. BLAS spends nearly half of its time on those in copying."""

from typing import Any

from gpuboost.cpu.compiling import leaf_helper, lean_helper
from gpuboost.cpu.lanes import LANES, load_floats, plus, store_floats, times
from gpuboost.model.arrays import HostArray

# A tile of the product, which stays in registers.
TILE_ROWS, TILE_COLUMNS = 4, 2 * LANES

Pair = tuple[Any, Any]  # of lanes


@lean_helper
def add_times(sums: Pair, row: Pair, factor: float) -> Pair:
    return plus(sums[0], times(row[0], factor)), plus(sums[1], times(row[1], factor))


@lean_helper
def store(out: HostArray, i: int, j: int, sums: Pair) -> None:
    at = i * (out.strides[0] // 4) + j
    store_floats(out, at, sums[0])
    store_floats(out, at + LANES, sums[1])


@leaf_helper
def multiply(a: HostArray, b: HostArray, out: HostArray) -> None:
    """`out = a @ b`, where the rows of `b` and `out` are contiguous, and whole tiles long."""
    last, zeros, stride = len(out) - 1, times(0.0, 0.0), b.strides[0] // 4
    for j in range(0, out.shape[1], TILE_COLUMNS):
        for p in range(0, len(out), TILE_ROWS):
            q, r, s = min(p + 1, last), min(p + 2, last), min(p + 3, last)  # the last may repeat
            w = x = y = z = zeros, zeros
            for k in range(a.shape[1]):
                row = load_floats(b, k * stride + j), load_floats(b, k * stride + j + LANES)
                w, x = add_times(w, row, a[p, k]), add_times(x, row, a[q, k])
                y, z = add_times(y, row, a[r, k]), add_times(z, row, a[s, k])
            store(out, p, j, w)
            store(out, q, j, x)
            store(out, r, j, y)
            store(out, s, j, z)
