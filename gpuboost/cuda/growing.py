"""The launches that grow trees: one to start them, three for each level, and those of a screen."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cupy
import numpy as np

from gpuboost.backend import Communicator, Growth, Level, Screen, TreeInputs, TreeSize, ceil_div
from gpuboost.cuda.arguments import Struct
from gpuboost.cuda.device import SUMMED_ROWS, WARP, Grid
from gpuboost.cuda.recording import Recorder
from gpuboost.model.arrays import Array

# As in the kernels.
ROOT_THREADS = 512
HISTOGRAM_THREADS, BIN_BYTES, LEAST_HISTOGRAM_ROWS = 512, 16, 2048
LEAST_PARTITION_ROWS = 1024
CANDIDATE_BYTES = 16

# The blocks that a multiprocessor holds at once, by their kernels' registers.
HISTOGRAM_BLOCKS, PARTITION_BLOCKS = 2, 4
MOST_WAVES = 8


@dataclass
class Workspace:
    """`Growth.workspace`."""

    nodes: Array = None  # those that `struct` points to, which `Growth.reserve` may replace
    struct: Struct | None = None
    cleared: Array = None  # histograms for the next level, if it comes whole


class TreeKernels(Recorder):
    """The part of `CudaBackend` that grows trees."""

    comm: Communicator
    histogram_bytes: int
    dense_depth: int

    def can_record(self, size: TreeSize) -> bool:
        if not self.comm.is_local or size.depth > self.dense_depth:
            return False
        slot_bytes = 8 * size.n_bins * (size.n_derivatives + 1)
        return size.n_trees * slot_bytes << size.depth <= self.histogram_bytes

    def init_growth(self, growth: Growth, inputs: TreeInputs) -> Array:
        growth.workspace, n_sets = Workspace(), len(inputs.g)
        roots = self.empty((1, growth.n_trees), np.uint32)
        cleared = self._plan_clearing(growth, growth.n_trees, self.histogram_bytes)
        n_cells = 0 if cleared is None else cleared.size
        work = max(inputs.g.shape[2], growth.rows.shape[1] // n_sets, n_cells // n_sets // 8)
        self._device.launch(
            "init_growth",
            (self._device.blocks_for(work // 2, shared_by=2 * n_sets), n_sets),
            *(self._struct_of(growth), self._inputs(growth, inputs)),
            *(len(growth.nodes), roots, cleared, n_cells),
            threads=ROOT_THREADS,
        )
        return roots

    def draw_sample(self, growth: Growth, inputs: TreeInputs) -> None:
        self._over_rows("draw_sample", growth, inputs)

    def sum_leaves(self, growth: Growth, inputs: TreeInputs) -> Array:
        """By tree and slot."""
        assert inputs.screen
        sums = self._clear(self.empty((growth.n_trees, 2**inputs.screen.depth, 3), np.int64))
        self._over_rows("sum_leaves", growth, inputs, sums)
        return sums

    def settle(self, growth: Growth, inputs: TreeInputs, sums: Array) -> None:
        self._over_slots("settle", growth, sums)

    def hand_out(self, growth: Growth, inputs: TreeInputs, own_sums: Array) -> Array:
        growth.reserve(cupy, 1)
        unused, ids = growth.n_nodes, self.empty((1, own_sums.size // 3), np.uint32)
        growth.n_nodes += 1
        self._over_slots("open_leaves", growth, own_sums, unused, ids)
        self._over_rows("hand_out", growth, inputs, ids)
        return ids

    def grow_subtrees(self, growth: Growth, level: Level) -> Array:
        return level.ids

    def build_histograms(self, growth: Growth, level: Level) -> Array:
        device, workspace, (n_sides, n_built) = self._device, growth.workspace, level.ids.shape
        histograms, workspace.cleared = workspace.cleared, None
        if histograms is None:
            histograms = self._empty_histograms(growth, n_sides * n_built)
            self._clear(histograms[:n_built])

        n_tiles = ceil_div(growth.bins.n_columns, device.tile_columns)
        n_pairs = ceil_div(growth.derivatives.shape[2], 2)
        shared = BIN_BYTES * device.tile_columns * growth.bins.most_bins
        n_at_once = device.n_multiprocessors * min(HISTOGRAM_BLOCKS, device.shared_bytes // shared)
        most_shares = n_built + growth.rows.shape[1] // n_sides // LEAST_HISTOGRAM_ROWS
        grid = n_tiles, n_pairs, min(_shares_that_fill(n_at_once, n_tiles * n_pairs), most_shares)
        arguments = level.ids, n_built, level.depth, growth.bins.most_bins, histograms
        options = {"threads": HISTOGRAM_THREADS, "shared_bytes": shared}
        self._launch("build_histograms", grid, growth, *arguments, **options)
        return histograms

    def split(self, growth: Growth, level: Level, histograms: Array, first_child: int) -> Array:
        ids, n_columns = level.ids, growth.bins.n_columns
        candidates = self.empty((ids.size * n_columns * CANDIDATE_BYTES,), np.uint8)
        children = self.empty((2, ids.size), np.uint32)
        self._launch(
            "search_splits" if _is_plain(growth) else "search_any_splits",
            (ids.shape[1] * n_columns,),
            *(growth, ids, ids.shape[1], histograms, level.parent_histograms),
            *(candidates, first_child, children),
            threads=WARP * max(len(ids), ceil_div(growth.bins.most_bins, WARP)),
        )
        return children

    def partition(self, growth: Growth, level: Level) -> None:
        level_bytes = self.histogram_bytes if level.depth + 1 < self.dense_depth else 0
        n_slots = level.ids.size
        cleared = self._plan_clearing(growth, 2 * n_slots, level_bytes)
        n_cells = 0 if cleared is None else cleared.size // 2  # the others are subtracted
        n_pieces = n_slots + max(growth.rows.shape[1], n_cells // 16) // LEAST_PARTITION_ROWS
        grid = (min(n_pieces, PARTITION_BLOCKS * self._device.n_multiprocessors),)
        arguments = level.ids, n_slots, level.depth, cleared, n_cells
        self._launch("partition_rows", grid, growth, *arguments)

    def prune(self, growth: Growth) -> None:
        heaps = self.empty((growth.n_trees, growth.most_leaves), np.uint32)
        arguments = growth.n_nodes, heaps, growth.most_leaves, growth.rule.min_gain
        self._launch("prune_trees", (1,), growth, *arguments)

    def _launch(
        self, kernel: str, grid: Grid, growth: Growth, *arguments: Any, **options: int
    ) -> None:
        self._device.launch(kernel, grid, self._struct_of(growth), *arguments, **options)

    def _over_rows(self, kernel: str, growth: Growth, inputs: TreeInputs, *arguments: Any) -> None:
        n_trees, _, n_rows = inputs.g.shape
        grid = self._device.blocks_for(n_rows // SUMMED_ROWS, shared_by=n_trees), n_trees
        self._launch(kernel, grid, growth, self._inputs(growth, inputs), *arguments)

    def _over_slots(self, kernel: str, growth: Growth, sums: Array, *arguments: Any) -> None:
        n_trees, n_slots, _ = sums.shape
        depth, threads = n_slots.bit_length() - 1, max(WARP, n_slots)
        self._launch(kernel, (1, n_trees), growth, depth, sums, *arguments, threads=threads)

    def _plan_clearing(self, growth: Growth, n_slots: int, most_bytes: int) -> Array | None:
        """The next level's histograms, for the kernel before it to clear, if it comes whole."""
        if n_slots * growth.slot_bytes > most_bytes:
            return None
        growth.workspace.cleared = self._empty_histograms(growth, n_slots)
        return growth.workspace.cleared

    def _empty_histograms(self, growth: Growth, n_slots: int) -> Array:
        return self.empty((n_slots, growth.bins.n_bins, growth.derivatives.shape[2] + 1), np.int64)

    def _inputs(self, growth: Growth, inputs: TreeInputs) -> Struct:
        has_entries = isinstance(l2 := growth.rule.l2, cupy.ndarray)
        return self._device.struct(
            "TreeInputs",
            inputs._asdict() | (inputs.screen or Screen(0, 0))._asdict(),
            l2_entries=l2 if has_entries else None,
            l2=0.0 if has_entries else l2,
            n_l2_entries=l2.size if has_entries else 0,
            n_row_lists=1 if inputs.rows is None else len(inputs.rows),
            gradient_bits=inputs.bits[0],
            hessian_bits=inputs.bits[1],
            survey_start=inputs.survey.start,
            survey_step=inputs.survey.step,
        )

    def _struct_of(self, growth: Growth) -> Struct:
        workspace: Workspace = growth.workspace
        if workspace.struct is None or workspace.nodes is not growth.nodes:
            bins, rule = growth.bins, growth.rule
            n_sets, n_training, n_derivatives = growth.derivatives.shape
            workspace.nodes = growth.nodes
            workspace.struct = self._device.struct(
                "Growth",
                vars(bins) | vars(rule) | vars(growth),
                is_nominal=None if bins.is_nominal is None else bins.is_nominal.view(np.uint8),
                n_rows=len(bins.by_row),
                row_bytes=bins.by_row.shape[1],
                n_columns=bins.n_columns,
                n_bins=bins.n_bins,
                n_sets=n_sets,
                n_training=n_training,
                n_derivatives=n_derivatives,
                width=growth.values.shape[1],
                n_penalties=growth.penalties.shape[1],
                n_drawn=growth.rows.shape[1] // growth.n_trees,
                min_rows=rule.min_samples_leaf,
                n_mark_words=0 if rule.marks is None else rule.marks.shape[1],
            )
        return workspace.struct


def _is_plain(growth: Growth) -> bool:
    """Whether the leaner of the two search kernels will do."""
    kinds = growth.rule.directions, growth.rule.marks, growth.bins.is_nominal
    has_kinds = any(own is not None for own in kinds)
    return not (has_kinds or growth.is_coupled or growth.rule.root_share)


@cache
def _shares_that_fill(n_at_once: int, n_tasks: int) -> int:
    """The fewest shares of each task's rows that leave the last wave of blocks nearly full."""
    for n_waves in range(1, MOST_WAVES + 1):
        n_shares = max(1, n_waves * n_at_once // n_tasks)
        if 0.85 <= n_shares * n_tasks / (n_waves * n_at_once) <= 1:
            break
    return n_shares
