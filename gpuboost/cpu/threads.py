"""The threads of one call to `fit` or `predict`."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import cache, cached_property, partial
from queue import SimpleQueue
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from gpuboost.backend import Item, Result, ceil_div
from gpuboost.cpu import crew

# Work is counted in cells of a histogram, which take under a nanosecond each. Waking a thread takes
# tens of microseconds, so it needs this many to pay.
WORK_PER_THREAD = 125_000
# Python sees a Ctrl-C only between kernels, so a thread takes no more than this at a time.
WORK_PER_TURN = 2**27

# Items that a thread maps before it reports back. This bounds the results held at once.
ITEMS_PER_TURN = 8


@cache
def _machine_cores() -> int:
    return int(joblib.cpu_count())  # heeds affinity and container quotas


def _usable_cores() -> int:
    """Within a joblib worker, only its share, so that threads do not multiply."""
    share = os.environ.get("OMP_NUM_THREADS", "")  # joblib sets it in the processes that it starts
    is_worker = bool(joblib.parallel.get_active_backend()[0].nesting_level)
    if is_worker and not (share and threading.current_thread() is threading.main_thread()):
        return 1
    return max(1, min(_machine_cores(), int(share))) if share.isdigit() else _machine_cores()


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
        self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        self._lowered: list[tuple[Any, int]] = []
        if hasattr(os, "register_at_fork"):  # a child must not inherit the lock held
            lock = self._lock
            os.register_at_fork(
                before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
            )

    def hold(self) -> None:
        with self._lock:
            if not self._holders:
                counts = ((library, library.get_num_threads()) for library in self._libraries)
                self._lowered = [(library, count) for library, count in counts if count != 1]
                for library, _ in self._lowered:
                    library.set_num_threads(1)
            self._holders += 1

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                for library, count in self._lowered:
                    library.set_num_threads(count)


_serial_blas = _SerialBlas()


class Threads:
    """The calling thread and its helpers. Closing it leaves none behind, so `fork` stays safe.

    Work is dealt out in even, contiguous shares, so that rows tend to stay in one core's cache.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs
        self.cancelled = False
        self._helpers: list[threading.Thread] = []
        self._jobs: SimpleQueue[Any] = SimpleQueue()
        self.board, self._crew_jobs = crew.new_board(), 0
        self._crew_replies: SimpleQueue[Any] = SimpleQueue()
        _serial_blas.hold()

    @cached_property
    def count(self) -> int:
        return thread_count(self._n_jobs)

    def close(self) -> None:
        try:
            self.cancelled = self.board[crew.IS_DISMISSED] = True
            self._jobs.put(None)
            for helper in self._helpers:
                helper.join()
        finally:
            _serial_blas.release()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        def map_share(turn: Sequence[Item], worker: int, n_workers: int) -> list[Result]:
            start, stop = (len(turn) * i // n_workers for i in (worker, worker + 1))
            return [function(item) for item in turn[start:stop] if not self.cancelled]

        turn_size = ITEMS_PER_TURN * self.count
        for first in range(0, len(items), turn_size):
            turn = items[first : first + turn_size]
            for results in self.run(map_share, len(turn) * WORK_PER_THREAD, turn):
                if self.cancelled:
                    raise CancelledError
                yield from results

    def shares_for(self, work: int) -> int:
        """One for each thread that the work deserves, or several each if it is long."""
        if work < 2 * WORK_PER_THREAD:
            return 1
        n_threads = min(self.count, work // WORK_PER_THREAD)
        return n_threads * ceil_div(work, n_threads * WORK_PER_TURN)

    def run(self, kernel: Callable[..., Result], work: int, *arguments: Any) -> list[Result]:
        """Call `kernel(*arguments, worker, n_workers)` for each share of the work."""
        if self.cancelled:
            raise CancelledError
        if (n_shares := self.shares_for(work)) == 1:
            return [kernel(*arguments, 0, 1)]
        jobs = [partial(kernel, *arguments, share, n_shares) for share in range(n_shares)]
        turns = (jobs[first : first + self.count] for first in range(0, n_shares, self.count))
        return [result for turn in turns for result in self._run_together(turn)]

    def call_crew(self, n_threads: int) -> None:
        """Have so many threads, this one included, watch the `board` for a while."""
        self.board[crew.IS_DISMISSED] = False
        while not self._crew_replies.empty():
            self._crew_jobs -= 1
            if isinstance(error := self._crew_replies.get(), BaseException):
                raise error
        while self._crew_jobs < n_threads - 1:
            self._start_helpers(n_threads - 1)
            self._crew_jobs += 1
            self._jobs.put((partial(crew.help_out, self.board), self._crew_replies))

    def _run_together(self, jobs: Sequence[Callable[[], Result]]) -> list[Result]:
        if self.cancelled:
            raise CancelledError
        self.board[crew.IS_DISMISSED] = True
        self._start_helpers(len(jobs) - 1)
        replies: list[SimpleQueue[Any]] = [SimpleQueue() for _ in jobs[1:]]
        for job, reply in zip(jobs[1:], replies, strict=True):
            self._jobs.put((job, reply))
        results = [jobs[0](), *(reply.get() for reply in replies)]
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return results

    def _start_helpers(self, count: int) -> None:
        while len(self._helpers) < count:
            helper = threading.Thread(target=self._serve, name="gpuboost", daemon=True)
            helper.start()
            self._helpers.append(helper)

    def _serve(self) -> None:
        """Plain queues hand work over in half the time that futures take, or less."""
        for job, reply in iter(self._jobs.get, None):
            try:
                reply.put(CancelledError() if self.cancelled else job())
            except BaseException as error:
                reply.put(error)
            del job, reply  # they hold arrays as large as the table
        self._jobs.put(None)  # for the next helper, even one whose start a Ctrl-C cut short
