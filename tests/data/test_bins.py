"""Bins and scalings."""

import numpy as np
import pytest

from gpuboost.cpu.backend import CpuBackend
from gpuboost.data import stats as own
from gpuboost.data.scaling import robust_summaries
from tests.data.views import view_of


@pytest.fixture
def backend():
    with CpuBackend() as backend:
        yield backend


def dataset(backend, *columns, y=None, max_bins=255):
    return view_of(backend, np.column_stack(columns), y, max_bins=max_bins)


def codes_of(data):
    return data.bins.by_row[:, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("max_bins", [2, 17, 255])
def test_codes_are_a_search_of_the_edges(backend, dtype, max_bins):
    x = np.random.default_rng(0).standard_cauchy(3001).astype(dtype)
    x[::7] = np.nan
    data = dataset(backend, x, max_bins=max_bins)
    expected = np.where(np.isnan(x), 0, data.binning.edges[0].searchsorted(x))
    np.testing.assert_array_equal(codes_of(data), expected)
    np.testing.assert_array_equal(data.bins.by_column, data.bins.by_row.T)
    counts = np.bincount(expected)[1:]
    assert len(counts) == max_bins
    assert np.ptp(counts) <= 1


@pytest.mark.parametrize(
    "values",
    [
        np.arange(255.0) + 1.7e15,
        1 + np.arange(4) * np.finfo(float).eps,
        np.arange(4) * 5e-324,
        np.array([-1.7e308, 1.6e308, 1.7e308]),
    ],
)
def test_few_values_get_a_bin_each(backend, values):
    np.testing.assert_array_equal(codes_of(dataset(backend, values)), 1 + np.arange(len(values)))


def test_a_common_value_wastes_no_bins(backend):
    x = np.append(np.zeros(9000), np.random.default_rng(0).normal(size=1000))
    assert len(np.unique(codes_of(dataset(backend, x)))) >= 254


@pytest.mark.parametrize("seed", range(5))
def test_no_bin_lies_across_a_jump_of_the_target(backend, seed):
    rng = np.random.default_rng(seed)
    x = rng.random(5000)
    y = (x > 0.3) - 2.0 * (x > 0.71) + rng.normal(0, 0.05, len(x))
    codes = codes_of(dataset(backend, x, y=y))
    for jump in (0.3, 0.71):
        assert codes[x <= jump].max() < codes[x > jump].min()


def test_scattered_rows_of_a_rare_class_are_no_jumps(backend):
    rng = np.random.default_rng(0)
    x, y = rng.random(5000), 1.0 * (np.arange(5000) % 1000 == 0)
    np.testing.assert_array_equal(codes_of(dataset(backend, x, y=y)), codes_of(dataset(backend, x)))


def test_a_value_too_rare_for_the_sample_keeps_its_column(backend, monkeypatch):
    monkeypatch.setattr(own, "BINNING_ROWS", 10)
    data = dataset(backend, np.ones(50_000), np.arange(50_000) == 123.0)
    assert data.binning.columns.tolist() == [1]
    assert np.flatnonzero(codes_of(data) == 2).tolist() == [123]
    assert data.scaled_columns(for_distances=True, rescale=True).scaling.scale > 0


def test_scaling_is_standard_on_clean_columns_and_ignores_an_outlier(backend):
    clean = 1e9 + np.random.default_rng(0).uniform(size=2000)
    spoilt = np.append([1e30, np.nan], clean[2:])
    data = dataset(backend, clean, spoilt)
    z = backend.standardise(
        data.matrix[:], data.scaled_columns(for_distances=True, rescale=True).scaling
    )
    np.testing.assert_allclose(z[0], (clean - clean.mean()) / clean.std(), atol=1e-5)
    np.testing.assert_allclose(z[1, 2:], z[0, 2:], atol=0.02)
    assert 3 < z[1, 0] < 5
    assert z[1, 1] == 0
    assert (z[2] == 1).all()


@pytest.mark.parametrize("n_rows", [1, 2, 501])
def test_summaries_are_those_of_each_column_alone(backend, monkeypatch, n_rows):
    monkeypatch.setattr("gpuboost.data.scaling.SUMMARISED_CELLS", 1500)
    x = np.random.default_rng(0).standard_cauchy(n_rows)
    X = np.column_stack([x, np.where(x < 1, x, np.nan), x > 2, x.round(), 0 * x, np.nan * x])
    extremes = np.tile([-1e6, 1e6], (X.shape[1], 1))
    found = robust_summaries(backend, X, np.arange(X.shape[1]), extremes)
    for column, summary in zip(X.T, found.T, strict=True):
        values = column[column == column]
        values = np.sort(values if len({*values}) > 1 else np.append(values, extremes[0]))
        median = values[len(values) // 2]
        reach = 3 * np.quantile(abs(values[values != median] - median), 0.75, method="lower")
        values = values.clip(median - reach, median + reach)
        expected = median - reach, median + reach, values.mean(), values.std()
        np.testing.assert_allclose(summary, expected, atol=1e-9)
