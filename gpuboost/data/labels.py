"""All that is known of some rows besides their columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np

from gpuboost.backend import LOCAL, Communicator
from gpuboost.data.sketch import merge_sketches, sketch
from gpuboost.model.arrays import Array, HostArray


@dataclass(frozen=True, eq=False)
class Labels:
    """Each positional field is None or has an entry for each row, and follows its row everywhere.

    A front end fills them as the user gave them. The comments say what they are once read.
    """

    # Float64 numbers, or float32 positions in `classes`. Several targets are columns, with gaps.
    y: Array
    weights: Array | None = None  # positive, with a mean of one; None where all are equal
    groups: Array | None = None  # a code for rows that are held out together, or else -1
    offset: Array | None = None  # (rows, 1 or K), which is added to the raw scores
    times: Array | None = None  # of an event where y is 1, and else of the last sight of the row
    proxy: Array | None = None  # see `Objective.proxy`
    _: KW_ONLY
    classes: HostArray | None = None
    comm: Communicator = LOCAL  # to the workers that hold the other rows

    @property
    def by_row(self) -> list[Array | None]:
        return [getattr(self, name) for name in self.__match_args__]

    @property
    def has_many_targets(self) -> bool:
        return bool(self.y.ndim == 2)

    @property
    def n_outputs(self) -> int:
        if self.has_many_targets:
            return int(self.y.shape[1])
        return 1 if self.classes is None or len(self.classes) == 2 else len(self.classes)

    @property
    def row_weights(self) -> HostArray:
        """On the host, also where all are equal."""
        return np.ones(len(self)) if self.weights is None else self.weights

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array | slice) -> Self:
        return self.map(lambda array: array[rows])

    def map(self, function: Callable[[Array], Array]) -> Self:
        arrays = (None if array is None else function(array) for array in self.by_row)
        return type(self)(*arrays, classes=self.classes, comm=self.comm)

    def column(self, k: int) -> Self:
        """One of several targets, with its gaps."""
        offset = None if self.offset is None else self.offset[:, k % self.offset.shape[1], None]
        proxy = None if self.proxy is None else self.proxy[:, k]
        return replace(self, y=self.y[:, k], offset=offset, proxy=proxy)

    def targets(self) -> Iterator[tuple[HostArray, Self]]:
        """For each of several targets, the rows that have a value of it, and their labels."""
        for k in range(self.n_outputs):
            rows = np.flatnonzero(~np.isnan(self.y[:, k]))
            yield rows, self.column(k)[rows].normalised()

    def flat(self) -> Self:
        """With one value a row that stands for all its labels, to spread over folds or compare."""
        y = self.y if self.proxy is None else self.proxy
        if y.ndim == 2:  # in a mixture by which different values seldom come to the same
            means = [self.comm.average(own[~np.isnan(own)]) for own in y.T]
            y = np.nan_to_num(y - means) @ np.sqrt(np.arange(y.shape[1]) + np.pi)
        return self if y is self.y else replace(self, y=y, proxy=None, classes=None)

    def in_units(self, units: HostArray | None) -> Self:
        if units is None:
            return self
        offset = None if self.offset is None else self.offset / units
        return replace(self, y=self.y / units, offset=offset)

    def less_offset(self) -> Self:
        """For a loss of the residual."""
        return self if self.offset is None else replace(self, y=self.y - self.offset[:, 0])

    def normalised(self) -> Self:
        """With weights whose mean, over all workers, is one."""
        if self.weights is None:
            return self
        return replace(self, weights=self.weights / self.comm.average(self.weights))

    def reweighted(self, factors: HostArray | float) -> Self:
        """With the weights multiplied."""
        return replace(self, weights=factors * self.row_weights)

    def weigh(self, values: Array) -> None:
        """Multiply by the weights, in place."""
        if self.weights is not None:
            values *= self.weights

    def distribution(self) -> tuple[HostArray, HostArray | None]:
        """Values of y and their weights, over all workers."""
        if self.comm.is_local:
            return self.y, self.weights
        return merge_sketches(self.comm, [sketch(self.y, self.weights)])[0]

    def by_class(self, weights: HostArray | None = None) -> HostArray:
        """Each class's rows or `weights`, over all workers."""
        assert self.classes is not None
        if len(self.classes) == 2 and weights is None:  # far quicker
            n_ones = np.count_nonzero(self.y == 1)
            return self.comm.sum(np.array([len(self) - n_ones, n_ones]))
        return self.comm.sum(np.bincount(self.y.astype(np.intp), weights, len(self.classes)))

    def has_every_outcome(self) -> bool:
        """Whether each class, each target and any event occurs, on some worker."""
        if self.has_many_targets:
            return all(own.has_every_outcome() for _, own in self.targets())
        if self.classes is not None:
            return bool(self.by_class().all())
        return self.comm.any(len(self) if self.times is None else self.y.any())

    def columns(self) -> list[HostArray]:
        """All that the loss reads of a row, but for its weight."""
        arrays = (own for own in (self.y, self.offset, self.times) if own is not None)
        return [column for own in arrays for column in np.atleast_2d(own.T)]

    def as_given(self, units: HostArray | None = None) -> HostArray:
        """A fresh array of the numbers, class labels or events."""
        y: HostArray = self.y.copy() if units is None else self.y * units
        if self.times is not None:
            events = np.empty(len(y), [("event", bool), ("time", float)])
            events["event"], events["time"] = y, self.times
            return events
        if self.classes is None or (self.has_many_targets and np.isnan(y).any()):
            return y
        labels: HostArray = self.classes[y.astype(np.intp)]
        return labels


def join_labels(parts: Sequence[Labels]) -> Labels:
    fields = zip(*(part.by_row for part in parts), strict=True)
    arrays = (None if own[0] is None else np.concatenate(own) for own in fields)
    return type(parts[0])(*arrays, classes=parts[0].classes, comm=parts[0].comm)
