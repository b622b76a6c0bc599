import numpy as np
import pytest

from gpuboost import GPUBoostRegressor
from gpuboost.inference.gaussian_process import warp
from gpuboost.learners.linear import tails
from gpuboost.learners.linear.warps import fit_warps
from gpuboost.model.terms import Scaling
from tests.export.helpers import assert_agrees
from tests.learners.test_gaussian_process import SHORT, processes


def limits_of(x, reach):
    """The columns' limits in their own units, and then the limits and the warps in z."""
    scaling = Scaling(np.arange(len(x)), x.min(1), x.max(1), x.mean(1), x.std(1))
    z = (x - scaling.centre[:, None]) / scaling.scale[:, None]
    bends, fences = fit_warps(z)
    wider, wider_fences = tails.column_limits(scaling, z, bends, fences, reach)
    assert (warp(np, bends, wider_fences, z) == warp(np, bends, fences, z)).all()
    limits = np.array([wider.low, wider.high])
    return limits, (limits - scaling.centre) / scaling.scale, bends, wider_fences


@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
@pytest.mark.parametrize("total", [np.sum, np.prod])
def test_a_precise_rule_holds_for_rows_that_set_a_record(total, unit):
    X = (rng := np.random.default_rng(0)).lognormal(0, 0.6, (300, 2))
    y = unit * total(X, axis=1) * rng.normal(1, 0.01, 300)
    new = np.array([[2.5 * X[:, 0].max(), 1], [1, 2.5 * X[:, 1].max()]])
    model = GPUBoostRegressor(**SHORT).fit(X, y)
    assert model.predict(new) / unit == pytest.approx(total(new, axis=1), rel=0.15)
    if unit == 1:
        assert_agrees(model, new)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("curve", [lambda x: x**-2, lambda x: x.clip(None, 3), np.tanh])
def test_a_curve_that_has_levelled_off_stays_level(curve, seed):
    X = (rng := np.random.default_rng(seed)).lognormal(size=(600, 4))
    y = curve(X[:, 0]) * rng.lognormal(0, 0.01, 600)
    new = np.c_[X[:, 0].max() * np.array([1, 2, 4, 100]), np.ones((4, 3))]
    assert np.ptp(GPUBoostRegressor(**SHORT).fit(X, y).predict(new)) < 0.3 * y.std()


def test_rough_lines_stop_near_the_training_rows():
    X = (rng := np.random.default_rng(0)).normal(size=(400, 3))
    model = GPUBoostRegressor(**SHORT).fit(X, X[:, 0] + rng.normal(size=400))
    assert max(term.scaling.high.max() for term in processes(model)) < 6


@pytest.mark.parametrize("side", [-1, 1])
def test_a_curve_goes_on_past_the_short_tail(side):
    x = np.random.default_rng(0).lognormal(0, 0.3, 400)
    model = GPUBoostRegressor(**SHORT).fit(side * x[:, None], np.log(x))
    step = np.diff(model.predict(side * x.min() * np.array([[1], [0.95]])))
    assert step == pytest.approx(np.log(0.95), rel=0.3)


@pytest.mark.parametrize("objective", ["squared_error", "poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("spread", [1.5, 2.5])
def test_overdispersed_amounts_stay_near_the_largest_target(objective, spread):
    X = (rng := np.random.default_rng(5)).lognormal(0, spread, (300, 3))
    y = 1 + rng.poisson(3 * X[:, 0] ** 0.5 * X[:, 1] ** 0.3 * rng.gamma(4, 0.25, 300))
    model = GPUBoostRegressor(objective=objective, **SHORT).fit(X, y)
    assert model.predict(X.max(axis=0) * [[1], [1e6]]).max() < 3 * y.max()


def test_only_a_heavy_tail_goes_on_far():
    amounts = np.random.default_rng(0).lognormal(size=2000)
    x = np.array([amounts, 5 - amounts, np.arange(2000)])
    growth = np.ptp(limits_of(x, tails.LEAST_REACH)[0], axis=0) / np.ptp(x, axis=1)
    assert (growth[:2] > 1.3).all()
    assert growth[2] < 1.03


@pytest.mark.parametrize("reach", [tails.LEAST_REACH, tails.MOST_REACH])
@pytest.mark.parametrize("seed", range(5))
def test_a_warp_stops_where_its_column_does_and_short_of_its_pole(seed, reach):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, rng.uniform(0.01, 1, (20, 1)), (20, 200)) * rng.choice([-1, 1], (20, 1))
    _, limits, bends, fences = limits_of(x, reach)
    z = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
    ends, sides = np.array([z.min(1), z.max(1)]), np.array([[-1], [1]])
    holds_rows_back = sides * fences < sides * ends
    assert (np.isclose(limits, fences) | holds_rows_back).all()
    assert (sides * (limits - ends) >= 0).all()
    assert (sides * (limits - ends) <= reach * np.ptp(z, axis=1)).all()
    assert (bends * fences > -1).all()


@pytest.mark.parametrize(("error", "reach"), [(0, 16), (1 / 6, 4), (3, 1), (np.nan, 1)])
def test_the_reach_grows_with_precision_within_bounds(error, reach):
    y = np.array([[-1.0, 1.0, 100.0]])
    with np.errstate(all="ignore"):
        assert tails.reach_of(y, np.array([1, 1, 0]), y + error) == pytest.approx(reach)
