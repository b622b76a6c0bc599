"""`interaction_cst` binds every term of a model."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

import gpuboost
from gpuboost import (
    GPUBoostClassifier,
    GPUBoostRegressor,
    ShallowNNRegressor,
    SnapBoostClassifier,
    SnapBoostRegressor,
    WeightedKernelRidgeRegressor,
)
from gpuboost.cpu import crew, subtrees
from gpuboost.data.interactions import Interactions
from gpuboost.learners.tree import linear_leaves
from gpuboost.model.terms import Pairs, WidenedTrees, simple_terms
from tests.estimators.interactions import assert_kept, input_sets, mixed_difference, table
from tests.learners.limits import is_allowed
from tests.learners.test_screening import scale_down, trees

ALLOWED = ["no_interactions", "pairwise", [[0, 1], [1, 2]]]
FEW = {"num_iterations": 12, "random_state": 0}


def bagged(*learners, **more):
    return GPUBoostRegressor(learners=[*learners], n_bags=2, **FEW | more)


MODELS = {
    "trees": SnapBoostRegressor(p_tree=1, **FEW),
    "fourier": SnapBoostRegressor(p_tree=0, kernel_types=["rbf", "laplacian"], **FEW),
    "classes": SnapBoostClassifier(p_tree=0.5, p_linear=0.2, subsample=0.7, max_features=2, **FEW),
    "random trees": bagged("deep_trees"),
    "pair trees": bagged("pair_trees"),
    "linear leaves": bagged("linear_leaves"),
    "robust": bagged("pair_trees", "linear_leaves", objective="absolute_error"),
    "kernel": bagged(WeightedKernelRidgeRegressor(gamma="scale"), num_iterations=5),
    "hidden layer": bagged(ShallowNNRegressor(), num_iterations=3),
    "vector leaves": GPUBoostClassifier(n_bags=2, num_iterations=23, random_state=0),
}


@pytest.mark.parametrize("allowed", ALLOWED, ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_no_term_has_a_forbidden_interaction(name, allowed):
    X, y = table(300, 3 * hasattr(MODELS[name], "predict_proba"))
    model = clone(MODELS[name]).set_params(interaction_cst=allowed).fit(X, y)
    assert_kept(model, X, allowed)
    assert max(map(len, input_sets(model))) == 1 + (allowed != "no_interactions")


@pytest.mark.parametrize("name", MODELS)
def test_both_checks_see_the_interactions_of_a_free_model(name):
    X, y = table(300, 3 * hasattr(MODELS[name], "predict_proba"))
    model = clone(MODELS[name]).fit(X, y)
    assert max(map(len, input_sets(model))) > 2
    assert mixed_difference(model, X, (0, 2)) > 1e-3


def test_the_network_sits_out():
    X, y = table()
    model = GPUBoostRegressor(num_iterations=45, n_bags=2, random_state=0)
    assert frozenset(range(5)) in input_sets(model.fit(X, y))
    assert_kept(model.set_params(interaction_cst="pairwise").fit(X, y), X, "pairwise")


def test_pair_trees_split_on_the_pairs_that_are_allowed():
    X, _ = table()
    model = bagged("pair_trees", interaction_cst=[[1, 3], [0], [2], [4]]).fit(X, X[:, 1] - X[:, 3])
    term, _ = next(simple_terms(model.get_model().terms[0]))
    assert isinstance(term, WidenedTrees)
    assert isinstance(term.extra, Pairs)
    assert term.trees.nodes["column"][0] >= 5


def test_columns_that_are_made_for_each_tree_keep_it(monkeypatch):
    monkeypatch.setattr(linear_leaves, "KEPT_SHARE", 0)
    monkeypatch.setattr("gpuboost.cpu.backend.CpuBackend.histogram_bytes", 10_000)
    X, y = table(600)
    model = bagged("pair_trees", "linear_leaves", interaction_cst=ALLOWED[2], num_iterations=4)
    assert_kept(model.fit(X, y), X, ALLOWED[2])


@pytest.mark.parametrize("allowed", ALLOWED, ids=str)
def test_trees_are_those_of_scikit_learn(allowed):
    X, y = table(1500)
    X, same = (3 * X).round(), {"min_samples_leaf": 20, "interaction_cst": allowed}
    theirs = HistGradientBoostingRegressor(max_iter=10, max_depth=4, **same).fit(X, y)
    ours = trees(depth=4, rounds=10, **same).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)


@pytest.mark.parametrize(("n_columns", "depth"), [(5, 3), (5, 7), (40, 3)])
def test_screened_trees_keep_it(monkeypatch, n_columns, depth):
    scale_down(monkeypatch)
    X, y = table(3000 if n_columns == 5 else 900)
    X = np.hstack([X, np.random.default_rng(1).normal(size=(len(X), n_columns - 5))])
    model = trees(depth=depth, rounds=14, interaction_cst="pairwise").fit(X, y)
    assert max(map(len, input_sets(model))) == 2


def test_a_crew_grows_the_same_trees(monkeypatch):
    monkeypatch.setattr(subtrees, "CREW_CELLS", 1)
    monkeypatch.setattr(subtrees, "CELLS_PER_LOOK", 1e-3)
    monkeypatch.setattr(crew.Thrift, "pays", True)
    X, y = table()
    model = trees(depth=6, rounds=4, interaction_cst=ALLOWED[2], max_leaf_nodes=20)
    assert_array_equal(*(model.set_params(n_jobs=n).fit(X, y).predict(X) for n in (1, 2)))


@pytest.mark.parametrize("allowed", ["pairwise", [[7, 900, 1500], [900, 30]]], ids=str)
@pytest.mark.parametrize(
    "model", [SnapBoostRegressor(p_tree=0.8), GPUBoostRegressor(n_bags=2)], ids=["snap", "bagged"]
)
def test_shortlists_of_a_sparse_table_keep_it(monkeypatch, model, allowed):
    monkeypatch.setattr("gpuboost.data.sparse.WIDE_SHAPES", [(512, 1000)])
    shortlists = []
    take = Interactions.take
    monkeypatch.setattr(Interactions, "take", lambda *a: shortlists.append(a[1]) or take(*a))
    values, y = table(600)
    X = sparse.random_array((600, 2000), density=0.005, rng=0).toarray()
    X[:, [7, 30, 900, 1500, 1999]] = values
    model = clone(model).set_params(interaction_cst=allowed, num_iterations=26, random_state=0)
    found = input_sets(model.fit(sparse.csr_array(X), y))
    assert len(shortlists) > 2
    assert all(is_allowed(allowed, inputs) for inputs in found)
    assert frozenset({7, 900}) in found


def frame(n_rows=1500):
    rng = np.random.default_rng(0)
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(9000, size=n_rows), "h")
    shop, price = rng.integers(20, size=n_rows), rng.normal(size=n_rows)
    X = pd.DataFrame({"when": when, "shop": shop.astype(str), "price": price, "size": shop % 3})
    X["shop"] = "shop " + X["shop"]
    return X, 4.0 * ((when.hour > 12) & (when.dayofweek > 3)) + price * (shop % 2)


@pytest.mark.parametrize(
    "model", [SnapBoostRegressor(), GPUBoostRegressor(n_bags=2)], ids=["snap", "bagged"]
)
def test_the_derived_columns_of_one_input_act_together(model):
    X, y = frame()
    model = clone(model).set_params(interaction_cst="no_interactions", **FEW)
    model.set_params(num_iterations=35).fit(X, y)
    assert max(map(len, input_sets(model))) == 1
    assert np.mean((model.predict(X) - y) ** 2) < 0.6  # hour + weekday would leave over 1.2


def test_names_positions_and_order_mean_the_same():
    X, y = frame(300)
    given = [[1, 2]], [{"price", "shop"}], [np.array([2, 1]), (), ["shop", 2]], [[0, 3], [1, 2]]
    first, *others = (trees(rounds=5, interaction_cst=own).fit(X, y).predict(X) for own in given)
    for other in others:
        assert_array_equal(other, first)


@pytest.mark.parametrize("allowed", [[], [[]], [range(5)]], ids=str)
def test_lists_that_allow_everything_are_no_constraint(allowed):
    X, y = table()
    free, bound = (
        SnapBoostRegressor(p_tree=0.5, interaction_cst=own, **FEW) for own in (None, allowed)
    )
    assert_array_equal(free.fit(X, y).predict(X), bound.fit(X, y).predict(X))


def test_a_saved_model_goes_on_with_its_columns_in_another_order():
    X, y = frame(400)
    model, file = trees(rounds=4, interaction_cst=[{"price", "shop"}]).fit(X, y), io.BytesIO()
    model.save(file)
    model = gpuboost.load(io.BytesIO(file.getvalue())).set_params(warm_start=True, num_iterations=9)
    turned = X[["price", "when", "size", "shop"]]
    assert all(is_allowed([[1, 2]], own) for own in input_sets(model.fit(turned, y)))
    model.set_params(interaction_cst=[[0, 3]], num_iterations=10).fit(turned, y)
    with pytest.raises(ValueError, match="constraints changed"):
        model.set_params(num_iterations=11).fit(X, y)


def test_a_table_with_nothing_to_scale_takes_fourier_rounds():
    model = SnapBoostRegressor(p_tree=0, interaction_cst=[[0]], **FEW)
    assert np.isfinite(model.fit(np.ones((30, 2)), np.arange(30)).predict(np.ones((1, 2))))


@pytest.mark.parametrize("entry", ["cost", 4, -1, 0.5, True, None, [0]], ids=repr)
def test_what_is_no_column_is_refused(entry):
    with pytest.raises(ValueError, match=r"interaction_cst names .* a position from 0 to 3"):
        trees(interaction_cst=[["price", entry]]).fit(*frame(50))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SnapBoostRegressor(tree_engine="library"), "'library' cannot keep interaction_cst"),
        (bagged("deep_trees", Ridge()), r"interaction_cst cannot bind Ridge\(\)"),
    ],
)
def test_what_cannot_keep_it_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        clone(model).set_params(interaction_cst="pairwise").fit(*table(100))
