"""One pass over an array for values that need care. CuPy's own `any` takes seconds to compile."""

from enum import IntFlag

import cupy
import numpy as np

from gpuboost.cuda.device import CudaDevice
from gpuboost.model.arrays import Array


class Oddity(IntFlag):
    INFINITE = 1
    NOT_A_NUMBER = 2
    SUBNORMAL = 4  # in float32


def inspect(device: CudaDevice, array: Array) -> Oddity:
    found, grid = cupy.zeros(1, np.uint32), (device.blocks_for(array.size // 4),)
    device.launch("inspect", grid, array, array.dtype.itemsize, array.size, found)
    return Oddity(found.item())


def vet(device: CudaDevice, matrix: Array) -> tuple[Array, bool]:
    """`FusedKernels.vet`. CuPy takes a subnormal number for zero in float32, but not in float64."""
    found = inspect(device, matrix)
    if Oddity.SUBNORMAL in found:
        device.require_memory(2 * matrix.nbytes)
        narrow, matrix = matrix, cupy.empty(matrix.shape)
        device.launch("widen", (device.blocks_for(matrix.size),), narrow, narrow.size, matrix)
    return matrix, Oddity.INFINITE in found
