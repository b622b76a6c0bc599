"""A cluster keeps interaction constraints and the trees' limits as one machine does."""

import numpy as np
import pytest

from gpuboost import GPUBoostRegressor, SnapBoostRegressor
from gpuboost.cpu.backend import CpuBackend
from tests.dask.test_trees import grow_apart
from tests.dask.threads import fit_apart
from tests.estimators.interactions import assert_kept, table
from tests.learners.growing import assert_identical, grow_problem
from tests.learners.limits import BY_CHANCE, LIMITED

SPREAD = {name: each for name, each in (LIMITED | BY_CHANCE).items() if not each.drawn}


@pytest.mark.parametrize("problem", SPREAD.values(), ids=SPREAD)
def test_every_worker_grows_the_trees_of_one_machine(problem):
    alone = grow_problem(CpuBackend(1), problem)
    for grown in grow_apart(lambda rank: CpuBackend(1), problem, alone, [0, 0.3]):
        assert_identical(grown, alone)


@pytest.mark.parametrize("objective", ["squared_error", "absolute_error"])
def test_snapboost_is_that_of_one_machine(objective):
    X, y = table(600)
    limits = {"l2_regularization": 3, "max_leaf_nodes": 6, "min_split_gain": 0.5}
    model = SnapBoostRegressor(
        num_iterations=8, p_tree=0.7, objective=objective, interaction_cst=[[0, 1]], **limits
    )
    apart = fit_apart(model.set_params(random_state=0), X.round(1), y, [0, 250])
    assert_kept(apart, X, [[0, 1]])
    if objective == "squared_error":  # a robust loss takes its scale from a sketch
        np.testing.assert_allclose(apart.predict(X), model.fit(X.round(1), y).predict(X), atol=0.05)


def test_gpuboost_keeps_them():
    X, y = table(600)
    model = GPUBoostRegressor(num_iterations=22, n_bags=2, interaction_cst="pairwise")
    assert_kept(fit_apart(model.set_params(random_state=0), X, y, [0, 250]), X, "pairwise")
