"""A worker's connections to the others of one fit.

They are Dask's comms, opened to the port that each worker already serves and with its security
settings. If a worker dies or fails, its comms close, which ends the wait of those linked to it.
"""

import asyncio
from collections import defaultdict
from collections.abc import Coroutine
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from distributed import Worker
from distributed.comm import Comm, connect
from distributed.protocol.serialize import ToPickle

from gpuboost.engine.booster import Round

# How often a waiting worker looks whether the fit is still wanted.
PATIENCE_SECONDS = 0.25


class BrokenLinkError(Exception):
    """The fit has ended for a cause that lies elsewhere."""


class CommLinks:
    """An extension of the worker. The fit's thread calls `check`, `swap` and `hang_up`."""

    def __init__(self, worker: Worker, name: str, addresses: list[str]) -> None:
        self._worker, self._name, self.addresses = worker, name, addresses
        self.rank = addresses.index(worker.address)
        self._loop = asyncio.get_running_loop()
        self._comms: dict[int, asyncio.Future[Comm]] = defaultdict(self._loop.create_future)
        self._closed = asyncio.Event()
        self.rounds: list[tuple[Round, int]] = []  # each beside the most, for the client's bar
        worker.extensions[name], worker.handlers[name] = self, self._accept

    def check(self) -> None:
        if self._closed.is_set() or self._is_abandoned():
            raise BrokenLinkError("The fit was cancelled")

    def swap(self, peer: int, value: Any) -> Any:
        try:
            return self._wait_for(self._swap(peer, value))
        except (OSError, CancelledError) as error:
            ends = self._worker.address, self.addresses[peer]
            raise BrokenLinkError("The link from {} to {} broke".format(*ends)) from error

    def hang_up(self, *, flush: bool) -> None:
        """Without `flush`, what has not yet been sent is dropped."""
        if flush:
            with suppress(BrokenLinkError):
                self._wait_for(self._flush())
        with suppress(RuntimeError):  # the worker's loop may have ended
            self._loop.call_soon_threadsafe(self._linger)

    def close(self) -> None:
        """Dask also calls this when it closes the worker."""
        self._closed.set()
        for comm in self._open_comms():
            comm.abort()

    def remove(self) -> None:
        self.close()
        self._worker.extensions.pop(self._name, None)
        self._worker.handlers.pop(self._name, None)

    def _linger(self) -> None:
        """Stay to turn late peers away and to give the last losses, until the client lets go."""
        self.close()
        if self._is_abandoned():
            self.remove()
        else:
            self._loop.call_later(PATIENCE_SECONDS, self._linger)

    def _is_abandoned(self) -> bool:
        """Dask cannot stop a task, but marks it if no client wants it, as when one has died."""
        task = self._worker.state.tasks.get((self._name, self.rank))
        return task is None or task.state == "cancelled"

    def _wait_for(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        pending = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        try:
            while True:
                with suppress(TimeoutError):
                    pending.exception(PATIENCE_SECONDS)
                    break
                self.check()
            return pending.result()
        finally:
            pending.cancel()

    async def _swap(self, peer: int, value: Any) -> Any:
        if peer > self.rank and not self._comms[peer].done():
            comm = await connect(self.addresses[peer], **self._worker.connection_args)
            self._comms[peer].set_result(comm)
            await comm.write({"op": self._name, "rank": self.rank, "reply": False})
        comm = await self._comms[peer]
        await comm.write({"value": ToPickle(value)})  # which only queues it, so both sides can
        return (await comm.read())["value"]

    async def _accept(self, comm: Comm, rank: int) -> None:
        """The worker's server leaves the comm to the fit for as long as this handler runs."""
        if not self._comms[rank].done():
            self._comms[rank].set_result(comm)
            await self._closed.wait()
        comm.abort()

    async def _flush(self) -> None:
        for comm in self._open_comms():
            await comm.close()

    def _open_comms(self) -> list[Comm]:
        linked = (each for each in self._comms.values() if each.done() and not each.cancelled())
        return [each.result() for each in linked]


# The client has these run on each worker's event loop.


def open_links(name: str, addresses: list[str], dask_worker: Worker) -> None:
    CommLinks(dask_worker, name, addresses)


def remove_links(name: str, dask_worker: Worker) -> None:
    if links := dask_worker.extensions.get(name):
        links.remove()


def rounds_since(name: str, first: int, dask_worker: Worker) -> list[tuple[Round, int]]:
    links: CommLinks = dask_worker.extensions[name]
    return links.rounds[first:]
