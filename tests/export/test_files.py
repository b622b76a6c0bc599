"""Where an export goes, and what is refused."""

import io
import sys
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import onnx
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.svm import LinearSVR

import gpuboost as gb
from gpuboost.export import onnx_feed
from gpuboost.model.schema import Schema
from tests.export.helpers import QUICK, exported, run, session_of
from tests.model.helpers import table

X = np.random.default_rng(0).standard_normal((60, 2))
Y = X.sum(axis=1)


@pytest.fixture
def model():
    return gb.SnapBoostRegressor(**QUICK).fit(X, Y)


def test_a_path_may_start_at_home(model, tmp_path, monkeypatch):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path))
    model.to_onnx("~/model.onnx")
    assert (tmp_path / "model.onnx").read_bytes() == exported(model)
    with pytest.raises(TypeError, match="binary mode"):
        model.to_onnx(io.StringIO())


def test_a_failed_write_leaves_the_old_file(model, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    (path := tmp_path / "model.onnx").write_bytes(b"old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match=r"model\.onnx"):
        model.to_onnx(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_operators_are_standard():
    frame, y = table(80)
    content = exported(gb.SnapBoostClassifier(p_tree=0.5, **QUICK).fit(frame, y > 1.5))
    nodes = onnx.load_from_string(content).graph.node
    assert {node.domain for node in nodes} == {"", "ai.onnx.ml"}
    assert not any(onnx.defs.get_schema(n.op_type, n.domain).deprecated for n in nodes)


def test_a_few_plain_trees_need_only_two_operators():
    """What keeps one row as quick as in other boosters' exports."""
    content = exported(gb.SnapBoostRegressor(p_tree=1.0, **QUICK).fit(X, Y))
    kinds = [node.op_type for node in onnx.load_from_string(content).graph.node]
    assert kinds == ["TreeEnsemble", "Squeeze"]


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (np.array([1.0, 4.0]), [1.0, 4.0]),
        (np.array([1, 4], np.int8), [1, 4]),
        (np.array([False, True], object), [False, True]),
        (np.array([date(2024, 1, 1), date(2024, 1, 2)]), ["2024-01-01", "2024-01-02"]),
    ],
)
def test_labels_keep_their_type_or_become_text(classes, expected):
    model = gb.SnapBoostClassifier(**QUICK).fit(X, classes[(Y > 0).astype(int)])
    labels = run(session_of(exported(model)), onnx_feed(model, X))["label"]
    assert repr(np.unique(labels).tolist()) == repr(expected)


def test_a_users_regressor_is_refused_by_name(tmp_path):
    pool = [gb.HistogramTreeRegressor(), LinearSVR(random_state=0)]
    model = gb.HNBMRegressor(base_learners=pool, verbose=False, **QUICK).fit(X, Y)
    with pytest.raises(TypeError, match="pool holds LinearSVR, which cannot be exported"):
        model.to_onnx(tmp_path / "model.onnx")
    assert not [*tmp_path.iterdir()]


def test_an_unknown_encoding_is_refused_by_name(model):
    @dataclass
    class SoundEncoding:
        width = 1

    schema = Schema(("a", "b"), (SoundEncoding(),) * 2)
    model.set_fitted(replace(model.get_model(), schema=schema), model.get_record())
    with pytest.raises(TypeError, match="Column 'a' has a SoundEncoding"):
        exported(model)


def test_a_model_too_large_for_one_file_is_refused(model, monkeypatch):
    monkeypatch.setattr("gpuboost.export.graph.MOST_BYTES", 100)
    with pytest.raises(ValueError, match="a file holds at most 2"):
        exported(model)


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        exported(gb.GPUBoostRegressor())


def test_a_missing_package_names_the_extra(model, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("gpuboost.export")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"\.\[onnx\]"):
        exported(model)
