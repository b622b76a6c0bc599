"""Waiting for tasks that are bound to their workers. Dask would wait for a lost one for ever."""

import math
import time
from collections.abc import Callable, Collection
from itertools import count
from typing import Any, NoReturn

from distributed import Client, Future

POLL_SECONDS = 0.02
POLLS_PER_ROLL_CALL = 25

# Once a link has broken, its cause gets this long to show.
GRACE_SECONDS = 10


class WorkerLostError(RuntimeError):
    """A worker left the cluster, or lost touch with another, before the fit was done."""


def watch(
    client: Client,
    tasks: Collection[Future[Any]],
    workers: Collection[str],
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """Return when all tasks have finished, or raise the first error or the loss of a worker."""
    deadline, broken = math.inf, None
    for poll in count(1):
        ended = [task for task in tasks if task.done()]
        if failed := [task for task in ended if task.status != "finished"]:
            call_roll(client, workers)
            failed[0].result()
        # A task returns an exception whose cause lies with another worker.
        if not broken and (stopped := [task for task in ended if _is_exception(task.type)]):
            deadline, broken = time.monotonic() + GRACE_SECONDS, stopped[0].result()
        if not broken and not failed and len(ended) == len(tasks):
            return
        if time.monotonic() > deadline:
            _give_up(str(broken))
        if not poll % POLLS_PER_ROLL_CALL:
            call_roll(client, workers)
            meanwhile()
        time.sleep(POLL_SECONDS)


def call_roll(client: Client, workers: Collection[str]) -> None:
    if lost := sorted(set(workers) - set(client.nthreads())):
        _give_up(f"Worker {', '.join(lost)} left the cluster")


def _is_exception(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Exception)


def _give_up(event: str) -> NoReturn:
    raise WorkerLostError(
        f"{event} during the fit, which cannot go on without that worker's rows. No model was "
        "made. The worker's log gives the cause. If it ran out of memory, add workers or raise "
        "their limit. Then fit again."
    ) from None
