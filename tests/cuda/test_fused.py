"""Each fused kernel gives what the array code that it stands in for gives on the CPU."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuboost.data.bins import find_jumps
from gpuboost.data.stats import cut_column, midpoints


def awkward_columns(rng, n):
    x = rng.normal(size=n)
    return [
        x,
        np.where(rng.random(n) < 0.3, -np.nan, x),
        np.where(x < 1, 0.0 * x, x),  # mostly zeros, of both signs
        np.where(x > -1, 9, x),
        rng.zipf(1.3, n),
        rng.integers(17, size=n),
        rng.integers(18, size=n),
        np.full(n, 3.0),
        np.full(n, np.nan),
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_rows", "max_bins"), [(1, 255), (300, 2), (1024, 17), (2500, 255)])
def test_columns_are_cut_alike(gpu, either_order, monkeypatch, dtype, n_rows, max_bins):
    monkeypatch.setattr("gpuboost.cuda.fused.SORTED_CELLS", 5000)
    X = np.column_stack(awkward_columns(np.random.default_rng(n_rows), n_rows)).astype(dtype)
    columns = np.arange(X.shape[1], dtype=np.uint32)[::-1].copy()
    with gpu.backend() as backend:
        found = backend.fused.cut_columns(backend.to_device(X), columns, max_bins)
    for column, cuts in zip(columns, found, strict=True):
        for actual, expected in zip(cuts, cut_column(X[:, column], max_bins), strict=True):
            assert_array_equal(actual, expected)


@pytest.mark.parametrize("target", ["steps", "rare class", "heavy tails", "noise", "constant"])
def test_the_screen_passes_every_jump_and_few_other_columns(gpu, either_order, target):
    rng = np.random.default_rng(0)
    X = np.column_stack([*awkward_columns(rng, 2048), rng.random((2048, 3))])
    X[:, -1] = (X[:, 0] + 0.001 * X[:, -1]).round(2)  # ties
    y = {
        "steps": (X[:, 0] > 0.31) + (X[:, -2] > 0.5) + 0.02 * rng.normal(size=len(X)),
        "rare class": 1.0 * (rng.random(len(X)) < 0.01),
        "heavy tails": rng.standard_cauchy(len(X)),
        "noise": rng.normal(size=len(X)),
        "constant": np.zeros(len(X)),
    }[target]
    y = (y - y.mean()) / (np.ptp(y) or 1)
    cuts = [np.unique(midpoints(*cut_column(x, 60)[:2])) for x in X.T]
    has_jump = np.array([find_jumps(own, x, y).any() for own, x in zip(cuts, X.T, strict=True)])
    with gpu.backend() as backend:
        passed = backend.fused.screen_jumps(backend.to_device(X), y, cuts)
    assert has_jump.any() == (target == "steps")
    assert passed[has_jump].all()
    assert passed[~has_jump].sum() <= 3
