"""One GPU, and the one way to launch a kernel on it."""

from functools import cache
from typing import Any

import cupy

from gpuboost.backend import ceil_div
from gpuboost.cuda.source import OPTIONS, read_source, signatures

BLOCK_THREADS = 256
# Grid-stride loops cover the rest, so more blocks than fill the card a few times gain nothing.
BLOCKS_PER_MULTIPROCESSOR = 16


class UnusableCardError(RuntimeError):
    """The cause, and what to do about it."""


class Card:
    def __init__(self, index: int) -> None:
        self.index = index
        source = read_source()
        self._signatures = signatures(source)
        with cupy.cuda.Device(index) as device:
            self.n_multiprocessors = int(device.attributes["MultiProcessorCount"])
            self.shared_bytes = int(device.attributes["MaxSharedMemoryPerBlockOptin"])
            self.memory_bytes = int(device.mem_info[1])
            module = cupy.RawModule(code=source, options=OPTIONS)
            self._kernels = {name: module.get_function(name) for name in self._signatures}
            self._kernels["build_histograms"].max_dynamic_shared_size_bytes = self.shared_bytes

    def blocks_for(self, n_threads: int, *, shared_by: int = 1) -> int:
        """A grid's x for a grid-stride loop, where its other dimensions multiply to `shared_by`."""
        most = BLOCKS_PER_MULTIPROCESSOR * self.n_multiprocessors // shared_by
        return max(1, min(ceil_div(n_threads, BLOCK_THREADS), most))

    def launch(
        self,
        kernel: str,
        grid: tuple[int, ...],
        *arguments: Any,
        threads: int = BLOCK_THREADS,
        shared_bytes: int = 0,
    ) -> None:
        """CuPy passes any argument as it is, so they are held to the C++ signature here."""
        checked = []
        for value, (name, dtype, is_pointer) in zip(
            arguments, self._signatures[kernel], strict=True
        ):
            if is_pointer and not (value.dtype == dtype and value.flags.c_contiguous):
                raise TypeError(f"{kernel} needs {name} as a C-contiguous {dtype.__name__} array.")
            checked.append(value if is_pointer else dtype(value))
        self._kernels[kernel](grid, (threads,), tuple(checked), shared_mem=shared_bytes)


_compiled_card = cache(Card)


def open_card(index: int | None) -> Card:
    """Card `index`, or the current one, with the kernels compiled for it."""
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise UnusableCardError(
            f"CUDA finds no GPU ({error}). Check that nvidia-smi lists one, and that the driver is "
            "new enough for the installed CuPy"
        ) from error
    index = cupy.cuda.Device().id if index is None else index
    if index >= count:
        raise UnusableCardError(f"CUDA finds {count} GPU(s), numbered from 0. Choose one of those")
    try:
        return _compiled_card(index)
    except Exception as error:  # a missing NVRTC, or a card too old for it, has no one error type
        raise UnusableCardError(
            f"The kernels cannot be built for this GPU ({error}). Install CuPy with its [ctk] "
            "extra, for a CUDA version that supports the card"
        ) from error
