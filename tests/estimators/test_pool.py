"""What the pool holds, what each of its learners fits, and which of them gets a round."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.tree import DecisionTreeRegressor

from tests.estimators.helpers import (
    MIXED,
    POOLS,
    booster,
    both_engines,
    every_pool,
    every_task,
    problem,
    raw_scores,
    regressor,
    uneven_weights,
)

ONE_FULL_STEP = {"num_iterations": 1, "learning_rate": 1.0}


def one_tree(depth, **parameters):
    depths = {"min_max_depth": depth, "max_max_depth": depth}
    return regressor(p_tree=1, **ONE_FULL_STEP, **depths, **parameters)


@pytest.mark.parametrize(
    ("parameters", "chances"),
    [
        ({}, [0.3, 0.3, 0.3, 0.1]),
        ({"p_tree": 1, "max_max_depth": 3}, [0.5, 0.5]),
        ({"p_tree": 0}, [1]),
        ({"p_tree": 0.6, "p_linear": 0.3}, [0.2, 0.2, 0.2, 0.1, 0.3]),
        ({"p_tree": 0.9, "p_linear": 0.1}, [0.3, 0.3, 0.3, 0.1]),
        ({"p_tree": 0.6, "kernel_gammas": [1, "scale"]}, [0.2] * 5),
    ],
    ids=str,
)
def test_each_family_shares_its_chance_equally(parameters, chances):
    model = regressor(num_iterations=1, **parameters).fit(*problem())
    assert model.probabilities_ == pytest.approx(chances)
    assert len(model.base_learners_) == len(chances)


def test_the_pool_holds_trees_by_depth_then_kernels_by_gamma_then_the_linear_learner():
    model = regressor(**MIXED, kernel_types=["laplacian", "rbf"], kernel_gammas=[2, 1], alpha=5)
    pool = model.fit(*problem()).base_learners_
    assert [tree.max_depth for tree in pool[:3]] == [2, 3, 4]
    kernels = [(learner.kernel, learner.gamma) for learner in pool[3:-1]]
    assert kernels == [("laplacian", 2), ("laplacian", 1), ("rbf", 2), ("rbf", 1)]
    assert pool[-1].alpha == 5


def test_a_second_fit_forgets_the_first():
    X, y = problem()
    refitted = regressor(p_tree=1).fit(X[:50, :2], -y[:50]).set_params(**MIXED).fit(X, y)
    assert_array_equal(refitted.predict(X), regressor(**MIXED).fit(X, y).predict(X))


@every_task
@every_pool
def test_every_pool_learns_every_task(task, pool):
    floors = {"regression": (0.6, 0.85), "binary": (0.72, 0.87), "multiclass": (0.6, 0.77)}
    floor = floors[task][pool is not POOLS["linear"]]
    assert booster(task, **pool).fit(*problem(task)).score(*problem(task, seed=1)) > floor


@both_engines
def test_a_tree_round_is_a_weighted_least_squares_tree(engine):
    X, y = problem()
    X, weights = X.round(1), uneven_weights()  # so that every value has its own bin
    cart = DecisionTreeRegressor(max_depth=4, min_samples_leaf=10).fit(X, y, weights)
    model = one_tree(4, tree_engine=engine).fit(X, y, weights)
    assert_allclose(model.predict(X), cart.predict(X), atol=1e-6)


@both_engines
def test_a_leaf_has_at_least_min_samples_leaf_rows_whatever_they_weigh(engine):
    X, y = problem()
    model = one_tree(20, min_samples_leaf=25, tree_engine=engine).fit(X, y, uneven_weights() ** 4)
    _, sizes = np.unique(model.predict(X), return_counts=True)
    assert 25 <= sizes.min() < 50


@both_engines
def test_max_bins_limits_the_steps_along_a_column(engine):
    x = np.arange(400.0)
    model = one_tree(8, max_bins=4, tree_engine=engine).fit(x[:, None], x)
    assert np.unique(model.predict(x[:, None])) == pytest.approx([49.5, 149.5, 249.5, 349.5])


@both_engines
@pytest.mark.parametrize(
    ("max_features", "share"), [(None, 1), (1, 1 / 16), (0.5, 0.5), ("sqrt", 0.25), ("log2", 0.25)]
)
def test_max_features_is_how_often_a_split_sees_the_one_useful_column(engine, max_features, share):
    X = np.random.default_rng(0).standard_normal((100, 16))
    model = one_tree(1, max_features=max_features, tree_engine=engine)
    model.set_params(num_iterations=150, learning_rate=1e-4).fit(X, X[:, 5])
    columns = np.array([learner.term.nodes["column"][0] for learner in model.ensemble_])
    assert np.mean(columns == 5) == pytest.approx(share, abs=0.1)


@pytest.mark.parametrize("scale_features", [True, False])
def test_a_linear_round_without_a_penalty_is_weighted_least_squares(scale_features):
    (X, y), weights = problem(), uneven_weights()
    model = regressor(**POOLS["linear"], **ONE_FULL_STEP, scale_features=scale_features)
    model.set_params(alpha_linear=1e-9).fit(X + 50, y, weights)
    assert_allclose(model.predict(X + 50), LinearRegression().fit(X, y, weights).predict(X))


def test_a_linear_round_is_a_ridge_whose_rows_weigh_one_on_average():
    (X, y), weights = problem(), uneven_weights()
    model = regressor(**POOLS["linear"], **ONE_FULL_STEP, alpha=200, scale_features=False)
    ridge = Ridge(alpha=200).fit(X, y, weights / weights.mean())
    assert_allclose(model.fit(X, y, weights).predict(X), ridge.predict(X))


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_a_narrow_kernel_follows_a_wave_that_a_wide_one_misses(kernel):
    x = np.linspace(-2, 2, 300)
    X, y = x[:, None], np.sin(8 * x)
    wide, narrow = (
        regressor(p_tree=0, kernel_types=[kernel], gamma=gamma).fit(X, y).score(X, y)
        for gamma in (1e-4, 10)
    )
    assert wide < 0.2
    assert narrow > 0.98


def test_random_selection_draws_by_the_pools_chances():
    model = regressor(num_iterations=600, n_components=5, p_tree=0.3, p_linear=0.5)
    drawn = model.fit(*problem(rows=30)).history_["learner_index"]
    assert np.bincount(drawn) / 600 == pytest.approx([0.1, 0.1, 0.1, 0.2, 0.5], abs=0.05)


@every_task
def test_greedy_selection_keeps_the_learner_with_the_lowest_loss(task):
    def first_round(**pool):
        return booster(task, num_iterations=1, **pool).fit(*problem(task)).history_

    alone = [first_round(p_tree=1, min_max_depth=d, max_max_depth=d) for d in (2, 3, 4)]
    losses = [history["training_loss"][0] for history in [*alone, first_round(**POOLS["linear"])]]
    greedy = first_round(selection_strategy="greedy", p_tree=0.01, p_linear=0.99)
    assert greedy["learner_index"] == [np.argmin(losses)]
    assert greedy["training_loss"] == pytest.approx([min(losses)], rel=1e-3)  # ties differ


def test_greedy_selection_gives_a_tie_to_the_earliest_learner():
    X = np.arange(100)[:, None] % 2
    model = regressor(p_tree=1, selection_strategy="greedy").fit(X, X[:, 0])
    assert set(model.history_["learner_index"]) == {0}


@pytest.mark.parametrize(("rate", "step"), [(0.1, 0.2), (0.7, 1.05), (1, 1), (2, 1), (5, 1.25)])
def test_line_search_takes_the_step_nearest_to_a_full_one_for_squared_error(rate, step):
    model = regressor(p_tree=1, num_iterations=3, learning_rate=rate, line_search=True)
    assert model.fit(*problem()).learner_weights_ == pytest.approx([step] * 3)


def test_subsample_fits_that_share_of_the_rows_rounded_up(no_shift):
    X, y = np.arange(101.0)[:, None], np.sqrt(np.arange(101))
    model = one_tree(100, min_samples_leaf=1, subsample=0.3).fit(X, y)
    assert np.isclose(model.predict(X), y, rtol=0, atol=1e-6).sum() == 31


@every_task
@every_pool
def test_subsample_changes_the_model_and_costs_little(task, pool):
    X, y = problem(task)
    whole, half = (booster(task, subsample=share, **pool).fit(X, y) for share in (1, 0.5))
    assert not np.allclose(raw_scores(half, X), raw_scores(whole, X))
    assert half.score(X, y) == pytest.approx(whole.score(X, y), abs=0.08)
