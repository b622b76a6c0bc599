"""Devices, memory pools and hand-written kernels."""

import time
from collections import defaultdict

import numpy as np

from tests.emulation.kernels import LaunchError, load_kernel
from tests.emulation.standin import machine
from tests.emulation.standin.array import device_memory, ndarray

# A small card, so that small tests reach the code for when work does not fit.
_MULTIPROCESSORS = 2
_DEFAULT_SHARED_BYTES = 48 << 10
_OPT_IN_SHARED_BYTES = 64 << 10


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__({100: "cudaErrorNoDevice", 101: "cudaErrorInvalidDevice"}[status])
        self.status = status


def getDeviceCount():
    if not machine.current().cards:
        raise CUDARuntimeError(100)
    return machine.current().cards


def _check_exists(card):
    if card not in range(getDeviceCount()):
        raise CUDARuntimeError(101)


class Device:
    def __init__(self, device=None):
        self.id = machine.current().selection.card if device is None else int(device)
        self._entered_from = []

    def __enter__(self):
        _check_exists(self.id)
        selection = machine.current().selection
        self._entered_from.append(selection.card)
        selection.card = self.id
        return self

    def __exit__(self, *exception):
        machine.current().selection.card = self._entered_from.pop()

    @property
    def attributes(self):
        _check_exists(self.id)
        return {
            "MultiProcessorCount": _MULTIPROCESSORS,
            "MaxSharedMemoryPerBlockOptin": _OPT_IN_SHARED_BYTES,
        }

    @property
    def mem_info(self):
        total = machine.current().memory
        return total - machine.current().pooled[self.id], total

    def synchronize(self):
        machine.current().wait()
        machine.current().busy.discard(self.id)


class MemoryPool:
    """A pool whose free blocks serve any size."""

    def used_bytes(self):
        return machine.current().used[Device().id]

    def total_bytes(self):
        return machine.current().pooled[Device().id]

    def free_bytes(self):
        return self.total_bytes() - self.used_bytes()

    def get_limit(self):
        return machine.current().pool_limit

    def set_limit(self, size=None):
        machine.current().pool_limit = size or 0

    def free_all_blocks(self):
        machine.current().pooled[Device().id] = self.used_bytes()


def get_default_memory_pool():
    return MemoryPool()


def get_allocator():
    return machine.current().allocator


def set_allocator(allocator=None):
    machine.current().allocator = allocator


class RawModule:
    def __init__(self, *, code, options=()):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self._code = code
        self._definitions = tuple(option for option in options if option.startswith("-D"))

    def get_function(self, name):
        return RawKernel(load_kernel(self._code, name, self._definitions))


class RawKernel:
    __slots__ = ("_kernel", "_shared_limits")

    def __init__(self, kernel):
        self._kernel = kernel
        self._shared_limits = defaultdict(lambda: _DEFAULT_SHARED_BYTES)  # By card.

    @property
    def max_dynamic_shared_size_bytes(self):
        return self._shared_limits[Device().id]

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size):
        if size > _OPT_IN_SHARED_BYTES:
            raise LaunchError(f"the card has {_OPT_IN_SHARED_BYTES} shared bytes, not {size}")
        self._shared_limits[Device().id] = size

    def __call__(self, grid, block, args, *, shared_mem=0):
        name, limit = self._kernel.name, self.max_dynamic_shared_size_bytes
        if not 0 <= shared_mem <= limit:
            raise LaunchError(f"{name}: {shared_mem} shared bytes exceed its limit of {limit}")
        if not isinstance(args, tuple):
            raise TypeError("args must be a tuple")
        args = [*map(_argument, args)]
        if graph := machine.current().capture:
            graph.add(self._kernel, grid, block, args, shared_mem)
            return
        self._kernel(grid, block, args, shared_mem=shared_mem)
        machine.current().launches[name] += 1


def _argument(value):
    """A NumPy array is refused, unless it is one record to pass by value."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "V":
        return value
    return device_memory(value) if isinstance(value, ndarray | np.ndarray) else value


def alloc_pinned_memory(size):
    return machine.current().pin(size)


class Event:
    """Work is done by the time that it is launched, so the host's clock is the card's."""

    def record(self):
        self._seconds = time.perf_counter()


def get_elapsed_time(start_event, end_event):
    return 1000 * (end_event._seconds - start_event._seconds)
