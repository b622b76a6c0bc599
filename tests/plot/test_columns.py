"""Importances and contributions: the bars are the model's own numbers."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import gpuboost
from gpuboost.plot import plot_contributions, plot_importance
from tests.estimators.helpers import classifier, problem, raw_scores, regressor
from tests.jobs.tables import job
from tests.plot.helpers import BOOSTERS, assert_legible, bar_widths, fitted, row_labels

X, y = problem(rows=150)


def end_of(ax):
    """Where the waterfall's bars end, which must be where its last mark is."""
    base, score = ax.lines[0].get_xdata()
    assert base + sum(bar_widths(ax)) == pytest.approx(score)
    return pytest.approx(score, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("name", BOOSTERS)
def test_every_booster_shows_its_importances_and_contributions(name):
    model = fitted(name)
    ax = gpuboost.plot_importance(model)
    assert bar_widths(ax) == sorted(model.feature_importances_, reverse=True)
    assert row_labels(ax)[-1] == "x2"
    scores = raw_scores(model, X)[7]
    for_predicted = abs(scores) if BOOSTERS[name][1] == "binary" else scores.max()
    assert end_of(plot_contributions(model, X, 7)) == for_predicted


def test_columns_beyond_the_limit_are_summed():
    wide = np.c_[X, np.random.default_rng(1).standard_normal((150, 297))]
    model = regressor(p_tree=1.0).fit(wide, y)
    ax = plot_importance(model, max_columns=2)
    assert f"298 other columns: {1 - sum(bar_widths(ax)):.1%}" in ax.get_xlabel()
    ax = plot_contributions(model, wide, -1)
    assert_legible(ax)
    assert row_labels(ax)[-2:] == ["288 other columns", "raw score"]
    assert end_of(ax) == model.predict(wide)[-1]


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_any_class_can_be_explained(task):
    model = classifier().fit(X, np.array(["b", "c", "a"])[problem(task, rows=150)[1]])
    scores = model.decision_function(X)[3]
    scores = [-scores, scores] if task == "binary" else scores
    for label, score, chance in zip(model.classes_, scores, model.predict_proba(X)[3], strict=True):
        ax = plot_contributions(model, X, 3, output=label)
        assert end_of(ax) == score
        assert ax.get_title() == f"Row 3: P({label}) = {chance:.3g}"
    assert f"P({model.predict(X)[3]})" in plot_contributions(model, X, 3).get_title()
    with pytest.raises(ValueError, match=r"output must be one of classes_, .*'b'.* but is 0"):
        plot_contributions(model, X, output=0)


def test_any_quantile_can_be_explained():
    model = regressor(objective="quantile", objective_parameter=[0.1, 0.4, 0.9]).fit(X, y)
    _, middle, high = model.predict(X)[0]
    assert end_of(plot_contributions(model, X)) == middle
    assert end_of(plot_contributions(model, X, output=0.9)) == high
    with pytest.raises(ValueError, match=r"one of the quantiles, \[0.1, 0.4, 0.9\], but is 0.5"):
        plot_contributions(model, X, output=0.5)


def test_the_waterfall_starts_at_the_mean_of_the_background():
    model = fitted("SnapBoost")
    base, _ = plot_contributions(model, X, background=X[:5]).lines[0].get_xdata()
    assert base == pytest.approx(model.predict(X[:5]).mean(), abs=1e-5)


def test_a_log_link_is_named():
    model = regressor(objective="gamma").fit(X, np.exp(y))
    ax = plot_contributions(model, X)
    assert end_of(ax) == np.log(model.predict(X)[0])
    assert ax.get_xlabel() == "logarithm of the prediction"


@pytest.mark.parametrize("container", [np.ndarray.tolist, scipy.sparse.coo_matrix])
def test_the_row_comes_from_any_array(container):
    model = fitted("SnapBoost")
    assert end_of(plot_contributions(model, container(X), 5)) == model.predict(X)[5]


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_values_stay_beside_their_names_in_any_order_of_columns(container):
    columns = {
        "year": [2000.0 + i for i in range(150)],
        "city": ["Oslo", "Lima"] * 75,
        "gappy": [None, None, *X[2:, 0]],
    }
    model = regressor().fit(container(columns), y)
    ax = plot_contributions(model, container(dict(reversed(columns.items()))), 1)
    assert {*row_labels(ax)[1:-1]} == {"year = 2001", "city = Lima", "gappy = missing"}


def test_levels_far_from_zero_have_the_digits_of_the_steps():
    ax = plot_contributions(regressor(p_tree=1.0).fit(X, y + 1e6), X, 7)
    base, *steps, score = (float(text.get_text().replace(",", "")) for text in ax.texts)
    assert score - base == pytest.approx(sum(steps), abs=0.003)
    assert_legible(ax)
    assert not ax.xaxis.get_offset_text().get_text()


@pytest.mark.parametrize(("name", "output"), [("targets", 1), ("labels", 2), ("exposure", None)])
def test_the_waterfall_of_a_target_or_an_offset_ends_at_the_raw_score(name, output):
    own = job(name)
    ax = plot_contributions(model := own.fit(), own.X, -2, output=output, **own.offset)
    assert ax.lines[0].get_xdata()[-1] == pytest.approx(np.ravel(own.raw(model)[-2])[output or 0])
