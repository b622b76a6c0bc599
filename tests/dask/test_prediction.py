"""Lazy predictions equal those of the estimator."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from gpuboost import SnapBoostClassifier
from gpuboost.dask import predict, predict_proba
from tests.dask.clusters import cut_up, trees
from tests.dask.tables import classes_of, coarse

X, Y = coarse()
X.index = X.index[::-1] * 2
NUMBERS = X[["a", "b", "c"]].to_numpy()
WORDS = np.array(["low", "middle", "high"])[classes_of(Y, 3)]

CASES = {
    "a regression": (trees(), Y, predict),
    "quantiles": (trees(objective="quantile", objective_parameter=[0.1, 0.9]), Y, predict),
    "words": (trees(SnapBoostClassifier), WORDS, predict),
    "booleans": (trees(SnapBoostClassifier), Y > 0, predict),
    "chances of two": (trees(SnapBoostClassifier), Y > 0, predict_proba),
    "chances of three": (trees(SnapBoostClassifier), WORDS, predict_proba),
}


@pytest.mark.parametrize(("model", "y", "lazily"), CASES.values(), ids=CASES)
def test_a_frame_keeps_its_index(client, model, y, lazily):
    lazy = lazily(model.fit(X, y), cut_up(X, 0, 1, 500, 500)[[*X][::-1]])
    found = lazy.compute()
    pd.testing.assert_index_equal(found.index, X.index)
    np.testing.assert_array_equal(found, getattr(model, lazily.__name__)(X))
    assert np.all(lazy.dtypes == found.dtypes if found.ndim == 2 else lazy.dtype == found.dtype)
    if lazily is predict_proba:
        assert [*found.columns] == model.classes_.tolist()


@pytest.mark.parametrize(("model", "y", "lazily"), CASES.values(), ids=CASES)
def test_an_array_needs_no_cluster(model, y, lazily):
    lazy = lazily(model.fit(NUMBERS, y), da.from_array(NUMBERS, ((0, 1, 899), (2, 1))))
    expected = getattr(model, lazily.__name__)(NUMBERS)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(lazy.compute(scheduler="threads"), expected, strict=True)


def test_predictions_can_join_their_frame(client):
    model, frame = trees().fit(X, Y), dd.from_pandas(X, npartitions=3)
    joined = frame.assign(guess=predict(model, frame)).compute()
    np.testing.assert_array_equal(joined.guess, model.predict(joined[[*X]]))


def test_nothing_is_computed_until_asked_and_a_later_fit_changes_nothing():
    model = trees().fit(X, Y)
    expected = model.predict(X)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        first = predict(model, cut_up(X, 400))
        second = predict(model.fit(X, -Y), cut_up(X, 400))
    found = dask.compute(first, second, scheduler="threads")
    np.testing.assert_array_equal(found, [expected, model.predict(X)])


def test_mistakes_show_at_once():
    model, frame = trees().fit(X, Y), cut_up(X, 400)
    with pytest.raises(NotFittedError):
        predict(trees(), frame)
    with pytest.raises(TypeError, match=r"SnapBoostRegressor is no .* with predict_proba"):
        predict_proba(model, frame)
    with pytest.raises(TypeError, match="estimator's own method"):
        predict(model, X)
    with pytest.raises(ValueError, match="kind"):
        predict(model, frame.drop(columns="kind"))
    with pytest.raises(ValueError, match="3 features"):
        predict(model, da.from_array(NUMBERS))
