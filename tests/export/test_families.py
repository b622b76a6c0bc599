"""Every estimator, kind of term and output stage agrees with `predict`."""

import json
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import gpuboost as gb
from gpuboost.estimators.saving import ESTIMATORS
from gpuboost.export import onnx_feed
from gpuboost.model.terms import MLP, GaussianProcess, Opaque, SimpleTerm
from tests.export.helpers import QUICK, assert_agrees, exported, run, session_of
from tests.model.helpers import KEPT, as_frame, labels, table

X, Y = table(300)
X = X.drop(columns="zoned")  # whose changes of the clocks take a while to find
NEW, _ = table(120, seed=1)
NEW.loc[::7, ["a", "few", "many", "clock"]] = None
NEW.loc[1::7, ["few", "many"]] = "unseen"
NEW.loc[2::7, "b"], NEW.loc[3::14, "a"], NEW.loc[4::14, "b"] = 0, np.inf, -np.inf
THREE, SILENT = labels(Y), QUICK | {"verbose": False}
MANY = np.column_stack([Y, 10 * X.a, X.b])
SMOOTH = QUICK | {"p_tree": 0.3, "p_linear": 0.3, "n_components": 8, "num_iterations": 12}
LAYERS = {"n_trees": 2, "n_layers": 2, "max_depth": 3, "random_state": 0}
NETWORKS = [gb.ShallowNNRegressor(2, name, max_iter=9) for name in ("relu", "tanh", "logistic")]


def bagged(kind, *learners, **settings):
    return kind(learners=learners or None, n_bags=2, **QUICK | settings)


def quantiles(levels):
    return bagged(gb.GPUBoostRegressor, objective="quantile", objective_parameter=levels)


CASES = {
    "regressor": (bagged(gb.GPUBoostRegressor), Y),
    "two classes": (bagged(gb.GPUBoostClassifier), Y > 1.5),
    "three classes": (bagged(gb.GPUBoostClassifier), THREE),
    "pairs": (bagged(gb.GPUBoostRegressor, "pair_trees"), Y),
    "linear leaves": (bagged(gb.GPUBoostRegressor, "linear_leaves"), Y),
    "linear leaves of classes": (bagged(gb.GPUBoostClassifier, "linear_leaves"), THREE),
    "poisson": (bagged(gb.GPUBoostRegressor, objective="poisson"), np.exp(Y / 2)),
    "quantiles": (quantiles([0.1, 0.45, 0.5]), Y.clip(1) - 1),
    "a list of one quantile": (quantiles([0.3]), Y),
    "many targets": (bagged(gb.GPUBoostRegressor, "deep_trees"), MANY),
    "many labels": (bagged(gb.GPUBoostClassifier), MANY > 0.5),
    "ranker": (bagged(gb.GPUBoostRanker), Y.clip(0).round()),
    "survival": (bagged(gb.GPUBoostSurvival), np.column_stack([X.b < 1, np.exp(-Y)])),
    "snapboost": (gb.SnapBoostRegressor(**SMOOTH), Y),
    "snapboost's classes": (gb.SnapBoostClassifier(**SMOOTH), labels(Y, (3, 5, 8))),
    "kernel": (gb.SnapBoostKernelRidgeRegressor(p_tree=0.5, **QUICK), Y),
    "kernel's classes": (gb.SnapBoostKernelRidgeClassifier(p_tree=0.5, **QUICK), THREE),
    "networks": (gb.HNBMRegressor(base_learners=NETWORKS, **SILENT | {"num_iterations": 12}), Y),
    "hnbm's classes": (gb.HNBMClassifier(base_learners=NETWORKS, **SILENT), THREE),
    "nnboost": (gb.NNBoostRegressor(**SILENT), Y),
    "nnboost's classes": (gb.NNBoostClassifier(**SILENT), Y > 1.5),
    "layers": (gb.DeepGBoostRegressor(linear_projection=True, **LAYERS), Y),
    "layers of classes": (gb.DeepGBoostClassifier(**LAYERS), THREE),
    "newton tree": (gb.NewtonTreeClassifier(**QUICK), THREE),
    "lone tree": (gb.HistogramTreeRegressor(), Y),
    "lone features": (gb.RandomFourierRidgeRegressor(random_state=0), Y),
    "lone kernel": (gb.WeightedKernelRidgeRegressor(), Y),
    "lone line": (gb.WeightedLinearRegressor(), Y),
    "lone network": (gb.ShallowNNRegressor(3, max_iter=9, random_state=0), Y),
}


def fitted(name):
    model, y = CASES[name]
    if not model.__sklearn_is_fitted__():
        model.fit(X, y, **{"groups": np.arange(len(X)) // 10} if name == "ranker" else {})
    return model


@pytest.mark.parametrize("name", CASES)
def test_a_family_agrees(name):
    assert_agrees(fitted(name), NEW)


def test_the_cases_cover_every_estimator_term_and_output_stage():
    models = [*map(fitted, CASES)]
    assert {type(model).__name__ for model in models} == {*ESTIMATORS}
    kinds = {type(term) for model in models for term in model.get_model().merged_terms}
    tested_apart = {MLP, GaussianProcess, Opaque}
    assert kinds | tested_apart >= {*get_args(SimpleTerm)}
    assert {model.get_model().link for model in models} == {"identity", "log", "sorted"}
    assert fitted("quantiles").get_model().floor is not None
    assert fitted("many targets").get_model().units is not None


@pytest.mark.parametrize("is_classifier", [False, True])
def test_the_network_agrees(is_classifier):
    rows = np.random.default_rng(0).standard_normal((400, 4))
    y = 1e4 * np.sin(rows.sum(axis=1))  # so large that a float32's rounding would show
    kind, y = (gb.GPUBoostClassifier, labels(y)) if is_classifier else (gb.GPUBoostRegressor, y)
    model = bagged(kind, "shallow_trees", "network", num_iterations=60).fit(rows, y)
    assert MLP in map(type, model.get_model().merged_terms)
    rows[::5, 1] = np.nan
    assert_agrees(model, 2 * rows)


@pytest.mark.parametrize("name", ["linear leaves of classes", "lone features", "kernel's classes"])
def test_a_wide_term_is_the_sum_of_its_passes(name, monkeypatch):
    whole = exported(fitted(name))
    for module in "terms", "trees":
        monkeypatch.setattr(f"gpuboost.export.{module}.CELLS_PER_PASS", 20)
    assert len(exported(fitted(name))) > len(whole)
    assert_agrees(fitted(name), NEW)


@pytest.mark.parametrize("path", sorted(KEPT.glob("*.zip")), ids=lambda path: path.stem)
def test_a_model_of_format_1_agrees(path):
    assert_agrees(gb.load(path), as_frame(json.loads((KEPT / "rows.json").read_text())))


@pytest.mark.parametrize(
    ("model", "y", "width"),
    [
        (gb.SnapBoostRegressor(objective="poisson", **QUICK), np.exp(Y / 2), 1),
        (gb.SnapBoostRegressor(**QUICK), MANY, 1),
        (gb.SnapBoostRegressor(**QUICK), MANY, 3),
        (gb.SnapBoostClassifier(**QUICK), Y > 1.5, 1),
        (gb.SnapBoostClassifier(**QUICK), THREE, 3),
    ],
)
def test_an_offset_is_an_input(model, y, width):
    offset = np.random.default_rng(0).standard_normal((len(X), width)).squeeze()
    assert_agrees(model.fit(X, y, offset=offset), X, offset=offset)
    with pytest.raises(ValueError, match="fitted with an offset"):
        onnx_feed(model, X)


@pytest.mark.parametrize("absent", [[0], [1, 2], [0, 1, 3]])
def test_a_class_without_weight_keeps_its_place(absent):
    y = labels(Y, range(4))
    model = gb.SnapBoostClassifier(**QUICK).fit(X, y, sample_weight=~np.isin(y, absent))
    assert_agrees(model, NEW)


def test_a_tie_of_two_classes_goes_to_the_second():
    rows = np.zeros((10, 1))
    model = gb.SnapBoostClassifier(**QUICK).fit(rows, [*"ab"] * 5)
    model.set_fitted(
        replace(model.get_model().scaled(0), base_score=np.zeros(1)), model.get_record()
    )
    assert model.predict(rows)[0] == "b"
    assert_agrees(model, rows)


def test_survival_curves_come_with_times():
    model, times = fitted("survival"), [0, 0.1, 0.5, 1e9]
    found = run(session_of(exported(model, times=times)), onnx_feed(model, NEW))
    assert_allclose(found["prediction"], model.predict(NEW), atol=1e-5)
    assert_allclose(found["survival"], model.predict_survival_function(NEW, times), atol=1e-5)
    with pytest.raises(ValueError, match="times is for survival curves"):
        exported(fitted("regressor"), times=times)


@pytest.mark.parametrize("name", ["regressor", "snapboost", "kernel", "nnboost", "lone line"])
def test_a_table_of_constants_gives_a_constant(name):
    rows = np.ones((30, 2))
    model = type(CASES[name][0])(**CASES[name][0].get_params(deep=False)).fit(rows, Y[:30])
    assert_agrees(model, rows)


def test_a_sparse_model_takes_one_dense_matrix():
    rows = scipy.sparse.random_array((1500, 3000), density=0.01, rng=0, format="csr")
    model = gb.SnapBoostRegressor(p_tree=0.5, **QUICK).fit(rows, rows[:, :99].sum(axis=1))
    session = assert_agrees(model, rows[:50])
    assert [(each.name, each.shape) for each in session.get_inputs()] == [("X", ["rows", 3000])]
