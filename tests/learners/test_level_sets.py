"""Categories that matter only together with another column."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import gpuboost
from gpuboost.model.terms import Trees
from tests.dask.threads import fit_apart
from tests.model.helpers import Parts

SEEDED = {"random_state": 0, "n_jobs": 1}
TREES = {"p_tree": 1.0, "max_max_depth": 5, "num_iterations": 12, "learning_rate": 0.5} | SEEDED


def stores(n_levels, n_rows=6000, seed=0):
    """Each store responds to the price in its own way. Also returns y without its noise."""
    slopes, rng = np.random.default_rng(9).normal(size=n_levels), np.random.default_rng(seed)
    store, price = rng.integers(n_levels, size=n_rows), rng.normal(size=n_rows)
    X = pd.DataFrame({"store": [f"store {chr(97 + k % 26)}{k}" for k in store], "price": price})
    truth = slopes[store] * price
    return X, truth + 0.3 * rng.normal(size=n_rows), truth


@pytest.mark.parametrize(
    ("n_levels", "n_rows", "least"),
    [(3, 1500, 0.97), (13, 3000, 0.96), (50, 6000, 0.96), (600, 12_000, 0.85)],
)
def test_there_is_no_cliff_at_any_number_of_levels(n_levels, n_rows, least):
    model = gpuboost.GPUBoostRegressor(n_bags=2, **SEEDED).fit(*stores(n_levels, n_rows)[:2])
    X, _, truth = stores(n_levels, seed=1)
    assert model.score(X, truth) > least


@pytest.mark.parametrize(
    ("model", "least"),
    [
        (gpuboost.SnapBoostRegressor(**SEEDED), 0.9),
        (gpuboost.DeepGBoostRegressor(**SEEDED), 0.8),
        (gpuboost.HistogramTreeRegressor(max_depth=8, random_state=0), 0.6),
    ],
    ids=lambda each: type(each).__name__,
)
def test_every_family_of_trees_tells_levels_apart(model, least):
    X, _, truth = stores(20, seed=1)
    assert model.fit(*stores(20)[:2]).score(X, truth) > least


@pytest.mark.parametrize(
    "model",
    [gpuboost.GPUBoostClassifier(num_iterations=100, **SEEDED), gpuboost.NewtonTreeClassifier()],
    ids=lambda each: type(each).__name__,
)
def test_classes_may_depend_on_a_level_and_a_number_together(model):
    (X, y, _), (new, _, truth) = stores(20, 3000), stores(20, seed=1)
    model.fit(X, np.digitize(y, [-0.3, 0.3]))
    assert model.score(new, np.digitize(truth, [-0.3, 0.3])) > 0.8


def test_each_pair_of_levels_may_have_its_own_effect():
    rng = np.random.default_rng(0)
    origin, destination = rng.integers(14, size=(2, 5000))
    X = pd.DataFrame({"origin": origin, "destination": destination}).astype("category")
    y = rng.normal(size=(14, 14))[origin, destination] + 0.1 * rng.normal(size=5000)
    model = gpuboost.GPUBoostRegressor(n_bags=2, **SEEDED).fit(X[:4000], y[:4000])
    assert model.score(X[4000:], y[4000:]) > 0.97


def test_rare_levels_that_mean_nothing_cost_little():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": rng.normal(size=6000), "junk": pd.Categorical(rng.integers(200, size=6000))}
    )
    y = X.x + rng.normal(size=6000)
    with_junk, without = (
        gpuboost.SnapBoostRegressor(**SEEDED).fit(own[:2000], y[:2000]).score(own[2000:], y[2000:])
        for own in (X, X[["x"]])
    )
    assert with_junk > without - 0.025


def naive_scores(trees, matrix):
    """By the rule in the model file's manual."""
    sets = dict(zip(np.flatnonzero(trees.nodes["has_set"]), trees.sets, strict=True))
    scores = np.zeros(len(matrix))
    for i, row in enumerate(matrix):
        for at in trees.roots:
            while (node := trees.nodes[at])["child"] != at:
                x, threshold = row[node["column"]], node["threshold"]
                is_right = node["missing_right"] if np.isnan(x) else x > threshold
                if at in sets:
                    bit = 0 if np.isnan(x) else 1 + int(np.clip(np.ceil(x - threshold), 0, 254))
                    is_right = sets[at][bit // 8] >> bit % 8 & 1
                at = node["child"] + int(is_right)
            scores[i] += trees.values[at, 0]
    return scores


@pytest.fixture(scope="module")
def paged():
    """A model with sets on several pages, and rows with seen, unseen and missing levels."""
    X, y, _ = stores(700, 14_000)
    model = gpuboost.SnapBoostRegressor(**TREES | {"min_max_depth": 5}).fit(X, y)
    (trees,) = model.get_model().unshifted().merged_terms
    assert isinstance(trees, Trees)
    assert len({*trees.nodes["threshold"][trees.nodes["has_set"]]}) == 3
    rows = X[:333].copy()
    rows.loc[::7, "store"], rows.loc[::11, "store"] = "a new one", None
    return model, rows


def test_prediction_follows_the_sets_for_any_number_of_rows(paged):
    model, rows = paged
    encoding, _ = model.get_model().schema.encodings
    trees, *shift = model.get_model().merged_terms
    codes = rows.store.map(encoding.levels).to_numpy(float)
    means = encoding.table[np.nan_to_num(codes, nan=-1).astype(int), 0]
    expected = naive_scores(trees, np.column_stack([means, codes, rows.price]))
    expected += model.base_score_ + sum(each.coefficients.item() for each in shift)
    assert_allclose(model.predict(rows), expected, atol=1e-12)
    assert_allclose([model.predict(rows[i : i + 1])[0] for i in range(12)], expected[:12])


def test_sets_are_saved_and_explained(paged, tmp_path):
    model, rows = paged
    model.save(tmp_path / "model.zip")
    for again in gpuboost.load(tmp_path / "model.zip"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(again.predict(rows), model.predict(rows))
    explained = model.explain(rows[:20])
    assert_allclose(explained.values.sum(axis=1) + explained.base_values, model.predict(rows[:20]))
    assert model.feature_importances_.min() > 0.2


@pytest.mark.parametrize(("place", "value"), [(0, -1), (1, 0), (-1, 10**6)])
def test_a_file_whose_sets_belong_to_no_node_is_refused(paged, place, value, tmp_path):
    paged[0].save(path := tmp_path / "model.zip")
    parts = Parts(path)
    parts.array(parts.model["forest"]["set_nodes"])[place] = value
    with pytest.raises(gpuboost.ModelFileError, match="a set belongs to no node"):
        gpuboost.load(parts.write(path))


def test_workers_that_hold_other_levels_learn_them_together():
    X, y, _ = stores(300, 12_000)
    order, (new, _, truth) = X.store.argsort().to_numpy(), stores(300, seed=1)
    model = gpuboost.GPUBoostRegressor(
        num_iterations=20, learning_rate=0.5, learners=["linear_leaves"], **SEEDED
    )
    assert fit_apart(model, X.iloc[order], y[order], [1000, 7000]).score(new, truth) > 0.8


def test_a_users_regressor_does_not_get_the_codes():
    X, y, _ = stores(20, 300)
    model = gpuboost.HNBMRegressor(base_learners=[Ridge()], num_iterations=2, verbose=False)
    term, *_ = pickle.loads(pickle.dumps(model.fit(X, y))).get_model().merged_terms
    assert term.regressors[0].n_features_in_ == 2
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
