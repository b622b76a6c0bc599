"""The all-reduce, and the summaries that pass through it."""

from collections import Counter

import numpy as np
import pytest

from gpuboost.cpu.backend import CpuBackend
from gpuboost.dask.worker import connect
from gpuboost.data import sketch as sketches
from gpuboost.data.sketch import PARTS, in_order, merge_counts, merge_sketches, sketch
from gpuboost.data.stats import column_stats, sample_rows
from gpuboost.objectives.scale import sampled_rows
from tests.dask.threads import Network, on_workers, stretches
from tests.data.views import view_of


@pytest.mark.parametrize("size", range(1, 10))
def test_every_worker_gets_every_value_once_and_in_order(size):
    network = Network(size)
    found = on_workers(size, lambda comm: comm.gather(comm.rank), network)
    assert found == [[*range(size)]] * size
    assert all(len(sent) <= np.log2(size) + 2 for sent in network.sent.values())


@pytest.mark.parametrize("size", [3, 4, 7])
def test_workers_share_even_the_rounding(size):
    parts = np.random.default_rng(0).normal(size=(size, 500)) * 10.0 ** np.arange(size)[:, None]
    first, *others = on_workers(size, lambda comm: comm.sum(parts[comm.rank]))
    np.testing.assert_allclose(first, parts.sum(axis=0))
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("seed", range(5))
def test_a_pooled_tally_keeps_ranks_mean_extremes_and_a_common_value(seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(60_000) < 0.3, 0, rng.standard_t(2, 60_000))
    values = np.sort(values) if seed % 2 else values
    weights, rows = rng.random(len(values)), stretches(len(values), 9000, 9000, 9001, 40_000)

    def work(comm):
        return merge_sketches(comm, [sketch(values[rows[comm.rank]], weights[rows[comm.rank]])])[0]

    pooled = on_workers(5, work)[0]
    assert len(pooled.values) <= 2 * PARTS + 3
    assert (np.diff(pooled.values) > 0).all()
    assert pooled.values[[0, -1]].tolist() == [values.min(), values.max()]
    assert pooled.values @ pooled.weights == pytest.approx(values @ weights)
    assert pooled.weights[pooled.values == 0] == pytest.approx(weights[values == 0].sum())
    for mark in np.quantile(values, np.linspace(0.01, 0.99, 30)):
        error = pooled.weights[pooled.values <= mark].sum() - weights[values <= mark].sum()
        assert abs(error) < 3 * weights.sum() / PARTS


def test_few_distinct_values_come_back_as_they_are():
    values, rows = np.random.default_rng(0).integers(900, size=5000), stretches(5000, 0, 777)
    found = on_workers(3, lambda comm: next(in_order(comm, [values[rows[comm.rank]]])))
    np.testing.assert_array_equal(found[0], np.sort(values))


@pytest.mark.parametrize("seed", range(6))
def test_which_of_too_many_levels_are_kept_does_not_depend_on_their_place(monkeypatch, seed):
    monkeypatch.setattr(sketches, "MOST_LEVELS", 40)
    rng = np.random.default_rng(seed)
    levels = rng.zipf(1.3, 2000)
    levels = (np.sort(levels) if seed % 2 else levels).tolist()
    rows = stretches(2000, *np.sort(rng.integers(2000, size=3)))
    expected = {level: count for level, count in Counter(levels).items() if count > 2000 / 40}
    for found in on_workers(4, lambda comm: merge_counts(comm, Counter(levels[rows[comm.rank]]))):
        assert found == expected


@pytest.mark.parametrize("n_rows", [90, 10_007])
def test_the_workers_samples_make_up_that_of_one_machine(n_rows):
    rows = stretches(n_rows, 1, 1, n_rows // 3)

    def work(comm):
        own = np.arange(n_rows)[rows[comm.rank]]
        return sample_rows(np, own, 500, comm), own[sampled_rows(np, len(own), comm)]

    at_random, evenly = map(np.concatenate, zip(*on_workers(4, work), strict=True))
    np.testing.assert_array_equal(at_random, sample_rows(np, np.arange(n_rows), 500))
    np.testing.assert_array_equal(evenly, sampled_rows(np, n_rows))


def test_bins_are_even_and_know_of_a_value_or_gap_on_one_worker():
    X = np.zeros((260_000, 4))
    X[:, 0] = np.sort(np.random.default_rng(0).lognormal(size=len(X)))
    X[:, 1], X[-3, 2], X[-5, 3] = X[:, 0].round(), 1, np.nan
    rows = stretches(len(X), 500, 150_000)

    def work(comm):
        with connect(CpuBackend(1), comm) as backend:
            return column_stats(backend, X[rows[comm.rank]], 255)

    stats = on_workers(3, work)[0]
    with CpuBackend(1) as backend:
        alone = column_stats(backend, X, 255)
    counts = np.bincount(stats.cuts[0].searchsorted(X[:, 0]))
    assert counts == pytest.approx(np.full(255, len(X) / 255), rel=0.25)
    np.testing.assert_array_equal(stats.cuts[1:], alone.cuts[1:])
    np.testing.assert_array_equal(stats.has_missing, alone.has_missing)
    assert stats.varies.all()


def test_workers_narrow_down_a_jump_together():
    x = np.random.default_rng(0).random(6000)
    y, rows = 1.0 * (x > 0.3141), stretches(len(x), 1500, 3000, 3000)

    def work(comm):
        own = rows[comm.rank]
        with connect(CpuBackend(1), comm) as backend:
            return view_of(backend, x[own, None], y[own]).binning.edges[0]

    edges = on_workers(4, work)[0]
    assert ((x[y == 0].max() <= edges) & (edges < x[y == 1].min())).any()
