"""`gpuboost.dask.fit` on a real cluster, from the collections that users have."""

from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import gpuboost
from gpuboost import GPUBoostClassifier, GPUBoostRegressor, SnapBoostClassifier
from gpuboost.dask import fit
from tests.dask.clusters import (
    assert_clean,
    assert_same_predictions,
    cut_up,
    persisted,
    placed,
    trees,
)
from tests.dask.tables import coarse, messy

X, Y = coarse()
NUMBERS = X[["a", "b", "c"]].to_numpy()


@pytest.mark.parametrize("n_workers", [1, 2, 3, 4])
def test_the_trees_are_those_of_one_machine(client, n_workers):
    found = fit(trees(), dd.from_pandas(X, npartitions=n_workers), Y)
    expected = trees().fit(X, Y)
    for ours, theirs in zip(found.get_model().terms, expected.get_model().terms, strict=True):
        for field in set(ours.nodes.dtype.names) - {"gain"}:  # the base score's rounding differs
            # So does that of target means, and with it their thresholds.
            np.testing.assert_allclose(ours.nodes[field], theirs.nodes[field], rtol=1e-12)
    assert_same_predictions(found, expected, X)
    assert_clean(client)


def test_uneven_and_empty_partitions_that_differ_between_the_collections(client):
    weights, (X_valid, y_valid) = pd.Series(1.0 + np.arange(900) % 3), coarse(90, seed=1)
    found = fit(
        trees(),
        cut_up(X, 0, 1, 1, 500, 830, 900),
        da.from_array(Y, chunks=((7, 0, 600, 293),)),
        cut_up(weights, 450),
        [(cut_up(X_valid, 0, 80), y_valid)],
        eval_sample_weight=weights[:90].tolist(),
    )
    expected = trees().fit(X, Y, weights, (X_valid, y_valid), eval_sample_weight=weights[:90])
    assert_same_predictions(found, expected, X)
    for key, losses in expected.history_.items():
        np.testing.assert_allclose(found.history_[key], losses)
    assert_clean(client)


def test_a_class_and_a_category_that_one_worker_holds(client):
    frame = X.assign(label=np.where(X.kind == "z", "rare", np.where(Y > 0, "high", "low")))
    spread = cut_up(frame, 300, int(np.argmax(X.kind == "z"))).astype({"kind": "category"})
    found = fit(trees(SnapBoostClassifier), spread.drop(columns="label"), spread.label)
    expected = trees(SnapBoostClassifier).fit(X, frame.label)
    assert found.classes_.tolist() == ["high", "low", "rare"]
    np.testing.assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(
    "spread",
    [
        lambda table: da.from_array(table, chunks=(250, 2)),
        lambda table: dd.from_array(table, 250, [*"abc"]).to_dask_array(),
        lambda table: da.from_delayed(dask.delayed(np.copy)(table), table.shape, table.dtype),
        lambda table: da.from_array(table, chunks=(100, 3)).map_blocks(sparse.csr_matrix),
    ],
    ids=["cut across columns", "of unknown length", "delayed", "sparse"],
)
def test_arrays(client, spread):
    found = fit(trees(), spread(NUMBERS), da.from_array(Y, 400))
    assert_same_predictions(found, trees().fit(NUMBERS, Y), NUMBERS)
    assert not hasattr(found, "feature_names_in_")


@pytest.mark.parametrize(
    "prepare",
    [
        lambda frame: frame,
        lambda frame: frame[frame.row % 3 > 0].repartition(npartitions=2),
        lambda frame: frame.shuffle("a"),
        lambda frame: frame.set_index("row", drop=False),
        lambda frame: frame.merge(frame[["row"]], on="row"),
    ],
    ids=["as read", "filtered", "shuffled", "indexed", "joined"],
)
def test_a_target_stays_with_its_rows(client, tmp_path, prepare):
    whole = X.assign(y=Y, row=np.random.default_rng(0).permutation(900))
    dd.from_pandas(whole, npartitions=5).to_parquet(tmp_path)
    frame = prepare(dd.read_parquet(tmp_path))
    found, rows = fit(trees(), frame[[*X]], frame.y), frame.compute()
    assert_same_predictions(found, trees().fit(rows[[*X]], rows.y), X)


def test_categories_that_each_file_types_on_its_own(client, tmp_path):
    whole = X.assign(y=Y, kind=X.kind.where(X.index >= 100))
    for number, start in enumerate(range(0, 900, 100)):
        whole[start : start + 100].to_csv(tmp_path / f"{number}.csv", index=False)
    frame = dd.read_csv(tmp_path / "*.csv", dtype={"kind": "category"})
    found = fit(trees(), frame[[*X]], frame.y)
    assert_same_predictions(found, trees().fit(whole[[*X]], Y), whole[[*X]])


@pytest.mark.parametrize(
    "retype",
    [lambda kind: kind.astype(str), lambda kind: pd.Categorical(kind, ordered=True)],
    ids=["text", "ordered"],
)
def test_categories_of_another_type_in_some_partitions(client, retype):
    def load(place):
        part = X[100 * place : 100 * (place + 1)]
        return part.assign(kind=retype(part.kind) if place > 3 else part.kind.astype("category"))

    frame = dd.from_map(load, range(9), meta=load(0)[:0], enforce_metadata=False)
    assert_same_predictions(fit(trees(), frame, Y), trees().fit(X, Y), X)


def test_an_unseeded_draw_is_made_once_for_a_table_and_its_target(client):
    frame = dd.from_pandas(X.assign(y=Y), npartitions=4).map_partitions(pd.DataFrame.sample, frac=1)
    assert_same_predictions(fit(trees(), frame[[*X]], frame.y), trees().fit(X, Y), X)


def test_rows_in_the_clusters_memory_stay_where_they_are(client):
    def received(dask_worker):
        return {key for entry in dask_worker.transfer_incoming_log for key in entry["keys"]}

    table, y = np.random.default_rng(0).normal(size=(40_000, 5)), np.arange(40_000) % 7
    frame = placed(client, pd.DataFrame(table).assign(y=y), [100, 9000, 30_000], [3, 1, 1, 3])
    frame = persisted(frame)
    before = client.run(received)
    fit(trees(), frame.drop(columns="y"), frame.y)
    assert client.run(received) == before


def test_a_seed_fixes_the_model(client):
    table, y = messy()
    model = trees(subsample=0.5, p_tree=0.5)
    first, second = (fit(clone(model), dd.from_pandas(table, npartitions=7), y) for _ in range(2))
    np.testing.assert_array_equal(first.predict(table), second.predict(table))


def test_without_a_seed_the_workers_still_draw_alike(client):
    model = trees(p_tree=0.5, random_state=None, num_iterations=40, learning_rate=0.3)
    assert fit(model, cut_up(X, 300, 600), Y).score(X, Y) > 0.9


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_a_generator_gives_all_workers_one_seed_and_moves_on(client, make):
    ours, theirs = (trees(max_features=1, random_state=make(0)) for _ in range(2))
    for _ in range(2):
        assert_same_predictions(fit(ours, cut_up(X, 300, 600), Y), theirs.fit(X, Y), X)


@pytest.mark.parametrize("kind", [GPUBoostRegressor, GPUBoostClassifier])
def test_gpuboost_comes_back_as_an_ordinary_estimator(client, tmp_path, capsys, kind):
    table, y = messy()
    y = y > 0 if kind is GPUBoostClassifier else y
    model = kind(num_iterations=15, learning_rate=0.3, n_bags=2, random_state=0, verbose=True)
    parameters = model.get_params()
    assert fit(model, dd.from_pandas(table, npartitions=2), y) is model
    assert "15/15" in capsys.readouterr().err
    assert model.get_params() == parameters
    assert set(vars(model)) == set(vars(clone(model).fit(table, y)))
    assert model.score(table, y) > 0.85
    model.save(tmp_path / "model")
    assert np.array_equal(gpuboost.load(tmp_path / "model").predict(table), model.predict(table))


def test_a_second_fit_replaces_the_first(client):
    model = fit(trees().fit(X, Y), da.from_array(NUMBERS, 500), -Y)
    assert_same_predictions(model, trees().fit(NUMBERS, -Y), NUMBERS)


def test_a_fit_can_be_a_task(client):
    found = client.submit(lambda: fit(trees(), cut_up(X, 9, 500, 700), Y)).result(timeout=60)
    assert_same_predictions(found, trees().fit(X, Y), X)


def test_fits_can_run_at_once(client):
    targets = [Y, -Y, Y**2]
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda y: fit(trees(), cut_up(X, 9, 500, 700), y, client=client), targets)
    for model, y in zip(found, targets, strict=True):
        assert_same_predictions(model, trees().fit(X, y), X)
    assert_clean(client)
