"""The pretend cards: which one is current, what they hold, and what has been asked of them."""

import contextlib
import ctypes
import threading
import weakref
from collections import Counter
from typing import NamedTuple

_machines = []


class OutOfMemoryError(MemoryError):
    pass


class PinnedMemory(bytearray):
    ptr = property(lambda self: ctypes.addressof(ctypes.c_char.from_buffer(self)))


class _Selection(threading.local):
    card = 0
    stream = None


class Buffer(NamedTuple):
    start: int
    size: int
    array: weakref.ref


class Machine:
    def __init__(self, cards, memory):
        self.cards = cards
        self.memory = memory
        self.pool_limit = 0
        self.selection = _Selection()
        self.used = Counter()  # Bytes, by card.
        self.busy = set()  # Cards that have been given work since they were last synchronised.
        self.pooled = Counter()  # Bytes by card that the pool has, in use or not.
        self.allocator = object()
        self._copies = []  # Those with pinned memory, which the next wait completes.
        self._pinned = weakref.WeakValueDictionary()  # By address.
        self._arriving = threading.Lock()
        self.buffers = {}
        self.reset_counters()

    def reset_counters(self):
        self.waits = 0
        self.graphs = self.graph_nodes = 0  # The nodes also count as launches.
        self.launches = Counter()  # Hand-written kernels, by name.
        self.operations = Counter()  # CuPy's own kernels, copies and fills, by name.
        self.bytes_uploaded = 0
        self.bytes_downloaded = 0
        self.peak_bytes = self.live_bytes

    @property
    def n_operations(self):
        """All that the card has been sent."""
        return self.launches.total() + self.operations.total()

    @property
    def live_bytes(self):
        return self.used.total()

    @property
    def capture(self):
        """The graph that this thread's launches go to, if any."""
        return self.selection.stream and self.selection.stream.capture

    def refuse_in_capture(self, what):
        """A card refuses waits and cuBLAS. The others would keep addresses that CuPy reuses."""
        if self.capture:
            raise RuntimeError(f"{what} is not permitted while a stream is being captured")

    def count(self, name, n_operations=1):
        if n_operations:
            self.refuse_in_capture(name)
            self.operations[name] += n_operations

    def pin(self, size):
        memory = PinnedMemory(size)
        self._pinned[memory.ptr] = memory
        return memory

    def start_copy(self, address, content, *, is_download):
        for start, memory in list(self._pinned.items()):
            if start <= address <= start + len(memory) - len(content):
                self._copies.append((weakref.ref(memory), address, content, is_download))
                return
        raise ValueError("An asynchronous copy needs pinned memory")

    def wait(self):
        self.refuse_in_capture("Waiting")
        self.waits += 1
        with self._arriving:
            copies, self._copies = self._copies, []
            for memory, address, content, is_download in copies:
                if memory() is None:
                    raise RuntimeError("Pinned memory was freed while the card could be using it")
                if is_download:
                    ctypes.memmove(address, content, len(content))
                elif ctypes.string_at(address, len(content)) != content:
                    raise RuntimeError("Pinned memory was written before the card had read it")

    def hold(self, array):
        """Charge the current card for a NumPy array's buffer, once, for as long as it lives."""
        owner, card = buffer_of(array), self.selection.card
        if id(owner) in self.buffers:
            return
        self.refuse_in_capture("Allocating")
        if self.used[card] + owner.nbytes > min(self.memory, self.pool_limit or self.memory):
            raise OutOfMemoryError(f"Out of memory allocating {owner.nbytes:,} bytes")
        self.buffers[id(owner)] = Buffer(owner.ctypes.data, owner.nbytes, weakref.ref(owner))
        self.used[card] += owner.nbytes
        self.pooled[card] = max(self.pooled[card], self.used[card])
        self.peak_bytes = max(self.peak_bytes, self.live_bytes)
        weakref.finalize(owner, self._release, id(owner), card, owner.nbytes)

    def _release(self, buffer, card, size):
        del self.buffers[buffer]
        self.used[card] -= size


def buffer_of(array):
    while getattr(array, "base", None) is not None:
        array = array.base
    return array


def current():
    if not _machines:
        raise RuntimeError("the stand-in for CuPy was used outside fake_cupy()")
    return _machines[-1]


@contextlib.contextmanager
def boot(cards, memory):
    _machines.append(Machine(cards, memory))
    try:
        yield _machines[-1]
    finally:
        _machines.pop()
