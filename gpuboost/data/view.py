"""The shared table as one member sees it. Only what has seen labels is the member's own."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from gpuboost.backend import (
    LOCAL,
    Bins,
    CodeColumns,
    Communicator,
    Result,
    ceil_div,
    collective_property,
)
from gpuboost.data.bags import Bag
from gpuboost.data.binned import BinnedColumns
from gpuboost.data.bins import Binning, as_bins, fit_binning, snap_to_jumps
from gpuboost.data.dataset import Dataset, Matrix
from gpuboost.data.labels import Labels
from gpuboost.data.scaling import ScaledColumns, robust_summaries, scale_columns, weighted_summaries
from gpuboost.data.stats import BINNING_ROWS, column_stats, sample_rows
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Scaling

# Enough for a column's scale, and to place a jump of the target within a thirtieth of a bin.
SAMPLE_ROWS = 8192


@dataclass(frozen=True)
class Part:
    """The rows on which a member's training loss is taken, or its validation loss."""

    rows: slice | Array  # of the matrix
    labels: Labels  # on the device
    size: int  # the rows that count, on all workers


class DataView:
    """What a learner gets. It scores all rows of the `matrix` at once.

    The `training` part is the whole table, with a weight of zero on any row that is not among the
    `trained` ones. Without `robust_scaling`, columns are standardised by their weighted moments.
    """

    def __init__(self, dataset: Dataset, bag: Bag, *, robust_scaling: bool = True) -> None:
        self.backend = backend = dataset.backend
        self.directions, self.code_columns = dataset.directions, dataset.code_columns
        self._dataset, self._bag, self._robust_scaling = dataset, bag, robust_scaling
        self._scalings: dict[Hashable, Any] = {}
        self._shared: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        self.matrix, self.stats = dataset.matrix, dataset.stats
        if bag.means:
            columns, values = (backend.xp.asarray(array) for array in bag.means)
            self.matrix = Matrix(backend, dataset.matrix.pieces, (columns, values))

        self.trained = None if bag.training is None else backend.to_device(bag.training)
        self.n_trained = len(dataset.labels[0] if bag.training is None else bag.training)
        self.parts = _parts(dataset, bag)
        self.training = self.parts[0]
        if self.trained is not None:  # a scaling must not know how far later rows reach
            own = self.sample(BINNING_ROWS, backend.comm)
            self.stats = column_stats(backend, own, dataset.max_bins)
        self._sample_on_device = self.sample(SAMPLE_ROWS)
        (self._sample,) = backend.to_host([self._sample_on_device])

    @property
    def training_rows(self) -> slice | Array:
        """Those that have weight."""
        return self.training.rows if self.trained is None else self.trained

    def sample(self, most: int, comm: Communicator = LOCAL) -> Array:
        """Some of the matrix's training rows."""
        if self.trained is None:
            return sample_rows(self.backend.xp, self.matrix[self.training.rows], most, comm)
        return self.matrix[sample_rows(self.backend.xp, self.trained, most, comm)]

    def shared(self, make: Callable[..., Result], *settings: Hashable) -> Result:
        """`make(self, *settings)`, or the same that another of the member's learners holds."""
        result: Result | None = self._shared.get(key := (make, *settings))
        if result is None:
            result = self._shared[key] = make(self, *settings)
        return result

    @collective_property
    def binning(self) -> Binning:
        """The table's, but for the member's target means, and for cuts near jumps of its y."""
        dataset, training, means = self._dataset, self._bag.training, self._mean_columns
        stats = [self.stats[j] if j in means else own for j, own in enumerate(dataset.stats)]
        y = dataset.labels[0].y
        y = (
            sample_rows(np, y, SAMPLE_ROWS)
            if training is None
            else y[sample_rows(np, training, SAMPLE_ROWS)]
        )
        stats = snap_to_jumps(self.backend, stats, self._sample_on_device, self._sample, y)
        return fit_binning(stats, dataset.pages)

    @collective_property
    def bins(self) -> Bins:
        is_shared = np.array_equal(self._places, np.arange(len(self._dataset.binning.columns)))
        return self._dataset.bins if is_shared else self.matrix.bins(self.binning)

    @collective_property
    def first_pages(self) -> tuple[Binning, Bins]:
        """`binning` and `bins`, without the later pages of columns of levels."""
        _, firsts = np.unique(self.binning.columns, return_index=True)
        if len(firsts) == len(self.binning.columns):
            return self.binning, self.bins
        backend, binning = self.backend, self.binning.take(firsts)
        columns = CodeColumns((self.bins.by_column,), backend.to_device(firsts.astype(np.uint32)))
        rows = backend.xp.arange(len(self.matrix), dtype=np.uint32)
        return binning, as_bins(backend, *backend.lay_out(columns, rows), binning)

    @collective_property
    def binned_columns(self) -> BinnedColumns:
        binning, places, tables = self.binning, self._places.copy(), [self._dataset.codes]
        if len(own := np.flatnonzero(places < 0)):
            places[own] = len(tables[0]) + np.arange(len(own))
            tables.append(self.matrix.codes(binning.take(own)))
        return BinnedColumns(
            binning, self.directions[binning.columns], (*tables,), places.astype(np.uint32)
        )

    def scaled_columns(self, *, for_distances: bool, rescale: bool) -> ScaledColumns:
        """The columns that vary. A distance clips them, and leaves out any that is constrained."""
        return self._once(self._scale, for_distances, rescale)

    def scaling_in_range(self, *, fenced: bool) -> Scaling:
        """The columns that a distance reads, held to their range in training.

        Held-out rows cannot vouch for what a learner does beyond it, as on later dates.
        """
        return self._once(self._narrow, fenced)

    @property
    def _mean_columns(self) -> set[int]:
        return {*self._bag.means.columns.tolist()} if self._bag.means else set()

    @collective_property
    def _places(self) -> HostArray:
        """For each binned column, the table's that has the same codes, or else -1."""

        def keys(binning: Binning) -> list[tuple[int, bytes]]:
            return [*zip(binning.columns.tolist(), map(bytes, binning.edges), strict=True)]

        known = {key: place for place, key in enumerate(keys(self._dataset.binning))}
        means = self._mean_columns
        return np.array(
            [-1 if key[0] in means else known.get(key, -1) for key in keys(self.binning)]
        )

    def _once(self, make: Callable[..., Result], *settings: bool) -> Result:
        if (key := (make.__name__, *settings)) not in self._scalings:
            # Terms merge only if they share a scaling, so of two racing threads the first wins.
            self._scalings.setdefault(key, make(*settings))
        result: Result = self._scalings[key]
        return result

    def _scale(self, for_distances: bool, rescale: bool) -> ScaledColumns:
        stats = {
            index: own
            for index, own in enumerate(self.stats)
            if own.has_spread
            and index not in self.code_columns
            and not (for_distances and self.directions[index])
        }
        if self._robust_scaling:
            own_share = ceil_div(SAMPLE_ROWS * self.n_trained, self.training.size)
            sample = sample_rows(np, self._sample, own_share)
            summaries = robust_summaries(self.backend.comm, sample, stats)
        else:
            matrix, weights = self.matrix[self.training.rows], self.training.labels.weights
            summaries = weighted_summaries(self.backend, matrix, weights, stats)
        clip = for_distances and self._robust_scaling
        return scale_columns(self.backend, [*stats], summaries, clip=clip, rescale=rescale)

    def _narrow(self, fenced: bool) -> Scaling:
        scaling = self.scaled_columns(for_distances=True, rescale=True).scaling
        wide = self.scaled_columns(for_distances=False, rescale=True).scaling
        scaling = scaling if fenced else wide.take(scaling.columns)
        ends = np.reshape([self.stats[j].extremes for j in scaling.columns], (-1, 2))
        low, high = np.maximum(scaling.low, ends[:, 0]), np.minimum(scaling.high, ends[:, 1])
        return replace(scaling, low=low, high=high)


def _parts(dataset: Dataset, bag: Bag) -> list[Part]:
    backend, table = dataset.backend, dataset.labels[0]
    pieces = zip(dataset.matrix.spans, dataset.labels_on_device, strict=True)
    parts = [Part(rows, labels, backend.comm.sum(len(labels))) for rows, labels in pieces]
    if bag.training is not None:
        # Without weights of the user's, a byte a row is enough.
        is_even = table.weights is None and bag.repeats is None
        weights = np.zeros(len(table), bool if is_even else np.float64)
        weights[bag.training] = is_even or bag.training_labels(table).weights
        labels = replace(parts[0].labels, weights=backend.to_device(weights))
        parts[0] = Part(parts[0].rows, labels, backend.comm.sum(len(bag.training)))
    if bag.held_out is not None:
        labels = bag.held_out_labels(table).map(backend.to_device)
        parts.append(Part(backend.to_device(bag.held_out), labels, backend.comm.sum(len(labels))))
    return parts
