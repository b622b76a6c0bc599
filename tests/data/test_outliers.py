"""A value of y that would decide the fit is named and left out, and heavy tails are fitted."""

import re

import numpy as np
import pytest
from sklearn.linear_model import RANSACRegressor

from gpuboost import GPUBoostRegressor, losses
from gpuboost.data.dataset import Examples
from gpuboost.data.labels import Labels
from gpuboost.data.outliers import find_outliers
from gpuboost.data.reading.table import Table
from gpuboost.device import choose_backend
from tests.dask.threads import fit_apart
from tests.estimators.helpers import every_learner, problem, regressor

X, Y = problem(rows=1000)
Y = Y + 10


def with_values(values, y=Y):
    y = y.copy()
    y[[*values]] = [*values.values()]
    return y


@pytest.mark.parametrize(
    ("values", "found"),
    [
        ({999: round(Y[:999].sum())}, f"{round(Y[:999].sum())} in row 999"),
        ({5: 999999}, "999999 in row 5"),
        ({5: 1050.5}, "1050.5 in row 5"),
        ({5: 9100, 77: 12500, 600: 8000}, "12500 in row 77"),
        (dict.fromkeys(range(3, 1000, 7), -9999), r"-9999 in row \d+"),
        ({5: -9999, 6: 99999, 7: -9999}, "99999 in row 6"),
    ],
)
@pytest.mark.filterwarnings("ignore:Left out")  # of a second code
def test_a_wild_value_is_named_and_spoils_nothing(values, found):
    with pytest.warns(UserWarning, match=f"^Left out .* y is {found} .*pseudo_huber"):
        model = regressor().fit(X, with_values(values))
    is_usual = ~np.isin(np.arange(len(Y)), [*values])
    assert model.predict(X) == pytest.approx(regressor().fit(X[is_usual], Y[is_usual]).predict(X))
    assert re.search(f"Left out .* y is {found}", str(model.summary()))


def test_a_totals_row_does_not_end_a_default_fit():
    with pytest.warns(UserWarning, match="a wild row: y is .* in row 999"):
        model = GPUBoostRegressor(n_bags=2).fit(X, with_values({999: Y[:999].sum()}))
    assert model.score(X, Y) > 0.98


@pytest.mark.filterwarnings("ignore:Left out")
def test_resamples_of_wild_rows_can_be_fitted():
    model = RANSACRegressor(regressor(), min_samples=100, max_trials=5, random_state=0)
    assert model.fit(X[:200], with_values({5: 1e4, 50: 3e4, 150: 2e4})[:200]).score(X, Y) > 0.7


@pytest.mark.parametrize("objective", ["poisson", "gamma", "tweedie", losses.MeanSquaredError])
def test_every_loss_of_a_mean_leaves_it_out(objective):
    with pytest.warns(UserWarning, match="y is 10000 in row 5"):
        assert regressor(objective=objective).fit(X, with_values({5: 1e4})).score(X, Y) > 0.9


@pytest.mark.parametrize("objective", ["absolute_error", "pseudo_huber", losses.AbsoluteError])
def test_a_robust_loss_fits_it(objective):
    assert regressor(objective=objective).fit(X, with_values({5: 999999})).score(X, Y) > 0.9


@every_learner
def test_a_lone_regressor_leaves_it_out(learner):
    with pytest.warns(UserWarning, match="y is 10000 in row 5"):
        assert learner.fit(X, with_values({5: 1e4})).score(X, Y) > 0.5


@pytest.mark.parametrize("rows", [13, 1000])
def test_a_total_is_found_above_a_heavy_tail(rows):
    y = np.random.default_rng(0).lognormal(0, 1.5, rows)
    with pytest.warns(UserWarning, match=f"in row {rows - 1} "):
        regressor().fit(X[:rows], with_values({-1: y[:-1].sum()}, y))


def test_rows_of_weight_zero_are_counted_but_not_judged():
    y, weights = with_values({2: 1e9, 5: 1e4}), np.arange(1000) != 2
    with pytest.warns(UserWarning, match="y is 10000 in row 5"):
        regressor().fit(X, y, weights)
    assert regressor().fit(X, y, y < 100).score(X, Y) > 0.9


def test_validation_values_are_compared_with_those_of_training():
    with pytest.warns(UserWarning, match=r"eval_set's y is 5000 in row 1"):
        regressor().fit(X, Y, eval_set=(X[:3], [10, 5000, 9]))
    y = Y + 5000 * (X[:, 2] > 2)
    rows = [*np.flatnonzero(y < 100)[:50], y.argmax()]
    assert regressor().fit(X, y, eval_set=(X[rows], y[rows])).score(X, y) > 0.9


@pytest.mark.filterwarnings("ignore:.*eval_set's y")
def test_validation_values_that_are_all_wild_are_refused():
    with pytest.raises(ValueError, match="All of eval_set's y lies far outside y"):
        regressor().fit(X, Y, eval_set=(X[:1], [5000]))


@pytest.mark.filterwarnings("ignore:Kept [24] wild rows")
@pytest.mark.parametrize("count", [2, 4, 20])
def test_a_rare_effect_that_a_column_explains_is_fitted(count):
    y = Y + 5000 * (X[:, 2] >= np.sort(X[:, 2])[-count])
    assert regressor(min_samples_leaf=1, p_tree=1).fit(X, y).score(X, y) > 0.9


def test_a_price_that_looks_like_a_code_is_fitted_if_a_column_explains_it():
    y = np.where(X[:, 2] > 1.5, 999, Y)
    assert regressor(p_tree=1).fit(X, y).score(X, y) > 0.9
    with pytest.warns(UserWarning, match="y is 999"):
        model = regressor().fit(X, np.where((X[:, 2] > 1) & (np.arange(1000) % 3 == 0), 999, Y))
    assert model.score(X, Y) > 0.9


def test_all_workers_judge_together():
    with pytest.warns(UserWarning, match=r"y is 12000 in row 100 .* 3 workers"):
        fit_apart(regressor(), X, with_values({5: 1e4, 500: 12000}), [0, 400])
    y = Y + 5000 * (X[:, 2] >= np.sort(X[:, 2])[-4])
    with pytest.warns(UserWarning, match="Kept 4 wild rows"):
        model = fit_apart(regressor(min_samples_leaf=1, p_tree=1), X, y, [0, 400])
    assert model.score(X, y) > 0.9


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.lognormal(0, 2, n),
        lambda rng, n: rng.pareto(1.1, n),
        lambda rng, n: rng.standard_cauchy(n),
        lambda rng, n: rng.poisson(0.05, n) * rng.lognormal(7, 1.5, n),
        lambda rng, n: 1.0 * rng.negative_binomial(0.2, 0.02, n),
    ],
    ids=["lognormal", "Pareto", "Cauchy", "claims", "counts"],
)
def test_heavy_tails_seldom_raise_an_alarm(draw):
    rng, backend, n_alarms = np.random.default_rng(0), choose_backend("cpu", 1, warn=False), 0
    for rows in [3, 10, 30, 100, 1000] * 120:
        examples = Examples(X[:rows], Labels(draw(rng, rows)))
        n_alarms += bool(find_outliers(backend, Table(X[:rows], None), examples, "y"))
    assert n_alarms <= 1
