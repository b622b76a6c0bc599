"""The threads of one call to `fit` or `predict`."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from gpuboost.backend import Item, Result

# Waking a thread takes tens of microseconds, so it needs this many cheap operations to pay.
WORK_PER_THREAD = 250_000

# Items that a thread maps before it reports back. This bounds the results held at once.
ITEMS_PER_TURN = 8


@cache
def _usable_cores() -> int:
    cores = int(joblib.cpu_count())  # heeds affinity and container quotas
    # joblib sets this in its workers, to keep nested threads from multiplying.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(limit))) if limit.isdigit() else cores


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every usable core, -2 all but one, and so on."""
    n_jobs = n_jobs or -1
    return n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs)


class _SerialBlas:
    """Holds BLAS to one thread, since its sums would otherwise depend on the thread count.

    The setting belongs to the process, so only the last of overlapping calls may restore it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit = ExitStack()
        self._libraries = ThreadpoolController().select(user_api="blas")

    @contextmanager
    def hold(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._limit.enter_context(self._libraries.limit(limits=1))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limit.close()


_serial_blas = _SerialBlas()


class Threads:
    """The calling thread and its helpers. Closing it leaves none behind, so `fork` stays safe.

    Work is dealt out in even, contiguous shares, so that rows tend to stay in one core's cache.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self.cancelled = False
        self._pool = ThreadPoolExecutor(max(1, count - 1), thread_name_prefix="gpuboost")
        self._cleanup = ExitStack()
        self._cleanup.enter_context(_serial_blas.hold())
        self._cleanup.callback(self._pool.shutdown, cancel_futures=True)

    def close(self) -> None:
        self._cleanup.close()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        def map_share(turn: Sequence[Item], worker: int, n_workers: int) -> list[Result]:
            start, stop = (len(turn) * i // n_workers for i in (worker, worker + 1))
            return [function(item) for item in turn[start:stop]]

        turn_size = ITEMS_PER_TURN * self.count
        for first in range(0, len(items), turn_size):
            turn = items[first : first + turn_size]
            for results in self.run(map_share, len(turn) * WORK_PER_THREAD, turn):
                yield from results

    def workers_for(self, work: int) -> int:
        return max(1, min(self.count, work // WORK_PER_THREAD))

    def run(self, kernel: Callable[..., Result], work: int, *arguments: Any) -> list[Result]:
        """Call `kernel(*arguments, worker, n_workers)` on as many threads as `work` deserves."""
        if self.cancelled:
            raise CancelledError
        n_workers = self.workers_for(work)
        others = [self._pool.submit(kernel, *arguments, i, n_workers) for i in range(1, n_workers)]
        return [kernel(*arguments, 0, n_workers), *(other.result() for other in others)]
