import numpy as np
import pytest

from gpuboost.plot import plot_calibration
from tests.jobs.tables import job


def points(ax):
    return [each.lines[0].get_xydata() for each in ax.containers]


@pytest.mark.parametrize(
    ("name", "n_curves"),
    [("exposure", 1), ("stacking", 1), ("stacked classes", 3), ("labels", 3), ("survival", 1)],
)
def test_a_good_model_lies_near_the_diagonal(name, n_curves):
    model, test = job(name, 1500).fit(num_iterations=60), job(name, 4000, seed=1)
    curves = points(plot_calibration(model, test.X, test.y, **test.offset))
    assert len(curves) == n_curves
    for predicted, seen in (own.T for own in curves):
        assert len(seen) == 10
        assert np.abs(seen - predicted).max() < 0.15 * predicted.max()


def test_each_point_is_the_mean_of_a_tenth():
    own = job("scorer")
    predicted = (model := own.fit()).predict(own.X)
    tenths = predicted.argsort().reshape(10, -1)
    expected = np.column_stack([predicted[tenths].mean(axis=1), own.y[tenths].mean(axis=1)])
    np.testing.assert_allclose(points(plot_calibration(model, own.X, own.y))[0], expected)


def test_a_ranker_is_refused():
    own = job("ranking")
    with pytest.raises(ValueError, match="predicts no mean"):
        plot_calibration(own.fit(), own.X, own.y)
