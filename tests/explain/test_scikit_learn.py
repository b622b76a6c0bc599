"""scikit-learn's inspection and calibration, on a frame with text, dates and gaps."""

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import PartialDependenceDisplay, partial_dependence, permutation_importance

from gpuboost import GPUBoostClassifier
from tests.explain.helpers import QUICK, fitted, messy

matplotlib.use("Agg")
X, y = messy()


@pytest.mark.parametrize(("name", "target"), [("pairs", None), ("three classes", 2)])
def test_partial_dependence_is_drawn(name, target):
    rows = X.dropna(subset="colour")  # scikit-learn cannot sort text with gaps
    features = ["size", "colour", ("size", "noise")]
    options = {"categorical_features": ["colour"], "grid_resolution": 5, "target": target}
    display = PartialDependenceDisplay.from_estimator(fitted(name), rows, features, **options)
    pyplot.close("all")
    by_size, by_colour, _ = display.pd_results
    assert by_size.average[-1, -1] > by_size.average[-1, 0] + 0.5
    assert by_colour.grid_values[0][by_colour.average[-1].argmax()] == "red"


@pytest.mark.parametrize(
    ("column", "values"),
    [("weight", [-1.0, 1.0]), ("colour", ["red", "blue"]), ("day", X["day"].dropna()[:2])],
)
def test_partial_dependence_on_a_column_with_gaps(column, values):
    model = fitted("pairs")
    found = partial_dependence(model, X, [column], custom_values={column: values})
    expected = [model.predict(X.assign(**{column: value})).mean() for value in values]
    assert_allclose(found.average[0], expected)


def test_permutation_importance():
    model = fitted("pairs")
    drops = permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean
    assert drops.argsort()[-2:].tolist() == [2, 0]


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("cuts", [[0], [-1, 2]], ids=["two classes", "three classes"])
def test_calibration(method, cuts):
    labels = np.array(["low", "mid", "top"])[np.digitize(y, cuts)]
    model = GPUBoostClassifier(learners=["shallow_trees"], n_bags=2, **QUICK).fit(X, labels)
    for estimator in (model, FrozenEstimator(model)):
        calibrated = CalibratedClassifierCV(estimator, method=method, cv=2).fit(X, labels)
        assert_allclose(calibrated.predict_proba(X).sum(axis=1), 1)
        assert calibrated.score(X, labels) > 0.8
