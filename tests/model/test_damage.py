"""A file that is not what `save` wrote gets one clear error, before any kernel sees it."""

import io
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

import gpuboost
from tests.model.fuzz import DAMAGES, fuzz
from tests.model.helpers import KEPT, Parts


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.zip"


def assert_refused(path, problem):
    """And with little memory."""
    tracemalloc.start()
    try:
        with pytest.raises(gpuboost.ModelFileError, match=f"model.zip.*{problem}"):
            gpuboost.load(path)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_refused_or_predicts(damage, tmp_path):
    outcomes = fuzz(damage, range(180), tmp_path)
    assert outcomes["refused"]
    assert outcomes["predicted"]


def test_a_file_that_is_cut_off_or_no_model_is_refused(path):
    whole = (KEPT / "lone.zip").read_bytes()
    for content in *(whole[:size] for size in range(0, len(whole), 97)), b"a,b\n1,2":
        path.write_bytes(content)
        assert_refused(path, "not a gpuboost model file")


def test_a_later_format_asks_for_an_upgrade(path):
    Parts(KEPT / "lone.zip").write(path, {"model.json": '{"format": 3}'})
    assert_refused(path, "format 3.*Upgrade gpuboost")


@pytest.mark.parametrize(
    ("field", "place", "value", "problem"),
    [
        ("child", 1, 0, "child lies before"),
        ("child", 0, 2**32 - 1, "outside its trees"),
        ("child", 0, 2, "do not make up trees"),
        ("roots", 0, 1000, "root lies outside"),
        ("roots", 0, 1, "do not make up trees"),
        ("column", 0, 1000, "reads outside"),
        ("column", -1, 2**32 - 1, "reads outside"),
        ("slope_columns", 0, 1000, "reads outside"),
        ("outputs", 0, 1, "adds to no score"),
        ("outputs", 0, 2**32 - 1, "adds to no score"),
        ("missing_right", 0, 2, "neither left nor right"),
        ("threshold", 0, np.nan, "threshold is NaN"),
        ("sizes", (0, 1), 2**32 - 1, "shape"),
        ("sizes", (0, 2), 2, "more values"),
    ],
)
def test_trees_are_checked(field, place, value, problem, path):
    parts = Parts(KEPT / "linear_leaves.zip")
    parts.array(parts.model["forest"][field])[place] = value
    assert_refused(parts.write(path), problem)


def attributes(**values):
    return lambda parts: parts.document["attributes"].update(values)


def in_first(table, kind, /, **values):
    return lambda parts: parts.first(table, kind).update(values)


def in_scaling(field, value):
    return lambda parts: parts.array(parts.first("inputs", "scaling")[field]).fill(value)


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (in_scaling("columns", 1000), "reads outside"),
        (in_scaling("rows", 0), "scaling is not valid"),
        (in_first("terms", "linear", input=-1), "entry -1"),
        (in_first("terms", "linear", kind="kernel"), "wrong kind"),
        (in_first("terms", "linear", kind="opaque"), "only a pickle"),
        (in_first("terms", "linear", kind="trees"), "lacks its trees"),
        (in_first("terms", "hidden_layer", activation="eval"), "no activation 'eval'"),
        (lambda p: p.first("terms", "linear")["coefficients"]["shape"].reverse(), "shape"),
        (lambda p: p.model["terms"].extend([p.first("terms", "linear")] * 99), "overlap"),
        (lambda p: p.model["rounds"]["weights"].pop(), "weight for each"),
        (lambda p: p.document.update(estimator="os.system"), "no estimator"),
        (attributes(predict=1), "no attribute may be called"),
        (attributes(__deepcopy__=1), "no attribute may be called"),
        (attributes(classes_={"objects": ["O", [2], ["a", "b"]]}), "classes_ does not match"),
        (attributes(best_iteration_=99), "best_iteration_"),
        (attributes(_model=1), "no attribute may be called"),
        (attributes(x={"class": "eval"}), "no class 'eval'"),
        (attributes(x={"pickled": 0}), "entry 0"),
        (attributes(x={"array": ["|O", [1], None]}), "no array has the type"),
        (attributes(x={"zone": {"library": "os", "name": "UTC"}}), "no library"),
        (attributes(x={"zone": {"library": "dateutil", "name": "../UTC"}}), "no time zone's name"),
    ],
)
def test_the_document_is_checked(edit, problem, path):
    edit(parts := Parts(KEPT / "snapboost.zip"))
    assert_refused(parts.write(path), problem)


def test_deep_nesting_is_refused_but_brackets_in_text_are_not(path):
    parts = Parts(KEPT / "lone.zip")
    assert_refused(parts.write(path, {"model.json": '["\\\\",' * 50_000}), "nested too deeply")
    parts.document["attributes"]["note"] = note = '\\"' + "[" * 1000
    assert gpuboost.load(parts.write(path)).note == note


def test_a_zip_bomb_is_refused_even_if_it_hides_its_size(path):
    size = 50_000_000
    Parts(KEPT / "lone.zip").write(path, {"model.json": b" " * size}, zipfile.ZIP_DEFLATED)
    assert_refused(path, "would inflate to 50,000,000 bytes")
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", size), struct.pack("<I", 99)))
    assert_refused(path, "Bad CRC")


@pytest.mark.parametrize(("dtype", "length"), [("<f8", 10**12), ("|O", 1), ("<i8", 1)])
def test_a_member_must_match_its_header(dtype, length, path):
    header = {"descr": dtype, "fortran_order": False, "shape": (length,)}
    np.lib.format.write_array_header_1_0(npy := io.BytesIO(), header)
    Parts(KEPT / "lone.zip").write(path, {"float64.npy": npy.getvalue() + bytes(8)})
    assert_refused(path, "belies its header")


def test_a_pickle_is_named_as_one():
    with pytest.raises(ValueError, match="it is a pickle"):
        gpuboost.load(KEPT / "snapboost.pickle")
