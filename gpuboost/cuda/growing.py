"""The launches that grow trees: one to start them, and three for each level."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import cupy
import numpy as np

from gpuboost.backend import RECORDING_SHARE, Communicator, Growth, Level, TreeInputs, ceil_div
from gpuboost.cuda.arguments import Struct
from gpuboost.cuda.device import WARP, CudaDevice, Grid, Launch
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
class Recording:
    """The launches of a tree's levels, with their buffers, for later trees of the same shape.

    On a table of under a few million rows, Python takes longer to work them out than the card
    takes to run them. Only their first argument, the `Growth`, differs from tree to tree.
    """

    shape: Hashable
    slot_bytes: int  # that its histograms have room for
    n_bytes: int
    roots: Array
    root_histograms: Array
    launches: list[Launch] = field(default_factory=list)
    n_nodes: int = 0  # once it is complete


@dataclass
class Workspace:
    """`Growth.workspace`."""

    directions: Array | None  # the rule's, if it has any
    is_nominal: Array | None  # the bins', if any column is
    nodes: Array = None  # those that `struct` points to, which `Growth.reserve` may replace
    struct: Struct | None = None
    cleared: Array = None  # histograms for the next level, if it comes whole
    recording: Recording | None = None


class TreeKernels:
    """The part of `CudaBackend` that grows trees."""

    comm: Communicator
    histogram_bytes: int
    dense_depth: int
    recordings: dict[Hashable, Recording]
    _device: CudaDevice

    def init_growth(self, growth: Growth, inputs: TreeInputs) -> Array:
        never_waits = self.comm.is_local and growth.rule.max_depth <= self.dense_depth
        spare_bytes = never_waits * self.histogram_bytes // RECORDING_SHARE  # for all recordings
        kinds = growth.rule.directions, growth.bins.is_nominal.view(np.uint8)
        on_device = (cupy.asarray(own) if np.count_nonzero(own) else None for own in kinds)
        workspace = growth.workspace = Workspace(*on_device)
        shape, n_sets = _shape_of(growth), len(inputs.g)
        recorded = self.recordings.get(shape)
        if recorded and recorded.slot_bytes >= growth.slot_bytes:
            workspace.recording = recorded
            roots, cleared = recorded.roots, recorded.root_histograms
        else:
            self.recordings.pop(shape, None)
            roots = cupy.empty((1, growth.n_trees), np.uint32)
            cleared = _plan_clearing(growth, growth.n_trees, self.histogram_bytes)
            n_bytes = growth.n_trees * growth.slot_bytes << growth.rule.max_depth
            if n_bytes + sum(each.n_bytes for each in self.recordings.values()) <= spare_bytes:
                workspace.recording = Recording(shape, growth.slot_bytes, n_bytes, roots, cleared)

        n_cells = 0 if cleared is None else cleared.size
        work = max(inputs.g.shape[2], growth.rows.shape[1] // n_sets, n_cells // n_sets // 8)
        self._device.launch(
            "init_growth",
            (self._device.blocks_for(work // 2, shared_by=2 * n_sets), n_sets),
            *(self._struct_of(growth), self._inputs(inputs, growth.rule.l2)),
            *(len(growth.nodes), roots, cleared, n_cells),
            threads=ROOT_THREADS,
        )
        return roots

    def grow_subtrees(self, growth: Growth, level: Level) -> Array:
        recording = growth.workspace.recording
        if not (recording and recording.n_nodes):
            return level.ids
        first = (self._struct_of(growth).packed,)
        for kernel, grid, arguments, threads, shared_bytes in recording.launches:
            self._device.send(kernel, grid, first + arguments, threads, shared_bytes)
        growth.n_nodes = recording.n_nodes
        return level.ids[:, :0]

    def build_histograms(self, growth: Growth, level: Level) -> Array:
        device, workspace, (n_sides, n_built) = self._device, growth.workspace, level.ids.shape
        histograms, workspace.cleared = workspace.cleared, None
        if histograms is None:
            histograms = _empty_histograms(growth, n_sides * n_built)
            histograms.data.memset_async(0, n_built * growth.slot_bytes)

        n_tiles = ceil_div(len(growth.bins.sizes), device.tile_columns)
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
        workspace, ids, n_columns = growth.workspace, level.ids, len(growth.bins.sizes)
        candidates = cupy.empty(ids.size * n_columns * CANDIDATE_BYTES, np.uint8)
        children = cupy.empty((2, ids.size), np.uint32)
        self._launch(
            "search_splits" if _is_plain(growth) else "search_any_splits",
            (ids.shape[1] * n_columns,),
            *(growth, ids, ids.shape[1], histograms, level.parent_histograms),
            *(candidates, first_child, children),
            threads=WARP * max(len(ids), ceil_div(growth.bins.most_bins, WARP)),
        )
        if workspace.recording and level.depth + 1 == growth.rule.max_depth:
            workspace.recording.n_nodes = first_child + children.size
            self.recordings[workspace.recording.shape] = workspace.recording
        return children

    def partition(self, growth: Growth, level: Level) -> None:
        level_bytes = self.histogram_bytes if level.depth + 1 < self.dense_depth else 0
        n_slots = level.ids.size
        cleared = _plan_clearing(growth, 2 * n_slots, level_bytes)
        n_cells = 0 if cleared is None else cleared.size // 2  # the others are subtracted
        n_pieces = n_slots + max(growth.rows.shape[1], n_cells // 16) // LEAST_PARTITION_ROWS
        grid = (min(n_pieces, PARTITION_BLOCKS * self._device.n_multiprocessors),)
        arguments = level.ids, n_slots, level.depth, cleared, n_cells
        self._launch("partition_rows", grid, growth, *arguments)

    def _launch(
        self, kernel: str, grid: Grid, growth: Growth, *arguments: Any, **options: int
    ) -> None:
        launch = self._device.launch(kernel, grid, self._struct_of(growth), *arguments, **options)
        if recording := growth.workspace.recording:
            recording.launches.append(launch._replace(arguments=launch.arguments[1:]))

    def _inputs(self, inputs: TreeInputs, l2: Array) -> Struct:
        has_entries = isinstance(l2, cupy.ndarray)
        return self._device.struct(
            "TreeInputs",
            inputs._asdict(),
            l2_entries=l2 if has_entries else None,
            l2=0.0 if has_entries else l2,
            n_l2_entries=l2.size if has_entries else 0,
            n_row_lists=1 if inputs.rows is None else len(inputs.rows),
            gradient_bits=inputs.gradient_bits,
            sample_start=inputs.sample.start,
            sample_step=inputs.sample.step,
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
                directions=workspace.directions,
                is_nominal=workspace.is_nominal,
                n_rows=len(bins.by_row),
                row_bytes=bins.by_row.shape[1],
                n_columns=len(bins.sizes),
                n_bins=bins.n_bins,
                n_sets=n_sets,
                n_training=n_training,
                n_derivatives=n_derivatives,
                width=growth.values.shape[1],
                n_penalties=growth.penalties.shape[1],
                n_drawn=growth.rows.shape[1] // growth.n_trees,
                min_rows=rule.min_samples_leaf,
            )
        return workspace.struct


def _is_plain(growth: Growth) -> bool:
    """Whether the leaner of the two search kernels will do."""
    workspace = growth.workspace
    has_kinds = workspace.directions is not None or workspace.is_nominal is not None
    return not (has_kinds or growth.is_coupled or growth.rule.root_share)


def _shape_of(growth: Growth) -> Hashable:
    """What the levels' launches depend on. The rows decide only how many blocks are best."""
    columns = len(growth.bins.sizes), growth.bins.most_bins, _is_plain(growth)
    leaves = growth.derivatives.shape[2], growth.values.shape[1]
    return growth.rule.max_depth, growth.n_trees, columns, leaves, growth.rows.size.bit_length()


def _plan_clearing(growth: Growth, n_slots: int, most_bytes: int) -> Array | None:
    """The next level's histograms, for the kernel before it to clear, if that level comes whole."""
    if n_slots * growth.slot_bytes > most_bytes:
        return None
    growth.workspace.cleared = _empty_histograms(growth, n_slots)
    return growth.workspace.cleared


def _empty_histograms(growth: Growth, n_slots: int) -> Array:
    return cupy.empty((n_slots, growth.bins.n_bins, growth.derivatives.shape[2] + 1), np.int64)


@cache
def _shares_that_fill(n_at_once: int, n_tasks: int) -> int:
    """The fewest shares of each task's rows that leave the last wave of blocks nearly full."""
    for n_waves in range(1, MOST_WAVES + 1):
        n_shares = max(1, n_waves * n_at_once // n_tasks)
        if 0.85 <= n_shares * n_tasks / (n_waves * n_at_once) <= 1:
            break
    return n_shares
