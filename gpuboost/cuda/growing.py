"""The launches that grow trees: one to plant them, and three for each level."""

from dataclasses import dataclass
from functools import cache

import cupy
import numpy as np

from gpuboost.arrays import Array
from gpuboost.backend import Growth, Level, Seedbed, ceil_div
from gpuboost.cuda.arguments import Struct
from gpuboost.cuda.card import WARP, Card

# As in the kernels.
PLANTING_THREADS = 512
HISTOGRAM_THREADS, TILE_COLUMNS, BIN_BYTES, LEAST_SHARE = 512, 16, 256, 2048
PARTITION_ROWS = 1024
CANDIDATE_BYTES = 16

# The blocks that a multiprocessor holds at once, by their kernels' registers.
HISTOGRAM_BLOCKS, PARTITION_BLOCKS = 2, 4
MOST_WAVES = 8


@dataclass
class Workspace:
    """`Growth.workspace`."""

    most_bins: int
    directions: Array | None  # the rule's, if it has any
    nodes: Array = None  # those that `struct` points to, which `Growth.reserve` may replace
    struct: Struct | None = None
    cleared: Array = None  # histograms for the next level, if it comes whole


def plant(card: Card, growth: Growth, seedbed: Seedbed, histogram_bytes: int) -> Array:
    directions = cupy.asarray(growth.rule.directions) if growth.rule.directions.any() else None
    growth.workspace = Workspace(int(growth.bins.sizes.max()), directions)
    l2, rows, n_sets = growth.rule.l2, seedbed.rows, len(seedbed.g)
    has_entries = isinstance(l2, cupy.ndarray)
    bed = card.struct(
        "Seedbed",
        g=seedbed.g,
        h=seedbed.h,
        largest=seedbed.largest,
        rows=rows,
        l2_entries=l2 if has_entries else None,
        l2=0.0 if has_entries else l2,
        n_l2_entries=l2.size if has_entries else 0,
        n_row_lists=1 if rows is None else len(rows),
        n_drawn=seedbed.n_drawn,
        gradient_bits=seedbed.gradient_bits,
        sample_start=seedbed.sample.start,
        sample_step=seedbed.sample.step,
        seed=seedbed.seed,
    )
    roots = cupy.empty((1, growth.n_trees), np.uint32)
    cleared, n_cells = _plan_clearing(growth, 1, growth.n_trees, histogram_bytes)
    work = max(seedbed.g.shape[2], growth.rows.shape[1] // n_sets, n_cells // n_sets // 8)
    grid = card.blocks_for(work // 2, shared_by=2 * n_sets), n_sets
    arguments = _struct_of(card, growth), bed, len(growth.nodes), roots, cleared, n_cells
    card.launch("plant", grid, *arguments, threads=PLANTING_THREADS)
    return roots


def build_histograms(card: Card, growth: Growth, level: Level) -> Array:
    workspace, (n_sides, n_built) = growth.workspace, level.ids.shape
    histograms, workspace.cleared = workspace.cleared, None
    if histograms is None or len(histograms) != n_sides * n_built:
        del histograms  # its memory may serve
        histograms = _empty_histograms(growth, n_sides * n_built)
        histograms[:n_built].data.memset_async(0, n_built * growth.slot_bytes)

    tasks = ceil_div(len(growth.bins.sizes), TILE_COLUMNS), ceil_div(growth.derivatives.shape[2], 2)
    shared_bytes = BIN_BYTES * workspace.most_bins
    n_at_once = card.n_multiprocessors * min(HISTOGRAM_BLOCKS, card.shared_bytes // shared_bytes)
    n_shares = min(
        _shares_that_fill(n_at_once, tasks[0] * tasks[1]),
        n_built + growth.rows.shape[1] // n_sides // LEAST_SHARE,
    )
    card.launch(
        "build_histograms",
        (*tasks, n_shares),
        *(
            _struct_of(card, growth),
            level.ids,
            n_built,
            level.depth,
            workspace.most_bins,
            histograms,
        ),
        threads=HISTOGRAM_THREADS,
        shared_bytes=shared_bytes,
    )
    return histograms


def split(card: Card, growth: Growth, level: Level, histograms: Array, first_child: int) -> Array:
    ids, n_columns = level.ids, len(growth.bins.sizes)
    candidates = cupy.empty(ids.size * n_columns * CANDIDATE_BYTES, np.uint8)
    children = cupy.empty((2, ids.size), np.uint32)
    is_plain = growth.workspace.directions is None and not growth.is_coupled
    card.launch(
        "search_splits" if is_plain else "search_any_splits",
        (ids.shape[1] * n_columns,),
        *(_struct_of(card, growth), ids, ids.shape[1], histograms, level.parent_histograms),
        *(candidates, first_child, children),
        threads=WARP * max(len(ids), ceil_div(growth.workspace.most_bins, WARP)),
    )
    return children


def partition(card: Card, growth: Growth, level: Level, histogram_bytes: int) -> None:
    n_slots = level.ids.size
    cleared, n_cells = _plan_clearing(growth, 2, n_slots, histogram_bytes)
    n_pieces = n_slots + max(growth.rows.shape[1], n_cells // 16) // PARTITION_ROWS
    grid = (min(n_pieces, PARTITION_BLOCKS * card.n_multiprocessors),)
    arguments = _struct_of(card, growth), level.ids, n_slots, level.depth, cleared, n_cells
    card.launch("partition_rows", grid, *arguments)


def _plan_clearing(
    growth: Growth, n_sides: int, n_built: int, most_bytes: int
) -> tuple[Array, int]:
    """The next level's histograms if they are within `most_bytes`, and how many cells to clear."""
    if n_sides * n_built * growth.slot_bytes > most_bytes:
        return None, 0
    cleared = growth.workspace.cleared = _empty_histograms(growth, n_sides * n_built)
    return cleared, cleared.size // n_sides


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


def _struct_of(card: Card, growth: Growth) -> Struct:
    workspace: Workspace = growth.workspace
    if workspace.struct is None or workspace.nodes is not growth.nodes:
        bins, rule, (n_sets, n_training, n_derivatives) = (
            growth.bins,
            growth.rule,
            growth.derivatives.shape,
        )
        workspace.nodes = growth.nodes
        workspace.struct = card.struct(
            "Growth",
            by_row=bins.by_row,
            by_column=bins.by_column,
            offsets=bins.offsets,
            directions=workspace.directions,
            derivatives=growth.derivatives,
            penalties=growth.penalties,
            spreads=growth.spreads,
            units=growth.units,
            rows=growth.rows,
            nodes=growth.nodes,
            values=growth.values,
            n_rows=len(bins.by_row),
            row_bytes=bins.by_row.shape[1],
            n_columns=len(bins.sizes),
            n_bins=bins.n_bins,
            n_sets=n_sets,
            n_training=n_training,
            n_derivatives=n_derivatives,
            width=growth.values.shape[1],
            n_penalties=growth.penalties.shape[1],
            n_trees=growth.n_trees,
            n_drawn=growth.rows.shape[1] // growth.n_trees,
            min_rows=rule.min_samples_leaf,
            columns_per_split=rule.columns_per_split,
            noise=rule.noise,
        )
    return workspace.struct
