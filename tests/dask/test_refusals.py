"""What `gpuboost.dask.fit` cannot do, it says, and as early as it can."""

import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from sklearn.linear_model import Ridge

from gpuboost import GPUBoostRegressor, NNBoostRegressor
from gpuboost.dask import fit, predict
from tests.dask.clusters import assert_clean, assert_same_predictions, cut_up, trees
from tests.dask.tables import coarse

X, Y = coarse()
UNREADABLE = dd.from_map(lambda _: 1 / 0, [0], meta=X[:0])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (NNBoostRegressor(), "cannot spread NNBoostRegressor"),
        (Ridge(), "cannot spread Ridge"),
        (trees(device="cuda:1"), "cannot spread device='cuda:1'"),
        (trees(tree_engine="library"), "cannot spread tree_engine='library'"),
        (GPUBoostRegressor(cv=3), "cannot spread cv"),
        (GPUBoostRegressor(learners=["deep_trees", Ridge()]), "cannot spread Ridge in learners"),
        (trees(learning_rate=-1), "learning_rate"),
        (trees(device="tpu"), "device"),
        (trees(n_jobs=0), "n_jobs"),
        (trees(), "needs a cluster"),
    ],
)
def test_before_any_work(model, message):
    with pytest.raises(ValueError, match=message):
        fit(model, UNREADABLE, Y)


def test_groups_without_bags_and_a_scoring_function_are_refused():
    with pytest.raises(ValueError, match="groups are for the GPUBoost"):
        fit(trees(), UNREADABLE, Y, groups=Y)
    with pytest.raises(ValueError, match="cannot spread a scoring function"):
        fit(trees(scoring=lambda model, X, y: 0), UNREADABLE, Y, eval_set=(X, Y))


def test_a_table_in_memory_is_sent_to_the_estimators_own_fit():
    with pytest.raises(TypeError, match=r"DataFrame.*estimator's own fit"):
        fit(trees(), X, Y)


RAGGED = dd.from_map(X.__getitem__, [[*"ab"], [*"ba"]], meta=X[[*"ab"]][:0], enforce_metadata=False)


@pytest.mark.parametrize(
    ("table", "y", "error", "message"),
    [
        (cut_up(X, 400), None, ValueError, "requires y"),
        (cut_up(X, 400), "a", TypeError, "y must have rows"),
        (cut_up(X, 400), da.from_array(Y[1:]), ValueError, "y has 899 rows, but its table has 900"),
        (cut_up(X[:0], 0), Y[:0], ValueError, "X has 0 rows"),
        (RAGGED, np.tile(Y, 2), ValueError, "Partitions 0 and 1 of X differ in their columns"),
        (UNREADABLE, Y, ZeroDivisionError, "division"),
        (cut_up(X, 9, 400, 700), np.append(Y[1:], np.nan), ValueError, "y is missing"),
    ],
    ids=["no y", "a name", "lengths", "no rows", "columns", "reading", "on one worker"],
)
def test_wrong_data_leaves_the_estimator_and_the_cluster_as_they_were(
    client, table, y, error, message
):
    model = trees().fit(X, Y)
    with pytest.raises(error, match=message) as _traceback_is_kept:
        fit(model, table, y)
    assert_same_predictions(model, trees().fit(X, Y), X)
    assert_clean(client)


def test_dask_is_an_extra():
    program = (
        "import sys; sys.modules['dask'] = None; import gpuboost; print(1); import gpuboost.dask"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "1\n"
    assert "pip install '.[dask]'" in result.stderr


def test_cudf_frames_are_refused_by_name(client, monkeypatch):
    spread, frame = dd.from_pandas(X, 2), type("DataFrame", (), {"__module__": "cudf.core"})()
    monkeypatch.setattr(type(spread), "_meta", frame)
    with pytest.raises(TypeError, match=r"X holds cuDF.*to_backend"):
        fit(trees(), spread, Y)
    with pytest.raises(TypeError, match="X holds cuDF"):
        predict(trees().fit(X, Y), spread)
