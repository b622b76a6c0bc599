"""Finding the steps that move rows within a partition, though no index may be left to tell of it.

A graph does not say what a user's function does. So the tasks that hold one, or a draw, are run
once more on a few partitions, and the rows that go into it are compared with those that come out.
"""

import uuid
from collections.abc import Collection
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias
from zlib import crc32

import numpy as np
import pandas as pd
from dask._task_spec import Alias, Task, TaskRef
from dask.core import toposort
from dask.dataframe.methods import sample
from dask.delayed import Delayed

from gpuboost.dask.partitions import hashes

Rows: TypeAlias = pd.DataFrame | pd.Series

# Packages whose functions, as Dask calls them on one partition, keep its rows in order.
ORDER_PRESERVING = "dask", "distributed", "numpy", "_operator"


class Reorder(NamedTuple):
    outcome: int  # a hash of the new order
    carries_index: bool


def replays(graph: dict[Any, Any], keys: Collection[Any]) -> list[Delayed]:
    """Lazy lists of the moves that these tasks make in their first, middle and last partition."""
    suspects = [key for key in keys if may_move_rows(key, graph.get(key))]
    if not (places := sorted({key[1] for key in suspects})):
        return []
    probes = {}
    for key in suspects:
        if key[1] in (places[0], places[len(places) // 2], places[-1]):
            name, inputs = f"replay-{uuid.uuid4().hex}", [*graph[key].dependencies]
            probe = partial(_moves, _steps(graph[key]), inputs)
            probes[name] = Task(name, probe, *map(TaskRef, inputs))
    whole = graph | probes
    return [Delayed(name, whole) for name in probes]


def may_move_rows(key: Any, task: Any) -> bool:
    match key:
        case (_, int(), *_):  # a name, and then a partition
            return any(map(_is_suspect, _steps(task).values()))
    return False


def _steps(task: Any) -> dict[Any, Any]:
    """The tasks that Dask has fused into this one."""
    if not isinstance(task, Task):
        return {}
    if not task.has_subgraph():
        return {task.key: task}
    inner, last, *_ = task.args
    steps: dict[Any, Any] = {task.key: Alias(task.key, last)} | inner
    return steps | {key: step for each in inner.values() for key, step in _steps(each).items()}


def _is_suspect(step: Any) -> bool:
    if not (isinstance(step, Task) and step.args and isinstance(step.args[0], TaskRef)):
        return False
    function = step.kwargs.get("_func", step.func)  # as map_partitions wraps it
    function = function.func if isinstance(function, partial) else function
    package = str(getattr(function, "__module__", None)).partition(".")[0]
    return function is sample or package not in ORDER_PRESERVING


def _moves(steps: dict[Any, Any], keys: list[Any], *inputs: Any) -> list[Reorder]:
    values, moves = dict(zip(keys, inputs, strict=True)), []
    for key in toposort(steps, {key: step.dependencies & {*steps} for key, step in steps.items()}):
        step = steps[key]
        if not _is_suspect(step):
            values[key] = step(values)
        elif isinstance(before := values[step.args[0].key], Rows):
            # A copy, since a function may change its input in place, which the real task reads.
            values[key] = step(values | {step.args[0].key: before.copy()})
            moves += _move(before, values[key], is_draw=step.func is sample)
        else:
            break
    return moves


def _move(before: Rows, after: Any, *, is_draw: bool) -> list[Reorder]:
    if not (isinstance(after, Rows) and len(after)):
        return []
    is_renumbered = after.index.equals(pd.RangeIndex(len(after)))
    if is_draw or (_is_reordered(before.index, after.index) and not is_renumbered):
        return [Reorder(crc32(hashes(after.index).tobytes()), carries_index=True)]
    old, new = _columns(before), _columns(after)
    moved = (new[name] for name in new if name in old and _is_reordered(old[name], new[name]))
    return [
        Reorder(crc32(hashes(column).tobytes()), carries_index=False) for column in islice(moved, 1)
    ]


def _columns(rows: Rows) -> dict[Any, Any]:
    """A series stands for any other, whatever their names."""
    return dict(rows.items()) if rows.ndim == 2 else {rows.name: rows, None: rows}


def _is_reordered(before: Any, after: Any) -> bool:
    old, new = hashes(before), hashes(after)
    return len(old) == len(new) and old.sum() == new.sum() and not np.array_equal(old, new)
