"""The object that `explain` returns, with and without shap."""

import sys
import warnings

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_array_equal

from gpuboost import SnapBoostRegressor
from gpuboost.explain.explanation import Explanation
from tests.explain.helpers import QUICK, fitted, messy

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # shap's own uses of matplotlib
    import shap

matplotlib.use("Agg")
X, y = messy()
pytestmark = pytest.mark.filterwarnings("ignore:::shap")


def without_shap(model, rows):
    with pytest.MonkeyPatch.context() as patch:
        patch.delitem(sys.modules, "shap")
        explanation = model.explain(rows)
        assert "shap" not in sys.modules
    assert type(explanation) is Explanation
    return explanation


@pytest.mark.parametrize(
    "explain",
    [
        lambda: fitted("trees").explain(X[:40]),
        lambda: fitted("trees").explain(X[:5]),  # as many rows as columns
        lambda: fitted("three classes").explain(X[:40])[:, :, 1],
        lambda: shap.Explanation(**vars(without_shap(fitted("trees"), X[:40]))),
    ],
    ids=["one score", "square", "one class", "converted"],
)
def test_the_plots_of_shap_take_it(explain):
    explanation = explain()
    plots = shap.plots.waterfall, shap.plots.bar, shap.plots.bar, shap.plots.beeswarm
    for plot, shown in zip(plots, [explanation[0]] * 2 + [explanation] * 2, strict=True):
        plot(shown, show=False)
        labels = " ".join(label.get_text() for label in pyplot.gcf().axes[0].get_yticklabels())
        pyplot.close("all")
        assert all(name in labels for name in X.columns)


@pytest.mark.parametrize("name", ["trees", "three classes"])
@pytest.mark.parametrize("index", [2, -1, np.s_[1:3], [3, 0], np.s_[:, 1], np.s_[2, 1:]], ids=str)
def test_it_is_indexed_like_that_of_shap(name, index):
    ours, theirs = without_shap(fitted(name), X[:4])[index], fitted(name).explain(X[:4])[index]
    assert ours.shape == theirs.shape
    assert_array_equal(ours.values, theirs.values)
    assert_array_equal(ours.base_values, theirs.base_values)
    assert_array_equal(ours.data.astype(str), theirs.data.astype(str))
    assert_array_equal(ours.feature_names, theirs.feature_names)


def test_indexing_can_go_on_in_steps():
    whole = without_shap(fitted("three classes"), X[:4])
    for part in (whole[1][:, 2], whole[..., 2][1], whole[1, :, 2], list(whole)[1][..., 2]):
        assert_array_equal(part.values, whole.values[1, :, 2])
        assert part.base_values == whole.base_values[1, 2]
        assert part.data[[0, 2]].tolist() == X.iloc[1, [0, 2]].tolist()
        assert part.feature_names == list(X.columns)
    with pytest.raises(IndexError):
        whole[0, 0, 0, 0]


def test_names_are_text_and_data_is_a_copy():
    table = X[["size", "noise"]].set_axis([7, 3], axis=1)
    model = SnapBoostRegressor(**QUICK).fit(table, y)
    for rows in (table[:2], table[:2].to_numpy()):
        explanation = without_shap(model, rows)
        assert explanation.feature_names == ["7", "3"]
        assert explanation.data.dtype == float
        assert not np.shares_memory(explanation.data, rows)


@pytest.mark.parametrize(
    "container", [lambda X: X, lambda X: X.convert_dtypes(), pl.from_pandas, np.asarray]
)
def test_data_holds_numbers_or_text(container):
    rows = X[X["colour"].isna() ^ X["day"].isna()][:12]
    data = fitted("trees").explain(container(rows)).data
    assert_array_equal(data[:, :2] != data[:, :2], rows.iloc[:, :2].isna())
    assert_array_equal(data[:, 2:4] == "missing", rows.iloc[:, 2:4].isna())
    assert {type(cell) for cell in data.ravel()} == {float, str}
    assert str(rows["day"].max()) in data[:, 3]


@pytest.mark.parametrize("name", ["colour", "day", "weight"])
def test_shap_scatters_a_column_with_gaps(name):
    assert X[name][:60].isna().any()
    shap.plots.scatter(fitted("trees").explain(X[:60])[:, name], show=False)
    pyplot.close("all")


def test_columns_can_be_picked_by_name():
    whole = without_shap(fitted("three classes"), X[:4])
    assert_array_equal(whole[:, "colour"].values, whole.values[:, 2])
    assert_array_equal(whole[1]["colour", 0].values, whole.values[1, 2, 0])
    assert whole[:, ["day", "size"]].feature_names == ["day", "size"]
    with pytest.raises(KeyError, match="mauve"):
        whole[:, "mauve"]
