"""A model goes to and comes from a path, or any file that is open in binary mode."""

import gzip
import io
import os
import tempfile
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import gpuboost
from tests.estimators.helpers import problem, regressor

X, Y = problem()


@pytest.fixture(scope="module")
def model():
    return regressor(num_iterations=2).fit(X, Y)


def assert_loads(place, model):
    assert_array_equal(gpuboost.load(place).predict(X), model.predict(X))


@pytest.mark.parametrize("kind", [str, Path])
def test_a_tilde_is_the_home_folder_or_else_a_letter(model, kind, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for path in kind("~/model.zip"), kind("~draft.zip"):
        model.save(path)
        assert_loads(path, model)
    assert {each.name for each in tmp_path.iterdir()} == {"model.zip", "~draft.zip"}


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_an_open_file_stays_open(model, opener, tmp_path):
    with opener(tmp_path / "model", "wb") as file:
        model.save(file)
        assert not file.closed
    with opener(tmp_path / "model", "rb") as file:
        assert_loads(file, model)
        assert not file.closed


def test_an_open_file_is_complete_once_save_returns(model):
    with tempfile.NamedTemporaryFile() as file:
        model.save(file)
        assert_loads(file.name, model)


def test_a_stream_that_cannot_seek(model):
    outlet, inlet = os.pipe()
    with os.fdopen(outlet, "rb") as reader:
        with os.fdopen(inlet, "wb") as writer:
            model.save(writer)
        assert_loads(reader, model)


def test_a_file_is_read_from_where_it_stands(model):
    file = io.BytesIO()
    regressor(num_iterations=1).fit(X, -Y).save(file)
    second = file.tell()
    model.save(file)
    with pytest.raises(gpuboost.ModelFileError, match=r"nothing left to read.*seek\(0\)"):
        gpuboost.load(file)
    file.seek(0)
    with pytest.raises(gpuboost.ModelFileError, match="other bytes come before the model"):
        gpuboost.load(file)
    file.seek(second)
    assert_loads(file, model)


@pytest.mark.parametrize(("saving", "loading"), [("a", "r"), ("rb", "ab")])
def test_a_file_in_another_mode_is_refused(model, saving, loading, tmp_path):
    model.save(path := tmp_path / "model")
    with path.open(saving) as file, pytest.raises(TypeError, match="binary mode 'wb'"):
        model.save(file)
    with path.open(loading) as file, pytest.raises(TypeError, match="binary mode 'rb'"):
        gpuboost.load(file)
    assert_loads(path, model)
