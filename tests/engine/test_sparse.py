"""Tables that are mostly zeros."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge

import gpuboost
import gpuboost as gb
from gpuboost.data import sparse
from gpuboost.data.quantiles import column_quantiles
from gpuboost.engine.shortlists import column_gains

USED = [3, 299, 598]


def problem(n_rows=900, n_columns=600, seed=0):
    """Three common columns decide y, among many rare ones."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.02)
    X[:, USED] = rng.uniform(1, 2, (n_rows, 3)) * (rng.random((n_rows, 3)) < 0.3)
    return X, X[:, USED] @ [3, -2, 1] + 0.1 * rng.normal(size=n_rows)


def snapboost(**more):
    return gb.SnapBoostRegressor(**{"num_iterations": 45, "random_state": 0} | more)


@pytest.fixture(autouse=True)
def _small_tables_count(monkeypatch):
    monkeypatch.setattr(sparse, "WIDE_SHAPES", [(512, 1000)])


@pytest.fixture(scope="module")
def fitted():
    X, y = problem()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse, "WIDE_SHAPES", [(512, 1000)])
        model = gb.GPUBoostRegressor(num_iterations=60, n_bags=2, random_state=0)
        return model.set_params(early_stopping_rounds=None).fit(scipy.sparse.csr_array(X), y)


def with_duplicates(X):
    """Each entry in two parts and in no order, beside stored zeros."""
    rows, columns = np.nonzero(X)
    parts = np.tile(X[rows, columns] / 2, 2)[::-1], np.tile([rows, columns], 2)[:, ::-1]
    return scipy.sparse.coo_matrix((np.append(parts[0], 0), np.c_[parts[1], [0, 0]]), X.shape)


@pytest.mark.parametrize(
    "container", [np.asarray, scipy.sparse.csc_matrix, scipy.sparse.lil_array, with_duplicates]
)
def test_the_model_does_not_depend_on_how_the_table_is_stored(container):
    X, y = problem()
    X[::9, 5], X[4, 3], X[7, 8] = np.nan, np.inf, -np.inf
    given, model = container(X), snapboost(num_iterations=12, p_tree=0.6)
    before, expected = pickle.dumps(given), model.fit(scipy.sparse.csr_array(X), y).predict(X)
    assert_allclose(model.fit(given, y).predict(given), expected, atol=1e-9)
    assert_array_equal(sparse.densified(given), sparse.densified(pickle.loads(before)))


def test_every_family_of_gpuboost_scores_sparse_rows_as_dense_ones(fitted, tmp_path):
    X, y = problem(seed=1)
    rows, expected = scipy.sparse.csr_array(X), fitted.predict(X)
    assert len({*fitted.history_["learner_index"]}) == len(fitted.base_learners_)
    assert fitted.score(rows, y) > 0.98
    assert_allclose(fitted.predict(rows), expected, atol=1e-9)
    assert_allclose([*fitted.staged_predict(rows[:9])][-1], expected[:9], atol=1e-9)
    fitted.save(tmp_path / "model.zip")
    assert_allclose(gb.load(tmp_path / "model.zip").predict(rows), expected, atol=1e-9)
    ends = fitted.predict_interval(rows, 0.8)
    assert_allclose(ends, fitted.predict_interval(X, 0.8), atol=1e-9)
    assert 0.7 < np.mean((ends[:, 0] <= y) & (y <= ends[:, 1])) < 0.95


def test_explanations_add_up_and_name_the_right_columns():
    X, y = problem()
    rows = scipy.sparse.csr_array(X)
    model = snapboost(p_tree=1).fit(rows, y)
    assert sorted(model.feature_importances_.argsort()[-3:]) == USED
    for background in None, rows[100:120]:
        found = model.explain(rows[:4], background)
        assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(X[:4]))
        assert_array_equal(found.values, model.explain(X[:4], background).values)
        assert_array_equal(found.data, X[:4])


@pytest.mark.parametrize(
    "model",
    [
        snapboost(objective="absolute_error", subsample=0.8, learning_rate=0.3),
        snapboost(selection_strategy="greedy", num_iterations=26, learning_rate=0.2),
        gb.HNBMRegressor(base_learners=[Ridge()], num_iterations=30, verbose=False),
        gb.DeepGBoostRegressor(n_trees=3, n_layers=3, learning_rate=1, random_state=0),
        gb.HistogramTreeRegressor(max_depth=6),
    ],
)
def test_other_pools_learn(model):
    (X, y), (X_new, y_new) = problem(), problem(seed=1)
    model = clone(model).fit(scipy.sparse.csr_array(X), y)
    assert model.score(scipy.sparse.csr_array(X_new), y_new) > 0.8


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_the_history_is_the_models_with_weights_an_eval_set_and_a_warm_start(container):
    (X, y), (X_new, y_new) = problem(), problem(200, seed=1)
    model, weights = snapboost(num_iterations=10, warm_start=True), np.arange(len(y)) % 3
    for rounds in 10, 30:
        model.set_params(num_iterations=rounds)
        model.fit(scipy.sparse.csr_array(X), y, weights, eval_set=(container(X_new), y_new))
        loss = np.mean((model.predict(X_new) - y_new) ** 2)
        assert model.history_["validation_loss"][-1] == pytest.approx(loss)


def test_repeated_entries_of_booleans_are_true():
    X = scipy.sparse.csr_matrix((np.ones(3, bool), [5, 5, 2], [0, 3]), (1, 9))
    assert_array_equal(sparse.as_sparse(X, np.float32).toarray(), X.toarray())


@pytest.mark.parametrize("settings", [{"p_tree": 0.5, "p_linear": 0.5}, {"max_features": 1.0}])
def test_linear_rounds_and_the_full_search_see_all_columns(monkeypatch, settings):
    (X, y), model = problem(), snapboost(num_iterations=4, **settings)
    predicted = model.fit(scipy.sparse.csr_array(X), y).predict(X)
    monkeypatch.setattr(sparse, "WIDE_SHAPES", [])
    assert_array_equal(predicted, model.fit(X, y).predict(X))


def test_a_constraint_binds_its_own_column():
    X, y = problem()
    signs = np.zeros(X.shape[1], int)
    signs[USED[1]] = 1  # against the truth
    model = snapboost(monotonic_cst=signs).fit(scipy.sparse.csr_array(X), y)
    raised = X + (signs > 0)
    assert (model.predict(raised) >= model.predict(X) - 1e-9).all()


def test_classes_and_later_shortlists():
    """More columns matter than one shortlist holds."""
    rng = np.random.default_rng(0)
    words = np.arange(9000) % 600
    X = scipy.sparse.csr_array((np.ones(9000, bool), (np.arange(9000), words)), (9000, 700))
    y = rng.integers(3, size=600)[words]
    model = gb.SnapBoostClassifier(
        num_iterations=60, p_tree=1, min_max_depth=12, max_max_depth=12, learning_rate=0.5
    )
    assert model.set_params(random_state=0).fit(X, y).score(X, y) > 0.95


def test_copies_of_rows_are_found():
    X, y = problem(300)
    model = gb.GPUBoostRegressor(num_iterations=2, n_bags=2, random_state=0)
    model.fit(scipy.sparse.csr_array(np.tile(X, (3, 1))), np.tile(y, 3))
    assert "merged into 300 distinct rows" in model.get_record().findings[0]
    assert not model.fit(scipy.sparse.csr_array(X), y).get_record().findings


def test_wild_targets_are_left_out_unless_a_column_sets_them_apart():
    X, y = problem()
    y[[10, 20]] = 1e7, 2e7
    X[:, 0] = X[[10, 20]] = 0
    with pytest.warns(UserWarning, match="Left out"):
        snapboost(num_iterations=1).fit(scipy.sparse.csr_array(X), y)
    X[[10, 20], 0] = 1
    with pytest.warns(UserWarning, match="a column sets them apart"):
        snapboost(num_iterations=1).fit(scipy.sparse.csr_array(X), y)


def test_memory_follows_the_entries():
    rng, shape = np.random.default_rng(0), (20_000, 20_000)
    X = scipy.sparse.random_array(shape, density=5e-4, rng=rng, format="csr", dtype=np.float32)
    model, y = snapboost(num_iterations=10), rng.normal(size=shape[0])
    clone(model).fit(X[:2000, :600], y[:2000]).predict(X[:99, :600])  # loads the kernels
    tracemalloc.start()
    try:
        model.fit(X, y).predict(X)
        assert tracemalloc.get_traced_memory()[1] < 4 * X.shape[0] * X.shape[1] / 16
    finally:
        tracemalloc.stop()


def test_a_columns_gain_is_that_of_its_best_split_or_line():
    X, y = problem(2000, 600)
    h = np.random.default_rng(0).uniform(0.5, 1, len(y))
    gains = column_gains(sparse.as_sparse(X), -(y * h)[None], h[None])

    def explained(x):
        x, centred = x - np.average(x, weights=h), y - np.average(y, weights=h)
        return (h @ (x * centred)) ** 2 / (h @ x**2)

    expected = np.array([max(explained(X[:, j]), explained(X[:, j] != 0)) for j in USED])
    assert_allclose(gains[USED] / gains[USED[0]], expected / expected[0], rtol=0.02)


def test_quantiles_stand_for_each_column():
    X, _ = problem(4000)
    X[:, 0], X[:, 1] = np.arange(4000) - 500.5, 0
    values, shares = column_quantiles(None, sparse.as_sparse(X), None)
    assert_allclose(shares.sum(axis=0), 1)
    assert (np.diff(values, axis=0) >= 0).all()
    assert_allclose((shares * (values != 0)).sum(axis=0), (X != 0).mean(axis=0))
    assert_allclose((shares * values).sum(axis=0), X.mean(axis=0), rtol=0.03, atol=0.02)


def test_huge_integers_stay_apart():
    X = scipy.sparse.lil_array((200, 3000), dtype=np.int64)
    X[:, [0]] = 2**60 + (y := np.arange(200) % 2)[:, None]
    model = gpuboost.SnapBoostRegressor(p_tree=1, num_iterations=3, learning_rate=1).fit(
        X.tocsr(), y
    )
    np.testing.assert_allclose(model.predict(X.tocsr()), y, atol=1e-6)
