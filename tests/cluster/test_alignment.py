"""After Dask has reordered a frame, a target either lines up with its table or is refused."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from gpuboost.dask import fit
from tests.cluster.clusters import persisted, trees

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"key": RNG.integers(200, size=800), "x": RNG.normal(size=800), "spare": 0.0})
ROWS["y"] = 3 * ROWS.x
LOOKUP = dd.from_pandas(pd.DataFrame({"key": range(200), "z": 1.0}), npartitions=3)

REORDERINGS = {
    "hash join": lambda frame: frame.merge(LOOKUP, broadcast=False),
    "join by tasks": lambda frame: frame.merge(LOOKUP, broadcast=False, shuffle_method="tasks"),
    "broadcast join": lambda frame: frame.merge(LOOKUP, broadcast=True),
    "groupby": lambda frame: frame.groupby("key").mean(split_out=4),
    "sort with ties": lambda frame: frame.sort_values("key"),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Small ones, which Dask's optimiser reads several at a time."""
    folder = tmp_path_factory.mktemp("parquet")
    dd.from_pandas(ROWS, npartitions=8).to_parquet(folder, compute_kwargs={"scheduler": "sync"})
    return folder


def assert_aligned(X, y):
    model = fit(trees(learning_rate=1.0, num_iterations=2), X, y)
    assert model.history_["training_loss"][-1] < 0.1 * ROWS.y.var() / 4


@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
def test_what_comes_from_one_shuffle_lines_up(client, files, reorder):
    frame = reorder(dd.read_parquet(files))
    assert_aligned(frame[["x"]], frame.y)
    frame = persisted(frame)
    assert_aligned(frame[["x"]].values, frame.y)
    assert_aligned(frame[["x"]], frame.y.compute())


@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
def test_what_comes_from_two_is_refused(client, files, reorder):
    frame = reorder(dd.read_parquet(files))
    X, y = frame[["x"]], frame.y
    kept = persisted(X)
    for pair in (X, y.values), (X, ROWS.y), (X.values, y), (kept, y), (kept, persisted(y)):
        with pytest.raises(ValueError, match="rows of X and y may be in different orders"):
            fit(trees(), *pair)
    with pytest.raises(ValueError, match="X and y and sample_weight may be"):
        fit(trees(), X, y, y.abs().values)
    with pytest.raises(ValueError, match="eval_set's X and eval_set's y may be"):
        fit(trees(), X, y, eval_set=(X, y.values))


@pytest.mark.parametrize(
    "reorder",
    [
        lambda frame: frame.sample(frac=1.0, random_state=0),
        lambda frame: frame.groupby("key").mean(),
        lambda frame: frame.map_partitions(pd.DataFrame.sort_values, "key"),
    ],
    ids=["sample", "groupby in one partition", "sort in each partition"],
)
def test_a_frame_lines_up_with_what_dask_has_optimised(client, files, reorder):
    frame = reorder(dd.read_parquet(files, columns=["key", "x", "y"]))
    for y in frame.y, frame.y.values, frame.y.compute():
        assert_aligned(frame[["x"]], y)


def test_arrays_keep_a_known_order(client):
    order = RNG.permutation(800)
    X = da.from_array(ROWS[["x"]].to_numpy(), 100)[order].rechunk(300, method="p2p")
    assert_aligned(X, ROWS.y.to_numpy()[order])
