"""A table that cannot be used gets an error that says why, and harms nothing."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from tests.data.helpers import (
    JUMP,
    K,
    cases,
    column,
    every_frame,
    fit,
    in_pandas,
    in_polars,
)
from tests.estimators.helpers import classifier, every_pool, regressor

NUMBERS, TEXT = column(float), column("level {}".format)
DATES = column(lambda k: date(2024, 1, 1 + k))


@every_frame
@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        (NUMBERS, ["1", "many", "many"], "held numbers in fit, but now holds text, such as 'many'"),
        (NUMBERS, DATES, "held numbers in fit, but now holds dates .* 2024-01-01"),
        (DATES, [1.5], "held dates .* but now holds numbers, such as 1.5"),
        (DATES, ["soon"], "held dates in fit, but now holds text, such as 'soon'"),
        (TEXT, [1.5], "held text in fit, but now holds 1.5"),
        (TEXT, DATES, "held categories in fit, but now holds dates .* 2024-01-01"),
    ],
)
def test_a_column_that_changes_kind_is_named_with_a_value(table, fitted, given, message):
    with pytest.raises(ValueError, match=f"Column 'value' {message}"):
        fit(table(fitted)).predict(table(given))


@cases(
    "X",
    lists=in_pandas([["a"]] * 240),
    dicts=in_pandas([{}] * 240),
    polars_lists=in_polars([["a"]] * 240),
    complex=in_pandas(K + 1j),
    beyond_float64=in_pandas([10**400] * 240, object),
)
def test_a_column_of_unusable_values_is_named(X):
    with pytest.raises(TypeError, match="Column 'value' cannot be read"):
        fit(X)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (K, ValueError, r"shape is \(240,\). Reshape"),
        (np.zeros((240, 2, 2)), ValueError, r"shape is \(240, 2, 2\)"),
        (np.zeros((0, 2)), ValueError, "0 sample"),
        (pd.DataFrame(index=K), ValueError, "0 feature"),
        (pd.DataFrame(np.c_[K, K], columns=["age", "age"]), ValueError, "'age' 2 times"),
        (pd.DataFrame(np.c_[K, K], columns=[np.nan] * 2), ValueError, "several columns named NaN"),
        (np.rec.fromarrays([K, K]), ValueError, "structured array.* Make a data frame"),
        ({1, 2}, ValueError, "type set.* Make a data frame"),
        ([[1, 2]] * 239 + [[1]], ValueError, "as many values in each row"),
        (in_polars(K).lazy(), TypeError, "lazy frame. Collect"),
        (scipy.sparse.csr_array((240, 10**8)), ValueError, "100,000,000 columns, and the limit"),
    ],
)
def test_a_table_of_the_wrong_form_is_explained(X, error, message):
    with pytest.raises(error, match=message):
        fit(X)


def test_an_array_must_be_as_wide_as_in_fit():
    with pytest.raises(ValueError, match=r"X has 2 features, but .* is expecting 1"):
        fit(in_pandas(K)).predict(np.c_[K, K])


def test_a_validation_table_must_have_the_training_columns():
    with pytest.raises(ValueError, match=r"lacks columns .*'value'"):
        regressor().fit(in_pandas(K), JUMP, eval_set=(pd.DataFrame({"other": K}), JUMP))


@every_pool
def test_values_far_outside_those_of_fit_give_finite_predictions(pool):
    assert np.isfinite(fit(K[:, None] / 1000, **pool).predict([[1e308], [-1e308]])).all()


@pytest.mark.parametrize("is_fitted", [False, True], ids=["unfitted", "fitted"])
@cases(
    "arguments",
    column={"X": in_pandas(column("1,{:03}".format))},
    target={"y": K / 7},
    weights={"sample_weight": -K},
    validation={"eval_set": (in_pandas(TEXT), K % 3)},
    metric={"eval_metric": lambda y, raw: np.nan},
)
def test_a_failed_fit_leaves_the_estimator_as_it_was(is_fitted, arguments):
    model = classifier().fit(np.c_[K, K], JUMP) if is_fitted else classifier()
    before = vars(model).copy()
    with pytest.raises((ValueError, FloatingPointError)):
        model.fit(**{"X": in_pandas(K), "y": K % 3} | arguments)
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())
