"""Reading and checking targets and sample weights."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn.utils.validation import column_or_1d

from gpuboost.backend import Backend
from gpuboost.backend.communicator import LOCAL, Communicator
from gpuboost.data.reading.columns import NUMBER_TYPES, factorise, is_missing
from gpuboost.data.reading.table import Table, as_array, read_table
from gpuboost.data.sketch import merge_sketches, sketch
from gpuboost.model.arrays import HostArray

MAX_CLASSES = 2000
# Above this many, labels that are mostly different in each row are a quantity or an identifier.
MOST_LONE_CLASSES = 100
# Of the largest weight. Such a row has no say, and a lighter one could underflow in float32.
LEAST_WEIGHT = 1e-30

# A table, its y, and weights as in `Labels`.
Rows: TypeAlias = tuple[Table, HostArray, HostArray | None]


@dataclass(frozen=True)
class Labels:
    values: HostArray  # float64 numbers, or float32 positions in `classes`
    weights: HostArray | None  # positive, with a mean of one; None where all are equal
    classes: HostArray | None
    comm: Communicator = LOCAL  # the workers that hold its other rows

    @property
    def n_outputs(self) -> int:
        return 1 if self.classes is None or len(self.classes) == 2 else len(self.classes)

    def take(self, rows: HostArray) -> Self:
        weights = None if self.weights is None else _to_mean_of_one(self.weights[rows], self.comm)
        return replace(self, values=self.values[rows], weights=weights)

    def distribution(self) -> tuple[HostArray, HostArray | None]:
        """Values and their weights, over all workers."""
        if self.comm.is_local:
            return self.values, self.weights
        return merge_sketches(self.comm, [sketch(self.values, self.weights)])[0]

    def by_class(self, weights: HostArray | None = None) -> HostArray:
        """Each class's rows or `weights`, over all workers."""
        assert self.classes is not None
        return self.comm.sum(np.bincount(self.values.astype(np.intp), weights, len(self.classes)))

    def as_given(self) -> HostArray:
        """A fresh array of the numbers or labels."""
        if self.classes is None:
            return self.values.copy()
        labels: HostArray = self.classes[self.values.astype(np.intp)]
        return labels


def join_labels(targets: list[Labels]) -> Labels:
    values = np.concatenate([each.values for each in targets])
    weights = [each.weights for each in targets if each.weights is not None]
    return replace(targets[0], values=values, weights=np.concatenate(weights) if weights else None)


def read_rows(
    X: Any,
    y: Any,
    weights: Any,
    backend: Backend,
    *,
    y_name: str = "y",
    weights_name: str = "sample_weight",
) -> Rows:
    """Line up a table with its targets and weights.

    Rows of weight zero are dropped before anything else looks at them.
    """
    table = read_table(X, backend, backend.comm)
    y = read_vector(y, table.n_rows, y_name)
    return weigh_rows(table, y, read_weights(weights, table.n_rows, weights_name, table.comm))


def weigh_rows(table: Table, y: HostArray, weights: HostArray | None) -> Rows:
    """Drop the rows of weight zero, and bring the other weights to a mean of one."""
    if weights is None:
        return table, y, None
    if not weights.all():
        kept = np.flatnonzero(weights)
        table, y, weights = table.take(kept), y[kept], weights[kept]
    are_equal = table.comm.all((weights == 1).all())
    return table, y, None if are_equal else _to_mean_of_one(weights.clip(LEAST_WEIGHT), table.comm)


def _to_mean_of_one(weights: HostArray, comm: Communicator) -> HostArray:
    relative: HostArray = weights / comm.average(weights)
    return relative


def beside_target(
    predicted: Any, y: Any, weights: Any
) -> tuple[HostArray, HostArray, HostArray | None]:
    """A regressor's predictions on the host, and the numbers and weights to score them by."""
    predicted = as_array(predicted)
    numbers = read_numbers(read_vector(y, len(predicted)), "y")
    return predicted, numbers, read_weights(weights, len(numbers))


def read_vector(y: Any, n_rows: int, name: str = "y") -> HostArray:
    if y is None:
        raise ValueError(f"This requires y to be passed, but the target {name} is None.")
    vector: HostArray = column_or_1d(as_array(y), warn=True)
    if len(vector) != n_rows:
        raise ValueError(f"{name} has {len(vector)} rows, but its table has {n_rows}.")
    return vector


def read_weights(
    given: Any, n_rows: int, name: str = "sample_weight", comm: Communicator = LOCAL
) -> HostArray | None:
    if given is None:
        return None
    weights = as_array(given)
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(f"{name} has shape {weights.shape}, but must have shape ({n_rows},).")
    weights = read_numbers(np.broadcast_to(weights, n_rows), name)
    if (weights < 0).any():
        raise ValueError(f"{name} must not be negative, but holds {weights.min()}.")
    if not (largest := comm.all_reduce(weights.max(initial=0), max)):
        raise ValueError(f"{name} is zero for every row. At least one weight must be positive.")
    relative: HostArray = weights / largest
    return relative


def read_numbers(values: HostArray, name: str) -> HostArray:
    refuse_gaps(values, name)
    try:
        if values.dtype.kind in "cmM":
            raise TypeError(f"its type is {values.dtype}")
        numbers = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers ({error}).") from error
    if count := np.count_nonzero(~np.isfinite(numbers)):
        raise ValueError(f"{name} is infinite or NaN in {count} rows. Correct or drop them.")
    return numbers


def read_classes(y: HostArray, comm: Communicator) -> tuple[HostArray, HostArray]:
    """The sorted labels, and each row's position among them."""
    refuse_gaps(y, "y")
    labels, codes = y, None
    try:
        if y.dtype == object:  # far quicker to sort once the repeats are gone
            column = factorise(y)
            labels, codes = _typed_labels(column.present), column.codes
        classes = _distinct(labels)
    except TypeError as error:
        raise ValueError(f"y must hold labels such as text or whole numbers ({error}).") from error

    if classes.dtype.kind == "f" and not _are_whole(classes).all():
        raise ValueError(
            "Unknown label type: y is continuous. Use a regressor for a numeric target, or pass "
            "whole numbers or text as class labels."
        )
    if len(classes) <= MAX_CLASSES:  # more are refused next, so no other worker waits for them
        classes = comm.all_reduce(classes, _all_labels)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Use a regressor "
            "if it is a quantity."
        )
    n_rows = comm.sum(len(y))
    if len(classes) > max(MOST_LONE_CLASSES, n_rows // 2):
        raise ValueError(
            f"y has {len(classes):,} classes in only {n_rows:,} rows. Above {MOST_LONE_CLASSES} "
            "classes, each needs two rows on average. Use a regressor if y is a quantity."
        )
    positions = labels == classes[1:] if len(classes) == 2 else classes.searchsorted(labels)
    return classes, (positions if codes is None else positions[codes]).astype(np.float32)


def with_other_labels(classes: HostArray, y: HostArray, comm: Communicator) -> HostArray:
    """The classes, and those labels in rows of weight zero that could be classes too.

    Such a row may hold anything, so a gap, a fraction or a label of another type is passed over.
    """
    if y.dtype == object:
        first = classes[0]
        kind: Any = next((k for k in (NUMBER_TYPES, str) if isinstance(first, k)), type(first))
        labels = _typed_labels([x for x in factorise(y).present if isinstance(x, kind)])
    else:
        labels = _distinct(y)
        labels = labels[np.array([not is_missing(x) for x in labels.tolist()], bool)]
    if labels.dtype.kind == "f":
        labels = labels[_are_whole(labels)]
    every = _all_labels(classes, comm.all_reduce(labels, _all_labels))
    return every if len(every) > len(classes) else classes


def _are_whole(numbers: HostArray) -> HostArray:
    are_whole: HostArray = np.isfinite(numbers) & (numbers == numbers.round())
    return are_whole


def _distinct(labels: HostArray) -> HostArray:
    """Two numbers need no sort, which on a GPU would take as long as the rest of the fit."""
    if labels.dtype.kind in "biuf" and len(labels):
        ends = np.array([labels.min(), labels.max()], labels.dtype)
        if sum(np.count_nonzero(labels == end) for end in ends) >= len(labels):
            return np.unique(ends)
    return np.unique(labels)


def _all_labels(first: HostArray, second: HostArray) -> HostArray:
    if not len(first) or not len(second):  # whose type says nothing
        return first if len(first) else second
    if first.dtype.kind == second.dtype.kind != "O":
        return np.union1d(first, second)
    return np.unique(_typed_labels([*first.tolist(), *second.tolist()]))


def _typed_labels(labels: list[Any]) -> HostArray:
    if all(isinstance(label, NUMBER_TYPES) for label in labels):
        return np.array([float(label) if isinstance(label, Decimal) else label for label in labels])
    if len(kinds := {"str" if isinstance(x, str) else type(x).__name__ for x in labels}) > 1:
        raise ValueError(f"y mixes labels of the types {sorted(kinds)}. Convert them to one type.")
    return np.array(labels, dtype=object)


def find_classes(y: HostArray, classes: HostArray, name: str) -> HostArray:
    """Each row's position among the training `classes`."""
    refuse_gaps(y, name)
    column = factorise(y)
    positions = {label: position for position, label in enumerate(classes.tolist())}
    if unknown := [label for label in column.levels if label not in positions]:
        raise ValueError(f"{name} has labels that training did not, such as {unknown[0]!r}.")
    found: HostArray = np.array([positions[label] for label in column.levels], np.float32)
    return found[column.codes]


def refuse_gaps(values: HostArray, name: str) -> None:
    if values.dtype.kind in "biu":
        return
    if values.dtype.kind in "OUT":
        count = sum(map(is_missing, values.tolist()))
    else:
        count = int(np.count_nonzero(values != values))
    if count:
        raise ValueError(
            f"{name} is missing (NaN, null or blank) in {count} of {len(values)} rows. Drop those "
            "rows, or fill them in."
        )
