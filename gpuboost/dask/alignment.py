"""Keeping a table and its target in one order of rows.

Dask's optimiser decides for each collection how many parquet files make a partition. The order
after a join or groupby depends on that, and so do the rows of a draw. So frames are optimised
together, as `dask.compute` does, and what may still have come apart is refused.
"""

import re
from typing import Any, TypeAlias

import dask
import dask.dataframe as dd
from dask.base import collections_to_expr
from dask.core import get_deps
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Sample, Split, are_co_aligned
from dask.dataframe.dask_expr.io import FromPandas, ReadParquet
from distributed import Client, Scheduler, futures_of

Frame: TypeAlias = dd.DataFrame | dd.Series

# A table, its y and its weights, by the names that messages use. Absent weights are None.
RowSet: TypeAlias = dict[str, Any]

# The key of each task that leads to a collection, with the keys of its inputs.
History: TypeAlias = dict[Any, set[Any]]

# The inner tasks of a frame's shuffles. An array's shuffles keep a known order.
SHUFFLING = re.compile(
    r"(hash-join|shuffle)-transfer|shuffle-partition|group-(simple|task)shuffle|inter-broadcastjoin"
)
# Tasks that join or cut partitions, and keep the rows in order.
REGROUPING = re.compile(r"repartition|rechunk|concat|stackpartition")
READING_PARQUET = re.compile("parquet")
FROM_PANDAS = re.compile("frompandas")

DRAWS = Sample, Split


def lined_up(client: Client, row_sets: list[RowSet]) -> list[RowSet]:
    """The same rows, ready to be loaded as one graph with no more optimising."""
    frames = {
        name: each for rows in row_sets for name, each in rows.items() if isinstance(each, Frame)
    }
    if frames:
        frames = dict(zip(frames, _optimised_together([*frames.values()]), strict=True))
    row_sets = [{name: frames.get(name, each) for name, each in rows.items()} for rows in row_sets]
    for rows in row_sets:
        _refuse_doubtful_orders(client, rows)
    return row_sets


def _optimised_together(frames: list[Frame]) -> list[Frame]:
    plan = collections_to_expr(frames)
    optimised = plan.optimize()
    if [*plan.find_operations(ReadParquet)]:
        # A draw is seeded by partition. Unless those are the same as when it is computed on its
        # own, the rows that were held out for a test may be trained on.
        alone = {draw.optimize().npartitions for draw in plan.find_operations(DRAWS)}
        if any(draw.npartitions not in alone for draw in optimised.find_operations(DRAWS)):
            raise ValueError(
                "Here, random_split or sample would draw other rows than it does on its own, so "
                "test rows could be trained on. Run `frame = frame.persist()` before the draw."
            )
    return [*map(new_collection, optimised)]


def _refuse_doubtful_orders(client: Client, rows: RowSet) -> None:
    table, *others = (name for name, each in rows.items() if each is not None)
    if not (others := [name for name in others if not _share_rows(rows[table], rows[name])]):
        return
    histories = {name: _history(client, rows[name]) for name in (table, *others)}
    for other in others:
        for name, partner in (table, other), (other, table):
            if cause := _cause_for_doubt(name, rows[name], histories[name], histories[partner]):
                raise ValueError(
                    f"The rows of {table} and {other} may be in different orders, since {cause}. "
                    "Pass columns of one Dask frame, as in frame[features] and frame.y. Or put "
                    "both in one frame, run `frame = frame.persist()`, and take each from that."
                )


def _share_rows(first: Any, second: Any) -> bool:
    are_frames = isinstance(first, Frame) and isinstance(second, Frame)
    return are_frames and are_co_aligned(first.expr, second.expr)


def _cause_for_doubt(name: str, rows: Any, own: History, partner: History) -> str | None:
    apart = {key: inputs for key, inputs in own.items() if key not in partner}
    if _has_task(apart, SHUFFLING):
        return "they do not come from one and the same join, sort, groupby or shuffle"
    if _has_task(apart, READING_PARQUET) and _mixes_partitions(apart):
        return f"{name} reads parquet files on its own, and then combines partitions"
    if _was_sorted_on_entry(rows) and not _has_task(partner, FROM_PANDAS):
        return f"dd.from_pandas has sorted {name} by its index, as it does unless sort=False"
    return None


def _history(client: Client, rows: Any) -> History:
    if not dask.is_dask_collection(rows):
        return {}
    graph = dict(rows.__dask_graph__())
    persisted = [future.key for future in futures_of(graph)]
    pending: History = get_deps(graph)[0]
    return pending | (client.run_on_scheduler(_history_behind, persisted) if persisted else {})


def _history_behind(keys: list[Any], dask_scheduler: Scheduler) -> History:
    """The scheduler keeps the tasks that made a result, in case it is lost."""
    history: History = {}
    newest = {key for key in keys if key in dask_scheduler.tasks}
    while newest:
        for key in newest:
            history[key] = {source.key for source in dask_scheduler.tasks[key].dependencies}
        newest = {source for key in newest for source in history[key] if source not in history}
    return history


def _has_task(history: History, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.search, {str(key[0]) for key in history if isinstance(key, tuple)}))


def _mixes_partitions(history: History) -> bool:
    """Whether a task takes a partition from another place. A key is a name, and then a place."""
    return any(
        source[1:2] != key[1:2]
        for key, inputs in history.items()
        if isinstance(key, tuple) and not REGROUPING.match(str(key[0]))
        for source in inputs
        if isinstance(source, tuple)
    )


def _was_sorted_on_entry(rows: Any) -> bool:
    if not isinstance(rows, Frame):
        return False
    return any(
        entry.frame is not entry.operand("frame")  # a sorted copy of what it was given
        for entry in rows.expr.find_operations(FromPandas)
        if entry.npartitions > 1 or rows.npartitions == 1  # and so no lookup table in a join
    )
