"""Copies between the host and the current card."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

import cupy
import numpy as np

from gpuboost.backend.recording import Packing
from gpuboost.model.arrays import Array, HostArray

# The driver takes ordinary memory through a pinned buffer on one thread, far below the bus's speed.
# So a large array goes in pieces, through a pinned buffer for each of several threads.
PIECE_BYTES = 2**23
FEWEST_PIECES, MOST_THREADS = 3, 8


def upload(array: HostArray, n_threads: int = 1) -> Array:
    array = np.require(array, requirements="C")
    uploaded = cupy.empty(array.shape, array.dtype)  # `asarray` would pin a whole second copy

    def send(host: HostArray, pinned: HostArray, device: Array, stream: Any) -> None:
        pinned[:] = host
        device.set(pinned, stream)
        stream.synchronize()

    if _is_worth_sharing(array, n_threads):
        _in_pieces(send, array, uploaded, n_threads)
    else:
        uploaded.set(array)
    return uploaded


def download(array: Array, n_threads: int) -> HostArray:
    def fetch(host: HostArray, pinned: HostArray, device: Array, stream: Any) -> None:
        host[:] = device.get(stream, out=pinned)

    downloaded = np.empty(array.shape, array.dtype)
    if _is_worth_sharing(array, n_threads):
        _in_pieces(fetch, downloaded, cupy.ascontiguousarray(array), n_threads)
    else:
        array.get(out=downloaded)
    return downloaded


def download_later(arrays: Sequence[Array]) -> list[HostArray]:
    """Arrays of pinned memory, which must be kept until a wait has filled them."""
    arrays = [array if array.flags.c_contiguous else array.copy() for array in arrays]
    packing = Packing(arrays)
    pinned = cupy.cuda.alloc_pinned_memory(1 + packing.n_bytes)
    for array, start in zip(arrays, packing.starts, strict=True):
        array.data.copy_to_host_async(pinned.ptr + start, array.nbytes)
    return cast(list[HostArray], packing.views(np.ndarray(packing.n_bytes, np.uint8, pinned)))


def _is_worth_sharing(array: Array, n_threads: int) -> bool:
    return n_threads > 1 and bool(array.nbytes >= FEWEST_PIECES * PIECE_BYTES)


def _in_pieces(copy: Callable[..., None], host: HostArray, device: Array, n_threads: int) -> None:
    host, device = host.reshape(-1).view(np.uint8), device.reshape(-1).view(np.uint8)
    starts, index = range(0, len(host), PIECE_BYTES), cupy.cuda.Device().id
    n_threads = min(n_threads, MOST_THREADS, len(starts))
    cupy.cuda.get_current_stream().synchronize()  # the threads' streams do not wait for this one

    def copy_share(thread: int) -> None:
        with cupy.cuda.Device(index):
            stream = cupy.cuda.Stream(non_blocking=True)
            pinned = np.ndarray(PIECE_BYTES, np.uint8, cupy.cuda.alloc_pinned_memory(PIECE_BYTES))
            for start in starts[thread::n_threads]:
                piece = slice(start, start + PIECE_BYTES)
                copy(host[piece], pinned[: len(host[piece])], device[piece], stream)

    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(copy_share, range(n_threads)))
