"""Rare values count by their share, in importances and in the default background."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gpuboost import SnapBoostClassifier, SnapBoostRegressor
from gpuboost.data.quantiles import column_quantiles
from gpuboost.device import choose_backend
from gpuboost.model.schema import NumberEncoding, Schema
from tests.cuda.conftest import emulated  # noqa: F401
from tests.explain.helpers import QUICK, total

ROWS = 20_000


def flags(*counts):
    rng = np.random.default_rng(0)
    return np.column_stack([rng.permutation(ROWS) < count for count in counts]).astype(float)


@pytest.mark.parametrize("counts", [(16, 8, 14, 11), (400,) * 5, (400,)], ids=str)
@pytest.mark.parametrize("n_coalitions", [1, 64])
def test_flags_count_by_their_share(counts, n_coalitions):
    X = flags(*counts)
    model = SnapBoostRegressor(p_tree=0, p_linear=1, **QUICK).fit(X, 300 * X.sum(axis=1))
    assert_allclose(model.feature_importances_, np.divide(counts, sum(counts)), rtol=0.02)
    explanation = model.explain(X[:2], n_coalitions=n_coalitions)
    assert_allclose(explanation.base_values, model.predict(X).mean(), rtol=1e-3)
    assert_allclose(total(explanation), model.predict(X[:2]), atol=1e-5)


def test_a_rare_level_counts_by_its_share():
    rare, common = flags(10, 10_000).T > 0
    X = pd.DataFrame({"kind": np.where(rare, "m", np.where(common, "a", "z"))})
    model = SnapBoostRegressor(p_tree=0, p_linear=1, **QUICK).fit(X, 300 * rare)
    assert_allclose(model.explain(X[:1]).base_values, model.predict(X).mean(), rtol=0.02)
    classifier = SnapBoostClassifier(p_tree=0, p_linear=1, **QUICK).fit(X, X["kind"])
    mean = classifier.decision_function(X).mean(axis=0)
    assert_allclose(classifier.explain(X[:1]).base_values[0], mean, rtol=0.01)


def test_a_column_that_acts_only_with_a_rare_flag_counts():
    (a, amount), flag = np.random.default_rng(1).normal(size=(2, ROWS)), flags(240)[:, 0]
    model = SnapBoostRegressor(p_tree=1, min_max_depth=4, max_max_depth=4, **QUICK)
    model.set_params(num_iterations=30).fit(np.c_[a, flag, amount], a + 30 * flag * (amount + 1))
    assert model.feature_importances_[2] > 0.1


@pytest.mark.parametrize("n_counted", [500, 5000])
def test_the_gpu_counts_the_same(emulated, monkeypatch, n_counted):  # noqa: F811
    monkeypatch.setattr("gpuboost.data.quantiles.COUNTED_ROWS", n_counted)
    monkeypatch.setattr("gpuboost.data.quantiles.SORTED_CELLS", 6000)
    rng = np.random.default_rng(0)
    matrix = np.column_stack([rng.integers(n, size=3000) / 4 for n in (1, 2, 9, 38, 37, 900, 5)])
    matrix[::7, 2], matrix[:, 6], matrix[rng.permutation(3000)[:2], 4] = -np.nan, np.nan, (50, 60)
    schema = Schema(None, (NumberEncoding(),) * matrix.shape[1])
    with emulated.backend() as backend:
        on_gpu = column_quantiles(backend, emulated.cupy.asarray(matrix), schema)
        assert_allclose(on_gpu, column_quantiles(backend, matrix, schema))


def test_counting_a_long_table_takes_little_memory():
    matrix = np.broadcast_to(np.float32(1), (10_000_000, 28))
    with choose_backend("cpu", 1, warn=False) as backend:
        tracemalloc.start()
        column_quantiles(backend, matrix, Schema(None, (NumberEncoding(),) * 28))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < len(matrix)


def test_counting_downloads_only_the_counts(emulated):  # noqa: F811
    matrix = emulated.cupy.asarray(flags(16, 400))
    with emulated.backend() as backend:
        column_quantiles(backend, matrix, Schema(None, (NumberEncoding(),) * 2))
    assert emulated.machine.bytes_downloaded < matrix.nbytes / 8
