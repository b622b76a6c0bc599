"""`gpuboost.backend.FusedKernels` on an NVIDIA GPU. The protocol documents each method."""

from functools import cached_property

import cupy
import numpy as np

from gpuboost.arrays import Array, HostArray
from gpuboost.backend import (
    SORTED_CELLS,
    ColumnCuts,
    GrownTrees,
    KernelLoss,
    LossKind,
    NetworkTask,
    RoundEnd,
    Update,
    ceil_div,
)
from gpuboost.cuda.arguments import Struct
from gpuboost.cuda.card import Card

# As in the kernels.
SURVEY_THREADS = 1024
NETWORK_THREADS, TILE_ROWS = 512, 8
FINDINGS_BYTES = 24


def loss_struct(
    card: Card, kind: LossKind, n_outputs: int, floor: float, y: Array, weights: Array | None = None
) -> Struct:
    if y.dtype != (np.float64 if kind is LossKind.SQUARED_ERROR else np.float32):
        raise TypeError(f"The kernels cannot read a y of {y.dtype} for {kind.name}.")
    return card.struct("Loss", y=y, weights=weights, kind=kind, n_outputs=n_outputs, floor=floor)


class CudaFusedKernels:
    def __init__(self, card: Card) -> None:
        self._card = card

    @cached_property
    def _arrivals(self) -> Array:
        """The counter of `arrives_last`."""
        return cupy.zeros(1, np.uint32)

    def cut_columns(self, matrix: Array, columns: HostArray, max_bins: int) -> list[ColumnCuts]:
        together = max(1, SORTED_CELLS // len(matrix))
        batches = (columns[first : first + together] for first in range(0, len(columns), together))
        return [
            _read_cuts(found, len(matrix))
            for batch in batches
            for found in self._cut(matrix, batch, max_bins)
        ]

    def _cut(self, matrix: Array, columns: HostArray, max_bins: int) -> HostArray:
        card, keys = self._card, cupy.empty((len(columns), len(matrix)), np.int64)
        inputs = card.table(matrix), cupy.asarray(columns), len(columns)
        card.launch("sorting_keys", (card.blocks_for(keys.size),), *inputs, keys)
        keys.sort()
        stops, found = cupy.empty(keys.shape, np.uint32), cupy.empty((len(keys), max_bins + 1, 2))
        arguments = keys, len(matrix), max_bins, stops, found
        card.launch("cut_columns", (len(keys),), *arguments, threads=SURVEY_THREADS)
        on_host: HostArray = found.get()
        return on_host

    def end_round(
        self, parts: list[KernelLoss], scores: Array, update: Update, step: float
    ) -> RoundEnd:
        card, shape = self._card, (len(scores), len(parts[0].y))
        losses, largest = [cupy.empty(()) for _ in parts], cupy.empty((1, 2))
        after, g, h = cupy.empty(scores.shape), cupy.empty(shape), cupy.empty(shape)
        move = self._move(scores, after, update, step)
        for part, loss in zip(parts, losses, strict=True):
            n_own, n_blocks = len(part.y), card.blocks_for(len(part.y))
            card.launch(
                "end_round",
                (n_blocks,),
                *(self._loss(part), move, part.rows.start, n_own, part.size, loss),
                *((g, h, largest) if part is parts[0] else (None, None, None)),
                *(cupy.empty(n_blocks * FINDINGS_BYTES, np.uint8), self._arrivals),
            )
        return RoundEnd(after, losses, g, h, largest if len(scores) == 1 else None)

    def network_gradient(
        self, task: NetworkTask, parameters: Array, rows: Array, previous_rows: Array | None
    ) -> Array:
        n_inputs, base_score = task.inputs.shape[1], task.loss.base_score
        n_tiles = max(1, ceil_div(len(rows), TILE_ROWS))
        scratch = cupy.empty(n_tiles * TILE_ROWS * (2 * n_inputs + len(base_score)), np.float32)
        parts = cupy.empty((n_tiles, len(parameters)), np.float32)
        self._card.launch(
            "network_gradient",
            (n_tiles,),
            self._card.struct(
                "NetworkTask", **task._asdict(), base_score=base_score, n_inputs=n_inputs
            ),
            *(self._loss(task.loss), parameters, len(parameters), rows, previous_rows, len(rows)),
            *(scratch, parts),
            threads=NETWORK_THREADS,
        )
        return parts

    def _loss(self, loss: KernelLoss) -> Struct:
        n_outputs = len(loss.base_score)
        return loss_struct(self._card, loss.kind, n_outputs, loss.floor, loss.y, loss.weights)

    def _move(self, before: Array, after: Array, update: Update, step: float) -> Struct:
        if isinstance(update, GrownTrees):
            by_row = update.bins.by_row
            trees = {"by_row": by_row, "nodes": update.records, "values": update.values}
            source = {"update": None, "row_bytes": by_row.shape[1], **trees}
        else:
            source = dict.fromkeys(["by_row", "nodes", "values"])
            source |= {"update": cupy.ascontiguousarray(update, np.float64), "row_bytes": 0}
        return self._card.struct(
            "Move", before=before, after=after, n_rows=before.shape[1], step=step, **source
        )


def _read_cuts(found: HostArray, n_rows: int) -> ColumnCuts:
    n_present, n_cuts = map(int, found[0])
    below, above = found[2 : 2 + n_cuts].T
    return ColumnCuts(below, above, found[1, : 2 if n_present else 0], n_rows - n_present)
