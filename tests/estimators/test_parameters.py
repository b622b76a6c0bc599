"""Defaults, and what happens to values out of range."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuboost import SnapBoostClassifier, SnapBoostRegressor
from tests.estimators.helpers import booster, both_engines, classifier, problem, regressor

DEFAULTS = {
    "interaction_cst": None,
    "l2_regularization": 0.0,
    "max_leaf_nodes": None,
    "min_split_gain": 0.0,
    "scoring": None,
    "num_iterations": 100,
    "learning_rate": 0.1,
    "p_tree": 0.9,
    "p_linear": 0.0,
    "min_max_depth": 2,
    "max_max_depth": 4,
    "min_samples_leaf": 10,
    "alpha": 1.0,
    "alpha_linear": None,
    "gamma": "scale",
    "n_components": 100,
    "max_features": None,
    "scale_features": True,
    "kernel_gammas": None,
    "kernel_types": ("rbf",),
    "monotonic_cst": None,
    "random_state": None,
    "verbose": False,
    "selection_strategy": "random",
    "line_search": False,
    "early_stopping_rounds": None,
    "min_delta": 0.0,
    "warm_start": False,
    "subsample": 1.0,
    "objective": "auto",
    "objective_parameter": None,
    "device": "cpu",
    "n_jobs": None,
    "max_bins": 255,
    "tree_engine": "builtin",
}

REFUSED = {
    "num_iterations": [0, 2.5, True, "10", None],
    "learning_rate": [0, -1, np.nan, np.inf, True],
    "p_tree": [-0.1, 1.1, "half"],
    "p_linear": [-0.1, 0.2],
    "min_max_depth": [0, 5],
    "max_max_depth": [0, 1, None],
    "min_samples_leaf": [0, 0.1],
    "alpha": [0, None],
    "alpha_linear": [0],
    "gamma": [0, "auto", [1.0]],
    "n_components": [0, 10**9],
    "max_features": [0, 1.5, "all", True],
    "scale_features": ["no"],
    "kernel_gammas": [[], 1.0, "scale", [1.0, -1.0]],
    "kernel_types": [(), "rbf", ["rbf", "cubic"]],
    "monotonic_cst": [[1], [2, 0, 0], [True, 0, 0], {"age": 1}, {0: 0.5}, "+00"],
    "random_state": [-1, 0.5, "seed"],
    "verbose": ["yes"],
    "selection_strategy": ["best", None],
    "line_search": ["False"],
    "early_stopping_rounds": [0, 1.5],
    "min_delta": [-1, np.nan],
    "subsample": [0, 1.01],
    "objective": ["log_loss", None, len, ["poisson"]],
    "device": ["gpu", "cuda:", "cuda:-1", 0],
    "n_jobs": [0, 1.5],
    "max_bins": [1, 256],
    "tree_engine": ["xgboost"],
}


@pytest.mark.parametrize(
    ("estimator", "defaults"),
    [(SnapBoostClassifier, DEFAULTS | {"class_weight": None}), (SnapBoostRegressor, DEFAULTS)],
)
def test_every_parameter_has_its_default_and_is_documented(estimator, defaults):
    assert estimator().get_params() == defaults
    assert [name for name in defaults if name not in estimator.__doc__] == []


def test_parameters_are_given_by_keyword():
    with pytest.raises(TypeError):
        SnapBoostRegressor(100)


@pytest.mark.parametrize(
    ("name", "value"), [(name, value) for name, values in REFUSED.items() for value in values]
)
def test_a_bad_value_is_refused_in_fit_by_name(name, value):
    model = regressor(**{name: value})
    with pytest.raises(ValueError, match=name):
        model.fit(*problem(), eval_set=problem(seed=1))


@pytest.mark.parametrize(
    ("objective", "value"),
    [
        *(("pseudo_huber", 0), ("pseudo_huber", "1"), ("quantile", 0), ("quantile", 1)),
        *(("tweedie", 1), ("tweedie", 2)),
    ],
)
def test_the_range_of_objective_parameter_depends_on_the_objective(objective, value):
    with pytest.raises(ValueError, match=f"objective_parameter must be .* but is {value!r}"):
        regressor(objective=objective, objective_parameter=value).fit(*problem())


@pytest.mark.parametrize(
    ("task", "parameters", "message"),
    [
        ("binary", {"objective": "quantile"}, "objective must be one of 'auto', 'log_loss'"),
        ("multiclass", {"monotonic_cst": [1, 0, 0]}, "monotonic_cst needs regression or two"),
        ("regression", {"early_stopping_rounds": 3}, "early_stopping_rounds needs .* eval_set"),
    ],
)
def test_a_setting_that_does_not_suit_the_task_is_refused(task, parameters, message):
    with pytest.raises(ValueError, match=message):
        booster(task, **parameters).fit(*problem(task))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("eval_set", [*problem(), None]),
        ("eval_set", problem()[0]),
        ("eval_metric", "rmse"),
        ("callbacks", print),
        ("callbacks", [None]),
        ("candidate_n_jobs", 0),
        ("eval_sample_weight", np.ones(300)),
    ],
)
def test_a_bad_argument_of_fit_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        regressor().fit(*problem(), **{name: value})


def test_numpy_values_from_a_search_grid_count_as_pythons():
    X, y = problem()
    plain = {"num_iterations": 9, "p_tree": 0.5, "max_features": 2, "line_search": True}
    plain |= {"kernel_gammas": [0.5, 1.0], "kernel_types": ["rbf"], "monotonic_cst": [1, 0, 0]}
    from_numpy = {name: np.array(value)[()] for name, value in plain.items()}
    expected = regressor(**plain).fit(X, y).predict(X)
    assert_array_equal(regressor(**from_numpy).fit(X, y).predict(X), expected)


@pytest.mark.parametrize(
    "extreme",
    [
        {"min_samples_leaf": 10**12},
        {"min_samples_leaf": 1, "min_max_depth": 1000, "max_max_depth": 1000},
        {"max_features": 10**6},
        {"max_features": 1e-9},
        {"max_bins": 2},
        {"n_components": 1},
        {"subsample": 1e-9},
        {"alpha": 1e-300},
        {"alpha": 1e300},
        {"gamma": 1e-30},
        {"gamma": 1e30},
        {"random_state": 2**70},
    ],
    ids=str,
)
@both_engines
def test_an_extreme_but_legal_value_gives_probabilities(extreme, engine):
    X, y = problem("binary", rows=60)
    model = classifier(p_tree=0.4, p_linear=0.3, num_iterations=8, tree_engine=engine, **extreme)
    assert model.fit(X, y).predict_proba(X).sum(axis=1) == pytest.approx(1)
