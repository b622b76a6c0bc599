"""Keeping a table and its target in one order of rows.

Dask's optimiser decides for each collection how many parquet files make a partition. The order
after a join or groupby depends on that, and so do the rows of a draw. So frames are optimised
together, as `dask.compute` does, and what may still have come apart is refused: by its graph, by
its index, or by a replay of its steps. The index alone would not do, since an array has none, and a
join or `reset_index` numbers the rows anew in whatever order they are.
"""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, TypeAlias

import dask
import dask.dataframe as dd
import pandas as pd
from dask.base import collections_to_expr
from dask.core import get_deps
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Partitions, Sample, Split, are_co_aligned
from dask.dataframe.dask_expr.io import FromPandas, ReadParquet
from dask.delayed import Delayed
from distributed import Client, Scheduler, futures_of

from gpuboost.dask.partitions import IndexSummary
from gpuboost.dask.replay import Reorder, may_move_rows, replays

Frame: TypeAlias = dd.DataFrame | dd.Series

# A table, its y and its weights, by the names that messages use. Absent weights are None.
RowSet: TypeAlias = dict[str, Any]

# The key of each task that leads to a collection, with the keys of its inputs.
Lineage: TypeAlias = dict[Any, set[Any]]

# The inner tasks of a frame's shuffles. An array's shuffles keep a known order.
SHUFFLING = re.compile(
    r"(hash-join|shuffle)-transfer|shuffle-partition|group-(simple|task)shuffle|inter-broadcastjoin"
)
# Tasks that join or cut partitions, and keep the rows in order.
REGROUPING = re.compile(r"repartition|rechunk|concat|stackpartition")
READING_PARQUET = re.compile("parquet")
FROM_PANDAS = re.compile("frompandas")

SAMPLING = Sample, Split


@dataclass(frozen=True)
class Pair:
    """A table with its y or its weights, and what is left to check once both are loaded."""

    table: str
    other: str
    replays: tuple[list[Delayed], list[Delayed]]  # of the steps that each takes without the other
    needs_one_index: bool

    def check(self, indexes: list[IndexSummary | None], moves: list[set[Reorder]]) -> None:
        """Both arguments have an entry for the table, and one for the other."""
        first, second = indexes
        if first and second and not first.agrees_with(second):
            if first.labels == second.labels:
                _refuse(self.table, self.other, "they have the same index in different orders")
            if self.needs_one_index or not (first.is_range or second.is_range):
                _refuse(self.table, self.other, "their indexes differ")
        elif first and second and not first.is_range:  # the index went along, and ended up alike
            moves = [{move for move in own if not move.carries_index} for own in moves]
        if moves[0] != moves[1]:
            name = self.table if moves[0] - moves[1] else self.other
            _refuse(self.table, self.other, f"a draw or a function moves the rows of {name} alone")


def align(client: Client, row_sets: list[RowSet]) -> tuple[list[RowSet], list[Pair]]:
    """The same rows, ready to be loaded as one graph with no more optimising."""
    frames = {
        name: each for rows in row_sets for name, each in rows.items() if isinstance(each, Frame)
    }
    picks = {name: _partitions_out_of_order(frame) for name, frame in frames.items()}
    if frames:
        frames = dict(zip(frames, _optimised_together([*frames.values()]), strict=True))
    row_sets = [{name: frames.get(name, each) for name, each in rows.items()} for rows in row_sets]
    pairs = []
    for rows in row_sets:
        table, *others = (_trace(client, *item) for item in rows.items() if item[1] is not None)
        for other in others:
            if len({picks[each.name] for each in (table, other) if each.name in picks}) > 1:
                _refuse(table.name, other.name, "they take partitions in different orders")
            pairs.append(_pair(table, other))
    return row_sets, pairs


def _optimised_together(frames: list[Frame]) -> list[Frame]:
    plan = collections_to_expr(frames)
    optimised = plan.optimize()
    if [*plan.find_operations(ReadParquet)]:
        # A draw is seeded by partition. Unless those are the same as when it is computed on its
        # own, the rows that were held out for a test may be trained on.
        alone = {draw.optimize().npartitions for draw in plan.find_operations(SAMPLING)}
        if any(draw.npartitions not in alone for draw in optimised.find_operations(SAMPLING)):
            raise ValueError(
                "Here, random_split or sample would draw other rows than it does on its own, so "
                "test rows could be trained on. Run `frame = frame.persist()` before the draw."
            )
    return [*map(new_collection, optimised)]


def _partitions_out_of_order(frame: Frame) -> frozenset[tuple[int, ...]]:
    picks = (tuple(each.partitions) for each in frame.expr.find_operations(Partitions))
    return frozenset(pick for pick in picks if [*pick] != sorted(pick))


class _Traced(NamedTuple):
    name: str
    rows: Any
    graph: dict[Any, Any]  # what is still to be computed
    lineage: Lineage  # that, and what led to any persisted part of it
    persisted_suspects: set[Any]  # the keys of those earlier tasks that may have moved rows

    def apart_from(self, partner: "_Traced") -> Lineage:
        return {key: inputs for key, inputs in self.lineage.items() if key not in partner.lineage}


def _trace(client: Client, name: str, rows: Any) -> _Traced:
    graph = dict(rows.__dask_graph__()) if dask.is_dask_collection(rows) else {}
    persisted = [future.key for future in futures_of(graph)]
    past, suspects = client.run_on_scheduler(_lineage_of, persisted) if persisted else ({}, set())
    return _Traced(name, rows, graph, get_deps(graph)[0] | past, suspects)


def _pair(table: _Traced, other: _Traced) -> Pair:
    sides = (table, other), (other, table)
    are_frames = isinstance(table.rows, Frame) and isinstance(other.rows, Frame)
    are_unaligned = not (are_frames and are_co_aligned(table.rows.expr, other.rows.expr))
    for own, partner in sides if are_unaligned else ():
        if cause := _misalignment_cause(own, partner):
            _refuse(table.name, other.name, cause)
    first, second = (replays(own.graph, own.apart_from(partner)) for own, partner in sides)
    return Pair(table.name, other.name, (first, second), are_frames and _hides_steps(table, other))


def _hides_steps(table: _Traced, other: _Traced) -> bool:
    """Neither the sort of `from_pandas` nor the steps before a `persist` can be replayed."""
    is_one_sorted = bool(_sorted_on_entry(table.rows)) != bool(_sorted_on_entry(other.rows))
    return is_one_sorted or table.persisted_suspects != other.persisted_suspects


def _refuse(table: str, other: str, cause: str) -> NoReturn:
    raise ValueError(
        f"The rows of {table} and {other} may be in different orders, since {cause}. Pass columns "
        "of one Dask frame, as in frame[features] and frame.y. Or put both in one frame, run "
        "`frame = frame.persist()`, and take each from that."
    )


def _misalignment_cause(own: _Traced, partner: _Traced) -> str | None:
    apart = own.apart_from(partner)
    if _has_task(apart, SHUFFLING):
        return "they do not come from one and the same join, sort, groupby or shuffle"
    if _has_task(apart, READING_PARQUET) and _mixes_partitions(apart):
        return f"{own.name} reads parquet files on its own, and then combines partitions"
    for index in _sorted_on_entry(own.rows):
        # A sort brings two orders together only if no label repeats.
        given = (entry.operand("frame").index for entry in _from_pandas_calls(partner.rows))
        is_tangled = index.has_duplicates and any(
            len(each) == len(index) and not each.equals(index) for each in given
        )
        if is_tangled or not _has_task(partner.lineage, FROM_PANDAS):
            return f"dd.from_pandas has sorted {own.name} by its index, which sort=False prevents"
    return None


def _lineage_of(keys: list[Any], dask_scheduler: Scheduler) -> tuple[Lineage, set[Any]]:
    """The scheduler keeps the tasks that made a result, in case it is lost."""
    lineage: Lineage = {}
    newest = {key for key in keys if key in dask_scheduler.tasks}
    while newest:
        for key in newest:
            lineage[key] = {source.key for source in dask_scheduler.tasks[key].dependencies}
        newest = {source for key in newest for source in lineage[key] if source not in lineage}
    tasks = dask_scheduler.tasks
    return lineage, {key for key in lineage if may_move_rows(key, tasks[key].run_spec)}


def _has_task(lineage: Lineage, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.search, {str(key[0]) for key in lineage if isinstance(key, tuple)}))


def _mixes_partitions(lineage: Lineage) -> bool:
    """Whether a task takes a partition from another place. A key is a name, and then a place."""
    return any(
        source[1:2] != key[1:2]
        for key, inputs in lineage.items()
        if isinstance(key, tuple) and not REGROUPING.match(str(key[0]))
        for source in inputs
        if isinstance(source, tuple)
    )


def _from_pandas_calls(rows: Any) -> list[FromPandas]:
    """The calls of `from_pandas` behind a frame, but for lookup tables in a join."""
    calls = rows.expr.find_operations(FromPandas) if isinstance(rows, Frame) else ()
    return [entry for entry in calls if entry.npartitions > 1 or rows.npartitions == 1]


def _sorted_on_entry(rows: Any) -> list[pd.Index]:
    """The index as it was given, wherever `from_pandas` holds a sorted copy."""
    given = ((entry.operand("frame"), entry.frame) for entry in _from_pandas_calls(rows))
    return [before.index for before, after in given if after is not before]
