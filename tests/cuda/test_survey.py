"""Both backends' kernels for all columns at once, against array code for one column at a time."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuboost.cpu.backend import CpuBackend
from gpuboost.data.jumps import deviations_of, find_jumps
from gpuboost.data.pairs import pair_columns
from gpuboost.data.scaling import scaling_on_device
from gpuboost.data.stats import column_stats, cut_in_order
from gpuboost.model.terms import Scaling
from tests.emulation import thread_order


@pytest.fixture(params=["cpu", "threads", "cuda-forwards", "cuda-backwards"])
def backend(request, monkeypatch):
    if request.param == "threads":
        monkeypatch.setattr("gpuboost.cpu.threads.WORK_PER_THREAD", 100)
    if not request.param.startswith("cuda"):
        monkeypatch.setattr("gpuboost.cpu.survey.SORTED_CELLS", 5000)
        with CpuBackend(3 if request.param == "threads" else 1) as backend:
            yield backend
        return
    with request.getfixturevalue("gpu").backend() as backend:
        monkeypatch.setattr("gpuboost.cuda.survey.SORTED_CELLS", 5000)
        with thread_order(reverse=request.param != "cuda-forwards"):
            yield backend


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
def test_columns_are_cut_as_one_by_one(backend, dtype, n_rows, max_bins):
    X = np.column_stack(awkward_columns(np.random.default_rng(n_rows), n_rows)).astype(dtype)
    columns = np.arange(X.shape[1], dtype=np.uint32)[::-1].copy()
    found = backend.cut_columns(backend.to_device(X), columns, max_bins)
    expected = cut_in_order([np.sort(x[x == x]) for x in X.T[columns]], max_bins)
    for actual, wanted in zip(found[:3], expected, strict=False):
        assert_array_equal(actual, wanted)
    assert_array_equal(found.n_missing, np.isnan(X).sum(axis=0)[columns])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [0, 1, 1500])
def test_the_reach_is_that_of_the_given_rows(backend, dtype, n_rows):
    rng = np.random.default_rng(0)
    X = np.column_stack(awkward_columns(rng, 2000)).astype(dtype)
    rows = rng.permutation(len(X))[:n_rows].astype(np.uint32)
    (found,) = backend.to_host([backend.column_reach(*map(backend.to_device, (X, rows)))])
    assert_array_equal(found, np.fmax.reduce([-X[rows], X[rows]], axis=1, initial=-np.inf))


@pytest.mark.parametrize("target", ["steps", "rare class", "heavy tails", "noise", "constant"])
def test_the_screen_passes_every_jump_and_few_other_columns(backend, target):
    rng = np.random.default_rng(0)
    X = np.column_stack([*awkward_columns(rng, 2048), rng.random((2048, 4))])
    X[:, -1] = (X[:, 0] + 0.001 * X[:, -1]).round(2)  # ties
    X[:, -3] = 2.0**52 + (5000 * X[:, -2]).round()  # values that differ in their last bits
    y = deviations_of(
        {
            "steps": (X[:, 0] > 0.31) + (X[:, -2] > 0.5) + 0.02 * rng.normal(size=len(X)),
            "rare class": 1.0 * (rng.random(len(X)) < 0.01),
            "heavy tails": rng.standard_cauchy(len(X)),
            "noise": rng.normal(size=len(X)),
            "constant": np.zeros(len(X)),
        }[target]
    )
    matrix, columns = backend.to_device(X), np.arange(X.shape[1], dtype=np.uint32)
    cuts = column_stats(backend, matrix, 60).cuts
    has_jump = np.array([find_jumps(cuts[j, cuts[j] < np.inf], X[:, j], y).any() for j in columns])
    passed = backend.to_host([backend.screen_jumps(matrix, columns, cuts, y)])[0] > 0
    assert has_jump.any() == (target == "steps")
    assert passed[has_jump].all()
    assert passed[~has_jump].sum() <= 4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pairs_are_those_of_array_code(backend, dtype):
    rng = np.random.default_rng(0)
    X = np.column_stack(awkward_columns(rng, 150)).astype(dtype)
    columns = np.array([1, 2, 4, 5], np.uint32)
    scaling = Scaling(columns, np.full(4, -1.0), np.full(4, 9.0), *rng.random((2, 4)))
    matrix, on_device = backend.to_device(X), scaling_on_device(backend, scaling)
    wanted = np.array([29, 3, 14], np.uint32)
    z, made, some = backend.to_host(
        [
            backend.standardise(matrix, on_device),
            pair_columns(backend, matrix, on_device),
            pair_columns(backend, matrix, on_device, wanted),
        ]
    )
    x, (i, j) = X.T[columns].astype(float), np.triu_indices(4, 1)
    with np.errstate(all="ignore"):
        expected = np.vstack([x[i] - x[j], x[i] * x[j], x[i] / x[j], z[i] + z[j], z[i] - z[j]]).T
    assert_array_equal(made, np.where(np.isfinite(expected), expected, np.nan))
    assert_array_equal(some, made[:, wanted])
