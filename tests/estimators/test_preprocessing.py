"""The transformers."""

import pickle
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuboost.estimators.preprocessing import LaplacianSampler, make_tabular_preprocessor
from tests.estimators.helpers import problem

COLUMNS = {"size": [1.0, None, 3.0, 8.0], "colour": ["red", "blue", None, "red"]}
# Blue, red, the size, and whether that was missing.
EXPECTED = np.array([[0, 1, 1, 0], [1, 0, 3, 1], [0, 1, 3, 0], [0, 1, 8, 0]])


@parametrize_with_checks([LaplacianSampler(), LaplacianSampler("scale")])
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


def test_products_of_laplacian_features_approach_the_kernel():
    X, _ = problem(rows=30)
    sampler = LaplacianSampler(0.3, 10_000, 0)
    features = sampler.fit_transform(X)
    np.testing.assert_allclose(features @ features.T, laplacian_kernel(X, gamma=0.3), atol=0.05)
    assert (sampler.random_weights_.shape, sampler.random_offset_.shape) == ((3, 10_000), (10_000,))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_samplers_scale_is_from_the_variance_of_all_values(container):
    X = 5 * problem()[0] + 1
    expected = LaplacianSampler(1 / (3 * X.var()), random_state=0).fit_transform(X)
    found = LaplacianSampler("scale", random_state=0).fit_transform(container(X))
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("X", "selector"),
    [
        (pd.DataFrame(COLUMNS), "colour"),
        (pd.DataFrame(COLUMNS).convert_dtypes(), pd.Index(["colour"])),
        (pd.DataFrame(COLUMNS).astype({"colour": "category"}), ("colour",)),
        (pl.DataFrame(COLUMNS), ["colour"]),
        (np.array([*COLUMNS.values()], object).T, 1),
    ],
    ids=["pandas", "nullable", "categorical", "polars", "objects"],
)
def test_every_kind_of_gap_is_imputed_and_is_no_category(X, selector):
    fitted = clone(make_tabular_preprocessor(selector)).fit(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).transform(X), EXPECTED)


def test_an_unseen_category_is_all_zeros_and_the_outputs_have_names():
    fitted = make_tabular_preprocessor("colour").fit(pd.DataFrame(COLUMNS))
    new = pd.DataFrame({"size": [2], "colour": ["green"]})
    assert fitted.transform(new).tolist() == [[0, 0, 2, 0]]
    assert fitted.get_feature_names_out().tolist() == [
        *("categorical__colour_blue", "categorical__colour_red"),
        *("remainder__size", "remainder__missingindicator_size"),
    ]


def test_numbers_and_their_indicators_can_be_scaled_but_categories_are_not():
    found = make_tabular_preprocessor("colour", scale_numeric=True).fit_transform(
        pd.DataFrame(COLUMNS)
    )
    numeric = EXPECTED[:, 2:]
    np.testing.assert_array_equal(found[:, :2], EXPECTED[:, :2])
    np.testing.assert_allclose(found[:, 2:], (numeric - numeric.mean(0)) / numeric.std(0))


@pytest.mark.filterwarnings("ignore:Skipping features without any observed values")
@pytest.mark.parametrize("selector", [None, ()])
def test_an_empty_column_is_dropped_and_the_input_is_left_alone(selector):
    X = np.array([[1, None], [None, None], [3, None]])
    found = make_tabular_preprocessor(selector, add_missing_indicators=False).fit_transform(X)
    assert found.tolist() == [[1], [2], [3]]
    assert X[1, 0] is None


@pytest.mark.parametrize("selector", [True, 1.5, slice(2)])
def test_a_bad_selector_is_named(selector):
    with pytest.raises(ValueError, match="categorical_features must be"):
        make_tabular_preprocessor(selector)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("value", ["red", date(2024, 1, 31)])
def test_a_column_that_is_neither_numeric_nor_selected_is_named(frame, value):
    X = frame({"size": ["1", "2"], "other": [value, value]})
    with pytest.raises(ValueError, match=r"Column 'other' .* categorical_features"):
        make_tabular_preprocessor().fit(X)
