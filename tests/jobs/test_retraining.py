import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as ms

import gpuboost as gb
from gpuboost.estimators.splitters import from_format_1
from tests.jobs.tables import frame


def reloaded(model):
    model.save(file := io.BytesIO())
    return gb.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    ("model", "longer"),
    [
        (gb.GPUBoostRegressor(num_iterations=60, n_bags=2), {"num_iterations": 160}),
        (gb.DeepGBoostRegressor(n_trees=3, n_layers=2), {"n_layers": 5}),
        (gb.NNBoostRegressor(num_iterations=20, max_iter=20), {"num_iterations": 70}),
        (gb.SnapBoostRegressor(num_iterations=30, p_tree=0), {"num_iterations": 80}),
    ],
    ids=["GPUBoost", "DeepGBoost", "NNBoost", "Fourier"],
)
def test_every_family_learns_new_levels(model, longer):
    (X, y, _), (later, score, _) = frame(600), frame(600, seed=1)
    effects = {"mall": 5.0, "web": -5.0, "kiosk": 2.5}
    later.loc[:239, "shop"] = np.resize([*effects], 240)
    y_later = score + later["shop"].map(effects).fillna(0)
    model = reloaded(model.set_params(random_state=0).fit(X, y))
    model = reloaded(model.set_params(warm_start=True, **longer).fit(later, y_later))
    errors = (model.predict(later) - y_later).groupby(later["shop"].map(effects).fillna(0)).mean()
    assert errors.abs().max() < 0.4
    assert abs(model.predict(X.assign(shop=["outlet"] * 2 + [*X["shop"][2:]]))[0] - y[0]) < 3


def test_an_ordered_type_may_grow_at_its_end():
    X, y, _ = frame()
    sizes = np.resize(["S", "M", "L"], 500)
    first = X.assign(size=pd.Categorical(sizes, ["S", "M", "L"], ordered=True))
    model = gb.SnapBoostRegressor(warm_start=True, num_iterations=10, random_state=0).fit(first, y)
    sizes = np.where(np.arange(500) < 100, "XL", sizes)
    later = X.assign(size=pd.Categorical(sizes, ["S", "M", "L", "XL"], ordered=True))
    model.set_params(num_iterations=70).fit(later, y + 5 * (sizes == "XL"))
    assert (model.predict(later) - y)[:100].mean() == pytest.approx(5, abs=0.3)


def test_rows_that_the_model_has_seen_do_not_narrow_its_intervals():
    (X, y, rng), (new, truth, _) = frame(1500), frame(3000, seed=1)
    y, truth = y + rng.normal(size=1500), truth + rng.normal(size=3000)
    model = gb.GPUBoostRegressor(warm_start=True, random_state=0)
    for _ in range(3):
        low, high = model.fit(X, y).predict_interval(new).T
        assert ((low < truth) & (truth < high)).mean() > 0.87


def test_noisier_rows_widen_them():
    (X, y, rng), (new, truth, _) = frame(1000), frame(2000, seed=1)
    model = gb.GPUBoostRegressor(warm_start=True, random_state=0).fit(X, y + rng.normal(size=1000))
    truth = truth + 3 * rng.normal(size=2000)
    low, high = model.fit(new[:1000], truth[:1000]).predict_interval(new[1000:]).T
    assert ((low < truth[1000:]) & (truth[1000:] < high)).mean() > 0.85


@pytest.mark.parametrize(
    "cv",
    [
        ms.TimeSeriesSplit(3, gap=5),
        ms.KFold(3, shuffle=True, random_state=1),
        ms.RepeatedKFold(n_splits=2, n_repeats=2, random_state=1),
        ms.PredefinedSplit(np.arange(500) % 3),
        [*ms.KFold(2).split(np.arange(500))],
        3,
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_a_model_saved_with_cv_can_be_fitted_again(cv):
    X, y, _ = frame()
    model = gb.GPUBoostRegressor(cv=cv, num_iterations=5, random_state=0).fit(X, y)
    assert_array_equal(reloaded(model).fit(X, y).predict(X), model.predict(X))


def test_a_splitter_of_ones_own_has_to_be_set_again():
    class Own(ms.KFold):
        pass

    X, y, _ = frame()
    model = gb.GPUBoostRegressor(cv=Own(2), num_iterations=2).fit(X, y)
    assert_allclose((loaded := reloaded(model)).predict(X), model.predict(X))
    with pytest.raises(ValueError, match="Set cv again"):
        loaded.fit(X, y)


def test_format_1_has_a_splitters_text():
    assert repr(from_format_1(text := repr(ms.TimeSeriesSplit(3, gap=2)))) == text
    assert isinstance(from_format_1(text), ms.TimeSeriesSplit)
    for other in None, 3, "Own(n=2)", "<generator object>", "cross_val_score(cv=1)":
        assert from_format_1(other) == other
