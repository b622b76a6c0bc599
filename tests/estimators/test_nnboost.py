"""NNBoost, and its network on its own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuboost.estimators.nnboost import (
    NNBoostClassifier,
    NNBoostRegressor,
    ShallowNNRegressor,
    make_shallow_nn_pool,
)
from tests.estimators.helpers import every_task, problem, raw_scores, uneven_weights
from tests.estimators.test_contract import RELATIVE_WEIGHTS

ACTIVATIONS = {"relu": lambda x: x.clip(0, 50), "tanh": np.tanh, "logistic": expit}
QUICK = {"max_iter": 20, "random_state": 0, "n_jobs": 1}
ROUNDS = {"num_iterations": 4, "learning_rate": 0.6, "learning_rate_nn": 0.03}

every_model = pytest.mark.parametrize("task", ["lone", "regression", "binary", "multiclass"])
both_regressors = pytest.mark.parametrize("task", ["lone", "regression"])


def network(task="regression", **parameters):
    if task == "lone":
        return ShallowNNRegressor(**QUICK | {"learning_rate": 0.03} | parameters)
    kind = NNBoostRegressor if task == "regression" else NNBoostClassifier
    return kind(**QUICK | ROUNDS | parameters)


def table(task, **options):
    return problem("regression" if task == "lone" else task, **options)


@parametrize_with_checks(
    [network("lone"), network("regression"), network("binary", learning_rate=0.4)],
    expected_failed_checks=lambda _: RELATIVE_WEIGHTS,
)
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_boosting_learns_a_curve_that_a_line_cannot(activation):
    model = network(activation=activation, num_iterations=10, max_iter=200, learning_rate_nn=0.2)
    assert model.fit(*problem()).score(*problem(seed=1)) > 0.85  # a line scores about 0.7


@every_task
@pytest.mark.parametrize(
    "options",
    [{}, {"subsample": 0.5}, {"selection_strategy": "greedy", "line_search": True}],
    ids=str,
)
def test_the_saved_model_gives_the_scores_that_training_saw(task, options):
    (X, y), validation, seen = problem(task), problem(task, seed=1), []
    model = network(task, **options)
    model.fit(X, y, eval_set=validation, eval_metric=lambda _, raw: seen.append(raw) or 0)
    loaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(raw_scores(loaded, validation[0]), seen[-1], atol=1e-5)
    assert model.score(*validation) > 0.6


@every_model
def test_threads_do_not_change_the_model(task):
    X, y = table(task, rows=16_000)
    one, three = (network(task, n_jobs=n, max_iter=3).fit(X, y) for n in (1, 3))
    np.testing.assert_array_equal(raw_scores(one, X), raw_scores(three, X))


@both_regressors
@pytest.mark.parametrize("unit", [2.0**-200, 2.0**200])
def test_units_do_not_matter(task, unit):
    (X, y), weights = problem(), uneven_weights()
    scaled = network(task).fit(X / unit, y * unit, weights * unit).predict(X / unit)
    np.testing.assert_allclose(scaled / unit, network(task).fit(X, y, weights).predict(X), 1e-12)


@both_regressors
def test_offsets_do_not_matter(task):
    X, y = problem()
    shifted = network(task).fit(X + 1e9, y + 1e9).predict(X + 1e9)
    np.testing.assert_allclose(shifted - 1e9, network(task).fit(X, y).predict(X), atol=1e-2)


@every_model
def test_a_row_of_weight_zero_is_left_out(task):
    X, y = table(task)
    is_kept = np.arange(len(y)) % 3 > 0
    weighted = network(task).fit(X, y, 1.0 * is_kept)
    cut = network(task).fit(X[is_kept], y[is_kept])
    np.testing.assert_allclose(raw_scores(weighted, X), raw_scores(cut, X), atol=1e-5)


@both_regressors
@pytest.mark.filterwarnings("ignore:Left out a wild row")
def test_a_slight_row_may_have_a_target_beyond_float32(task):
    (X, y), weights = problem(), np.ones(300)
    y[0], weights[0] = 1e45, 1e-100
    assert network(task, max_iter=100).fit(X, y, weights).score(*problem(seed=1)) > 0.6


@both_regressors
def test_a_constant_target_is_predicted_exactly(task):
    X, _ = problem()
    np.testing.assert_array_equal(network(task).fit(X, np.full(300, 4.0)).predict(X), 4)


@both_regressors
def test_constant_columns_give_about_the_mean(task):
    X, y = problem()
    predicted = network(task).fit(np.ones_like(X), y).predict(X)
    np.testing.assert_allclose(predicted, y.mean(), atol=1e-5)


@both_regressors
def test_gaps_and_text_are_read(task):
    X, y = problem()
    frame = pd.DataFrame({"x": X[:, 0], "sign": np.where(np.sin(2 * X[:, 1]) > 0, "up", "down")})
    frame.iloc[::20] = None
    assert network(task).fit(frame, y).score(frame, y) > 0.8


def test_one_outlier_does_not_flatten_a_boosters_column():
    X, y = problem()
    X[0, 0] = 1e9
    assert network().fit(X, y).score(*problem(seed=1)) > 0.6


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_descent_that_runs_away_leaves_the_booster_sound(activation):
    X, y = problem()
    model = network(activation=activation, learning_rate_nn=1000, max_iter=200).fit(X, y)
    assert model.score(X, y) > -0.1


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_attributes_give_the_predictions(activation):
    (X, y), weights = problem(), uneven_weights()
    X, y = np.insert(3 * X + 1, 1, 2.0, axis=1), 10 * y + 5
    model = ShallowNNRegressor(7, activation, max_iter=30, random_state=0).fit(X, y, weights)
    assert (model.coef_input_.shape, model.intercept_hidden_.shape) == ((4, 7), (7,))
    assert (model.coef_output_.shape, model.intercept_output_.shape) == ((7, 1), (1,))
    assert not model.coef_input_[1].any()

    def moments(values):
        mean = np.average(values, 0, weights)
        return mean, np.sqrt(np.average((values - mean) ** 2, 0, weights)).clip(1e-9)

    (centre, scale), (mean, deviation) = moments(X), moments(y)
    inputs = (X - centre) / scale @ model.coef_input_ + model.intercept_hidden_
    output = ACTIVATIONS[activation](inputs) @ model.coef_output_ + model.intercept_output_
    np.testing.assert_allclose(model.predict(X), mean + deviation * output[:, 0], atol=1e-4)


@pytest.mark.parametrize(("tol", "n_steps"), [(0, 20), (1e9, 2)])
def test_the_steps_are_counted(tol, n_steps):
    assert network("lone", tol=tol).fit(*problem()).n_iter_ == n_steps


def test_a_pool_has_a_seeded_network_for_each_width():
    learners, probabilities = make_shallow_nn_pool([4, 8], "tanh", 0.1, 0.2, 3, 0.4, 5)
    expected = [ShallowNNRegressor(q, "tanh", 0.1, 0.2, 3, 0.4, s) for q, s in ((4, 5), (8, 6))]
    assert [own.get_params() for own in learners] == [own.get_params() for own in expected]
    assert probabilities == [0.5, 0.5]
    assert [own.random_state for own in make_shallow_nn_pool()[0]] == [None] * 3
    with pytest.raises(ValueError, match="activation must be one of"):
        make_shallow_nn_pool(activation="cos")


def test_each_fit_builds_the_pool_from_the_settings():
    model = network().fit(*problem()).set_params(hidden_layer_sizes=[3]).fit(*problem())
    (entry,) = model.base_learners_
    assert (entry.hidden_layer_size, entry.learning_rate, model.probabilities_) == (3, 0.03, [1])


@pytest.mark.parametrize(
    ("task", "name", "value"),
    [
        *(("binary", "hidden_layer_sizes", value) for value in ((), 8, [8, 0], [2.5], [True])),
        *(("binary", "learning_rate_nn", value) for value in (0, 1e30, "fast")),
        *(("lone", "hidden_layer_size", value) for value in (0, (8,), 10**9)),
        ("lone", "learning_rate", -1),
        *(
            (task, *setting)
            for task in ("lone", "binary")
            for setting in [
                ("activation", "cos"),
                ("alpha", -1),
                ("max_iter", 0),
                ("tol", np.nan),
                ("random_state", -1),
            ]
        ),
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(task, name, value):
    with pytest.raises(ValueError, match=f"{name} must be .*, but is"):
        network(task, **{name: value}).fit(*table(task))
