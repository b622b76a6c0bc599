"""The steps that grow trees, and that follow rows to their leaves."""

import numpy as np

from gpuboost.backend import (
    CodeColumns,
    Communicator,
    GrownTrees,
    Growth,
    Level,
    TreeInputs,
    TreeSize,
    as_nodes,
)
from gpuboost.cpu import pruning, roots, routing, screening
from gpuboost.cpu.codes import codes_of
from gpuboost.cpu.histograms import build_histograms
from gpuboost.cpu.partition import partition
from gpuboost.cpu.recording import Recorder
from gpuboost.cpu.routes import new_routes, plan_routes
from gpuboost.cpu.splits import search_of, split_nodes
from gpuboost.cpu.subtrees import grow_small_subtrees, grows_whole, whole_trees
from gpuboost.model.arrays import HostArray

NO_PLACES, NO_LISTS = np.empty(0, np.uint32), np.empty((0, 0), np.uint32)


def _rows_held(nodes: HostArray, ids: HostArray) -> int:
    return int((nodes["stop"][ids] - nodes["start"][ids]).sum())


def _scaled(inputs: TreeInputs) -> screening.Scaled:
    g, h = np.ascontiguousarray(inputs.g), np.ascontiguousarray(inputs.h)
    return g, h, inputs.largest, inputs.bits


class TreeKernels(Recorder):
    """The part of `CpuBackend` that grows trees. A `Growth.workspace` is its `Codes`."""

    comm: Communicator

    def can_record(self, size: TreeSize) -> bool:
        return self.comm.is_local and grows_whole(size, self._threads.count)

    def init_growth(self, growth: Growth, inputs: TreeInputs) -> HostArray:
        scaled, n_trees = _scaled(inputs), growth.n_trees
        if self.is_recording:  # a replay clears and copies all records, so keep those that can fill
            most = 2 * n_trees * max(1, inputs.n_drawn // growth.rule.min_samples_leaf)
            growth.nodes, growth.values = growth.nodes[:most], growth.values[:most]
        if not inputs.screen:
            self._fill_derivatives(growth, inputs)
        survey, l2 = (inputs.survey.start, inputs.survey.step), np.ravel(growth.rule.l2)
        by_set = growth.penalties, growth.spreads, growth.units
        self._step(roots.set_units, *scaled, survey, l2.astype(float, copy=False), by_set)
        words = growth.nodes.view(np.int64).ravel(), growth.values.view(np.int64).ravel()
        lists = NO_LISTS if inputs.rows is None else np.ascontiguousarray(inputs.rows, np.uint32)
        rows = growth.rows[0].reshape(n_trees, growth.rows.shape[1] // n_trees)
        nodes, n_drawn = as_nodes(growth.nodes), 0 if inputs.screen else inputs.n_drawn
        self._step(roots.set_roots, nodes, words, lists, rows, n_drawn, inputs.seed)
        growth.workspace = (
            None if self.is_recording else codes_of(growth.bins, growth.derivatives.shape[2])
        )
        return np.arange(n_trees, dtype=np.uint32)[None]

    def _fill_derivatives(self, growth: Growth, inputs: TreeInputs) -> None:
        work = 3 * inputs.g.size
        self._shared_step(roots.to_fixed_point, work, *_scaled(inputs), growth.derivatives)

    def draw_sample(self, growth: Growth, inputs: TreeInputs) -> None:
        assert inputs.screen
        survey = growth.spreads, inputs.n_surveyed, float(inputs.screen.share)
        written = growth.derivatives, growth.nodes.view(np.int64), growth.rows_at(0)
        always = np.empty(0, np.uint8) if inputs.screen.always is None else inputs.screen.always
        arguments = _scaled(inputs), survey, always, inputs.seed, inputs.first_row, written
        self._shared_step(screening.draw_sample, 3 * inputs.g.size, *arguments)

    def sum_leaves(self, growth: Growth, inputs: TreeInputs) -> HostArray:
        """By record."""
        growth.leaves, sums = self.find_leaves(growth.trees), self.empty((growth.n_nodes, 3), "i8")
        self._step(sums.fill, 0)
        arguments = _scaled(inputs), growth.leaves, sums
        self._shared_step(screening.sum_leaves, 3 * inputs.g.size, *arguments)
        return sums

    def settle(self, growth: Growth, inputs: TreeInputs, sums: HostArray) -> None:
        tables = as_nodes(growth.nodes), growth.values, growth.penalties, growth.units
        self._step(screening.settle, *tables, sums)

    def hand_out(self, growth: Growth, inputs: TreeInputs, own_sums: HostArray) -> HostArray:
        assert inputs.screen
        nodes, leaves = as_nodes(growth.trees.records), self.find_leaves(growth.trees)
        is_leaf, growth.leaves = nodes["gain"] == 0, None
        nodes["stop"] = (counts := own_sums[:, 2] * is_leaf).cumsum()
        nodes["start"] = starts = nodes["stop"] - counts
        rows = growth.rows_at(inputs.screen.depth)
        screening.list_by_leaf(leaves, inputs.g.shape[2], starts, rows)
        self._fill_derivatives(growth, inputs)
        can_split = is_leaf & (nodes["count"] >= 2 * growth.rule.min_samples_leaf)
        return np.flatnonzero(can_split).astype(np.uint32)[None]

    def grow_subtrees(self, growth: Growth, level: Level) -> HostArray:
        if not self.is_recording:
            return grow_small_subtrees(self._threads, growth, level)
        self._step(whole_trees(self._threads, growth))
        growth.n_nodes = len(growth.nodes)
        none_left: HostArray = level.ids[:, :0]
        return none_left

    def build_histograms(self, growth: Growth, level: Level) -> HostArray:
        bins, rows, nodes = growth.bins, growth.rows_at(level.depth), as_nodes(growth.nodes)
        shape = growth.derivatives.shape[2] + 1, bins.n_bins
        work = _rows_held(nodes, level.ids[0]) * bins.n_columns * (shape[0] // 2)
        histograms = np.empty((level.ids.size, *shape), np.int64)
        remainders = np.empty((self._threads.shares_for(work), *shape), np.int64)
        inputs = growth.workspace, growth.derivatives, rows, nodes, level.ids[0]
        continued = self._threads.run(build_histograms, work, *inputs, histograms, remainders)
        for worker, slot in enumerate(continued):
            if slot >= 0:
                histograms[slot] += remainders[worker]
        return histograms

    def split(
        self, growth: Growth, level: Level, histograms: HostArray, first_child: int
    ) -> HostArray:
        children = np.empty((2, level.ids.size), np.uint32)
        parents = histograms if level.parent_histograms is None else level.parent_histograms
        inputs = search_of(growth, growth.workspace), histograms, parents, level.ids
        self._threads.run(split_nodes, 2 * histograms.size, *inputs, first_child, children)
        return children

    def partition(self, growth: Growth, level: Level) -> None:
        source, target = growth.rows_at(level.depth), growth.rows_at(level.depth + 1)
        # Siblings in turn: smaller nodes cost more for each row, and must not all go to one thread.
        nodes, ids = as_nodes(growth.nodes), level.ids.T.ravel()
        ids = ids[nodes["gain"][ids] > 0]
        arguments = growth.bins.by_column, source, target, nodes, growth.nodes.view(np.int64), ids
        self._threads.run(partition, 2 * _rows_held(nodes, ids), *arguments)

    def prune(self, growth: Growth) -> None:
        nodes, heap = as_nodes(growth.trees.records), self.empty((growth.most_leaves,), np.uint32)
        min_gain = float(growth.rule.min_gain)
        self._step(pruning.prune, nodes, growth.n_trees, heap, growth.units[1], min_gain)

    def find_leaves(self, trees: GrownTrees, columns: CodeColumns | None = None) -> HostArray:
        if trees.leaves is not None and not columns:
            return np.asarray(trees.leaves)
        columns = columns or CodeColumns((trees.bins.by_column,), NO_PLACES)
        leaves = self.empty((trees.n_trees, columns.tables[0].shape[1]), np.uint32)
        sizes = len(trees.records), trees.n_trees, trees.bins.n_columns
        routes = new_routes(self.empty, *sizes, trees.bins.is_nominal is not None)
        self._step(
            plan_routes, as_nodes(trees.records), np.arange(trees.n_trees, dtype="u4"), routes
        )
        arguments = columns.padded_tables, columns.places, routes, leaves
        self._shared_step(routing.find_leaves, 2 * leaves.size, *arguments)
        return leaves
