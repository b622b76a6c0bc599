import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import approx_fprime

from gpuboost import GPUBoostSurvival
from gpuboost.data.labels import Labels
from gpuboost.device import choose_backend
from gpuboost.inference.metrics import concordance
from gpuboost.objectives.cox import Cox
from tests.jobs.tables import events, frame, job


def tied_rows(seed, n_rows=60):
    rng = np.random.default_rng(seed)
    y, times = 1.0 * (rng.random(n_rows) < 0.6), 1.0 * rng.integers(12, size=n_rows)
    return Labels(y, rng.uniform(0.5, 2, n_rows), times=times), rng.normal(size=n_rows).round(1)


@pytest.mark.parametrize("seed", range(3))
def test_the_loss_is_the_partial_likelihood(seed):
    labels, f = tied_rows(seed)
    at_risk, counted = labels.times >= labels.times[:, None], labels.weights * labels.y

    def plain(f):
        return counted @ (np.log(at_risk @ (labels.weights * np.exp(f))) - f)

    with choose_backend("cpu") as backend:
        coupling, (g, h) = Cox.start(labels).couple(backend, labels), np.empty((2, len(f)))
        coupling.fill_derivatives(f, g, h)
        gain = len(f) * (coupling.mean_loss(f) - coupling.mean_loss(0 * f))
    assert gain == pytest.approx(plain(f) - plain(0 * f))
    assert_allclose(g, approx_fprime(f, plain), atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_concordance_agrees_with_all_pairs(seed):
    labels, f = tied_rows(seed)
    t, y, w = labels.times, labels.y, labels.weights
    pairs = (w * y)[:, None] * w * ((t > t[:, None]) | ((t == t[:, None]) & (y == 0)))
    expected = (pairs * (np.sign(f[:, None] - f) + 1) / 2).sum() / pairs.sum()
    assert concordance(y, t, f, w) == pytest.approx(expected)


def test_with_nothing_to_learn_the_curve_is_kaplan_meiers():
    labels, _ = tied_rows(0, 400)
    labels.y[labels.times == 11] = 0
    model = GPUBoostSurvival(random_state=0).fit(np.ones((400, 1)), np.c_[labels.y, labels.times])
    expected = stats.ecdf(stats.CensoredData.right_censored(labels.times, labels.y == 0)).sf
    times = np.arange(-1, 14, 0.5)
    found = model.predict_survival_function([[1.0]], times)[0]
    assert_allclose(found, expected.evaluate(times), atol=1e-3)


def test_curves_are_calibrated():
    (X, score, rng), (new, truth, _) = frame(3000), frame(3000, seed=1)
    model, times = GPUBoostSurvival(random_state=0).fit(X, events(score, rng)), [0.1, 0.5, 2]
    found, expected = (
        model.predict_survival_function(new, times),
        np.exp(-np.outer(np.exp(truth), times)),
    )
    for rows in np.split(model.predict(new).argsort(), 5):
        assert_allclose(found[rows].mean(axis=0), expected[rows].mean(axis=0), atol=0.04)


def test_the_layout_and_the_unit_of_time_do_not_matter():
    own = job("survival")
    expected = own.fit().predict_survival_function(own.X, [0.5, 1])
    table = pd.DataFrame({"hours": own.y["days"] * 32, "died": own.y["status"].astype(int)})
    for y in table, table[["died", "hours"]].to_numpy():
        found = own.model.fit(own.X, y).predict_survival_function(own.X, [16, 32])
        assert_array_equal(found, expected)


def test_rows_sorted_by_their_times_are_in_no_time_order():
    own = job("survival")
    order = own.y["days"].argsort()
    assert not own.model.fit(own.X.iloc[order], own.y[order]).get_record().findings


def test_one_event_is_enough():
    own = job("survival")
    own.y["status"] = np.arange(500) == 3
    curves = own.fit().predict_survival_function(own.X, 1e9)
    assert 0.9 < np.median(curves) < 1


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.c_[np.zeros(500), np.arange(500)], "no event"),
        (np.c_[np.ones(500), np.arange(500) - 1], "must not be negative"),
        (np.c_[np.arange(500) % 2 + 1, np.arange(500)], "Neither column holds only 0 and 1"),
        (np.c_[np.ones(500), np.full(500, np.nan)], "is missing"),
        (np.arange(500), "two columns"),
    ],
)
def test_bad_input_is_named(y, message):
    with pytest.raises(ValueError, match=message):
        GPUBoostSurvival().fit(job("survival").X, y)


def test_a_warm_start_extends_the_curve_to_a_longer_follow_up():
    own = job("survival", 1500)
    expected = own.fit().predict_survival_function(own.X, [0.2, 1, 2]).mean(axis=0)
    early = np.c_[own.y["status"] & (own.y["days"] < 0.2), own.y["days"].clip(max=0.2)]
    model = own.model.fit(own.X, early).set_params(warm_start=True, num_iterations=60)
    found = model.fit(own.X, own.y).predict_survival_function(own.X, [0.2, 1, 2]).mean(axis=0)
    assert_allclose(found, expected, atol=0.04)
