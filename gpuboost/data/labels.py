"""All that is known of some rows besides their columns."""

from collections.abc import Callable, Sequence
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

    y: Array  # float64 numbers, or float32 positions in `classes`
    weights: Array | None = None  # positive, with a mean of one; None where all are equal
    groups: Array | None = None  # a code for rows that are held out together, or else -1
    _: KW_ONLY
    classes: HostArray | None = None
    comm: Communicator = LOCAL  # to the workers that hold the other rows

    @property
    def by_row(self) -> list[Array | None]:
        return [getattr(self, name) for name in self.__match_args__]

    @property
    def n_outputs(self) -> int:
        return 1 if self.classes is None or len(self.classes) == 2 else len(self.classes)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array | slice) -> Self:
        return self.map(lambda array: array[rows])

    def map(self, function: Callable[[Array], Array]) -> Self:
        arrays = (None if array is None else function(array) for array in self.by_row)
        return type(self)(*arrays, classes=self.classes, comm=self.comm)

    def normalised(self) -> Self:
        """With weights whose mean, over all workers, is one."""
        if self.weights is None:
            return self
        return replace(self, weights=self.weights / self.comm.average(self.weights))

    def times(self, factors: HostArray | float) -> Self:
        """With the weights multiplied."""
        return replace(
            self, weights=factors * (np.ones(len(self)) if self.weights is None else self.weights)
        )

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

    def as_given(self) -> HostArray:
        """A fresh array of the numbers or class labels."""
        y: HostArray = (
            self.y.copy() if self.classes is None else self.classes[self.y.astype(np.intp)]
        )
        return y


def join_labels(parts: Sequence[Labels]) -> Labels:
    fields = zip(*(part.by_row for part in parts), strict=True)
    arrays = (None if own[0] is None else np.concatenate(own) for own in fields)
    return type(parts[0])(*arrays, classes=parts[0].classes, comm=parts[0].comm)
