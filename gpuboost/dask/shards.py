"""From Dask collections to the rows that each worker trains on."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple, TypeAlias

import dask
import dask.array as da
from distributed import Client, Future, futures_of

from gpuboost.dask.alignment import Frame, lined_up
from gpuboost.dask.partitions import join, outline, take
from gpuboost.dask.watching import watch
from gpuboost.data.table import as_array

# A table, its y and its weights, by the names that messages use. Absent weights are None.
RowSet: TypeAlias = dict[str, Any]


class Partition(NamedTuple):
    future: Future[Any]
    start: int  # its rows in the whole collection
    stop: int


def deal_rows(client: Client, row_sets: list[RowSet], owned: ExitStack) -> dict[str, list[Any]]:
    """For each worker that has rows, a future for its part of each array of each set.

    A table that is in the cluster's memory stays where it is. Any other is dealt out a partition
    at a time, so that a seed gives the same model again. y and weights follow their table's rows.
    `owned` releases the futures, which a traceback would otherwise keep.
    """
    # Let the scheduler finish reading any graph just sent, as by `persist`: Dask's expressions
    # can deadlock if two threads of a process read them at once.
    watch(client, [_keep(owned, client.submit(int, pure=False))])
    row_sets = [lined_up(client, rows) for rows in row_sets]
    given = {name: each for rows in row_sets for name, each in rows.items() if each is not None}
    is_persisted = len(futures_of(given["X"])) >= given["X"].npartitions
    workers = None if is_persisted else sorted(client.nthreads())
    with ExitStack() as loading:
        futures = _load(client, given, workers, loading)
        partitions = {name: _measure(client, name, own, loading) for name, own in futures.items()}
        holdings = [_holdings(client, rows, partitions, workers) for rows in row_sets]
        shards: dict[str, list[Any]] = {worker: [] for each in holdings for worker in each}
        for worker, shard in shards.items():
            for rows, held in zip(row_sets, holdings, strict=True):
                shard += [
                    _keep(owned, _collect(client, partitions[name], held[worker], worker, loading))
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


def _loaded_in_turn(workers: list[str] | None) -> AbstractContextManager[Any]:
    """A hint to make each partition where it will be used. A task's key holds its partition."""
    if workers is None:
        return nullcontext()

    def home(key: Any) -> list[str]:
        has_place = isinstance(key, tuple) and len(key) > 1 and isinstance(key[1], int)
        return [workers[key[1] % len(workers)]] if has_place else []

    hint: AbstractContextManager[Any] = dask.annotate(workers=home, allow_other_workers=True)
    return hint


def _load(
    client: Client, given: dict[str, Any], workers: list[str] | None, stack: ExitStack
) -> dict[str, list[Future[Any]]]:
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
    parts = [part for own in lazy.values() for part in own]
    with _loaded_in_turn(workers):
        started = iter([_keep(stack, each) for each in client.compute(parts, optimize_graph=False)])
    return futures | {name: [*islice(started, len(own))] for name, own in lazy.items()}


def _with_shape(rows: Any) -> Any:
    return rows if hasattr(rows, "shape") else as_array(rows)


def _measure(
    client: Client, name: str, futures: list[Future[Any]], stack: ExitStack
) -> list[Partition]:
    tasks = [_keep(stack, each) for each in client.map(outline, futures, pure=False)]
    watch(client, tasks)
    outlines = client.gather(tasks)
    filled = [(place, columns) for place, (n_rows, columns) in enumerate(outlines) if n_rows]
    for (first, expected), (second, found) in pairwise(filled):
        if found != expected:
            raise ValueError(
                f"Partitions {first} and {second} of {name} differ in their columns, which are "
                f"{expected} and {found}. Give all the same columns, in the same order."
            )
    ends = pairwise([0, *accumulate(n_rows for n_rows, _ in outlines)])
    return [Partition(future, *span) for future, span in zip(futures, ends, strict=True)]


def _holdings(
    client: Client, rows: RowSet, partitions: dict[str, list[Partition]], workers: list[str] | None
) -> dict[str, list[Partition]]:
    """The table's partitions by worker, without the empty ones."""
    name, *others = (name for name in rows if name in partitions)
    table, n_rows = partitions[name], partitions[name][-1].stop
    if not n_rows:
        raise ValueError(f"{name} has 0 rows, while a minimum of 1 is required.")
    for other in others:
        if (length := partitions[other][-1].stop) != n_rows:
            raise ValueError(f"{other} has {length} rows, but its table has {n_rows}.")
    holders = {} if workers else client.who_has([each.future for each in table])
    holdings = defaultdict(list)
    for place, partition in enumerate(table):
        if partition.stop > partition.start:
            options = workers or holders[partition.future.key] or sorted(client.nthreads())
            holdings[options[place % len(options)]].append(partition)
    return holdings


def _collect(
    client: Client, source: list[Partition], wanted: list[Partition], worker: str, stack: ExitStack
) -> Future[Any]:
    """The source's rows that stand where the wanted partitions do, joined on that worker."""

    def cut(partition: Partition, start: int, stop: int) -> Future[Any]:
        if (start, stop) == partition[1:]:
            return partition.future
        rows = slice(start - partition.start, stop - partition.start)
        return _keep(stack, client.submit(take, partition.future, rows, pure=False))

    pieces = [cut(*overlap) for overlap in _overlaps(source, wanted)]
    if not pieces:  # it still needs the columns
        filled = next(each for each in source if each.stop > each.start)
        pieces = [cut(filled, filled.start, filled.start)]
    return client.submit(join, *pieces, workers=[worker], pure=False)


def _overlaps(
    source: list[Partition], wanted: list[Partition]
) -> Iterator[tuple[Partition, int, int]]:
    place = 0
    for _, start, stop in wanted:
        while start < stop:
            while source[place].stop <= start:
                place += 1
            yield source[place], start, (start := min(stop, source[place].stop))
