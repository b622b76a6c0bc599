"""The part of speed.py that sets the two costliest loops beside what one core can do."""

import timeit
from collections.abc import Callable, Iterator

import numba
import numpy as np
from contest import Settings

from gpuboost.backend import CodeColumns
from gpuboost.cpu.backend import CpuBackend
from gpuboost.cpu.codes import Codes, codes_of
from gpuboost.cpu.histograms import fill_histogram, new_portion
from gpuboost.data.bins import as_bins, fit_binning
from gpuboost.data.stats import column_stats

ROWS, COLUMNS = 10**6, 28


def report() -> Iterator[str]:
    rng = np.random.default_rng(0)
    hertz = 2 * 10**8 / _least_seconds(lambda: _two_cycles_each(10**8))
    with CpuBackend(1) as backend:
        drawn = rng.integers(256, size=(COLUMNS, ROWS), dtype=np.uint8)
        binning = fit_binning(column_stats(backend, drawn.T.astype(np.float32, order="C"), 255))
        layouts = backend.lay_out(
            CodeColumns((drawn,), np.arange(COLUMNS, dtype=np.uint32)),
            np.arange(ROWS, dtype=np.uint32),
        )
        codes = codes_of(as_bins(backend, *layouts, binning))
    derivatives = np.ones((ROWS, 2), np.int64)
    for label, n_parts in ("all rows", 1), ("a half", 2), ("a 32nd", 32), ("a 512th", 512):
        parts = rng.integers(n_parts, size=ROWS)
        rows, ends = parts.argsort(kind="stable").astype(np.uint32), np.bincount(parts).cumsum()
        seconds = _least_seconds(_fill_each, codes, derivatives, rows, np.append(0, ends))
        yield f"Histogram of {label}: {seconds * hertz / drawn.size:.2f} cycles a cell"

    square = rng.standard_normal((2048, 2048), np.float32)
    rate = 2 * 2048**3 / _least_seconds(np.matmul, square, square)
    X = rng.standard_normal((ROWS // 2, COLUMNS), np.float32)
    one, six = (
        _least_seconds(Settings(1, rounds, p_tree=0).gpuboost().fit, X, X[:, 0] > 0)
        for rounds in (1, 6)
    )
    # The features are made twice, and only half of their symmetric Gram matrix is computed.
    width = Settings.n_components + 1
    operations = len(X) * width * (4 * (COLUMNS + 1) + width + 4)
    yield (
        f"Fourier round: {5 * operations / (six - one) / rate:.0%} of the core's "
        f"{rate / 1e9:.0f} GFLOP/s in float32 products, at {hertz / 1e9:.1f} GHz"
    )


def _least_seconds(function: Callable[..., object], *arguments: object) -> float:
    return min(timeit.repeat(lambda: function(*arguments), number=1, repeat=4))


@numba.njit
def _two_cycles_each(n_steps: int) -> int:
    """An exclusive or and then an addition, each of which waits for the other."""
    x = 1
    for i in range(n_steps):
        x = (x ^ i) + n_steps
    return x


@numba.njit
def _fill_each(codes: Codes, derivatives: np.ndarray, rows: np.ndarray, ends: np.ndarray) -> None:
    histogram, room = np.empty((3, 256 * COLUMNS), np.int64), new_portion(codes, 2, 0, 1)
    for part in range(len(ends) - 1):
        fill_histogram(codes, derivatives, rows[ends[part] : ends[part + 1]], histogram, room)
