"""An ordered category keeps its order."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gpuboost import GPUBoostRegressor, load
from tests.dask.threads import fit_apart
from tests.data.helpers import K, about, cases, derived, fit, in_arrow, in_pandas, in_polars
from tests.estimators.helpers import MIXED, regressor

SIZES = ["XS", "S", "M", "L", "XL"]


def ordered(values, levels=SIZES):
    return in_pandas(pd.Categorical(values, levels, ordered=True))


@cases(
    "table",
    pandas=ordered,
    polars=lambda values: in_polars(values, pl.Enum(SIZES)),
    arrow=lambda values: in_arrow(pa.array(ordered(values)["value"])),
    arrow_backed=lambda values: pa.table(ordered(values)).to_pandas(types_mapper=pd.ArrowDtype),
)
def test_a_level_is_its_rank_even_if_no_row_has_it(table):
    X = table(["L", "XS", None, "XL", "S"] * 48)
    assert_array_equal(derived(X)[:5, 0], [3, 0, np.nan, 4, 1])
    for new in (in_pandas(["m", "XL", "XXL"]), ordered(["M", "XL", None], SIZES[::-1])):
        assert_array_equal(derived(new, X), [[2], [4], [np.nan]])


@pytest.mark.parametrize("n_levels", [3, 300])
def test_it_may_be_constrained_and_saved(n_levels, tmp_path):
    rng = np.random.default_rng(0)
    levels, ranks = rng.permutation(n_levels).astype(str), np.arange(600) % n_levels
    y = ranks / n_levels + rng.normal(0, 0.3, 600)
    model = GPUBoostRegressor(monotonic_cst=[1], num_iterations=40, random_state=0, n_jobs=1)
    model.fit(ordered(levels[ranks], levels), y).save(tmp_path / "model")
    predicted = load(tmp_path / "model").predict(in_pandas(levels))
    assert np.diff(predicted).min() >= 0
    assert predicted[-1] - predicted[0] > 0.4
    assert model.feature_importances_ == about([1])


def test_many_levels_borrow_from_their_neighbours():
    levels = np.random.default_rng(0).permutation(480).astype(str)
    model = fit(ordered(levels[::2], levels), np.arange(240) // 120, **MIXED)
    assert not model.get_model().schema.code_columns
    assert model.score(in_pandas(levels[1::2]), np.arange(240) // 120) > 0.9


def test_the_target_need_not_follow_the_order():
    codes, levels = np.arange(6000) % 600, np.arange(600).astype(str)
    X = in_polars(levels[codes], pl.Enum(levels))
    assert fit(X, codes % 2).score(X, codes % 2) > 0.95


@pytest.mark.parametrize("n_levels", [4, 24])
def test_workers_keep_the_order(n_levels):
    X = ordered(np.sort(K % n_levels), range(n_levels)[::-1])
    apart = fit_apart(regressor(num_iterations=1), X, K, [0, 30]).get_model().schema.encodings[0]
    assert [*filter(None, apart.levels)] == [*map(str, range(n_levels)[::-1])]
