"""Users' text stays text."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from gpuboost.data.wording import NAME_WIDTH, column_labels, number, shorten
from gpuboost.plot import plot_contributions, plot_importance
from tests.estimators.helpers import classifier, regressor
from tests.plot.helpers import assert_legible, row_labels

PLAIN = ["$x^2$", r"$\frac{$", r"a\$b$", "_hidden", "50% & #1 <b>", "größe", "ⓐ"]
ODD = ["two\nlines", "nul\0\x1b\u202e", "年齢", "🙂", "\ud800", "", ("a", 1), 7, "7"]
LONG = ["W" * 99 + middle + "W" * 99 for middle in "ab"]


@pytest.fixture(scope="module")
def odd():
    values = np.random.default_rng(0).standard_normal((60, len(PLAIN + ODD + LONG)))
    X = pd.DataFrame(values, columns=pd.Index(PLAIN + ODD + LONG, dtype=object))
    X[LONG[0]] = ["$\\bad{$ 東京\n" + "W" * 300, "$"] * 30
    labels = np.where(values[:, 0] > 0, "$\\bad{$" + "W" * 300, "_$\\bad{$ 猫\t")
    return classifier(num_iterations=3, p_tree=1.0).fit(X, labels), X


def test_odd_names_values_and_labels_are_legible_and_distinct(odd):
    model, X = odd
    plots = [plot_contributions(model, X, output=c, max_columns=99) for c in model.classes_]
    for ax in [plot_importance(model), *plots]:
        assert_legible(ax)
        assert len({*row_labels(ax)}) == len(row_labels(ax)) >= X.shape[1]


@pytest.mark.parametrize("parse_math", [True, False])
def test_names_reach_the_picture_as_they_are(odd, parse_math):
    with matplotlib.rc_context({"svg.fonttype": "none", "text.parse_math": parse_math}):
        plot_importance(odd[0]).figure.savefig(picture := io.StringIO(), format="svg")
    drawn = ElementTree.fromstring(picture.getvalue()).findall(".//{*}text")
    assert {*PLAIN, r"two\nlines", "('a', 1)", "''"} <= {text.text for text in drawn}


def test_a_character_is_an_escape_until_a_font_in_the_settings_has_it():
    name = "\N{APL FUNCTIONAL SYMBOL QUAD DIAMOND}"
    model = regressor(num_iterations=1).fit(pd.DataFrame({name: np.arange(30.0)}), np.arange(30.0))
    for fonts, label in (["serif"], r"\u233a"), (["serif", "DejaVu Sans Mono"], name):
        with matplotlib.rc_context({"font.family": fonts}):
            assert_legible(ax := plot_importance(model))
        assert row_labels(ax) == [label]


def test_names_are_not_handed_to_tex(odd):
    _, ax = pyplot.subplots()
    with matplotlib.rc_context({"text.usetex": True}):
        plot_contributions(*odd, ax=ax)
    assert not any(text.get_usetex() for text in [ax.title, ax.xaxis.label, *ax.get_yticklabels()])


def test_dollars_stay_text_when_the_ticks_are_made_anew():
    X = pd.DataFrame({r"$\frac{$": np.arange(30.0)})
    ax = plot_importance(regressor(num_iterations=1).fit(X, np.arange(30.0)))
    ax.spines["left"].set_position(("outward", 5))
    assert_legible(ax)


def test_long_text_keeps_both_ends():
    assert shorten("abcdefghij", 7) == "abc…hij"
    assert shorten("一二三四五六", 9) == "一二…五六"
    assert shorten("a\n" * 99, 9) == r"a\na…a\n"
    assert len(shorten("x" * 10**6)) == NAME_WIDTH


def test_names_that_look_alike_get_their_positions():
    assert column_labels([7, "a", "7"], [2, 1, 0]) == ["7 [2]", "a", "7 [0]"]


def test_numbers_are_short_at_any_scale():
    written = [*map(number, [-0.0, 0.123456, 123456.7, -2.5e-9, 3e20])]
    assert written == ["0", "0.1235", "123,457", "-2.5e-09", "3e+20"]
