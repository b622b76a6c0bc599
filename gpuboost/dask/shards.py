"""From Dask collections to the rows that each worker trains on."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from contextlib import AbstractContextManager, ExitStack, nullcontext
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

import dask
import dask.array as da
from distributed import Client, Future, futures_of

from gpuboost.dask import partitions
from gpuboost.dask.alignment import Frame, Pair, RowSet, align
from gpuboost.dask.partitions import IndexSummary, PartitionInfo
from gpuboost.dask.replay import Reorder
from gpuboost.dask.watching import watch
from gpuboost.data.reading.table import as_array


class Partition(NamedTuple):
    future: Future[Any]
    start: int  # its rows in the whole collection
    stop: int
    info: PartitionInfo


def deal_rows(client: Client, row_sets: list[RowSet], owned: ExitStack) -> dict[str, list[Any]]:
    """For each worker that has rows, a future for its part of each array of each set.

    A table that is in the cluster's memory stays where it is. Any other is dealt out a partition
    at a time, so that a seed gives the same model again. y and weights follow their table's rows.
    `owned` releases the futures, which a traceback would otherwise keep.
    """
    for rows in row_sets:
        for name, each in rows.items():
            partitions.refuse_cudf(name, each)
    # Let the scheduler finish reading any graph just sent, as by `persist`: Dask's expressions
    # can deadlock if two threads of a process read them at once.
    watch(client, [_keep(owned, client.submit(int, pure=False))])
    row_sets, pairs = align(client, row_sets)
    given = {name: each for rows in row_sets for name, each in rows.items() if each is not None}
    is_persisted = len(futures_of(given["X"])) >= given["X"].npartitions
    deal_to = [] if is_persisted else sorted(client.nthreads())
    with ExitStack() as loading:
        probes = [probe for pair in pairs for own in pair.replays for probe in own]
        futures, replayed = _load(client, given, probes, deal_to, loading)
        located = {name: _locate(client, name, own, loading) for name, own in futures.items()}
        watch(client, [*replayed.values()])
        moves = client.gather(replayed)
        for pair in pairs:
            _refuse_mismatch(pair, located, moves)
        holdings = [_by_worker(client, located[next(iter(rows))], deal_to) for rows in row_sets]
        shards: dict[str, list[Any]] = {worker: [] for each in holdings for worker in each}
        for worker, shard in shards.items():
            for rows, held in zip(row_sets, holdings, strict=True):
                shard += [
                    _keep(owned, _collect(client, located[name], held[worker], worker, loading))
                    if name in given
                    else None
                    for name in rows
                ]
        watch(client, [each for shard in shards.values() for each in shard if each], shards)
    return shards


def in_row_blocks(array: da.Array) -> da.Array:
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))


def _keep(stack: ExitStack, future: Future[Any]) -> Future[Any]:
    stack.callback(future.release)
    return future


def _round_robin(workers: list[str]) -> AbstractContextManager[Any]:
    """A hint to make each partition where it will be used. A task's key holds its partition."""
    if not workers:
        return nullcontext()

    def home(key: Any) -> list[str]:
        has_place = isinstance(key, tuple) and len(key) > 1 and isinstance(key[1], int)
        return [workers[key[1] % len(workers)]] if has_place else []

    hint: AbstractContextManager[Any] = dask.annotate(workers=home, allow_other_workers=True)
    return hint


def _load(
    client: Client, given: dict[str, Any], probes: list[Any], deal_to: list[str], stack: ExitStack
) -> tuple[dict[str, list[Future[Any]]], dict[str, Future[Any]]]:
    """The partitions by name, and the probes by key. In one graph, they share their inputs."""
    lazy: dict[str, list[Any]] = {}
    futures = {}
    for name, each in given.items():
        if isinstance(each, da.Array) and each.ndim:
            lazy[name] = [*in_row_blocks(each).to_delayed(optimize_graph=False).ravel()]
        elif isinstance(each, Frame):
            lazy[name] = each.to_delayed(optimize_graph=False)
        elif not dask.is_dask_collection(each) and (rows := _with_shape(each)).shape:
            futures[name] = [_keep(stack, client.scatter([rows], hash=False)[0])]
        else:
            raise TypeError(f"{name} must have rows, but is of type {type(each).__name__}.")
    parts = [part for own in lazy.values() for part in own] + probes
    with _round_robin(deal_to):
        started = iter([_keep(stack, each) for each in client.compute(parts, optimize_graph=False)])
    futures |= {name: [*islice(started, len(own))] for name, own in lazy.items()}
    return futures, {probe.key: next(started) for probe in probes}


def _with_shape(rows: Any) -> Any:
    return rows if hasattr(rows, "shape") else as_array(rows)


def _locate(
    client: Client, name: str, futures: list[Future[Any]], stack: ExitStack
) -> list[Partition]:
    mapped = client.map(partitions.partition_info, futures, pure=False)
    tasks = [_keep(stack, each) for each in mapped]
    watch(client, tasks)
    infos = client.gather(tasks)
    filled = [(place, each.columns) for place, each in enumerate(infos) if each.n_rows]
    for (first, expected), (second, found) in pairwise(filled):
        if found != expected:
            raise ValueError(
                f"Partitions {first} and {second} of {name} differ in their columns, which are "
                f"{expected} and {found}. Give all the same columns, in the same order."
            )
    ends = [0, *accumulate(each.n_rows for each in infos)]
    return [*map(Partition, futures, ends, ends[1:], infos)]


def _refuse_mismatch(
    pair: Pair, located: dict[str, list[Partition]], moves: dict[str, list[Reorder]]
) -> None:
    table, other = located[pair.table], located[pair.other]
    if not (n_rows := table[-1].stop):
        raise ValueError(f"{pair.table} has 0 rows, while a minimum of 1 is required.")
    if (length := other[-1].stop) != n_rows:
        raise ValueError(f"{pair.other} has {length} rows, but its table has {n_rows}.")
    made = [{move for probe in own for move in moves[probe.key]} for own in pair.replays]
    pair.check([_index_of(table), _index_of(other)], made)


def _index_of(parts: list[Partition]) -> IndexSummary | None:
    indexes = [each.info.labels for each in parts if each.info.labels]
    return IndexSummary.joined(indexes) if indexes else None


def _by_worker(
    client: Client, table: list[Partition], deal_to: list[str]
) -> dict[str, list[Partition]]:
    """The table's partitions by worker, without the empty ones."""
    holders = {} if deal_to else client.who_has([each.future for each in table])
    holdings = defaultdict(list)
    for place, partition in enumerate(table):
        if partition.stop > partition.start:
            options = deal_to or holders[partition.future.key] or sorted(client.nthreads())
            holdings[options[place % len(options)]].append(partition)
    return holdings


def _collect(
    client: Client, source: list[Partition], wanted: list[Partition], worker: str, stack: ExitStack
) -> Future[Any]:
    """The source's rows that stand where the wanted partitions do, joined on that worker."""

    def cut(partition: Partition, start: int, stop: int) -> Future[Any]:
        if (start, stop) == (partition.start, partition.stop):
            return partition.future
        rows = slice(start - partition.start, stop - partition.start)
        return _keep(stack, client.submit(partitions.take, partition.future, rows, pure=False))

    filled = [each for each in source if each.stop > each.start]
    starts, pieces = [each.start for each in filled], []
    for _, start, stop, _ in wanted:
        overlapping = filled[bisect_right(starts, start) - 1 : bisect_left(starts, stop)]
        pieces += [cut(each, max(start, each.start), min(stop, each.stop)) for each in overlapping]
    if not pieces:  # it still needs the columns
        pieces = [cut(filled[0], 0, 0)]
    return client.submit(partitions.join, *pieces, workers=[worker], pure=False)
