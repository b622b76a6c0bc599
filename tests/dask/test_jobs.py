"""Each job on several workers."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpuboost.dask
from gpuboost import GPUBoostRegressor, SnapBoostRegressor
from gpuboost.data.labels import Labels
from tests.dask.threads import fit_shares, stretches, take
from tests.jobs.tables import JOBS, frame, job


def shares_of(own, cuts):
    return [
        [(take(own.X, rows), Labels(own.y[rows], **{k: v[rows] for k, v in own.by_row.items()}))]
        for rows in stretches(len(own.y), *cuts)
    ]


@pytest.mark.parametrize("name", JOBS)
def test_it_is_as_good_as_on_one_machine(name):
    own, test = job(name, 1000), job(name, 2000, seed=1)
    spread = fit_shares(own.model, shares_of(own, [0, 1, 600]))
    found, expected = (each.score(test.X, test.y, **test.by_row) for each in (spread, own.fit()))
    assert found > expected - 0.06


def test_a_ranker_and_its_queries_on_a_cluster(client):
    own = job("ranking")
    table = dd.from_pandas(own.X.assign(y=own.y, query=own.by_row["groups"].astype(str)), 4)
    X, y, groups = table[[*own.X]], table["y"], table["query"]
    sets = {"eval_set": [(X, y)] * 2, "eval_groups": [groups] * 2}
    model = gpuboost.dask.fit(
        own.model.set_params(n_bags=1, learners=["shallow_trees"]),
        X.drop(columns="shop"),
        y,
        groups=groups,
        **sets | {"eval_set": [(X.drop(columns="shop"), y)] * 2},
    )
    expected = 1 - model.score(own.X.drop(columns="shop"), own.y, k=32, **own.by_row)
    assert model.history_["validation_0_loss"][-1] == pytest.approx(expected, abs=0.005)


def test_offsets_targets_and_curves_on_a_cluster(client):
    own = job("exposure")
    offset = own.by_row["offset"]
    table = dd.from_pandas(own.X.assign(y=own.y, z=2 * own.y, offset=offset), 3)
    X = table[[*own.X]]
    model = gpuboost.dask.fit(own.model, X, table[["y", "z"]], offset=table["offset"])
    found = gpuboost.dask.predict(model, X, offset=table["offset"]).compute()
    assert [*found] == ["y", "z"]
    assert_allclose(found, model.predict(own.X, offset=offset))
    with pytest.raises(ValueError, match="fitted with an offset"):
        gpuboost.dask.predict(model, X)

    own = job("survival")
    rows = da.from_array(own.X[[*"abc"]].to_numpy(), (200, 3))
    offset = da.from_array(offset / 10, 130)
    model = gpuboost.dask.fit(own.model, rows, pd.DataFrame(own.y), offset=offset)
    found = gpuboost.dask.predict_survival_function(model, rows, [1, 2], offset=offset).compute()
    expected = model.predict_survival_function(rows.compute(), [1, 2], offset=offset.compute())
    assert_allclose(found, expected)


@pytest.mark.parametrize("model", [GPUBoostRegressor(n_bags=2), SnapBoostRegressor(p_tree=0)])
def test_a_warm_start_on_a_cluster_learns_a_level_that_one_worker_has(client, model):
    X, y, _ = frame()
    model.set_params(num_iterations=10, warm_start=True, random_state=0).fit(X, y)
    X.loc[:79, "shop"] = "web"
    table = dd.from_pandas(X.assign(y=y + 5 * (X["shop"] == "web")), 4)
    gpuboost.dask.fit(model.set_params(num_iterations=45), table[[*X]], table["y"])
    assert np.mean((model.predict(X) - y)[:80]) > 4


def test_workers_in_one_process_can_score_weighted_rows():
    own = job("auc")
    own.by_row["weights"] = np.arange(500) % 3 + 1.0
    assert fit_shares(own.model, shares_of(own, [200])).history_["validation_score"][-1] > 0.9
