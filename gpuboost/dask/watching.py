"""Waiting for tasks. Dask would wait for ever for one that is bound to a lost or paused worker."""

import math
import time
from collections.abc import Callable, Collection
from itertools import count
from typing import Any, NoReturn

from distributed import Client, Future, Scheduler, Status

POLL_SECONDS = 0.02
POLLS_PER_HEALTH_CHECK = 25

# Once a link has broken, its cause gets this long to show.
GRACE_SECONDS = 10
# A worker that is paused and idle gets this long to free some memory.
PAUSE_SECONDS = 30
# A call gets this long. One to a frozen worker, or on a client that closes, might never return.
REPLY_SECONDS = 5


class WorkerLostError(RuntimeError):
    """A worker left the cluster, or lost touch with another, before the fit was done."""


class WorkerMonitor:
    """The workers that a fit cannot do without. If none is named, Dask may be waiting for any."""

    def __init__(self, client: Client, workers: Collection[str]) -> None:
        self._client, self._workers = client, workers
        self._stalled_since: dict[tuple[str, int], float] = {}

    def call(self) -> None:
        require_running(self._client)
        try:
            reply = self._client.run_on_scheduler(_worker_states, callback_timeout=REPLY_SECONDS)
        except TimeoutError:
            return  # the scheduler may only be busy
        present, stalled = reply
        if lost := sorted(set(self._workers) - present):
            _give_up(f"Worker {', '.join(lost)} left the cluster")
        if not present:
            _give_up("The last worker left the cluster")
        now = time.monotonic()
        self._stalled_since = {
            state: self._stalled_since.get(state, now)
            for state in stalled.items()
            if state[0] in self._workers or not self._workers
        }
        for (worker, _), since in self._stalled_since.items():
            if now - since > PAUSE_SECONDS:
                raise MemoryError(
                    f"Worker {worker} is so near its memory limit that Dask has paused it, and it "
                    "has nothing more to spill. Raise the limit, or restart the worker."
                )


def require_running(client: Client) -> None:
    """A call on a client that is closing is dropped with its event loop, and never answered."""
    if client.status != "running":
        raise ConnectionError(f"The client is {client.status}.")


def watch(
    client: Client,
    tasks: Collection[Future[Any]],
    workers: Collection[str] = (),
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """Return when all tasks have finished, or raise the first error or the loss of a worker."""
    monitor, deadline, broken = WorkerMonitor(client, workers), math.inf, None
    for poll in count(1):
        ended = [task for task in tasks if task.done()]
        if failed := [task for task in ended if task.status != "finished"]:
            monitor.call()
            if failed[0].cancelled():
                raise WorkerLostError(
                    "Dask cannot find a partition of the data, or has cancelled a task. No model "
                    "was made. Either a worker that held the only copy has gone, or persist() lost "
                    "count of small parquet files that it merged, and compute() fails too. Read "
                    "the data anew. For parquet, first set Dask's optimization.tune.active to "
                    "False."
                )
            failed[0].result()
        # A task returns an exception whose cause lies with another worker.
        if not broken and (stopped := [task for task in ended if _is_exception(task.type)]):
            deadline, broken = time.monotonic() + GRACE_SECONDS, stopped[0].result()
        if not broken and not failed and len(ended) == len(tasks):
            return
        if time.monotonic() > deadline:
            _give_up(str(broken))
        if not poll % POLLS_PER_HEALTH_CHECK:
            monitor.call()
            meanwhile()
        time.sleep(POLL_SECONDS)


def _worker_states(dask_scheduler: Scheduler) -> tuple[set[str], dict[str, int]]:
    """All workers, and for those that are paused and idle, the bytes that they have spilled."""
    workers = dask_scheduler.workers
    return {*workers}, {
        address: worker.memory.spilled
        for address, worker in workers.items()
        if worker.status == Status.paused and not worker.executing
    }


def _is_exception(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Exception)


def _give_up(event: str) -> NoReturn:
    raise WorkerLostError(
        f"{event} during the fit, which cannot go on without all its rows. No model was made. The "
        "workers' logs give the cause. If one ran out of memory, add workers or raise their limit. "
        "Then fit again."
    ) from None
