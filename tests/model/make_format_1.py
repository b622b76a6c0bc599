"""Made the models in format_1. They stand for users' files, so it replaces none that is there.

Run it as `python -m tests.model.make_format_1` to add one.
"""

import json
import pickle
from unittest.mock import patch

import numpy as np

import gpuboost as gb
from tests.model.helpers import KEPT, QUICK, as_frame, labels, plain_columns, scores, table
from tests.model.own_objects import SlopesAndTrees, SquaredLoss


def cases():
    X, y = table(80)
    pool = [gb.ShallowNNRegressor(2, name, max_iter=9) for name in ("relu", "tanh", "logistic")]
    narrow, (longer, longer_y) = X[["a", "b"]], table(900)
    return {
        "snapboost": (
            gb.SnapBoostClassifier(
                p_tree=0.4, p_linear=0.3, n_components=4, class_weight={"low": 2}, **QUICK
            ),
            X,
            labels(y),
        ),
        "gpuboost": (
            gb.GPUBoostRegressor(n_bags=2, **QUICK),
            narrow,
            (X.a + X.b).to_numpy(),
        ),
        "quantiles": (
            gb.GPUBoostRegressor(
                learners=["pair_trees"], n_bags=2, objective="quantile", **QUICK
            ).set_params(objective_parameter=[0.2, 0.8]),
            X,
            y,
        ),
        "linear_leaves": (
            gb.GPUBoostClassifier(learners=["linear_leaves"], n_bags=1, **QUICK),
            X,
            y > 1.5,
        ),
        "kernel": (
            gb.SnapBoostKernelRidgeRegressor(p_tree=0.5, objective="poisson", **QUICK),
            narrow,
            np.exp(y / 2),
        ),
        "networks": (gb.HNBMRegressor(base_learners=pool, verbose=False, **QUICK), narrow, y),
        "layers": (
            gb.DeepGBoostRegressor(
                n_trees=2, n_layers=2, max_depth=3, linear_projection=True, random_state=0
            ).set_params(tree_engine="library"),
            X,
            y,
        ),
        "newton_tree": (gb.NewtonTreeClassifier(**QUICK), X, labels(y, (3, 5, 8))),
        "intervals": (gb.GPUBoostRegressor(n_bags=2, **QUICK), longer[["a", "b"]], longer_y),
        "lone": (gb.ShallowNNRegressor(2, random_state=0), narrow, y),
        "own_objects": (SlopesAndTrees(objective=SquaredLoss(), verbose=False, **QUICK), X, y),
    }


if __name__ == "__main__":
    if not (KEPT / "rows.json").exists():
        (KEPT / "rows.json").write_text(json.dumps(plain_columns(20, seed=1)) + "\n")
    rows = as_frame(json.loads((KEPT / "rows.json").read_text()))
    for name, (model, X, y) in cases().items():
        if (KEPT / f"{name}.json").exists():
            continue
        # An early and narrow network keeps GPUBoost's files small.
        with (
            patch("gpuboost.selection.RIVAL_ROUND", 3),
            patch("gpuboost.perceptron.HIDDEN_UNITS", (4, 4)),
        ):
            model.fit(X, y)
        expected = {"scores": scores(model, rows).tolist(), "predict": model.predict(rows).tolist()}
        if hasattr(model, "predict_interval"):
            expected["intervals"] = model.predict_interval(rows, 0.8).tolist()
        (KEPT / f"{name}.json").write_text(json.dumps(expected) + "\n")
        (KEPT / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=5))
        if name != "own_objects":
            model.save(KEPT / f"{name}.zip")
