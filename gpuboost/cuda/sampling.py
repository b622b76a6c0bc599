"""The launches that draw a tree's rows, and gather what it needs of them."""

import numpy as np

from gpuboost.backend import (
    SHARINGS,
    CodeColumns,
    Derivatives,
    Sample,
    ceil_div,
    mixed_width,
)
from gpuboost.cuda.arguments import Struct
from gpuboost.cuda.device import BLOCK_THREADS, WARP, CudaDevice
from gpuboost.cuda.recording import Recorder
from gpuboost.model.arrays import Array

PADDED_COLUMNS = 16  # as in the kernels


def columns_struct(device: CudaDevice, columns: CodeColumns) -> Struct:
    (first, second, third), places = columns.padded_tables, columns.places
    arrays = {"first": first, "second": second, "third": third, "places": places}
    sizes = {"n_first": len(first), "n_second": len(second), "n_places": len(places)}
    return device.struct("CodeColumns", **arrays, **sizes, n_rows=first.shape[1])


class SamplingKernels(Recorder):
    """A part of `CudaBackend`."""

    def importance_sample(self, g: Array, h: Array, n_drawn: int, offset: Array) -> Sample:
        device, (n_outputs, n_rows), empty = self._device, g.shape, self.empty
        n_blocks, (of_blocks, arrivals) = device.blocks_for(n_rows), self._meeting
        chunk_rows = BLOCK_THREADS * ceil_div(n_rows, n_blocks * BLOCK_THREADS)
        chances, totals = empty((n_rows,)), empty((2 * SHARINGS,))
        draw = device.struct(
            "Draw",
            {"g": g, "h": h, "chances": chances, "totals": totals},
            ends=empty((n_rows,), np.int64),
            chunk_ends=empty((n_blocks,), np.int64),
            of_blocks=of_blocks,
            arrivals=arrivals,
            n_outputs=n_outputs,
            n_rows=n_rows,
            n_drawn=n_drawn,
            chunk_rows=chunk_rows,
        )
        for number in range(SHARINGS):
            device.launch("weigh_rows", (n_blocks,), draw, number)
        device.launch("sum_chances", (n_blocks,), draw, SHARINGS)
        rows, factors = empty((n_drawn,), np.uint32), chances[:n_drawn]  # the chances are spent
        device.launch("pick_rows", (device.blocks_for(n_drawn),), draw, offset, rows, factors)
        return Sample(rows, factors, totals[1:2])

    def mix_sample(
        self, sample: Sample, g: Array, h: Array, slope: Array | None, mixing: Array | None
    ) -> Derivatives:
        device, width, n_drawn = self._device, mixed_width(g, slope, mixing), len(sample.rows)
        arrays = {"g": g, "h": h, "slope": slope, "mixing": mixing}
        sizes = {"n_outputs": len(g), "n_rows": g.shape[1], "n_drawn": n_drawn, "width": width}
        mixture = device.struct("Mixture", sample._asdict(), **arrays, **sizes)
        mixed = Derivatives(*map(self.empty, [(1, width, n_drawn), (1, 1, n_drawn), (1, 2)]))
        device.launch("mix_sample", (device.blocks_for(n_drawn),), mixture, *mixed, *self._meeting)
        return mixed

    def leaf_penalty(self, curvature: Array, factor: float, least: Array, share: float) -> Array:
        arguments = curvature, factor, least, share, (penalty := self.empty((1,)))
        self._device.launch("leaf_penalty", (1,), *arguments, threads=WARP)
        return penalty

    def take_rows(self, table: Array, places: Array) -> Array:
        taken = self.empty((len(places), width := table.shape[1]))
        grid = self._device.blocks_for(width, shared_by=len(places)), len(places)
        self._device.launch("take_rows", grid, table, width, places, taken)
        return taken

    def lay_out(self, columns: CodeColumns, rows: Array | None) -> tuple[Array, Array]:
        n_rows = columns.tables[0].shape[1] if rows is None else len(rows)
        by_column = self.empty((len(columns.places), n_rows), np.uint8)
        by_row, grid = self._tiled_rows(*by_column.shape)
        source = columns_struct(self._device, columns), rows, n_rows
        self._device.launch("lay_out", grid, *source, by_row, by_column)
        return by_row, by_column

    def _tiled_rows(self, n_columns: int, n_rows: int) -> tuple[Array, tuple[int, int]]:
        """Room for codes by row, padded to whole tiles, and a grid to fill it."""
        n_tiles = ceil_div(n_columns, PADDED_COLUMNS)
        grid = n_tiles, self._device.blocks_for(n_rows, shared_by=n_tiles)
        return self.empty((n_rows, n_tiles * PADDED_COLUMNS), np.uint8), grid
