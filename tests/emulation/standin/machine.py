"""The pretend cards: which one is current, what they hold, and what has been asked of them."""

import contextlib
import ctypes
import threading
import weakref
from collections import Counter

_machines = []


class OutOfMemoryError(MemoryError):
    pass


class PinnedMemory(bytearray):
    ptr = property(lambda self: ctypes.addressof(ctypes.c_char.from_buffer(self)))


class _Selection(threading.local):
    card = 0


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
        self.downloads = []  # Each an address and its bytes, which arrive at the next wait.
        self._arriving = threading.Lock()
        self._buffers = set()
        self.reset_counters()

    def reset_counters(self):
        self.waits = 0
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

    def wait(self):
        self.waits += 1
        with self._arriving:
            while self.downloads:
                address, content = self.downloads.pop()
                ctypes.memmove(address, content, len(content))

    def hold(self, array):
        """Charge the current card for a NumPy array's buffer, once, for as long as it lives."""
        owner, card = buffer_of(array), self.selection.card
        if id(owner) in self._buffers:
            return
        if self.used[card] + owner.nbytes > min(self.memory, self.pool_limit or self.memory):
            raise OutOfMemoryError(f"Out of memory allocating {owner.nbytes:,} bytes")
        self._buffers.add(id(owner))
        self.used[card] += owner.nbytes
        self.pooled[card] = max(self.pooled[card], self.used[card])
        self.peak_bytes = max(self.peak_bytes, self.live_bytes)
        weakref.finalize(owner, self._release, id(owner), card, owner.nbytes)

    def _release(self, buffer, card, size):
        self._buffers.remove(buffer)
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
