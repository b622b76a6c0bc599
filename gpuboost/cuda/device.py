"""One GPU, and the one way to launch a kernel on it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from operator import call
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cupy

from gpuboost.backend import ceil_div
from gpuboost.cuda.arguments import Layout, Struct, converter
from gpuboost.cuda.source import OPTIONS, layouts, read_source, signatures
from gpuboost.model.arrays import Array

Grid = tuple[int, ...]

# As in the kernels.
WARP, BLOCK_THREADS = 32, 256
# Grid-stride loops cover the rest, so more blocks than fill the card a few times gain nothing.
BLOCKS_PER_MULTIPROCESSOR = 20
# A thread takes at least this many rows where its block ends in atomics.
SUMMED_ROWS = 8
# What any kernel may have without asking.
DEFAULT_SHARED_BYTES = 48 * 2**10

MEMORY_ADVICE = "Pass fewer rows or float32 columns, or use device='cpu'."


class UnusableDeviceError(RuntimeError):
    """The cause, and what to do about it."""


class Launch(NamedTuple):
    kernel: str
    grid: Grid
    checked: tuple[Any, ...]
    threads: int
    shared_bytes: int
    arguments: tuple[Any, ...]  # these keep alive the arrays that its structs point to


class _Deferred(threading.local):
    launches: list[Launch] | None = None


class CudaDevice:
    def __init__(self, index: int) -> None:
        self.index, self._deferred = index, _Deferred()
        source = read_source()
        self._converters = {
            name: [converter(name, parameter) for parameter in parameters]
            for name, parameters in signatures(source).items()
        }
        self._layouts = {name: Layout(name, fields) for name, fields in layouts(source).items()}
        # What fitted models have here, for as long as they live.
        self.uploads: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
        with cupy.cuda.Device(index) as device:
            self.n_multiprocessors = int(device.attributes["MultiProcessorCount"])
            self.most_blocks = BLOCKS_PER_MULTIPROCESSOR * self.n_multiprocessors
            self.shared_bytes = int(device.attributes["MaxSharedMemoryPerBlockOptin"])
            self.memory_bytes = int(device.mem_info[1])
            # The columns of a histogram block, by the shared memory that their bins take.
            self.tile_columns = 16 if self.shared_bytes >= 2**16 else 8
            all_cores = ["--split-compile=0"] if cupy.cuda.nvrtc.getVersion() >= (12, 4) else []
            options = *OPTIONS, f"-DTILE_COLUMNS={self.tile_columns}", *all_cores
            module = cupy.RawModule(code=source, options=options)
            self._kernels = {name: module.get_function(name) for name in self._converters}
            for name in "build_histograms", "add_trees":
                self._kernels[name].max_dynamic_shared_size_bytes = self.shared_bytes

    def require_memory(self, n_bytes: int) -> None:
        pool = cupy.get_default_memory_pool()
        available = pool.free_bytes()
        if n_bytes > available:  # asking the driver takes as long as a small prediction
            available += cupy.cuda.Device(self.index).mem_info[0]
        if limit := pool.get_limit():
            available = min(available, limit - pool.used_bytes())
        if n_bytes > available:
            raise MemoryError(
                f"This needs at least {n_bytes / 2**20:,.0f} MiB on GPU {self.index}, where "
                f"{available / 2**20:,.0f} MiB are available. {MEMORY_ADVICE}"
            )

    def blocks_for(self, n_threads: int, *, shared_by: int = 1) -> int:
        """A grid's x for a grid-stride loop, where its other dimensions multiply to `shared_by`."""
        return max(1, min(ceil_div(n_threads, BLOCK_THREADS), self.most_blocks // shared_by))

    def struct(self, name: str, record: dict[str, Any] | None = None, /, **fields: Any) -> Struct:
        """A field that is not given is taken from `record`, by its name."""
        return self._layouts[name].pack(record | fields if record else fields)

    def table(self, matrix: Array) -> Struct:
        (n_rows, width), itemsize = matrix.shape, matrix.dtype.itemsize
        return self.struct("Table", cells=matrix, itemsize=itemsize, n_rows=n_rows, width=width)

    def launch(
        self,
        kernel: str,
        grid: Grid,
        *arguments: Any,
        threads: int = BLOCK_THREADS,
        shared_bytes: int = 0,
    ) -> None:
        converters = self._converters[kernel]
        if len(arguments) != len(converters):
            raise TypeError(f"{kernel} takes {len(converters)} arguments, not {len(arguments)}.")
        checked = tuple(map(call, converters, arguments))
        launch = Launch(kernel, grid, checked, threads, shared_bytes, arguments)
        if self._deferred.launches is None:
            self.send(launch)
        else:
            self._deferred.launches.append(launch)

    def send(self, launch: Launch) -> None:
        kernel = self._kernels[launch.kernel]
        kernel(launch.grid, (launch.threads,), launch.checked, shared_mem=launch.shared_bytes)

    @contextmanager
    def deferring(self) -> Iterator[list[Launch]]:
        """This thread's launches go into the list, and not to the card."""
        self._deferred.launches = []
        try:
            yield self._deferred.launches
        finally:
            self._deferred.launches = None


_compiled_device = cache(CudaDevice)


def open_device(index: int | None) -> CudaDevice:
    """GPU `index`, or the current one, with the kernels compiled for it."""
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise UnusableDeviceError(
            f"CUDA finds no GPU ({error}). Check that nvidia-smi lists one, and that the driver is "
            "new enough for the installed CuPy"
        ) from error
    index = cupy.cuda.Device().id if index is None else index
    if index >= count:
        raise UnusableDeviceError(
            f"CUDA finds {count} GPU(s), numbered from 0. Choose one of those"
        )
    try:
        return _compiled_device(index)
    except Exception as error:  # a missing NVRTC, or a card too old for it, has no one error type
        raise UnusableDeviceError(
            f"The kernels cannot be built for this GPU ({error}). Install CuPy with its [ctk] "
            "extra, for a CUDA version that supports the card"
        ) from error
