"""`l2_regularization`, `max_leaf_nodes` and `min_split_gain` mean what they do elsewhere."""

import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import gpuboost
from gpuboost import HistogramTreeRegressor, SnapBoostClassifier, SnapBoostRegressor
from tests.estimators.interactions import table
from tests.learners.limits import leaf_paths
from tests.learners.test_screening import scale_down, trees

LIMITS = {"l2_regularization": 7.0, "max_leaf_nodes": 9, "min_split_gain": 3.0}


def whole_numbers(n_classes):
    """Which all libraries bin alike."""
    X, y = table(1500, n_classes)
    return (3 * X).round(), y


def ours(n_classes, depth, **more):
    kind = SnapBoostClassifier if n_classes else SnapBoostRegressor
    return trees(kind, depth, rounds=6, min_samples_leaf=20, **more)


def scores(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def leaf_counts(model):
    return [
        count
        for term in model.get_model().terms
        for count in np.bincount([tree for tree, *_ in leaf_paths(term)])
    ]


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("depth", [4, 1000])
def test_trees_are_those_of_scikit_learn(no_shift, n_classes, depth):
    X, y = whole_numbers(n_classes)
    kind = HistGradientBoostingClassifier if n_classes else HistGradientBoostingRegressor
    same = {"l2_regularization": 7.0, "max_leaf_nodes": 9}
    theirs = kind(max_iter=6, max_depth=depth, **same).fit(X, y)
    assert_allclose(
        scores(ours(n_classes, depth, **same).fit(X, y), X), scores(theirs, X), atol=1e-5
    )


@pytest.mark.parametrize(("n_classes", "gain"), [(0, 30.0), (2, 2.0)])
def test_trees_are_those_of_lightgbm(no_shift, n_classes, gain):
    lightgbm = pytest.importorskip("lightgbm")
    X, y = whole_numbers(n_classes)
    X = X[:, :1]  # LightGBM does not try a column again below a node where it fell short
    settings = {"objective": "binary" if n_classes else "l2", "max_depth": 6, "num_leaves": 20}
    settings |= {"lambda_l2": 7, "min_gain_to_split": gain, "min_data_in_leaf": 1}
    settings |= {"min_data_in_bin": 1, "verbose": -1, "num_threads": 1}
    theirs = lightgbm.train(settings, lightgbm.Dataset(X, y), 6)
    model = ours(n_classes, 6, l2_regularization=7, max_leaf_nodes=20, min_split_gain=gain)
    model.set_params(min_samples_leaf=1).fit(X, y)
    assert max(leaf_counts(model)) < 8
    found = model.predict_proba(X)[:, 1] if n_classes else model.predict(X)
    assert_allclose(found, theirs.predict(X), atol=1e-5)


def test_a_lone_tree_is_one_whole_round(no_shift):
    X, y = table()
    limits = LIMITS | {"min_split_gain": 150.0}
    lone = HistogramTreeRegressor(5, random_state=0, **limits).fit(X, y)
    boosted = trees(depth=5, rounds=1, learning_rate=1, **limits).fit(X, y)
    assert_allclose(lone.predict(X), boosted.predict(X), atol=1e-6)


@pytest.mark.parametrize("objective", ["squared_error", "absolute_error", "quantile", "poisson"])
def test_the_penalty_shrinks_alike_in_any_units_of_y_and_of_the_weights(no_shift, objective):
    X, y = table()
    y, weights = y - y.min(), 1.0 + np.arange(len(y)) % 3
    model = trees(rounds=4, objective=objective, l2_regularization=100)
    shrunk = model.fit(X, y, weights).predict(X)
    assert_allclose(model.fit(X, 1024 * y, 8 * weights).predict(X), 1024 * shrunk, 1e-6)
    free = model.set_params(l2_regularization=0).fit(X, y, weights).predict(X)
    assert 0.2 < shrunk.std() / free.std() < 0.8


@pytest.mark.parametrize("depth", [3, 7])
def test_screened_trees_have_their_leaves_fitted_to_all_rows(monkeypatch, no_shift, depth):
    scale_down(monkeypatch)
    X, y = table(3000)
    model = trees(depth=depth, rounds=1, learning_rate=1, l2_regularization=7, max_leaf_nodes=5)
    values, leaves = np.unique(model.fit(X, y).predict(X), return_inverse=True)
    assert len(values) == 5
    expected = np.bincount(leaves, y - y.mean()) / (np.bincount(leaves) + 7)
    assert_allclose(values - y.mean(), expected, 1e-6)


def test_they_work_with_signs_and_drawn_rows(no_shift):
    X, y = table()
    model = trees(depth=6, subsample=0.6, monotonic_cst={0: 1}, **LIMITS).fit(X, y)
    assert max(leaf_counts(model)) == 9
    assert (model.predict(X + np.eye(5)[0]) >= model.predict(X)).all()


def test_a_saved_model_goes_on_with_them():
    X, y = table()
    whole, file = trees(depth=5, rounds=8, **LIMITS).fit(X, y), io.BytesIO()
    half = trees(depth=5, rounds=4, warm_start=True, **LIMITS).fit(X, y)
    half.save(file)
    for model in gpuboost.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(half)):
        assert model.base_learners_ == whole.base_learners_
        assert_allclose(model.set_params(num_iterations=8).fit(X, y).predict(X), whole.predict(X))


def test_more_leaves_than_the_depths_allow_bring_a_warning():
    X, y = table()
    with pytest.warns(UserWarning, match="max_leaf_nodes=31 has no effect.* only 16 leaves"):
        model = trees(depth=4, rounds=3, max_leaf_nodes=31).fit(X, y)
    assert_array_equal(model.predict(X), model.set_params(max_leaf_nodes=16).fit(X, y).predict(X))


@pytest.mark.parametrize("name", LIMITS)
def test_library_trees_refuse_them(name):
    with pytest.raises(ValueError, match=f"'library' cannot keep {name}"):
        trees(depth=4, tree_engine="library", **{name: LIMITS[name]}).fit(*table(50))


@pytest.mark.parametrize("value", [-1, np.nan, "1", True], ids=repr)
@pytest.mark.parametrize("name", LIMITS)
def test_bad_values_are_refused(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        trees(**{name: value}).fit(*table(50))
