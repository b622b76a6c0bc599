"""The launches that take a loss: the pass that ends a round, ranking, and a network's step."""

import cupy
import numpy as np

from gpuboost.backend import (
    Derivatives,
    GrownTrees,
    KernelLoss,
    LossKind,
    Move,
    NetworkTask,
    Queries,
    ceil_div,
)
from gpuboost.cuda.arguments import Struct
from gpuboost.cuda.device import WARP
from gpuboost.cuda.recording import Recorder
from gpuboost.model.arrays import Array

# As in the kernels.
NETWORK_THREADS, TILE_ROWS = 512, 8


class LossKernels(Recorder):
    """A part of `CudaBackend`."""

    def end_round(
        self, parts: list[KernelLoss], move: Move, derivatives: Derivatives | None
    ) -> Array:
        device, losses, moving = self._device, self.empty((len(parts),)), self._move(move)
        of_blocks, arrivals = self._meeting
        for place, part in enumerate(parts):
            rows = (part.rows.start, None) if isinstance(part.rows, slice) else (0, part.rows)
            device.launch(
                "end_round",
                (device.blocks_for(len(part.y)),),
                *(self._loss(part), moving, *rows, len(part.y), part.size, losses[place:]),
                *((not place and derivatives) or (None, None, None)),
                *(of_blocks.view(np.uint8), arrivals),
            )
        return losses

    def rank_queries(self, queries: Queries, f: Array, g: Array | None, h: Array | None) -> Array:
        device, n_queries = self._device, len(queries.weights)
        found = cupy.empty(n_queries)
        arguments = device.struct("Queries", queries._asdict()), n_queries, f, g, h, found
        device.launch("rank_queries", (device.blocks_for(WARP * n_queries),), *arguments)
        return found

    def network_gradient(self, task: NetworkTask, parameters: Array, batch: Array) -> Array:
        (n_rows, n_inputs), base_score = task.inputs.shape, task.loss.base_score
        n_tiles = max(1, ceil_div(task.batch_rows, TILE_ROWS))
        scratch = self.empty((n_tiles * TILE_ROWS * (2 * n_inputs + len(base_score)),), np.float32)
        parts = self.empty((n_tiles, len(parameters)), np.float32)
        more = {"base_score": base_score, "n_rows": n_rows, "n_inputs": n_inputs}
        network = self._device.struct("NetworkTask", task._asdict(), **more), self._loss(task.loss)
        arguments = *network, parameters, len(parameters), batch, scratch, parts
        self._device.launch("network_gradient", (n_tiles,), *arguments, threads=NETWORK_THREADS)
        return parts

    def descend(
        self, parameters: Array, gradient: Array, moments: Array, factors: Array, n_inputs: int
    ) -> None:
        (n_parts, size), (_, arrivals) = gradient.shape, self._meeting
        arguments = parameters, gradient, n_parts, moments, size, n_inputs, factors, arrivals
        self._device.launch("descend", (ceil_div(size, WARP),), *arguments)

    def _loss(self, loss: KernelLoss) -> Struct:
        if loss.y.dtype != (np.float64 if loss.kind is LossKind.SQUARED_ERROR else np.float32):
            raise TypeError(f"The kernels cannot read a y of {loss.y.dtype} for {loss.kind.name}.")
        weight_bytes = 0 if loss.weights is None else loss.weights.dtype.itemsize
        more = {"n_outputs": len(loss.base_score), "weight_bytes": weight_bytes}
        return self._device.struct("Loss", loss._asdict(), **more)

    def _move(self, move: Move) -> Struct:
        if isinstance(update := move.update, GrownTrees):
            by_row = update.bins.by_row
            trees = {"by_row": by_row, "nodes": update.records, "values": update.values}
            source = {"update": None, "row_bytes": by_row.shape[1], **trees}
        else:
            source = dict.fromkeys(["by_row", "nodes", "values"])
            source |= {"update": cupy.ascontiguousarray(update, np.float64), "row_bytes": 0}
        return self._device.struct("Move", move._asdict(), n_rows=move.before.shape[1], **source)
