"""A fit that is cut short ends at once, leaves nothing behind, and the next one works."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, Event, Status, futures_of, get_worker

from gpuboost.dask import WorkerLostError, fit, training, watching
from tests.dask.clusters import (
    assert_clean,
    assert_same_predictions,
    cut_up,
    persisted,
    rounds_done,
    trees,
)
from tests.dask.tables import coarse
from tests.waiting import wait_until

X, Y = coarse()
SPREAD = cut_up(X, 200, 400, 700)

# An error is due within a minute.
pytestmark = pytest.mark.timeout(120)


def endless():
    return trees(num_iterations=10**6)


def wait_for_rounds(client):
    assert wait_until(lambda: min(client.run(rounds_done).values()) > 2, seconds=60)


def set_status(status, dask_worker):
    dask_worker.status = status


def assert_recovered(client):
    client.wait_for_workers(4, timeout=60)
    assert_clean(client)
    assert_same_predictions(fit(trees(), SPREAD, Y), trees().fit(X, Y), X)


@pytest.mark.parametrize("rank", [0, 3])
def test_a_killed_worker(client, rank):
    address, process = sorted(client.run(os.getpid).items())[rank]
    model = endless()
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(fit, model, SPREAD, Y, client=client)
        wait_for_rounds(client)
        os.kill(process, signal.SIGKILL)
        with pytest.raises(WorkerLostError, match=f"Worker {address} left the cluster"):
            fitting.result(timeout=60)
    assert not hasattr(model, "n_iter_")
    assert_recovered(client)


def test_a_frozen_worker(client):
    async def has_timed_out(dask_scheduler):
        if worker := dask_scheduler.workers.get(address):
            worker.last_seen -= dask_scheduler.worker_ttl
            await dask_scheduler.check_worker_ttl()
        return address not in dask_scheduler.workers

    address, process = min(client.run(os.getpid).items())  # the one that the bar asks for losses
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(fit, endless().set_params(verbose=True), SPREAD, Y, client=client)
        wait_for_rounds(client)
        os.kill(process, signal.SIGSTOP)
        try:
            assert wait_until(lambda: client.run_on_scheduler(has_timed_out))
        finally:
            with suppress(ProcessLookupError):  # as its nanny should have done
                os.kill(process, signal.SIGKILL)
        with pytest.raises(WorkerLostError, match=f"Worker {address} left the cluster"):
            fitting.result(timeout=60)
    assert_recovered(client)


def test_a_partition_that_is_gone_before_the_fit(client):
    table = persisted(cut_up(X, 400))
    client.cancel(futures_of(table)[0])
    with pytest.raises(WorkerLostError, match="cannot find a partition"):
        fit(trees(), table, Y)
    del table
    assert_recovered(client)


def test_a_worker_killed_while_the_table_loads(client):
    def load(place):
        if place == 3 and not killed.is_set():
            killed.set()
            os.kill(os.getpid(), signal.SIGKILL)
        return X[225 * place : 225 * (place + 1)]

    killed = Event(client=client)
    with pytest.raises(WorkerLostError):
        fit(endless(), dd.from_map(load, range(4), meta=X[:0]), Y)
    assert_recovered(client)


@pytest.mark.parametrize("n_paused", [1, 4])
def test_a_worker_that_stays_paused(client, monkeypatch, n_paused):
    monkeypatch.setattr(watching, "PAUSE_SECONDS", 1)
    paused = sorted(client.nthreads())[-n_paused:]
    client.run(set_status, Status.paused, workers=paused)
    try:
        with pytest.raises(MemoryError, match="Dask has paused it"):
            fit(trees(), SPREAD, cut_up(pd.Series(Y)))
    finally:
        client.run(set_status, Status.running, workers=paused)
    assert_recovered(client)


def test_a_worker_that_pauses_while_the_table_loads(client, monkeypatch):
    def pause_one(rows):
        if not has_paused.is_set():
            has_paused.set()
            worker = get_worker()
            worker.loop.add_callback(set_status, Status.paused, worker)
        return rows

    monkeypatch.setattr(watching, "PAUSE_SECONDS", 1)
    has_paused = Event(client=client)
    table = cut_up(X, *range(30, 900, 30)).map_partitions(pause_one, meta=X[:0])
    try:
        with pytest.raises(MemoryError, match="Dask has paused it"):
            fit(trees(), table, Y)
    finally:
        client.run(set_status, Status.running)
    assert_recovered(client)


def test_ctrl_c(client):
    def interrupt():
        wait_for_rounds(client)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    with ThreadPoolExecutor(1) as pool:
        pool.submit(interrupt)
        with pytest.raises(KeyboardInterrupt) as _traceback_is_kept:
            fit(endless(), SPREAD, Y)
    signal.signal(signal.SIGINT, usual)
    assert_recovered(client)


class WatchedClient(Client):
    was_called_too_late = False

    def sync(self, *arguments, **options):
        self.was_called_too_late |= self.status in ("closing", "closed")
        return super().sync(*arguments, **options)


def test_workers_stop_when_the_client_is_gone(client):
    with ThreadPoolExecutor(1) as pool:
        with WatchedClient(client.scheduler.address, set_as_default=False) as other:
            fitting = pool.submit(fit, endless(), SPREAD, Y, client=other)
            wait_for_rounds(client)
        with pytest.raises(ConnectionError, match="client was closed"):
            fitting.result(timeout=60)
    assert not other.was_called_too_late
    assert_recovered(client)


def test_workers_tidy_up_if_the_client_goes_after_their_tasks_end(client, monkeypatch):
    monkeypatch.setattr(training, "_dismiss", lambda client, name: None)
    fit(trees(), SPREAD, Y)
    assert_clean(client)
