"""`gpuboost fit`, and the task that it picks."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gpuboost
from gpuboost.cli import fit, report
from gpuboost.cli.target import read_target
from gpuboost.model.schema import Encoding, NumberEncoding

QUICK = {"num_iterations": 8, "n_bags": 2, "learners": ["shallow_trees"]}
FIT = "fit", "--device", "cpu", "-o", "fitted.zip", "--target", "y"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    for task, kind in fit.ESTIMATORS.items():
        monkeypatch.setitem(fit.ESTIMATORS, task, partial(kind, **QUICK))


@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv("table", index=False),
        lambda table: table.to_parquet("table"),
        lambda table: table.assign(**{" ": None}).to_csv(
            "table", index=False, sep=";", decimal=",", date_format="%d.%m.%Y", na_rep="NA"
        ),
    ],
)
def test_a_file_gives_the_model_of_its_frame(run, shops, save):
    save(shops)
    assert run(*FIT, "table", "--seed", 3).status == 0
    direct = gpuboost.GPUBoostRegressor(**QUICK, random_state=3)
    direct.fit(shops.drop(columns="y"), shops["y"])
    np.testing.assert_array_equal(gpuboost.load("fitted.zip").predict(shops), direct.predict(shops))


def test_the_report_has_the_score_and_the_columns_by_importance(run, shops):
    shops.assign(size=shops["size"].map("{} kg".format).where(shops.index != 3)).to_csv("t.csv")
    lines = run(*FIT, "t.csv", "--drop", "open").out.splitlines()
    rmse = np.sqrt(gpuboost.load("fitted.zip").history_["validation_loss"][-1])
    assert any(line.startswith(f"Held-out RMSE: {rmse:.4g}, against") for line in lines)
    readings = {line[:10].strip(): line.partition("%  ")[2] for line in lines[-5:]}
    assert {*[*readings][:2]} == {"size", "code"}
    assert readings == {
        "size": "numbers, in kg",
        "code": "categories, 3 levels",
        "city": "categories, 3 levels",
        "day": "dates",
        "Unnamed: 0": "not used: empty, or row numbers",
    }


def test_every_encoding_has_words():
    assert {*report.READINGS} == {*Encoding.__args__}


def test_rows_without_a_target_are_counted_and_labels_keep_their_zeros(run, shops):
    shops.assign(y=shops["code"].where(shops.index > 4)).to_csv("t.csv", index=False)
    result = run(*FIT, "t.csv")
    assert "Left out 5 rows" in result.err
    assert "3 classes (007, 07, 7)" in result.out
    assert "Held-out log loss" in result.out


def test_whole_numbers_are_amounts_unless_declared(run):
    numbers = np.tile(np.arange(10_000, 10_020), 12)
    pd.DataFrame({"a": numbers, "zip": numbers, "y": numbers % 2}).to_csv("t.csv", index=False)
    assert run(*FIT, "t.csv", "--categorical", "zip", "--task", "regression").status == 0
    model = gpuboost.load("fitted.zip")
    assert isinstance(model, gpuboost.GPUBoostRegressor)
    amount, code = model.get_model().schema.encodings
    assert isinstance(amount, NumberEncoding)
    assert len(code.levels) == 20


@pytest.mark.parametrize(
    ("cells", "task", "y"),
    [
        (["a", " b", "", None], "classification", ["a", "b"]),
        ([True, None, False], "classification", [True, False]),
        ([1.0, 2.0, np.nan, 3.0], "classification", [1, 2, 3]),
        ([0.5, 1.5], "classification", ["0.5", "1.5"]),
        ([*range(11)], "regression", [*range(11)]),
        (pa.array(range(11)).dictionary_encode(), "classification", [*range(11)]),
        (["1,5", "?", "2,25", "3"], "regression", [1.5, 2.25, 3]),
        ([f"${n},000" for n in range(1, 20)], "regression", [*range(1000, 20_000, 1000)]),
    ],
)
def test_the_task_follows_from_the_target(cells, task, y):
    target = read_target(pa.chunked_array([cells]), "y", None)
    assert (target.task, target.y.tolist()) == (task, y)


def test_a_target_of_lists_is_refused():
    with pytest.raises(ValueError, match="one value in each row"):
        read_target(pa.chunked_array([[[1, 2], [3, 4]]]), "y", None)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--target", "price"], "no column 'price'. It has 'size', 'code'"),
        (["--drop", "price"], "no column 'price'"),
        (["--categorical", "y"], "the target or dropped"),
        (["--target", "day"], "holds dates"),
        (["--target", "city", "--task", "regression"], "Regression needs numbers"),
        (["--time-limit", "-1"], "time_limit"),
        (["-o", "nowhere/m.zip"], "nowhere/m.zip: No such file"),
        (["-o", "-"], "Give the model a file"),
        (["--device", "gpu"], "must be auto, cpu"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_no_file(run, files, options, cause):
    assert cause in run(*FIT, "shops.csv", *options).error
    assert sorted(path.name for path in Path().iterdir()) == ["model.zip", "shops.csv"]


def test_versions_that_are_one_number_stay_apart(run):
    versions = np.resize(["1.1", "1.10", "2.0"], 90)
    pd.DataFrame({"g": versions, "y": np.arange(90) % 3 + 0.5}).to_csv("table", index=False)
    run(*FIT, "table")
    assert len(gpuboost.load("fitted.zip").get_model().schema.encodings[0].levels) == 3
