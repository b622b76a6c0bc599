"""From Dask collections to the rows that each worker trains on."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple

import dask
import dask.array as da
from distributed import Client, Future, futures_of

from gpuboost.dask.alignment import Frame, RowSet, lined_up
from gpuboost.dask.partitions import Outline, join, outline, refuse_cudf, take
from gpuboost.dask.watching import watch
from gpuboost.data.table import as_array


class Partition(NamedTuple):
    future: Future[Any]
    start: int  # its rows in the whole collection
    stop: int
    outline: Outline


def deal_rows(client: Client, row_sets: list[RowSet], owned: ExitStack) -> dict[str, list[Any]]:
    """For each worker that has rows, a future for its part of each array of each set.

    A table that is in the cluster's memory stays where it is. Any other is dealt out a partition
    at a time, so that a seed gives the same model again. y and weights follow their table's rows.
    `owned` releases the futures, which a traceback would otherwise keep.
    """
    for rows in row_sets:
        for name, each in rows.items():
            refuse_cudf(name, each)
    # Let the scheduler finish reading any graph just sent, as by `persist`: Dask's expressions
    # can deadlock if two threads of a process read them at once.
    watch(client, [_keep(owned, client.submit(int, pure=False))])
    row_sets = lined_up(client, row_sets)
    given = {name: each for rows in row_sets for name, each in rows.items() if each is not None}
    is_persisted = len(futures_of(given["X"])) >= given["X"].npartitions
    deal_to = [] if is_persisted else sorted(client.nthreads())
    with ExitStack() as loading:
        futures = _load(client, given, deal_to, loading)
        partitions = {name: _measure(client, name, own, loading) for name, own in futures.items()}
        holdings = []
        for rows in row_sets:
            names = [name for name in rows if name in given]
            _refuse_mismatches(names, partitions)
            holdings.append(_holdings(client, partitions[names[0]], deal_to))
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


def _loaded_in_turn(workers: list[str]) -> AbstractContextManager[Any]:
    """A hint to make each partition where it will be used. A task's key holds its partition."""
    if not workers:
        return nullcontext()

    def home(key: Any) -> list[str]:
        has_place = isinstance(key, tuple) and len(key) > 1 and isinstance(key[1], int)
        return [workers[key[1] % len(workers)]] if has_place else []

    hint: AbstractContextManager[Any] = dask.annotate(workers=home, allow_other_workers=True)
    return hint


def _load(
    client: Client, given: dict[str, Any], deal_to: list[str], stack: ExitStack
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
    with _loaded_in_turn(deal_to):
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
    filled = [(place, each.columns) for place, each in enumerate(outlines) if each.n_rows]
    for (first, expected), (second, found) in pairwise(filled):
        if found != expected:
            raise ValueError(
                f"Partitions {first} and {second} of {name} differ in their columns, which are "
                f"{expected} and {found}. Give all the same columns, in the same order."
            )
    ends = [0, *accumulate(each.n_rows for each in outlines)]
    return [*map(Partition, futures, ends, ends[1:], outlines)]


def _refuse_mismatches(names: list[str], partitions: dict[str, list[Partition]]) -> None:
    table, *others = names
    if not (n_rows := partitions[table][-1].stop):
        raise ValueError(f"{table} has 0 rows, while a minimum of 1 is required.")
    labels, order = _index_hashes(partitions[table])
    for other in others:
        if (length := partitions[other][-1].stop) != n_rows:
            raise ValueError(f"{other} has {length} rows, but its table has {n_rows}.")
        own_labels, own_order = _index_hashes(partitions[other])
        if own_labels == labels and own_order != order:
            raise ValueError(
                f"{table} and {other} have the same index in different orders, but rows are "
                "matched by position. Make them columns of one Dask frame, and pass those. Note "
                "that dd.from_pandas sorts by the index, unless sort=False."
            )


def _index_hashes(partitions: list[Partition]) -> tuple[int, int]:
    """One of the labels, and one of their order. Neither depends on where partitions end."""
    labels = sum(each.outline.label_sum for each in partitions)
    order = sum(own.label_moment + start * own.label_sum for _, start, _, own in partitions)
    return labels % 2**64, order % 2**64


def _holdings(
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
    for _, start, stop, _ in wanted:
        while start < stop:
            while source[place].stop <= start:
                place += 1
            end = min(stop, source[place].stop)
            yield source[place], start, end
            start = end
