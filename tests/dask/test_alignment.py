"""After Dask has reordered a frame, a target either lines up with its table or is refused."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from gpuboost.dask import fit
from tests.dask.clusters import assert_same_predictions, persisted, trees

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"key": RNG.integers(200, size=800), "x": RNG.normal(size=800)})
ROWS = ROWS.assign(y=3 * ROWS.x, a=0.0, b=0.0, c=0.0, spare=0.0)
FEATURES = [*"xabc"]  # wider than y, so that Dask would read the two in different partitions
KEYS = pd.DataFrame({"key": range(200), "z": 1.0})
LOOKUP = dd.from_pandas(KEYS, npartitions=3)

REORDERINGS = {
    "hash join": lambda frame: frame.merge(LOOKUP, broadcast=False),
    "join by tasks": lambda frame: frame.merge(LOOKUP, broadcast=False, shuffle_method="tasks"),
    "broadcast join": lambda frame: frame.merge(LOOKUP, broadcast=True),
    "groupby": lambda frame: frame.groupby("key").mean(split_out=4),
    "sort with ties": lambda frame: frame.sort_values("key"),
    "groupby in one partition": lambda frame: frame.groupby("key").mean(),
    "join to one partition": lambda frame: dd.from_pandas(KEYS, npartitions=1).merge(frame),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Small ones, which Dask's optimiser reads several at a time."""
    folder = tmp_path_factory.mktemp("parquet")
    dd.from_pandas(ROWS, npartitions=8).to_parquet(folder, compute_kwargs={"scheduler": "sync"})
    return folder


def assert_aligned(X, y):
    model = fit(trees(learning_rate=1.0, num_iterations=3, min_max_depth=4), X, y)
    assert model.history_["training_loss"][-1] < 0.1 * ROWS.y.var() / 4


@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
def test_what_comes_from_one_shuffle_lines_up(client, files, reorder):
    frame = reorder(dd.read_parquet(files))
    assert_aligned(frame[FEATURES], frame.y)
    frame = persisted(frame)
    assert_aligned(frame[FEATURES].values, frame.y)


@pytest.mark.parametrize("reorder", REORDERINGS.values(), ids=REORDERINGS)
def test_what_comes_from_two_is_refused(client, files, reorder):
    frame = reorder(dd.read_parquet(files))
    X, y = frame[FEATURES], frame.y
    kept = persisted(X)
    lazy = (X, y.values), (X, ROWS.y), (X.values, y), (X.values, y.values)
    for pair in *lazy, (kept, y), (kept, persisted(y)), (kept, ROWS.y):
        with pytest.raises(ValueError, match="rows of X and y may be in different orders"):
            fit(trees(), *pair)
    with pytest.raises(ValueError, match="X and sample_weight may be"):
        fit(trees(), X, y, y.abs().values)
    with pytest.raises(ValueError, match="eval_set's X and eval_set's y may be"):
        fit(trees(), X, y, eval_set=(X, y.values))


@pytest.mark.parametrize(
    "reorder",
    [
        lambda frame: frame.sample(frac=1.0, random_state=0),
        lambda frame: frame[frame.key > 9].repartition(npartitions=2),
        lambda frame: frame.map_partitions(pd.DataFrame.sort_values, "key"),
    ],
    ids=["sample", "filter and repartition", "sort in each partition"],
)
def test_a_frame_lines_up_with_what_dask_has_optimised(client, files, reorder):
    frame = reorder(dd.read_parquet(files, columns=["key", "y", *FEATURES]))
    for y in frame.y, frame.y.values, frame.y.compute():
        assert_aligned(frame[FEATURES], y)


def test_a_shuffle_that_only_gives_a_number_is_no_cause_for_doubt(client, files):
    frame = dd.read_parquet(files)
    assert_aligned(frame[FEATURES].assign(a=frame.x / frame.key.nunique()), frame.y)


def test_a_seeded_split_trains_on_the_rows_that_compute_gives(client, files):
    train, _ = dd.read_parquet(files, columns=["x", "y"]).random_split([0.5, 0.5], random_state=0)
    rows = train.compute()
    found = fit(trees(), train[["x"]], train.y)
    assert_same_predictions(found, trees().fit(rows[["x"]], rows.y), ROWS[["x"]])


def test_a_split_that_would_draw_other_rows_is_refused(client, files):
    """A number from a further column has Dask read the files in other partitions."""

    def fit_a_split(frame):
        train, test = frame[["x", "y"]].random_split([0.5, 0.5], random_state=0)
        weights = 1 + 0 * train.y / (frame.key + frame.a + frame.b + frame.c).max()
        return fit(trees(), train[["x"]], train.y, weights, (test[["x"]], test.y))

    with pytest.raises(ValueError, match="test rows could be trained on"):
        fit_a_split(dd.read_parquet(files))
    assert fit_a_split(persisted(dd.read_parquet(files))).history_["validation_loss"]


SHUFFLED = ROWS.sample(frac=1.0, random_state=0)  # as train_test_split leaves it


def test_what_from_pandas_has_sorted_goes_only_with_its_like(client):
    frame, values = dd.from_pandas(SHUFFLED, npartitions=3), SHUFFLED.y.to_numpy()
    for y in SHUFFLED.y, values, pd.Series(values), da.from_array(values), dd.from_array(values):
        with pytest.raises(ValueError, match="from_pandas has sorted X by its index"):
            fit(trees(), frame[FEATURES], y)
    with pytest.raises(ValueError, match="from_pandas has sorted y by its index"):
        fit(trees(), da.from_array(SHUFFLED[FEATURES].to_numpy()), frame.y)
    for y in frame.y.values, dd.from_pandas(SHUFFLED.y, npartitions=2):
        assert_aligned(frame[FEATURES], y)
    as_given = dd.from_pandas(SHUFFLED, npartitions=3, sort=False)
    assert_aligned(as_given.merge(KEYS[::-1], how="left")[FEATURES], values)


def test_the_same_index_in_another_order_is_refused(client):
    X = persisted(dd.from_pandas(SHUFFLED[FEATURES], npartitions=3))
    with pytest.raises(ValueError, match="they have the same index in different orders"):
        fit(trees(), X, SHUFFLED.y)
    assert_aligned(X, ROWS.y)


def test_arrays_keep_a_known_order(client):
    order = RNG.permutation(800)
    X = da.from_array(ROWS[["x"]].to_numpy(), 100)[order].rechunk(300, method="p2p")
    assert_aligned(X, ROWS.y.to_numpy()[order])
