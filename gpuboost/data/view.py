"""The shared table as one member sees it. Only what has seen labels is the member's own."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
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
from gpuboost.data.bags import Bag, training_mask
from gpuboost.data.binned import BinnedColumns
from gpuboost.data.bins import Binning, as_bins, fit_binning
from gpuboost.data.dataset import Dataset, Matrix
from gpuboost.data.jumps import deviations_of, snap_to_jumps
from gpuboost.data.labels import Labels
from gpuboost.data.scaling import ScaledColumns, robust_summaries, scale_columns, weighted_summaries
from gpuboost.data.stats import BINNING_ROWS, ColumnStats, column_stats, sample_places, sample_rows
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


class Shortlist(NamedTuple):
    """Of a view that has some columns of a sparse table, for some rounds."""

    lasting: "DataView"  # the member's, for what its learners share through the whole fit
    gains: HostArray  # that each column promises


class DataView:
    """What a learner gets. It scores all rows of the `matrix` at once.

    The `training` part is the whole table, with a weight of zero on any row that is not among the
    `trained` ones. Without `robust_scaling`, columns are standardised by their weighted moments.
    """

    def __init__(
        self,
        dataset: Dataset,
        bag: Bag,
        *,
        n_members: int = 1,
        robust_scaling: bool = True,
        shortlist: Shortlist | None = None,
    ) -> None:
        self.shortlist = shortlist
        self.backend = backend = dataset.backend
        self.directions, self.code_columns = dataset.directions, dataset.code_columns
        self.level_columns = dataset.level_columns
        self.interactions, self.is_forward = dataset.interactions, dataset.is_forward
        self._dataset, self._bag, self._robust_scaling = dataset, bag, robust_scaling
        # What a learner may take to keep columns that it could make again in each round.
        self.spare_bytes = 2 * backend.histogram_bytes // max(2, n_members)
        self._scalings: dict[Hashable, Any] = {}
        self._shared: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        self.matrix, self._means = dataset.matrix, None
        if bag.means:
            self._means = backend.xp.asarray(bag.means.values)
            replaced = backend.xp.asarray(bag.means.columns), self._means
            self.matrix = Matrix(backend, dataset.matrix.pieces, replaced)

        self.trained = None if bag.training is None else backend.to_device(bag.training)
        self.n_trained = len(dataset.labels[0] if bag.training is None else bag.training)
        self.parts = _parts(dataset, bag)
        self.training = self.parts[0]
        self._survey()

    @property
    def training_rows(self) -> slice | Array:
        """Those that have weight."""
        return self.training.rows if self.trained is None else self.trained

    def training_row_numbers(self) -> Array:
        """The same, never as a slice."""
        return self.backend.xp.arange(self.n_trained) if self.trained is None else self.trained

    def host_labels(self) -> list[Labels]:
        """Those of the `parts`."""
        return _labels_of_parts(self._dataset, self._bag)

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
        dataset, stats, (sample, may_jump, *_) = self._dataset, self._stats, self._surveyed()
        columns = np.append(self._screened[may_jump > 0], self._mean_columns)
        stats = snap_to_jumps(self.backend.comm, stats, columns, sample, self._deviations)
        return dataset.binning if stats is dataset.stats else fit_binning(stats, dataset.pages)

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
        return binning, as_bins(backend, *backend.lay_out(columns, None), binning)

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
    def _mean_columns(self) -> HostArray:
        return self._bag.means.columns if self._bag.means else np.empty(0, np.intp)

    def _training_sample(self, most: int, comm: Communicator = LOCAL) -> HostArray:
        """The numbers of the rows that `sample` takes."""
        places = sample_places(self.n_trained, most, comm)
        if (training := self._bag.training) is not None:
            return training if places is None else training[places]
        return np.arange(self.n_trained, dtype=np.uint32) if places is None else places

    def _survey(self) -> None:
        """Have the device look at the training rows, with no wait yet for what it finds."""
        backend, dataset, rows = self.backend, self._dataset, self._training_sample(SAMPLE_ROWS)
        is_all = len(rows) == self.n_trained
        sample = self.matrix[self.training_rows if is_all else backend.xp.asarray(rows)]
        self._deviations = deviations_of(dataset.flat_y[rows])
        is_screened = dataset.stats.is_coarse & bool(len(rows))
        is_screened[self._mean_columns] = False  # their cuts are yet to be found
        self._screened = columns = np.flatnonzero(is_screened).astype(np.uint32)
        cuts = dataset.stats.cuts[columns]
        found = [sample, backend.screen_jumps(sample, columns, cuts, self._deviations)]
        if self.trained is not None:
            found.append(backend.column_reach(dataset.matrix.pieces[0], self._binning_rows))
        self._surveyed = dataset.downloads.later(found)

    @collective_property
    def _binning_rows(self) -> Array:
        if self.training.size <= BINNING_ROWS:
            return self.trained
        return self.backend.xp.asarray(self._training_sample(BINNING_ROWS, self.backend.comm))

    @collective_property
    def _stats(self) -> ColumnStats:
        """The table's, but for the member's target means."""
        stats = self._dataset.stats
        if self._means is None or self.trained is None:
            return stats
        own = column_stats(self.backend, self._means[self._binning_rows], self._dataset.max_bins)
        return stats.with_columns(self._mean_columns, own)

    @collective_property
    def _extremes(self) -> HostArray:
        """Of the training rows, since a scaling must not know how far later rows reach."""
        if self.trained is None:
            return self._stats.extremes
        extremes: HostArray = self.backend.comm.all_reduce(self._surveyed()[2], np.maximum).T
        extremes = extremes * [-1, 1]
        extremes[self._mean_columns] = self._stats.extremes[self._mean_columns]
        return extremes

    @collective_property
    def _summaries(self) -> tuple[HostArray, HostArray]:
        """The columns that can be scaled, and their fences, centres and deviations."""
        has_spread = np.less(*self._extremes.T)
        has_spread[[*self.code_columns]] = False
        columns, extremes = np.flatnonzero(has_spread), self._extremes[has_spread]
        if not self._robust_scaling:
            matrix, weights = self.matrix[self.training.rows], self.training.labels.weights
            return columns, weighted_summaries(self.backend, matrix, weights, columns, extremes)
        own_share = ceil_div(SAMPLE_ROWS * self.n_trained, self.training.size)
        sample = sample_rows(np, self._surveyed()[0], own_share)
        return columns, robust_summaries(self.backend, sample, columns, extremes)

    @collective_property
    def _places(self) -> HostArray:
        """For each binned column, the table's that has the same codes, or else -1."""
        if self.binning is self._dataset.binning and not self._bag.means:
            return np.arange(len(self.binning.columns))

        def keys(binning: Binning) -> list[tuple[int, bytes]]:
            return [*zip(binning.columns.tolist(), map(bytes, binning.edges), strict=True)]

        known = {key: place for place, key in enumerate(keys(self._dataset.binning))}
        means = {*self._mean_columns.tolist()}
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
        columns, summaries = self._summaries
        if for_distances:
            is_free = self.directions[columns] == 0
            columns, summaries = columns[is_free], summaries[:, is_free]
        clip = for_distances and self._robust_scaling
        return scale_columns(self.backend, columns, summaries, clip=clip, rescale=rescale)

    def _narrow(self, fenced: bool) -> Scaling:
        scaling = self.scaled_columns(for_distances=True, rescale=True).scaling
        wide = self.scaled_columns(for_distances=False, rescale=True).scaling
        scaling = scaling if fenced else wide.take(scaling.columns)
        ends = self._extremes[scaling.columns]
        low, high = np.maximum(scaling.low, ends[:, 0]), np.minimum(scaling.high, ends[:, 1])
        return replace(scaling, low=low, high=high)


def _labels_of_parts(dataset: Dataset, bag: Bag) -> list[Labels]:
    table, *others = dataset.labels
    if bag.held_out is not None:
        others.append(bag.held_out_labels(table))
    if bag.training is None:
        return [table, *others]
    if table.weights is None and bag.repeats is None:  # a byte a row is enough
        weights = training_mask(bag.training, bag.held_out, len(table))
    else:
        weights = np.zeros(len(table))
        weights[bag.training] = bag.training_labels(table).weights
    return [replace(table, weights=weights), *others]


def _parts(dataset: Dataset, bag: Bag) -> list[Part]:
    backend, own = dataset.backend, _labels_of_parts(dataset, bag)
    pieces = zip(dataset.matrix.spans, dataset.labels_on_device, strict=True)
    parts = [Part(rows, labels, backend.comm.sum(len(labels))) for rows, labels in pieces]
    if bag.training is not None:
        labels = replace(parts[0].labels, weights=backend.to_device(own[0].weights))
        parts[0] = Part(parts[0].rows, labels, backend.comm.sum(len(bag.training)))
    if bag.held_out is not None:
        labels = own[-1].map(backend.to_device)
        parts.append(Part(backend.to_device(bag.held_out), labels, backend.comm.sum(len(labels))))
    return parts
