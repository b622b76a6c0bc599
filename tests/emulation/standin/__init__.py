"""A stand-in for the part of CuPy that gpuboost uses. It may be stricter, but never kinder."""

import contextlib
import sys
from types import ModuleType

import numpy as np

from tests.emulation.standin import array, cuda, graphs, machine, whitelist

NAMES = {
    **{name: getattr(np, name) for name in whitelist.CONSTANTS},
    **array.FUNCTIONS,
    "ndarray": array.ndarray,
    "asarray": array.asarray,
    "from_dlpack": array.from_dlpack,
    "asnumpy": array.asnumpy,
    "RawModule": cuda.RawModule,
    "get_default_memory_pool": cuda.get_default_memory_pool,
    "cuda.Device": cuda.Device,
    "cuda.Event": cuda.Event,
    "cuda.get_elapsed_time": cuda.get_elapsed_time,
    "cuda.Stream": graphs.Stream,
    "cuda.get_current_stream": graphs.get_current_stream,
    "cuda.alloc_pinned_memory": cuda.alloc_pinned_memory,
    "cuda.MemoryPool": cuda.MemoryPool,
    "cuda.get_allocator": cuda.get_allocator,
    "cuda.set_allocator": cuda.set_allocator,
    "cuda.memory.OutOfMemoryError": machine.OutOfMemoryError,
    "cuda.nvrtc.getVersion": lambda: (13, 0),
    "cuda.runtime.CUDARuntimeError": cuda.CUDARuntimeError,
    "cuda.runtime.getDeviceCount": cuda.getDeviceCount,
}


@contextlib.contextmanager
def fake_cupy(*, cards=2, memory=8 << 30):
    """Make `import cupy` give the stand-in, and yield its `Machine`. `memory` is bytes per card.

    `gpuboost.cuda` is imported afresh inside, since it keeps the `cupy` that it first saw.
    """
    with _forgetting("cupy"), _forgetting("gpuboost.cuda"), machine.boot(cards, memory) as booted:
        for path, value in NAMES.items():
            _attach(f"cupy.{path}", value)
        yield booted


def _attach(path, value):
    parent, _, name = path.rpartition(".")
    if parent not in sys.modules:
        sys.modules[parent] = ModuleType(parent)
        if "." in parent:
            _attach(parent, sys.modules[parent])
    setattr(sys.modules[parent], name, value)


@contextlib.contextmanager
def _forgetting(package):
    """Undo the import of a package for a while, and afterwards undo any import made meanwhile."""
    parent, _, child = package.rpartition(".")

    def swap(modules):
        names = [name for name in sys.modules if f"{name}.".startswith(f"{package}.")]
        previous = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(modules)
        if parent in sys.modules:
            vars(sys.modules[parent]).pop(child, None)
            if package in modules:
                setattr(sys.modules[parent], child, modules[package])
        return previous

    imported = swap({})
    try:
        yield
    finally:
        swap(imported)
