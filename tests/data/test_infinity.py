"""Infinity lies above or below every number, and is no gap."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge

import gpuboost
from gpuboost.plot import plot_contributions
from tests.dask.threads import fit_apart
from tests.data.helpers import JUMP, K, about, cases, derived, fit, in_pandas, in_polars
from tests.estimators.helpers import LONE, MIXED, POOLS, regressor

RATIOS = np.select([K == 0, K == 1, K == 2], [np.inf, -np.inf, np.nan], K)
Y = np.select([K == 0, K == 1, K == 2], [-5, 15, 5], JUMP)
QUICK = {"num_iterations": 20, "learning_rate": 0.3, "random_state": 0, "n_jobs": 1}


@cases(
    "X",
    doubles=RATIOS[:, None],
    singles=np.float32(RATIOS[:, None]),
    near_the_limit=np.float32(RATIOS[:, None] * 1.4e37),
    pandas=in_pandas(RATIOS),
    polars=in_polars(RATIOS),
    text=in_pandas(RATIOS.astype(str)),
)
def test_trees_tell_infinity_from_numbers_and_gaps(X):
    before = str(np.array(X).tolist())
    assert fit(X, Y).predict(X) == about(Y)
    assert str(np.array(X).tolist()) == before


@pytest.mark.parametrize(
    "model",
    [
        *LONE,
        *(regressor(**pool) for pool in POOLS.values()),
        gpuboost.GPUBoostRegressor(**QUICK),
        gpuboost.NNBoostRegressor(**QUICK),
        gpuboost.HNBMRegressor(base_learners=[Ridge()], **QUICK),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("in_fit", [True, False])
def test_every_family_puts_infinity_at_the_ends(model, in_fit):
    x = np.select([K == 0, K == 23], [-np.inf, np.inf], K) if in_fit else K
    low, high = clone(model).fit(x[:, None], K / 23).predict([[-np.inf], [np.inf]])
    assert (low, high) == pytest.approx((0, 1), abs=0.2)


def test_a_column_may_hold_nothing_else():
    X = np.where(K < 12, -np.inf, np.inf)[:, None]
    assert fit(X).predict(X) == about(JUMP)


def test_infinity_is_apart_from_numbers_that_differ_in_their_last_digits():
    values = derived(np.float32([[2**24], [2**24 + 2], [np.inf]]))
    assert values[2] > values[1]


def test_it_is_saved_explained_and_drawn(tmp_path):
    X = in_pandas(RATIOS)
    fit(X, Y, **MIXED).save(tmp_path / "model")
    model = gpuboost.load(tmp_path / "model")
    assert_array_equal(model.predict(X), fit(X, Y, **MIXED).predict(X))
    explained = model.explain(X[:3])
    assert explained.values[:, 0] + explained.base_values == pytest.approx(model.predict(X[:3]))
    pytest.importorskip("matplotlib")
    from matplotlib.figure import Figure

    axes = plot_contributions(model, X, ax=Figure().subplots())
    assert "value = inf" in [label.get_text() for label in axes.get_yticklabels()]


def test_workers_agree_though_only_one_has_infinity():
    X = np.r_[np.inf, K[1:]][:, None]
    apart = fit_apart(regressor(num_iterations=1), X, JUMP, [0, 5])
    assert apart.get_model().schema == fit(X).get_model().schema
