"""Screened and sparse fits on the card."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone

from gpuboost.data import sparse
from gpuboost.engine import shortlists
from tests.engine.test_sparse import problem, snapboost
from tests.learners.test_screening import scale_down, table, trees


@pytest.mark.parametrize(
    ("shape", "depth", "kernel"),
    [((1600, 3), 2, "draw_sample"), ((1600, 3), 6, "hand_out"), ((200, 16), 2, "lay_out")],
)
def test_a_screened_round_is_one_graph_and_grows_the_cpus_trees(
    gpu, monkeypatch, shape, depth, kernel
):
    scale_down(monkeypatch)
    (X, y), model = table(*shape), trees(depth=depth, rounds=10, max_bins=15)
    X[::150, 1] = np.nan  # rows that are always drawn
    expected = clone(model).fit(X, y).predict(X)
    np.testing.assert_allclose(model.set_params(device="cuda").fit(X, y).predict(X), expected)
    assert 0 < gpu.launches[kernel] <= 2  # once for each graph


def test_a_sparse_table_is_never_sent_whole(gpu, monkeypatch):
    monkeypatch.setattr(sparse, "WIDE_SHAPES", [(512, 1000)])
    monkeypatch.setattr(shortlists, "MOST_COLUMNS", 16)
    X, y = problem(300)
    rows, model = scipy.sparse.csr_array(X), snapboost(num_iterations=10, p_tree=0.7, max_bins=15)
    expected = clone(model).fit(rows, y).predict(rows)
    predicted = model.set_params(device="cuda").fit(rows, y).predict(rows)
    np.testing.assert_allclose(predicted, expected, atol=1e-4)
    assert not gpu.machine or gpu.machine.bytes_uploaded < X.nbytes / 2
