"""Every later release must open these files. If one fails, mend the reader, not the file.

`python -m tests.model.test_format_2` adds any that is missing, and replaces none.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpuboost
from tests.jobs.tables import job

KEPT = Path(__file__).parent / "format_2"
NAMES = ["exposure", "targets", "labels", "ranking", "survival", "scorer"]


def outputs(model, rows):
    options = {"offset": 0.5} if model.get_model().needs_offset else {}
    found = {"scores": getattr(model, "decision_function", model.predict)(rows, **options)}
    if model.get_model().intervals:
        found["intervals"] = model.predict_interval(rows, 0.8, **options)
    if hasattr(model, "predict_survival_function"):
        found["curves"] = model.predict_survival_function(rows, [0.5, 2])
    return found


@pytest.mark.parametrize("name", NAMES)
def test_a_kept_model_predicts_what_it_did(name):
    model, kept = (
        gpuboost.load(KEPT / f"{name}.zip"),
        json.loads((KEPT / f"{name}.json").read_text()),
    )
    found = outputs(model, rows := kept.pop("rows"))
    assert found.keys() == kept.keys()
    for key, values in found.items():
        assert_allclose(values, kept[key], rtol=1e-5, atol=1e-5)
    assert model.summary()
    assert np.isfinite(model.explain(rows, offset=0).values).all()


def make(name):
    own = job(name, 150)
    own.model.set_params(num_iterations=3, learners=["shallow_trees"])
    if name == "scorer":  # with the other kinds of column, a floor, and the Gaussian process
        own.X["note"] = [
            f"{shop} sold {a:.0f} of item {i % 60}x{i % 7}"
            for i, (shop, a) in enumerate(zip(own.X["shop"], own.X["a"], strict=True))
        ]
        own.X["note"] = own.X["note"].str.translate(str.maketrans("0123456789", "abcdefghij"))
        own.X["size"] = pd.Categorical(np.resize([*"SML"], 150), [*"SML"], ordered=True)
        own.X["place"], own.y = own.X[[*"bc"]].to_numpy().tolist(), np.exp(own.y)
        own.X["till"] = np.arange(150) % 15  # a number whose values get effects
        own.y *= 10.0 ** (own.X["till"].to_numpy() % 2)
        own.model.set_params(
            num_iterations=24, learners=["shallow_trees", "gaussian_process"], objective="quantile"
        )
    model, rows = own.fit(early_stopping_rounds=None), own.X[:5].to_dict("records")
    model.save(KEPT / f"{name}.zip")
    kept = {key: values.tolist() for key, values in outputs(model, rows).items()}
    (KEPT / f"{name}.json").write_text(json.dumps({"rows": rows} | kept) + "\n")


if __name__ == "__main__":
    KEPT.mkdir(exist_ok=True)
    for each in NAMES:
        if not (KEPT / f"{each}.zip").exists():
            make(each)
