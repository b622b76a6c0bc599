"""Pools that the user chooses, by parameter, by assignment or in a subclass."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuboost.estimators.hnbm import HNBMClassifier, HNBMRegressor
from gpuboost.learners.tree.plain import TreeLearner
from tests.estimators.helpers import QUICK, every_task, problem, raw_scores
from tests.estimators.test_contract import RELATIVE_WEIGHTS

QUIET = QUICK | {"verbose": False}


class Trees(HNBMRegressor):
    def __init__(self, max_depth=5, **kwargs):
        super().__init__(**kwargs)
        self.base_learners_ = [DecisionTreeRegressor(max_depth=max_depth)]
        self.probabilities_ = [1.0]


class TreesAndRidge(Trees):
    def __init__(self, alpha=1.0, **kwargs):
        super().__init__(verbose=False, **kwargs)
        self.base_learners_.append(Ridge(alpha))
        self.probabilities_ = [0.75, 0.25]


class Closed(HNBMRegressor):
    def __init__(self, learner, rounds=3):
        super().__init__(num_iterations=rounds, verbose=False)
        self.learner, self.rounds = learner, rounds
        self.base_learners_ = [clone(learner)]


def mixed_pool():
    # scikit-learn's check of class weights needs leaves that are not made of the lightest rows.
    tree = ExtraTreeRegressor(max_depth=3, min_weight_fraction_leaf=0.01)
    return [tree, Ridge(), TreeLearner(3, 10, None)]


def hnbm(task="regression", **parameters):
    kind = HNBMRegressor if task == "regression" else HNBMClassifier
    return kind(**QUIET | {"base_learners": mixed_pool()} | parameters)


def copies(model):
    return [clone(model), pickle.loads(pickle.dumps(model)), clone(clone(model))]


@parametrize_with_checks(
    [hnbm(task, num_iterations=8) for task in ("regression", "binary")],
    expected_failed_checks=lambda _: RELATIVE_WEIGHTS,
)
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [HNBMClassifier, HNBMRegressor])
def test_every_parameter_is_documented(kind):
    assert kind().verbose is True
    assert [name for name in kind().get_params() if name not in kind.__doc__] == []


@pytest.mark.parametrize(
    "learner", [DecisionTreeRegressor(max_depth=2), Ridge(), KernelRidge(), SVR()]
)
@pytest.mark.usefixtures("no_shift")
def test_a_learner_fits_the_newton_step_with_the_hessians_as_weights(learner):
    X, y = problem()
    scores = np.full(len(y), y.mean())
    for _ in range(3):
        scores += 0.3 * clone(learner).fit(X, y - scores, np.full(len(y), 2.0)).predict(X)
    model = hnbm(base_learners=[learner], num_iterations=3).fit(X, y)
    assert_allclose(model.predict(X), scores, atol=1e-3 if isinstance(learner, SVR) else 1e-9)
    assert not hasattr(learner, "n_features_in_")


@every_task
@pytest.mark.parametrize("options", [{}, {"selection_strategy": "greedy", "subsample": 0.6}])
def test_a_mixed_pool_works_on_a_frame_with_text_and_gaps(task, options):
    X, y = problem(task)
    X[::9, 0] = np.nan
    frame = pd.DataFrame(X, columns=list("abc")).assign(kind=np.resize(["x", "y", None], 300))
    model = hnbm(task, num_iterations=12, **options).fit(frame, y, eval_set=(frame, y))
    raw = raw_scores(model, frame)
    assert model.score(frame, y) > 0.7
    assert_allclose(model.history_["training_loss"], model.history_["validation_loss"])

    staged = getattr(model, "staged_decision_function", model.staged_predict)
    assert_allclose(list(staged(frame))[-1], raw, atol=1e-12)
    by_round = [[part.predict(frame) for part in np.ravel(parts)] for parts in model.ensemble_]
    summed = model.base_score_ + np.tensordot(model.learner_weights_, by_round, 1).T
    assert_allclose(summed.squeeze(), raw, atol=1e-12)
    assert_array_equal(
        raw_scores(pickle.loads(pickle.dumps(model)), frame[frame.columns[::-1]]), raw
    )
    threaded = clone(model).set_params(n_jobs=2).fit(frame, y, candidate_n_jobs=2)
    assert_array_equal(raw_scores(threaded, frame), raw)


@pytest.mark.parametrize("objective", ["absolute_error", "quantile", "poisson"])
def test_a_penalty_means_the_same_in_any_units(objective):
    X, y = problem()
    model = hnbm(base_learners=[Ridge(100)], objective=objective)
    plain, scaled = (model.fit(X, np.exp(y) * k).predict(X) / k for k in (1, 2.0**30))
    assert_allclose(scaled, plain)


def test_a_second_fit_follows_the_parameters():
    model = hnbm().fit(*problem())
    assert model.probabilities_ == [1 / 3] * 3
    model.set_params(base_learners=[Ridge()]).fit(*problem())
    assert (model.probabilities_, set(model.history_["learner_index"])) == ([1], {0})


@pytest.mark.parametrize("make", [lambda: HNBMRegressor(), Trees, lambda: Closed(SVR())])
def test_a_pool_assigned_on_an_instance_survives(make):
    model = make()
    model.base_learners_, model.probabilities_ = [SVR(), Ridge(3)], [0, 1]
    for twin in copies(model):
        assert twin.base_learners_[1].alpha == 3
        assert set(twin.fit(*problem(rows=20)).history_["learner_index"]) == {1}


class TestASubclass:
    def test_its_settings_survive(self):
        model = Trees(2, num_iterations=7, verbose=False).set_params(learning_rate=0.5)
        for twin in copies(model.fit(*problem())):
            assert twin.get_params() == model.get_params()
            assert (twin.max_depth, twin.base_learners_[0].max_depth) == (2, 2)
            assert twin.fit(*problem()).learner_weights_ == [0.5] * 7
        assert "max_depth=2" in repr(model)

    def test_setting_its_parameter_changes_the_pool_and_keeps_the_fit(self):
        X, y = problem()
        model = Trees(**QUIET).fit(X, y)
        before = model.predict(X)
        assert model.set_params(max_depth=1).base_learners_[0].max_depth == 1
        assert_array_equal(model.predict(X), before)
        assert_array_equal(model.fit(X, y).predict(X), Trees(1, **QUIET).fit(X, y).predict(X))
        model.max_depth = 5
        assert_array_equal(model.fit(X, y).predict(X), before)

    def test_a_grid_search_tries_each_pool(self):
        grid = {"max_depth": [1, 3], "num_iterations": [1, 10]}
        search = GridSearchCV(Trees(**QUIET), grid, cv=2).fit(*problem())
        assert search.best_params_ == {"max_depth": 3, "num_iterations": 10}
        assert len(set(search.cv_results_["mean_test_score"])) == 4

    def test_it_may_extend_another_and_fix_some_settings(self):
        model = TreesAndRidge(alpha=2).set_params(max_depth=3, verbose=1)
        for twin in copies(model):
            tree, ridge = twin.set_params(alpha=4).base_learners_
            assert (tree.max_depth, ridge.alpha, twin.verbose) == (3, 4, 1)
            assert twin.probabilities_ == [0.75, 0.25]

    def test_it_need_not_forward_keywords(self):
        model = clone(Closed(Ridge())).set_params(learner__alpha=5, rounds=2)
        assert set(model.get_params(deep=False)) == {"learner", "rounds"}
        assert (model.base_learners_[0].alpha, model.fit(*problem()).n_iter_) == (5, 2)

    def test_the_parameters_take_the_place_of_its_pool(self):
        assert clone(TreesAndRidge(base_learners=[SVR()])).probabilities_ == [1]
        assert clone(TreesAndRidge(probabilities=[0, 1])).probabilities_ == [0, 1]


@pytest.mark.parametrize(
    ("learners", "probabilities", "error", "message"),
    [
        (None, None, ValueError, "base_learners .* one or more regressors"),
        ([], None, ValueError, "base_learners .* one or more regressors"),
        (Ridge(), None, ValueError, "base_learners .* must be a list"),
        ([Ridge()], [0.5, 0.5], ValueError, "probabilities must be .* each of the 1"),
        ([Ridge()] * 2, [-1, 2], ValueError, "Each of probabilities"),
        ([Ridge()] * 2, [np.nan, 1], ValueError, "Each of probabilities"),
        ([Ridge()] * 2, [1, 1], ValueError, "sum of probabilities must be 1, but is 2"),
        ([KNeighborsRegressor()], None, TypeError, "sample_weight"),
        ([Ridge], None, TypeError, "an instance"),
        ([LogisticRegression()], None, TypeError, "use its regressor"),
    ],
)
def test_a_bad_pool_is_refused_in_fit(learners, probabilities, error, message):
    model = hnbm(base_learners=learners, probabilities=probabilities)
    with pytest.raises(error, match=message):
        model.fit(*problem())


@pytest.mark.parametrize("learner", [LinearRegression(), SVR()], ids=repr)
def test_a_date_does_not_swamp_the_other_columns_of_a_foreign_learner(learner):
    X, y = problem()
    frame = pd.DataFrame(X).assign(day=pd.date_range("2020", periods=len(X), freq="h"))
    assert HNBMRegressor(base_learners=[learner], **QUIET).fit(frame, y).score(frame, y) > 0.5
