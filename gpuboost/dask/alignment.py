"""Refusing a table and a target whose rows Dask may have put in different orders.

The order after a shuffle depends on the partitions before it, and Dask's optimiser chooses those
for each collection on its own. So `frame.y.values` need not be in the order of `frame`.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import dask
from distributed import Client, Scheduler, futures_of

# The inner tasks of what reorders a frame's rows. An array's shuffles keep a known order.
REORDERING = re.compile(
    r"(hash-join|shuffle)-transfer|shuffle-partition|group-(simple|task)shuffle|inter-broadcastjoin"
)


class Shuffles(NamedTuple):
    pending: set[str]
    done: set[str]  # those behind persisted rows, whose order is settled


def refuse_misaligned(client: Client, rows: dict[str, Any]) -> None:
    """`rows` has a table, and then what must line up with it."""
    (name, table), *others = (
        (name, _shuffles(client, each)) for name, each in rows.items() if each is not None
    )
    for other, own in others:
        if own.pending != table.pending or not (own.done <= table.done or table.done <= own.done):
            raise ValueError(
                f"The rows of {name} and {other} may be in different orders, since they do not "
                "come from one and the same join, sort, groupby or shuffle. Put both in one frame, "
                "run `frame = frame.persist()`, and then take both from that."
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
