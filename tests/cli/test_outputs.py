"""What `predict`, `explain` and `export` write."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuboost
from gpuboost.cli import source

pytestmark = pytest.mark.usefixtures("files")
QUICK = {"num_iterations": 3, "p_tree": 1.0, "random_state": 0}


@pytest.mark.parametrize("name", ["shops.csv", "shops.parquet"])
def test_batches_keep_the_order_and_the_kept_columns(run, shops, model, monkeypatch, name):
    shops.to_parquet("shops.parquet", row_group_size=70)
    monkeypatch.setattr(source, "MOST_CELLS", 6 * 50)
    result = run("predict", "model.zip", name, "--keep", "code", "-o", "out.parquet")
    assert result == (0, "", "")
    expected = {"code": shops["code"].tolist(), "prediction": model.predict(shops).tolist()}
    assert pd.read_parquet("out.parquet").to_dict("list") == expected


def test_a_classifier_has_probabilities_and_an_explanation_for_each_class(run, shops):
    model = gpuboost.SnapBoostClassifier(**QUICK).fit(shops[["size"]], shops["city"])
    model.save("model.zip")
    table = run("explain", "model.zip", "shops.csv").table
    assert table["prediction"].tolist() == model.predict(shops).tolist()
    shares = table[[f"probability_{city}" for city in model.classes_]]
    np.testing.assert_allclose(shares, model.predict_proba(shops), rtol=1e-6)
    scores = table["base_value_Köln"] + table["shap_size_Köln"]
    np.testing.assert_allclose(scores, model.decision_function(shops)[:, 1], atol=1e-5)


def test_an_explanation_adds_up(run, shops):
    shops[:5].to_csv("new.csv")
    table = run("explain", "model.zip", "new.csv").table
    assert [*table] == ["prediction", "base_value", *(f"shap_{name}" for name in [*shops][:-1])]
    np.testing.assert_allclose(table.iloc[:, 1:].sum(axis=1), table["prediction"], rtol=1e-5)


def test_targets_labels_and_quantiles_each_get_a_column(run, shops):
    X, Y = shops[["size"]], pd.DataFrame({"a": shops["open"], "b": shops["y"] > 70})
    quick = {"num_iterations": 2, "n_bags": 2, "learners": ["shallow_trees"]}
    quantiles = {"objective": "quantile", "objective_parameter": [0.1, 0.9]}
    for model, names in [
        (gpuboost.GPUBoostRegressor(**quick).fit(X, Y), "ab"),
        (gpuboost.GPUBoostClassifier(**quick).fit(X, Y), "ab"),
        (gpuboost.GPUBoostRegressor(**quick, **quantiles).fit(X, shops["y"]), [0.1, 0.9]),
    ]:
        model.save("model.zip")
        table = run("predict", "model.zip", "shops.csv").table
        found = table[[f"prediction_{name}" for name in names]]
        np.testing.assert_allclose(found, model.predict(X), rtol=1e-6)


def test_a_model_without_names_takes_columns_in_order(run, shops):
    X = shops[["y", "size"]].to_numpy()
    model = gpuboost.SnapBoostRegressor(**QUICK).fit(X, shops["y"])
    model.save("model.zip")
    shops[["city", "y", "size"]].to_csv("new.csv", index=False)
    assert "its 2 columns in order" in run("predict", "model.zip", "new.csv").error
    table = run("predict", "model.zip", "new.csv", "--keep", "city").table
    np.testing.assert_allclose(table["prediction"], model.predict(X), rtol=1e-6)


def test_no_text_becomes_a_formula(run, shops):
    notes = ["=1+1", " @SUM(A1)", "-2+3", "+A1", "\tx", "-5.5", "a=b", "007"]
    shops[:8].assign(**{"=note": notes}).to_csv("new.csv", index=False)
    gpuboost.SnapBoostClassifier(**QUICK).fit(shops[["size"]], ["=A1", "=A2"] * 60).save("m.zip")
    table = run("predict", "m.zip", "new.csv", "--keep", "=note").table
    assert table["'=note"].tolist() == [f"'{note}" for note in notes[:5]] + notes[5:]
    assert {*table["prediction"]} <= {"'=A1", "'=A2"}


def test_a_kept_column_may_not_hide_a_result(run, shops):
    shops.assign(prediction=1).to_csv("new.csv", index=False)
    result = run("predict", "model.zip", "new.csv", "--keep", "prediction")
    assert "two columns 'prediction'" in result.error


def test_a_model_with_an_offset_is_refused(run, shops):
    gpuboost.SnapBoostRegressor(**QUICK).fit(shops[["size"]], shops["y"], offset=1).save("m.zip")
    assert "offset" in run("predict", "m.zip", "shops.csv").error


def test_export_writes_the_models_onnx(run, model):
    assert run("export", "model.zip", "-o", "model.onnx") == (0, "", "")
    model.to_onnx("direct.onnx")
    assert Path("model.onnx").read_bytes() == Path("direct.onnx").read_bytes()
