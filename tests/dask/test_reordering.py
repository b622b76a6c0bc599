"""A target that was reordered apart from its table is refused, even once its index is gone."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from gpuboost.dask import fit
from tests.dask.clusters import assert_clean, assert_same_predictions, cut_up, persisted, trees

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RNG.normal(size=400).round(1), "z": RNG.permutation(400) // 4})
ROWS = ROWS.assign(y=3 * ROWS.x + 10)
FEATURES, CUTS = ["x", "z"], (100, 200, 300)

NUMBERED = dd.from_pandas(ROWS, npartitions=4)
RESTARTING = cut_up(ROWS.set_axis(ROWS.index % 100), *CUTS)  # as files are read
DATED = cut_up(ROWS.set_axis(pd.date_range("2024-01-01", periods=400)), *CUTS)


def drawn(rows, seed=0, **options):
    return rows.sample(**{"frac": 1.0} | options, random_state=seed)


def renumbered(rows):
    return rows.reset_index(drop=True)


def by_z(frame):
    return frame.map_partitions(lambda part: part.sort_values("z", ignore_index=True))


def anyhow(rows):
    return rows.map_partitions(lambda part: renumbered(part.sample(frac=1)))


def sorted_under_its_index(y):
    return y.map_partitions(lambda part: part.sort_values().set_axis(part.index))


def doubled_in_place(part):
    part["x"] *= 2
    return part


APART = {
    "drawn": lambda X, y: (X, drawn(y)),
    "drawn and renumbered": lambda X, y: (renumbered(X), renumbered(drawn(y))),
    "drawn as an array": lambda X, y: (X.values, drawn(y).values),
    "drawn with repeats": lambda X, y: (X, drawn(y, replace=True)),
    "two draws": lambda X, y: (drawn(X, 0, frac=0.5), drawn(y, 1, frac=0.5)),
    "X sorted": lambda X, y: (by_z(X), y),
    "X sorted, and y in memory": lambda X, y: (by_z(X), ROWS.y.to_numpy()),
    "one unseeded function on each": lambda X, y: (anyhow(X), anyhow(y)),
    "sorted under its index": lambda X, y: (X, sorted_under_its_index(y)),
    "partitions reversed": lambda X, y: (X, y.partitions[::-1]),
}


@pytest.mark.parametrize("frame", [RESTARTING, DATED], ids=["restarting", "dated"])
@pytest.mark.parametrize("split", APART.values(), ids=APART)
def test_rows_that_have_come_apart_are_refused(client, frame, split):
    with pytest.raises(ValueError, match="rows of X and y may be in different orders"):
        fit(trees(), *split(frame[FEATURES], frame.y))


def test_weights_and_validation_rows_are_checked_too(client):
    X, y, stray = NUMBERED[FEATURES], NUMBERED.y, anyhow(NUMBERED.y)
    for names, arguments in {
        "X and sample_weight": {"sample_weight": stray},
        "eval_set's X and eval_set's y": {"eval_set": (X, stray)},
        "eval_set's X and eval_sample_weight": {"eval_set": (X, y), "eval_sample_weight": stray},
    }.items():
        with pytest.raises(ValueError, match=f"rows of {names} may be"):
            fit(trees(), X, y, **arguments)
    assert_clean(client)


def test_what_cannot_be_replayed_needs_the_tables_index(client):
    train = ROWS.sample(300, random_state=0)
    repeats = ROWS.set_axis(ROWS.index % 100)
    for X, y in (
        (persisted(NUMBERED[FEATURES]), persisted(anyhow(NUMBERED.y))),
        (dd.from_pandas(train[FEATURES], 3), dd.from_pandas(renumbered(train.y), 3)),
        (dd.from_pandas(repeats[FEATURES], 3), dd.from_pandas(drawn(repeats.y), 3)),
        (NUMBERED[FEATURES], drawn(ROWS.y).set_axis(drawn(ROWS).index.astype(float))),
    ):
        with pytest.raises(ValueError, match="rows of X and y may be in different orders"):
            fit(trees(), X, y)


REPEATS = ROWS.set_axis(ROWS.z.to_numpy())
TOGETHER = {
    "restarting beside numbered": lambda: (RESTARTING[FEATURES], NUMBERED.y),
    "persisted beside numbered": lambda: (persisted(RESTARTING[FEATURES]), NUMBERED.y),
    "persisted apart": lambda: (persisted(RESTARTING[FEATURES]), persisted(RESTARTING.y)),
    "dated beside numbered": lambda: (DATED[FEATURES], ROWS.y),
    "dates in two units": lambda: (
        DATED[FEATURES],
        ROWS.y.set_axis(DATED.index.compute().as_unit("s")),
    ),
    "repeats": lambda: (dd.from_pandas(REPEATS[FEATURES], 3), dd.from_pandas(REPEATS.y, 2)),
    "X renumbered": lambda: (renumbered(DATED[FEATURES]), DATED.y),
    "a function that keeps the order": lambda: (
        DATED[FEATURES].map_partitions(lambda part: renumbered(part.astype(float))),
        DATED.y.values,
    ),
    "renumbered after one draw": lambda: (
        drawn(RESTARTING)[FEATURES].map_partitions(renumbered),
        drawn(RESTARTING).y.values,
    ),
    "one seed for each": lambda: (drawn(DATED[FEATURES]), renumbered(drawn(DATED.y))),
    "one sort, as arrays": lambda: (by_z(DATED)[FEATURES].values, by_z(DATED).y.values),
}


@pytest.mark.parametrize("make", TOGETHER.values(), ids=TOGETHER)
def test_rows_that_line_up_are_trained_on(client, make):
    found, table = fit(trees(), *make()), ROWS[FEATURES]
    table = table if hasattr(found, "feature_names_in_") else table.to_numpy()
    assert_same_predictions(found, trees().fit(table, ROWS.y), table)


def test_a_replay_does_not_change_the_rows(client):
    frame = dd.from_map(lambda place: ROWS[200 * place :][:200].copy(), [0, 1], meta=ROWS[:0])
    table = doubled_in_place(ROWS.copy())[FEATURES]
    found = fit(trees(), frame.map_partitions(doubled_in_place)[FEATURES], ROWS.y)
    assert_same_predictions(found, trees().fit(table, ROWS.y), table)
