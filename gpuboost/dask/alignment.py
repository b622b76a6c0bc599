"""Keeping a table and its target in one order of rows.

The order after a join, groupby or draw depends on the partitions before it, and Dask's optimiser
chooses those for each collection on its own. So `frame.y.values` need not be in `frame`'s order.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
from distributed import Client, Scheduler, futures_of

Frame = dd.DataFrame | dd.Series

# The inner tasks of what reorders a frame's rows. An array's shuffles keep a known order.
REORDERING = re.compile(
    r"(hash-join|shuffle)-transfer|shuffle-partition|group-(simple|task)shuffle|inter-broadcastjoin"
)


class Shuffles(NamedTuple):
    pending: set[str]
    done: set[str]  # those behind persisted rows, whose order is settled


def lined_up(client: Client, rows: dict[str, Any]) -> dict[str, Any]:
    """A table and what goes with it, ready to be loaded as one graph with no more optimising."""
    given = {name: each for name, each in rows.items() if each is not None}
    frames = {name: each for name, each in given.items() if isinstance(each, Frame)}
    sources = {frozenset(futures_of(each)) for each in frames.values()}
    # Frames of one source share all their steps, as long as they are not optimised. But whatever
    # is an array or in memory has been optimised, and then the frames must be too.
    if len(frames) < len(given) or len(sources) > 1:
        given |= {name: each.optimize() for name, each in frames.items()}
    _refuse_separate_shuffles(client, given)
    return rows | given


def _refuse_separate_shuffles(client: Client, given: dict[str, Any]) -> None:
    table, *others = (_shuffles(client, each) for each in given.values())
    for own in others:
        if own.pending != table.pending or not (own.done <= table.done or table.done <= own.done):
            raise ValueError(
                f"The rows of {' and '.join(given)} may be in different orders, since they do not "
                "come from one and the same join, sort, groupby or shuffle. Put them in one frame, "
                "run `frame = frame.persist()`, and then take each from that."
            )


def _shuffles(client: Client, rows: Any) -> Shuffles:
    if not dask.is_dask_collection(rows):
        return Shuffles(set(), set())
    persisted = [future.key for future in futures_of(rows)]
    done = client.run_on_scheduler(_shuffles_behind, persisted) if persisted else set()
    return Shuffles(_shuffles_among(rows.__dask_graph__()), done)


def _shuffles_behind(keys: list[Any], dask_scheduler: Scheduler) -> set[str]:
    """The scheduler keeps the tasks that made a result, in case it is lost."""
    seen: set[Any] = set()
    newest = {dask_scheduler.tasks[key] for key in keys if key in dask_scheduler.tasks}
    while newest:
        seen |= newest
        newest = {source for task in newest for source in task.dependencies} - seen
    return _shuffles_among(task.key for task in seen)


def _shuffles_among(keys: Iterable[Any]) -> set[str]:
    names = {str(key[0]) for key in keys if isinstance(key, tuple)}
    return {*filter(REORDERING.search, names)}
