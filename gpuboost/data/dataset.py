"""The rows of one fit, on its device."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuboost.backend import Backend, Bins, Result, ceil_div
from gpuboost.backend.communicator import collective_property
from gpuboost.data.bins import BinnedColumns, Binning, as_bins, fit_binning, snap_to_jumps
from gpuboost.data.labels import Labels
from gpuboost.data.pages import page_cuts
from gpuboost.data.scaling import ScaledColumns, robust_summaries, scale_columns, weighted_summaries
from gpuboost.data.stats import column_stats, sample_rows
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Scaling

# Enough for a column's scale, and to place a jump of the target within a thirtieth of a bin.
SAMPLE_ROWS = 8192


@dataclass(frozen=True)
class Examples:
    """Derived columns, and their target."""

    matrix: Array
    labels: Labels
    rows: HostArray | None = None  # where they stand in the table, if they are a part of it


@dataclass(frozen=True)
class FitSize:
    """What the memory of a fit depends on."""

    rows: int
    columns: int
    outputs: int
    bins: int  # of all columns together, at most
    validation_rows: int = 0  # among `rows`


@dataclass(frozen=True)
class Part:
    """The training rows of a dataset, or its validation rows."""

    rows: slice
    labels: Labels  # on the device
    size: int  # its rows on all workers


class Dataset:
    """Training rows and then validation rows in one matrix, so that a learner scores both at once.

    Bins and scalings are made when a learner first asks, from the training rows alone. Without
    `robust_scaling`, columns are standardised by their weighted moments, and are not clipped.
    """

    def __init__(
        self,
        backend: Backend,
        examples: list[Examples],
        directions: HostArray,
        max_bins: int,
        code_columns: Mapping[int, int] = {},
        *,
        robust_scaling: bool = True,
    ) -> None:
        xp = backend.xp
        self.backend = backend
        self.directions = directions  # the monotone constraint on each derived column
        self.code_columns = code_columns  # see `Schema.code_columns`
        self.has_classes = examples[0].labels.classes is not None
        self._robust_scaling = robust_scaling
        matrices = [backend.to_device(part.matrix) for part in examples]
        self.matrix = matrices[0] if len(matrices) == 1 else xp.concatenate(matrices)

        self.parts: list[Part] = []
        start = 0
        for labels in (part.labels for part in examples):
            rows = slice(start, start := start + len(labels.y))
            size = backend.comm.sum(len(labels.y))
            self.parts.append(Part(rows, labels.map(backend.to_device), size))
        self.training = self.parts[0]
        self.part_rows = [part.rows for part in self.parts]

        training = self.matrix[self.training.rows]
        self._stats = column_stats(backend, training, max_bins)
        self._sample_on_device = sample_rows(xp, training, SAMPLE_ROWS)
        (self._sample,) = backend.to_host([self._sample_on_device])
        self._sample_y = sample_rows(np, examples[0].labels.y, SAMPLE_ROWS)
        self._kept: dict[Hashable, Any] = {}

    @collective_property
    def binning(self) -> Binning:
        sample = self._sample_on_device, self._sample, self._sample_y
        pages = page_cuts(self.backend, self.matrix[self.training.rows], self.code_columns)
        return fit_binning(snap_to_jumps(self.backend, self._stats, *sample), pages)

    @collective_property
    def bins(self) -> Bins:
        binning = self.binning
        by_row, by_column = self.backend.bin(self.matrix, binning.columns, binning.edges)
        return as_bins(self.backend, by_row, by_column, binning.sizes, binning.is_nominal)

    @collective_property
    def binned_columns(self) -> BinnedColumns:
        binning, bins = self.binning, self.bins
        return BinnedColumns(binning, bins.by_column, bins.sizes, self.binned_directions)

    @collective_property
    def first_pages(self) -> tuple[Binning, Bins]:
        """`binning` and `bins`, without the later pages of columns of levels."""
        _, firsts = np.unique(self.binning.columns, return_index=True)
        if len(firsts) == len(self.binning.columns):
            return self.binning, self.bins
        columns = self.binned_columns.take(self.backend, firsts)
        return columns.binning, replace(columns.lay_out(self.backend), serve_many_trees=True)

    @collective_property
    def binned_directions(self) -> HostArray:
        directions: HostArray = self.directions[self.binning.columns]
        return directions

    def keep(self, key: Hashable, make: Callable[[], Result]) -> Result:
        """What a learner makes once in a fit, and finds again in later rounds."""
        if key not in self._kept:
            # Terms merge only if they share an object, so of two racing threads the first wins.
            self._kept.setdefault(key, make())
        kept: Result = self._kept[key]
        return kept

    def scaling_in_range(self, *, fenced: bool) -> Scaling:
        """The columns that a distance reads, held to their range in training.

        Held-out rows cannot vouch for what a learner does beyond it, as on later dates.
        """

        def narrow() -> Scaling:
            scaling = self.scaled_columns(for_distances=True, rescale=True).scaling
            wide = self.scaled_columns(for_distances=False, rescale=True).scaling
            scaling = scaling if fenced else wide.take(scaling.columns)
            ends = np.reshape([self._stats[j].extremes for j in scaling.columns], (-1, 2))
            low, high = np.maximum(scaling.low, ends[:, 0]), np.minimum(scaling.high, ends[:, 1])
            return replace(scaling, low=low, high=high)

        return self.keep((Scaling, fenced), narrow)

    def scaled_columns(self, *, for_distances: bool, rescale: bool) -> ScaledColumns:
        """The columns that vary. A distance clips them, and leaves out any that is constrained."""

        def scale() -> ScaledColumns:
            stats = {
                index: own
                for index, own in enumerate(self._stats)
                if own.has_spread
                and index not in self.code_columns
                and not (for_distances and self.directions[index])
            }
            if self._robust_scaling:
                own_share = ceil_div(SAMPLE_ROWS * len(self.training.labels.y), self.training.size)
                sample = sample_rows(np, self._sample, own_share)
                summaries = robust_summaries(self.backend.comm, sample, stats)
            else:
                matrix, weights = self.matrix[self.training.rows], self.training.labels.weights
                summaries = weighted_summaries(self.backend, matrix, weights, stats)
            clip = for_distances and self._robust_scaling
            return scale_columns(self.backend, [*stats], summaries, clip=clip, rescale=rescale)

        return self.keep((ScaledColumns, for_distances, rescale), scale)
