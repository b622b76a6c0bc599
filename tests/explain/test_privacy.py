"""No training row follows from what a model keeps for its explanations."""

import numpy as np
import pandas as pd
import pytest

from gpuboost import SnapBoostRegressor
from tests.explain.helpers import QUICK
from tests.explain.test_background import background_of


@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize(("n_subjects", "n_visits"), [(10, 3), (30, 3), (30, 10), (30, 100)])
@pytest.mark.parametrize("is_panel", [False, True])
def test_repeated_rows_are_not_given_back(n_subjects, n_visits, noise, is_panel):
    rng = np.random.default_rng(0)
    subjects = rng.normal(size=(n_subjects, 8))
    X = subjects.repeat(n_visits, axis=0)
    X += noise * rng.normal(size=X.shape)
    X = np.c_[X, np.arange(len(X)) % n_visits] if is_panel else X
    rows = background_of(SnapBoostRegressor(**QUICK).fit(X, X[:, 0])).rows[:256, None, :8]
    assert (np.abs(rows - subjects) < 0.005).sum(axis=2).max() <= 6


def test_a_subjects_fixed_columns_are_not_given_back():
    rng = np.random.default_rng(0)
    subjects = rng.normal(size=(30, 4))
    X = np.c_[subjects.repeat(10, axis=0), rng.normal(size=(300, 4))]
    rows = background_of(SnapBoostRegressor(**QUICK).fit(X, X[:, 0])).rows[:256, None, :4]
    assert not (rows == subjects).all(axis=2).any()


def test_a_table_of_few_combinations_keeps_them():
    X = np.eye(5)[np.random.default_rng(0).integers(5, size=500)]
    rows = background_of(SnapBoostRegressor(**QUICK).fit(X, X[:, 0])).rows
    assert (rows.sum(axis=1) == 1).all()


@pytest.mark.parametrize(
    ("n_vectors", "n_copies", "noise"), [(600, 1, 0), (3, 20, 0), (30, 1, 0), (30, 20, 1e-3)]
)
def test_no_vector_is_kept(n_vectors, n_copies, noise):
    rng = np.random.default_rng(0)
    V = rng.normal(size=(n_vectors, 8)).repeat(n_copies, axis=0)
    V += noise * rng.normal(size=V.shape)
    model = SnapBoostRegressor(**QUICK).fit(pd.DataFrame({"v": V.tolist()}), V[:, 3])
    encoding = model.get_model().schema.encodings[0]
    kept = model.get_record().column_quantiles[0, :, :8] * encoding.scale + encoding.centre
    assert (np.abs(kept[:, None] - V) < 0.005).sum(axis=2).max() <= 3
