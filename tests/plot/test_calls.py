"""What all four plots promise their caller."""

import subprocess
import sys
from functools import partial

import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from gpuboost.plot import plot_contributions, plot_families, plot_importance, plot_learning_curve
from tests.estimators.helpers import problem, regressor
from tests.plot.helpers import fitted

X, _ = problem(rows=10)
PLOTS = [plot_learning_curve, plot_families, plot_importance, partial(plot_contributions, X=X)]
every_plot = pytest.mark.parametrize("plot", PLOTS, ids=["curve", "families", "importance", "row"])


@every_plot
def test_given_axes_are_drawn_on_and_their_figure_is_left_alone(plot):
    figure = Figure(figsize=(5, 4))
    ax = figure.subplots()
    assert plot(fitted("SnapBoost"), ax=ax) is ax
    assert ax.has_data()
    assert (figure.axes, figure.get_figwidth(), pyplot.get_fignums()) == ([ax], 5, [])


@every_plot
def test_wrong_arguments_are_named_and_open_no_figure(plot):
    with pytest.raises(NotFittedError):
        plot(regressor())
    with pytest.raises(TypeError, match=r"is a Pipeline\. From a Pipeline pass the last step"):
        plot(make_pipeline(fitted("SnapBoost")))
    with pytest.raises(TypeError, match="ax must be one matplotlib Axes"):
        plot(fitted("SnapBoost"), ax=Figure())
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"row": 10}, "row must be an integer from -10 to 9, but is 10"),
        ({"row": "a"}, "row must be an integer"),
        ({"max_columns": 0}, "max_columns must be an integer of at least 1"),
        ({"output": 1}, "output must be None, but is 1"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        plot_contributions(fitted("SnapBoost"), X, **options)


@every_plot
def test_without_matplotlib_the_error_says_how_to_get_it(plot, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.axes", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[plot\]'"):
        plot(fitted("SnapBoost"))


def test_importing_the_plots_does_not_import_matplotlib():
    code = "import sys, gpuboost; gpuboost.plot.plot_families; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
