"""`gpuboost.backend.FusedKernels` on an NVIDIA GPU. The protocol documents each method."""

from collections.abc import Callable
from enum import IntFlag
from functools import cached_property

import cupy
import numpy as np

from gpuboost.backend import SHARINGS, GrownTrees, ceil_div
from gpuboost.backend.fused import KernelLoss, LossKind, NetworkTask, RoundEnd, Update
from gpuboost.cuda.arguments import Struct
from gpuboost.cuda.device import CudaDevice
from gpuboost.cuda.transfers import download_together
from gpuboost.model.arrays import Array, HostArray

# As in the kernels.
NETWORK_THREADS, TILE_ROWS = 512, 8
FINDINGS_BYTES = 24


class FloatClass(IntFlag):
    INFINITE = 1
    NOT_A_NUMBER = 2
    SUBNORMAL = 4  # in float32


def loss_struct(
    device: CudaDevice,
    kind: LossKind,
    n_outputs: int,
    floor: float,
    y: Array,
    weights: Array | None = None,
) -> Struct:
    if y.dtype != (np.float64 if kind is LossKind.SQUARED_ERROR else np.float32):
        raise TypeError(f"The kernels cannot read a y of {y.dtype} for {kind.name}.")
    return device.struct("Loss", y=y, weights=weights, kind=kind, n_outputs=n_outputs, floor=floor)


class CudaFusedKernels:
    def __init__(self, device: CudaDevice) -> None:
        self._device = device

    @cached_property
    def _arrivals(self) -> Array:
        """The counter of `arrives_last`."""
        return cupy.zeros(1, np.uint32)

    @cached_property
    def _of_blocks(self) -> Array:
        """Where the blocks of a launch leave their sums for the last of them."""
        return cupy.empty(self._device.most_blocks * FINDINGS_BYTES, np.uint8)

    def classify(self, array: Array) -> FloatClass:
        """The unusual values in it, in one pass. CuPy's own `any` takes seconds to compile."""
        return FloatClass(self._inspect(array).item())

    def _inspect(self, array: Array) -> Array:
        found, grid = cupy.zeros(1, np.uint32), (self._device.blocks_for(array.size // 4),)
        self._device.launch("inspect", grid, array, array.dtype.itemsize, array.size, found)
        return found

    def vet(self, matrix: Array, *along: Array) -> tuple[Array, bool, *tuple[HostArray, ...]]:
        """CuPy takes a subnormal number for zero in float32, but not in float64."""
        bits, *fetched = download_together([self._inspect(matrix), *along])
        device, found = self._device, FloatClass(bits.item())
        if FloatClass.SUBNORMAL in found:
            device.require_memory(2 * matrix.nbytes)
            narrow, matrix = matrix, cupy.empty(matrix.shape)
            device.launch("widen", (device.blocks_for(matrix.size),), narrow, narrow.size, matrix)
        return matrix, FloatClass.INFINITE in found, *fetched

    def end_round(
        self, parts: list[KernelLoss], scores: Array, update: Update, step: float
    ) -> RoundEnd:
        device, shape = self._device, (len(scores), len(parts[0].y))
        losses, largest = [cupy.empty(()) for _ in parts], cupy.empty((1, 2))
        after, g, h = cupy.empty(scores.shape), cupy.empty(shape), cupy.empty(shape)
        move = self._move(scores, after, update, step)
        for part, loss in zip(parts, losses, strict=True):
            rows = (part.rows.start, None) if isinstance(part.rows, slice) else (0, part.rows)
            device.launch(
                "end_round",
                (device.blocks_for(len(part.y)),),
                *(self._loss(part), move, *rows, len(part.y), part.size, loss),
                *((g, h, largest) if part is parts[0] else (None, None, None)),
                *(self._of_blocks, self._arrivals),
            )
        return RoundEnd(after, losses, g, h, largest if len(scores) == 1 else None)

    def importance_sample(
        self, g: Array, h: Array, n_drawn: int, offset: float
    ) -> tuple[Array, Array]:
        device, (n_outputs, n_rows), last_pass = self._device, g.shape, 1 + SHARINGS
        chances, parts = cupy.empty(n_rows), cupy.empty(n_rows, np.int64)
        room = {"totals": cupy.empty(2 * last_pass), "of_blocks": self._of_blocks.view(np.float64)}
        sizes = {"n_outputs": n_outputs, "n_rows": n_rows, "n_drawn": n_drawn}
        arrays = {"g": g, "h": h, "chances": chances, "parts": parts, "arrivals": self._arrivals}
        draw = device.struct("Draw", last_pass=last_pass, **arrays, **room, **sizes)
        grid, rows = (device.blocks_for(n_rows),), cupy.empty(n_drawn, np.uint32)
        for number in range(last_pass + 1):
            device.launch("weigh_rows", grid, draw, number)
        factors, grid = chances[:n_drawn], (device.blocks_for(n_drawn),)  # the chances are spent
        device.launch("pick_rows", grid, parts.cumsum(), n_rows, n_drawn, offset, rows, factors)
        return rows, factors

    def network_gradient(
        self, task: NetworkTask, parameters: Array, batch_rows: int
    ) -> Callable[[Array, Array | None], Array]:
        device, n_inputs, base_score = self._device, task.inputs.shape[1], task.loss.base_score
        n_tiles = max(1, ceil_div(batch_rows, TILE_ROWS))
        scratch = cupy.empty(n_tiles * TILE_ROWS * (2 * n_inputs + len(base_score)), np.float32)
        parts = cupy.empty((n_tiles, len(parameters)), np.float32)
        fields = task._asdict()
        struct = device.struct("NetworkTask", fields, base_score=base_score, n_inputs=n_inputs)
        network = struct, self._loss(task.loss), parameters, len(parameters)

        def gradient(rows: Array, previous_rows: Array | None) -> Array:
            arguments = *network, rows, previous_rows, batch_rows, scratch, parts
            device.launch("network_gradient", (n_tiles,), *arguments, threads=NETWORK_THREADS)
            return parts

        return gradient

    def _loss(self, loss: KernelLoss) -> Struct:
        n_outputs = len(loss.base_score)
        return loss_struct(self._device, loss.kind, n_outputs, loss.floor, loss.y, loss.weights)

    def _move(self, before: Array, after: Array, update: Update, step: float) -> Struct:
        if isinstance(update, GrownTrees):
            by_row = update.bins.by_row
            trees = {"by_row": by_row, "nodes": update.records, "values": update.values}
            source = {"update": None, "row_bytes": by_row.shape[1], **trees}
        else:
            source = dict.fromkeys(["by_row", "nodes", "values"])
            source |= {"update": cupy.ascontiguousarray(update, np.float64), "row_bytes": 0}
        return self._device.struct(
            "Move", before=before, after=after, n_rows=before.shape[1], step=step, **source
        )
