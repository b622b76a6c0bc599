"""Labels, numeric targets and weights."""

from decimal import Decimal
from enum import Enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import DataConversionWarning

from gpuboost.backend.communicator import LOCAL
from gpuboost.data.targets import read_classes
from tests.data.helpers import JUMP, K, about, cases, column, with_gaps
from tests.estimators.helpers import classifier, regressor

X = K[:, None]
Size = Enum("Size", "SMALL LARGE")

every_vector = cases(
    "vector",
    list=list,
    array=np.array,
    objects=lambda values: np.array(values, object),
    pandas=pd.Series,
    nullable=pd.array,
    categorical=lambda values: pd.Series(values, dtype="category"),
    polars=pl.Series,
    arrow=pa.array,
    arrow_dictionary=lambda values: pa.chunked_array([pa.array(values).dictionary_encode()]),
)
every_labelling = cases(
    "labels",
    integers=[9, 1, 5],
    text=["lo", "mid", "hi"],
    booleans=[True, False, True],
    floats=[-1.0, 1.0, 1.0],
)


@every_vector
@every_labelling
def test_labels_come_back_as_they_were_given(vector, labels):
    y = column(lambda k: labels[k // 8])
    model = classifier(num_iterations=5).fit(X, vector(y), eval_set=(X, vector(y)))
    predicted = model.predict(X).tolist()
    assert model.classes_.tolist() == sorted(set(labels))
    assert predicted == y == model.classes_[model.predict_proba(X).argmax(axis=1)].tolist()
    assert type(predicted[0]) is type(y[0])


@cases(
    "y",
    text=pl.Series(column(lambda k: "ab"[k // 12])),
    boolean_objects=pd.Series(K >= 12, dtype=object),
    integer_objects=pd.Series(K // 8, dtype=object),
    intervals=pd.cut(K, 3),
)
def test_labels_that_can_be_fitted_can_be_scored(y):
    assert classifier().fit(X, y).score(X, y) == 1


@every_vector
def test_targets_and_weights_may_come_in_any_vector(vector):
    y, weights = JUMP.tolist(), column(lambda k: k % 3)
    model = regressor(num_iterations=5)
    expected = model.fit(X, y, weights).predict(X)
    assert_array_equal(model.fit(X, vector(y), vector(weights)).predict(X), expected)


@cases("y", decimals=column(Decimal), text=column(str), small_integers=K.astype(np.uint8))
def test_a_numeric_target_may_have_any_type(y):
    assert_array_equal(regressor().fit(X, y).predict(X), regressor().fit(X, 1.0 * K).predict(X))


def test_a_frame_of_one_column_is_a_target_with_a_warning():
    with pytest.warns(DataConversionWarning):
        model = regressor().fit(X, pd.DataFrame({"y": JUMP}))
    assert model.predict(X) == about(JUMP)


@every_vector
@pytest.mark.parametrize(
    ("model", "values"), [(regressor, JUMP.tolist()), (classifier, column(str))]
)
def test_gaps_in_the_target_are_counted(vector, model, values):
    with pytest.raises(ValueError, match=r"y is missing .* in 10 of 240 rows"):
        model().fit(X, vector(with_gaps(values)))


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (regressor, None, "y is None"),
        (regressor, JUMP[1:], "y has 239 rows, but its table has 240"),
        (regressor, np.zeros((240, 2, 2)), r"y .*\(240, 2, 2\)"),
        (regressor, with_gaps(JUMP, np.inf), "y is infinite or NaN in 10 rows"),
        (regressor, with_gaps(JUMP, "?"), r"y must hold numbers .*'\?'"),
        (regressor, K.astype("M8[D]"), "y must hold numbers .*datetime64"),
        (classifier, K / 7, "y is continuous. Use a regressor"),
        (classifier, column(lambda k: Decimal(k) / 7), "y is continuous"),
        (classifier, with_gaps(column(int), "?"), r"y mixes .*'int', 'str'"),
        (classifier, list(Size) * 120, "y must hold labels .*Size"),
        (classifier, pd.Series([["a"], ["a", "b"]] * 120), "y must hold labels .*list"),
    ],
)
def test_a_bad_target_is_explained(model, y, message):
    with pytest.raises(ValueError, match=message):
        model().fit(X, y)


@pytest.mark.parametrize("name", ["sample_weight", "eval_sample_weight"])
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (K - 1, "must not be negative, but holds -1"),
        (K * 0, "is zero for every row"),
        (with_gaps(K, np.nan), "is missing .* in 10 of 240 rows"),
        (with_gaps(K, np.inf), "is infinite or NaN in 10 rows"),
        (K[1:], r"has shape \(239,\), but must have shape \(240,\)"),
        (K + 1j, "must hold numbers"),
        ("balanced", "must hold numbers .*'balanced'"),
    ],
)
def test_bad_weights_are_explained(name, weights, message):
    with pytest.raises(ValueError, match=f"^{name} {message}"):
        regressor().fit(X, JUMP, eval_set=(X, JUMP), **{name: weights})


def test_validation_rows_may_lack_a_class():
    model = classifier().fit(X, K // 8, eval_set=(X[K >= 8], K[K >= 8] // 8))
    assert model.history_["validation_loss"][-1] < 0.01


def test_validation_rows_may_not_bring_a_class():
    with pytest.raises(
        ValueError, match="eval_set's y has labels that training did not, such as 2"
    ):
        classifier().fit(X, K // 12, eval_set=(X, K // 8))


def test_two_labels_that_differ_by_a_trailing_nul_keep_their_rows():
    classes, positions = read_classes(np.array(["a\0", "a", "a"], object), LOCAL)
    assert (classes.tolist(), positions.tolist()) == (["a", "a\0"], [1, 0, 0])
