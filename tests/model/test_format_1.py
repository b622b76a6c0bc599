"""Every later release must open these files. If one fails, mend the reader, not the file."""

import json
import pickle
import pickletools
import sys
from dataclasses import fields
from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpuboost
import tests.model
from gpuboost.data.encoding.dates import CALENDAR_PARTS
from gpuboost.data.pairs import OPERATIONS
from gpuboost.estimators.saving import ESTIMATORS
from gpuboost.inference.activations import ACTIVATIONS
from gpuboost.learners.registry import LEARNERS
from gpuboost.model.file import reading
from gpuboost.model.schema import Encoding, RankEncoding, TextEncoding, VectorEncoding
from gpuboost.model.terms import GaussianProcess, SimpleTerm, simple_terms
from tests.model import own_objects
from tests.model.helpers import KEPT, Parts, as_frame, scores

FILES, PICKLES = sorted(KEPT.glob("*.zip")), sorted(KEPT.glob("*.pickle"))


@pytest.fixture(autouse=True)
def module_of_own_objects(monkeypatch):
    """The name that it had when the pickles were made."""
    monkeypatch.setitem(sys.modules, "tests.saving.own_objects", own_objects)
    monkeypatch.setitem(sys.modules, "tests.saving", tests.model)


def opened(path):
    return gpuboost.load(path) if path.suffix == ".zip" else pickle.loads(path.read_bytes())


@pytest.mark.parametrize("path", FILES + PICKLES, ids=lambda path: path.name)
def test_a_kept_model_predicts_what_it_did(path):
    model, rows = opened(path), as_frame(json.loads((KEPT / "rows.json").read_text()))
    expected = json.loads(path.with_suffix(".json").read_text())
    # Hidden units are float32, and processors round them differently.
    assert_allclose(scores(model, rows), expected["scores"], rtol=1e-5, atol=1e-5)
    if hasattr(model, "classes_"):
        assert repr(model.predict(rows).tolist()) == repr(expected["predict"])
    if "intervals" in expected:
        assert_allclose(model.predict_interval(rows, 0.8), expected["intervals"], 1e-5, 1e-5)
    if hasattr(model, "staged_predict"):
        assert model.summary()
        explained = model.explain(rows[:2], n_coalitions=8)
        assert explained.values.shape[:2] == (2, model.n_features_in_)
        assert len([*model.compact().staged_predict(rows)]) == np.count_nonzero(
            model.get_model().steps
        )


def test_the_kept_models_cover_every_kind_of_term_input_and_encoding():
    models = [opened(path).get_model() for path in PICKLES]
    terms = [part for model in models for term in model.terms for part, _ in simple_terms(term)]
    assert {*map(type, terms)} == {*get_args(SimpleTerm)} - {GaussianProcess}
    encodings = {type(each) for model in models for each in model.schema.encodings}
    assert encodings == {*get_args(Encoding)} - {RankEncoding, TextEncoding, VectorEncoding}
    assert {model.link for model in models} == {*reading.LINKS}
    assert {getattr(term, "activation", "cos") for term in terms} == {*reading.ACTIVATIONS}
    inputs = {record["kind"] for path in FILES for record in Parts(path).model["inputs"]}
    assert inputs == {"scaling", "pairs", "kernel_basis"}


def test_a_pickle_names_no_internal_class():
    names = {
        argument
        for path in PICKLES
        for _, argument, _ in pickletools.genops(pickle.dumps(opened(path)))
        if isinstance(argument, str) and argument.startswith("gpuboost.")
    }
    assert names == {"gpuboost.estimators.saving", "gpuboost.losses"}


def test_the_format_has_a_name_for_all_that_a_fit_can_make():
    assert {*reading.ACTIVATIONS} == {"cos", *ACTIVATIONS}
    assert {*reading.CALENDAR_PARTS} == {*CALENDAR_PARTS}
    assert len(OPERATIONS) == reading.N_PAIR_OPERATIONS
    assert {*ESTIMATORS} == {n for n in gpuboost.__all__ if hasattr(getattr(gpuboost, n), "save")}
    for cls, names in LEARNERS.values():
        assert {*names} == {field.name for field in fields(cls)}


def test_what_a_later_release_adds_is_ignored_and_what_it_lacks_takes_its_default(tmp_path):
    parts = Parts(KEPT / "snapboost.zip")
    parts.document["notes"] = parts.model["notes"] = parts.model["terms"][0]["notes"] = {"a": 1}
    parts.document["parameters"]["novelty"] = {"novel type": 1}
    del parts.document["parameters"]["learning_rate"]
    model = gpuboost.load(parts.write(tmp_path / "later.zip", {"notes.bin": b"\xff"}))
    expected = gpuboost.load(KEPT / "snapboost.zip").get_params() | {"learning_rate": 0.1}
    assert model.get_params() == expected


def test_learners_outside_an_archive_open_and_name_no_module_again():
    old = (KEPT / "learners.pickled").read_bytes()
    learners = pickle.loads(old)
    assert {*map(type, learners)} == {
        LEARNERS[name].cls for name in LEARNERS.keys() - {"gaussian_process"}
    }
    assert b"gpuboost.learners" in old
    assert b"gpuboost.learners" not in pickle.dumps(learners)
    assert repr(pickle.loads(pickle.dumps(learners))) == repr(learners)
