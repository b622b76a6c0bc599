"""The Gaussian process's effects for the levels of a category, or of a number that is a code."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpuboost
from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.learners.linear import levels
from tests.dask.threads import fit_apart
from tests.export.helpers import assert_agrees
from tests.learners.test_gaussian_process import SHORT, TURN, errors_around_the_turn, processes

SPELLINGS = {
    "text": lambda shop: np.char.add("shop ", shop.astype(str)),
    "ordered": lambda shop: pd.Categorical(shop, range(-5, 200), ordered=True),
    "integer": lambda shop: shop,
    "postal code": lambda shop: 1001 + 7 * shop**2 // 2 + shop,
    "float32": lambda shop: np.float32(0.1) * shop.astype(np.float32),
    "latitude": lambda shop: 51 + 0.01 * np.sqrt(shop + 3),
    "far apart": lambda shop: np.where(shop == 7, -3.4e38, shop // 10 * 10**9 + shop),
    "huge": lambda shop: 1e200 * shop,
    "day": lambda shop: np.datetime64("2020-01-01", "s") + np.timedelta64(1, "D") * shop,
}


def panel(n_rows, seed, spell=SPELLINGS["text"]):
    effects, rng = np.random.default_rng(9).normal(size=(2, 150)), np.random.default_rng(seed)
    shop, item, x = (
        rng.integers(150, size=n_rows),
        rng.integers(20, size=n_rows),
        rng.normal(size=n_rows),
    )
    X = pd.DataFrame({"shop": spell(shop), "x": x, "item": item})
    return X, effects[0, shop] + effects[1, item] + x, rng


def with_strangers(X, spell):
    """Also gaps, and shops past both ends."""
    X = X.assign(shop=spell(np.arange(len(X)) * 5 - 3))
    return X.mask(np.random.default_rng(0).random(X.shape) < 0.1)


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_crossed_effects_are_found_however_the_levels_are_written(spell):
    (X, score, rng), (new, truth, _) = panel(1500, 0, spell), panel(2000, 1, spell)
    model = GPUBoostRegressor(**SHORT).fit(X, score + 0.3 * rng.normal(size=1500))
    before, after = errors_around_the_turn(model, new, truth)
    assert after < min(0.2, 0.4 * before)


@pytest.mark.parametrize("spelling", ["text", "integer"])
@pytest.mark.parametrize("columns", [["shop"], ["shop", "x", "item"]])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_every_way_to_score_the_effects_agrees(spelling, columns, n_classes, tmp_path):
    X, y, _ = panel(1500, 0, spell := SPELLINGS[spelling])
    X, new = X[columns], with_strangers(X[:40], spell)[columns]
    model = (GPUBoostClassifier if n_classes else GPUBoostRegressor)(**SHORT)
    model.fit(X, pd.qcut(y, n_classes, labels=False) if n_classes else y)
    assert model.history_["learner_weight"][TURN]
    assert all(term.edges for term in processes(model))

    method = "decision_function" if n_classes else "predict"
    expected = (score := getattr(model, method))(new)
    assert_agrees(model, new)
    assert_allclose([score(new[i : i + 1])[0] for i in range(40)], expected, atol=1e-9)
    model.save(tmp_path / "model.zip")
    assert (getattr(gpuboost.load(tmp_path / "model.zip"), method)(new) == expected).all()
    exact, sampled = (model.explain(new[:3], X[:20], n_coalitions=n) for n in (8, 7))
    assert np.linalg.norm(sampled.values - exact.values) < 0.05 * np.linalg.norm(exact.values)


@pytest.mark.parametrize("first", [0, 10**9])
def test_a_new_shop_is_an_average_one(first):
    X, y, _ = panel(1500, 0, lambda shop: first + 10 * shop)
    model = GPUBoostRegressor(**SHORT).fit(X, y + 3 * X["shop"].isin([first + 700, first + 1490]))
    for shop in 699, 701, 1491, 10**6:
        assert model.predict(X.assign(shop=first + shop)).mean() == pytest.approx(y.mean(), abs=0.7)


@pytest.mark.parametrize("dtypes", [("f4", "f8"), ("f8", "f4")])
def test_a_level_is_known_after_rounding_to_float32(dtypes):
    X, y, _ = panel(1500, 0, SPELLINGS["latitude"])
    fitted, other = (X.astype(dtype) for dtype in dtypes)
    model = GPUBoostRegressor(**SHORT).fit(fitted, y)
    assert_allclose(model.predict(other), model.predict(fitted), atol=0.01)


def test_the_components_of_a_vector_are_no_codes():
    X, y, rng = panel(1500, 0, SPELLINGS["integer"])
    X = pd.DataFrame({"shop": [*rng.normal(size=(150, 8))[X["shop"]]]})
    assert {term.edges for term in processes(GPUBoostRegressor(**SHORT).fit(X, y))} == {()}


def test_a_cluster_finds_the_effects():
    (X, y, _), (new, truth, _) = panel(1500, 0), panel(2000, 1)
    model = fit_apart(GPUBoostRegressor(**SHORT), X, y, [0, 1, 700])
    assert errors_around_the_turn(model, new, truth)[1] < 0.2


def chosen(x, y, is_forward=False):
    found = levels.strongest(x, y[None], np.arange(0), np.arange(len(x)), is_forward=is_forward)
    return [own.place for own in found]


@pytest.mark.parametrize(("is_forward", "expected"), [(False, [2, 0, 1]), (True, [0])])
def test_in_a_forecast_shops_get_effects_and_periods_do_not(is_forward, expected):
    day, shop = np.divmod(np.arange(365 * 30), 30)
    x, rng = 1 + np.array([shop, day, day // 15 % 12]), np.random.default_rng(0)
    y = rng.normal(size=(3, 366))[np.arange(3)[:, None], x].sum(axis=0)
    assert chosen(x.astype(float), y, is_forward) == expected


@pytest.mark.parametrize("seed", range(5))
def test_a_number_counts_as_a_code_only_if_the_target_jumps_with_it(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(1, 50, (4, 1000))
    y = x[0] / 10 + np.sin(x[1] / 5) + rng.normal(size=50)[x[2]] + rng.normal(size=1000)
    assert chosen(np.r_[x, [np.arange(1000)]].astype(float), np.exp(y)) == [2]


def test_the_strongest_factors_are_kept_and_the_largest_is_free():
    rng = np.random.default_rng(0)
    x = rng.integers(1, [[100], [1000], [100], [10]], (4, 8000))
    y = [0.5, 1, 1, 1] @ rng.normal(size=(4, 1000))[np.arange(4)[:, None], x]
    assert chosen(x.astype(float), y) == [3, 2, 1]


def test_a_model_grows_with_the_levels_and_not_with_their_range():
    X, y, _ = panel(1500, 0, SPELLINGS["far apart"])
    X["item"] = SPELLINGS["text"](X["item"].to_numpy())  # whose target means repeat as well
    model = GPUBoostClassifier(**SHORT).fit(X, pd.qcut(y, 5, labels=False))
    assert {np.hstack(term.effects).shape for term in processes(model)} == {(5, 2 * (150 + 20) + 2)}
