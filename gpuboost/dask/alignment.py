"""Keeping a table and its target in one order of rows.

Dask's optimiser decides for each collection how many parquet files make a partition. The order
after a join or groupby depends on that, and so do the rows of a draw. So frames are optimised
together, as `dask.compute` does, and what may still have come apart is refused.
"""

import re
from typing import Any, TypeAlias

import dask
import dask.dataframe as dd
import pandas as pd
from dask.base import collections_to_expr
from dask.core import get_deps
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import are_co_aligned
from dask.dataframe.dask_expr.io import FromPandas
from distributed import Client, Future, Scheduler

Frame = dd.DataFrame | dd.Series

# The key of each task that leads to a collection, with the keys of its inputs.
History: TypeAlias = dict[Any, set[Any]]

# The inner tasks of a frame's shuffles. An array's shuffles keep a known order.
SHUFFLING = re.compile(
    r"(hash-join|shuffle)-transfer|shuffle-partition|group-(simple|task)shuffle|inter-broadcastjoin"
)
# Tasks that join or cut partitions, and keep the rows in order.
REGROUPING = re.compile(r"repartition|rechunk|concat|stackpartition")


def lined_up(client: Client, rows: dict[str, Any]) -> dict[str, Any]:
    """A table and what goes with it, ready to be loaded as one graph with no more optimising."""
    if frames := {name: each for name, each in rows.items() if isinstance(each, Frame)}:
        together = collections_to_expr([*frames.values()]).optimize()
        rows = rows | dict(zip(frames, map(new_collection, together), strict=True))
    (table_name, table), *others = rows.items()
    for name, other in others:
        are_frames = isinstance(table, Frame) and isinstance(other, Frame)
        if other is None or (are_frames and are_co_aligned(table.expr, other.expr)):
            continue
        if cause := _cause_for_doubt(client, table, other):
            raise ValueError(
                f"The rows of {table_name} and {name} may be in different orders, since {cause}. "
                "Pass columns of one Dask frame, as in frame[features] and frame.y. Or put them in "
                "one frame, run `frame = frame.persist()`, and then take each from that."
            )
    return rows


def _cause_for_doubt(client: Client, table: Any, other: Any) -> str | None:
    first, second = _history(client, table), _history(client, other)
    for own, shared in (first, second), (second, first):
        apart = {key: inputs for key, inputs in own.items() if key not in shared}
        if _has_task(apart, SHUFFLING):
            return "they do not come from one and the same join, sort, groupby or shuffle"
        if _has_task(apart, "parquet") and _mixes_partitions(apart):
            return "Dask reads their parquet files apart, and then combines the partitions"
    has_own_order = not isinstance(other, Frame | pd.Series | pd.DataFrame)
    if has_own_order and _was_sorted_on_entry(table) and not _has_task(second, "frompandas"):
        return "dd.from_pandas has sorted the first by its index, as it does unless sort=False"
    return None


def _history(client: Client, rows: Any) -> History:
    if not dask.is_dask_collection(rows):
        return {}
    graph = dict(rows.__dask_graph__())
    persisted = [each.key for each in graph.values() if isinstance(each, Future)]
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


def _has_task(history: History, pattern: re.Pattern[str] | str) -> bool:
    names = {key[0] for key in history if isinstance(key, tuple)}
    return any(re.search(pattern, name) for name in names)


def _mixes_partitions(history: History) -> bool:
    """A partition's key is its collection's name, and then its place."""
    return any(
        source[1:2] != key[1:2]
        for key, inputs in history.items()
        if isinstance(key, tuple) and not REGROUPING.match(key[0])
        for source in inputs
        if isinstance(source, tuple)
    )


def _was_sorted_on_entry(table: Any) -> bool:
    entries = table.expr.find_operations(FromPandas) if isinstance(table, Frame) else ()
    return any(entry.frame is not entry.operand("frame") for entry in entries)
