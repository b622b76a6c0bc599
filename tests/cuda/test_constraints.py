"""Interaction constraints and the trees' limits on a card."""

import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from gpuboost import (
    GPUBoostRegressor,
    ShallowNNRegressor,
    SnapBoostClassifier,
    SnapBoostRegressor,
    WeightedKernelRidgeRegressor,
)
from gpuboost.cpu.backend import CpuBackend
from tests.cuda.test_costs import one_round
from tests.estimators.interactions import assert_kept, table
from tests.learners.growing import assert_identical, grow_problem
from tests.learners.limits import BY_CHANCE, LIMITED

ALL = LIMITED | BY_CHANCE
LIMITS = {"l2_regularization": 2, "max_leaf_nodes": 6, "min_split_gain": 0.5}
SNAP = {"num_iterations": 4, "p_tree": 0.6, "n_components": 20, **LIMITS}
BAGGED = {"num_iterations": 3, "n_bags": 2}
SMOOTH = [WeightedKernelRidgeRegressor(), ShallowNNRegressor()]
MODELS = {
    "classes": SnapBoostClassifier(**SNAP, subsample=0.8),
    "robust": SnapBoostRegressor(**SNAP, objective="absolute_error"),
    "widened trees": GPUBoostRegressor(**BAGGED, learners=["pair_trees", "linear_leaves"]),
    "smooth": GPUBoostRegressor(num_iterations=2, n_bags=2, learners=SMOOTH),
}


@pytest.mark.parametrize("problem", ALL.values(), ids=ALL)
def test_both_devices_grow_the_same_trees(gpu, either_order, problem):
    assert_identical(grow_problem(gpu.backend(), problem), grow_problem(CpuBackend(1), problem))


@pytest.mark.parametrize("name", MODELS)
def test_both_devices_fit_the_same_model(gpu, name):
    X, y = table(200, 3 * (name == "classes"))
    model = clone(MODELS[name]).set_params(interaction_cst=[[0, 1], [1, 2]], random_state=0)
    score = getattr(model, "predict_proba", model.predict)
    model.fit(X, y)
    on_cpu = score(X)
    model.set_params(device="cuda").fit(X, y).set_params(device="cpu")
    assert_allclose(score(X), on_cpu, atol=1e-3)
    assert_kept(model, X, [[0, 1], [1, 2]])


def test_a_round_is_still_one_graph_with_one_more_launch(emulated):
    free, bound = (
        one_round(emulated.machine, p_tree=1, depth=4, n_rows=200, validated=False, **more)
        for more in ({}, {"interaction_cst": "pairwise", **LIMITS})
    )
    assert bound.launches - free.launches == {"search_any_splits": 4, "prune_trees": 1}
    assert (bound.graphs, bound.waits, bound.operations) == (1, 1, free.operations)


def test_a_penalty_on_a_robust_loss_takes_no_further_wait(emulated):
    assert one_round(emulated.machine, p_tree=1, objective="quantile", **LIMITS).waits == 1
