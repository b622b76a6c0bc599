"""A pool that is taken from another estimator's `base_learners_` fits, or says why it cannot."""

import pytest

import gpuboost
from tests.estimators.helpers import MIXED, QUICK, problem, regressor

X, Y = problem()


def pool_of(model):
    return model.set_params(n_jobs=1).fit(X, Y > 0).base_learners_


def hnbm(pool):
    return gpuboost.HNBMRegressor(base_learners=pool, verbose=False, **QUICK)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (gpuboost.GPUBoostRegressor(num_iterations=1), r"\[7\] is GPUBoost's Gaussian.*\[:-2\]"),
        (gpuboost.DeepGBoostRegressor(n_layers=1, n_trees=1), r"\[0\] is DeepGBoost's layer"),
        (gpuboost.NewtonTreeClassifier(num_iterations=1), r"\[0\] is NewtonTreeClassifier's"),
    ],
)
def test_a_learner_that_only_its_family_can_run_is_named(model, message):
    with pytest.raises(ValueError, match=f"base_learners{message}"):
        hnbm(pool_of(model)).fit(X, Y)


def test_the_other_learners_fit():
    trees = pool_of(gpuboost.GPUBoostRegressor(num_iterations=1))[:-2]
    for pool in trees, pool_of(regressor(**MIXED)):
        assert hnbm(pool).fit(X, Y).score(X, Y) > 0.9


def test_gpuboost_takes_its_own_pool_back_but_no_other_familys_own_learner():
    model = gpuboost.GPUBoostRegressor(num_iterations=1, n_bags=2)
    pool = pool_of(model)
    assert pool_of(model.set_params(learners=[*pool, "network"])) == pool
    with pytest.raises(ValueError, match="beside the network"):
        pool_of(model.set_params(learners=pool[-1:]))
    with pytest.raises(ValueError, match=r"learners\[0\] is NewtonTreeClassifier's"):
        pool_of(model.set_params(learners=pool_of(gpuboost.NewtonTreeClassifier(num_iterations=1))))
