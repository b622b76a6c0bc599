"""Looks for unusual floats in one pass. CuPy's own `any` takes seconds to compile."""

from enum import IntFlag

import cupy
import numpy as np

from gpuboost.cuda.device import CudaDevice
from gpuboost.model.arrays import Array


class FloatClass(IntFlag):
    INFINITE = 1
    NOT_A_NUMBER = 2
    SUBNORMAL = 4  # in float32


def inspect(device: CudaDevice, array: Array) -> Array:
    """The `FloatClass` of a contiguous array, still on the card."""
    found, grid = cupy.zeros(1, np.uint32), (device.blocks_for(array.size // 4),)
    device.launch("inspect", grid, array, array.dtype.itemsize, array.size, found)
    return found


def widen(device: CudaDevice, narrow: Array) -> Array:
    """CuPy takes a subnormal number for zero in float32, but not in float64."""
    device.require_memory(2 * narrow.nbytes)
    wide = cupy.empty(narrow.shape)
    device.launch("widen", (device.blocks_for(wide.size),), narrow, narrow.size, wide)
    return wide
