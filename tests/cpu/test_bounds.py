"""A column's bound is never below its best cut, and is seldom far above it."""

import numba
import numpy as np
import pytest

from gpuboost.cpu import bounds


def best_gain(sums, penalty, min_rows):
    """In Python's own integers and fractions, for missing values on either side."""
    totals, best = sums.astype(object).sum(axis=1), 0
    for first in 0, 1:
        for left in sums[:, first:].astype(object).cumsum(axis=1).T:
            if min_rows <= left[-1] <= totals[-1] - min_rows:
                hl, hr = left[-2] + penalty, totals[-2] - left[-2] + penalty
                cross = left[:-2] * hr - (totals[:-2] - left[:-2]) * hl
                best = max(best, (cross**2).sum() / (hl * hr * (hl + hr)))
    return best


@numba.njit
def bound(histogram, penalty, min_rows):
    pulls = np.empty((len(histogram) - 2, 2), np.float32)
    rough = bounds.roughen(histogram[:, -1].copy(), penalty, min_rows, pulls)
    return bounds.most_column_gain(histogram, 0, histogram.shape[1], rough, pulls)


@pytest.mark.parametrize("kind", ["plain", "one-sided", "heavy tails", "tiny"])
def test_a_bound_holds(kind):
    rng = np.random.default_rng(0)
    for _ in range(60):
        n_rows = rng.integers(30, 3000)
        n_bins = rng.integers(bounds.FEWEST_BINS, 257)
        width = rng.choice([1, 1, 3])
        g, h = rng.normal(size=(width, n_rows)), rng.random(n_rows)
        if kind == "one-sided":
            g = h * (1 + 1e-7 * g)
        if kind == "heavy tails":
            g, h = rng.standard_cauchy(g.shape) ** 3, h**40
        g_bits, h_bits = (
            rng.integers(1, [45, 32]) if kind == "tiny" else (62 - int(n_rows).bit_length(), 32)
        )
        rows = [*(g / abs(g).max() * 2.0**g_bits), np.maximum(h * 2.0**h_bits, 1), np.ones(n_rows)]
        sums = np.zeros((n_bins, width + 2), np.int64)
        codes = rng.integers(rng.integers(2), n_bins, n_rows)
        np.add.at(sums, codes, np.transpose(rows).astype(np.int64))
        penalty, min_rows = int(rng.choice([0, 10]) << h_bits), int(rng.choice([1, 10]))
        most = bound(np.ascontiguousarray(sums.cumsum(axis=0).T), float(penalty), min_rows)
        best = best_gain(sums.T, penalty, min_rows)
        assert most >= best
        assert kind != "plain" or most < 1.02 * best
