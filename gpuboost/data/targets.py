"""Reading and checking `Labels` as users give them."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils.validation import column_or_1d

from gpuboost.backend import LOCAL, Backend, Communicator
from gpuboost.data import wording
from gpuboost.data.labels import Labels
from gpuboost.data.reading.columns import NUMBER_TYPES, factorise, is_missing
from gpuboost.data.reading.table import Table, as_array, read_table
from gpuboost.data.sparse import densified
from gpuboost.model.arrays import HostArray

VALIDATION_Y = "eval_set's y"

MAX_CLASSES = MAX_TARGETS = 2000
# Above this many, labels that are mostly different in each row are a quantity or an identifier.
MOST_LONE_CLASSES = 100
# Of the largest weight. Such a row has no say, and a lighter one could underflow in float32.
LEAST_WEIGHT = 1e-30


def read_rows(X: Any, given: Labels, backend: Backend, prefix: str = "") -> tuple[Table, Labels]:
    """Line up a table with its labels, whose y and groups keep their own values for now.

    Rows of weight zero are dropped before anything else looks at them. The `prefix` is that of the
    arguments' names: "eval_" for validation rows.
    """
    table = read_table(X, backend, backend.comm)
    y = read_target(given.y, table.n_rows, VALIDATION_Y if prefix else "y")
    weights = read_weights(given.weights, table.n_rows, f"{prefix}sample_weight", table.comm)
    groups = read_groups(given.groups, table.n_rows, f"{prefix}groups")
    offset = shape_offset(given.offset, table.n_rows, f"{prefix}offset")
    return weigh_rows(table, Labels(y, weights, groups, offset, comm=table.comm), 1.0)


def weigh_rows(table: Table, labels: Labels, factors: HostArray | float) -> tuple[Table, Labels]:
    """Multiply the weights, drop the rows of weight zero, and bring the others to a mean of one."""
    weights = factors if labels.weights is None else factors * labels.weights
    if not isinstance(weights, np.ndarray):
        return table, labels
    if not weights.all():
        kept = np.flatnonzero(weights)
        table, labels, weights = table.take(kept), labels[kept], weights[kept]
    are_equal = table.comm.all((weights == 1).all())
    labels = replace(labels, weights=None if are_equal else weights.clip(LEAST_WEIGHT))
    return table, labels.normalised()


def as_numbers(labels: Labels, name: str) -> Labels:
    read = read_targets if labels.has_many_targets else read_numbers
    return replace(labels, y=read(labels.y, name))


def as_classes(labels: Labels, name: str, known: HostArray | None = None) -> Labels:
    """With y as positions among the `known` classes, or else among its own."""
    if labels.has_many_targets:
        return replace(labels, y=read_indicators(labels.y, name), classes=np.arange(2))
    if known is not None:
        return replace(labels, y=find_classes(labels.y, known, name), classes=known)
    classes, positions = read_classes(labels.y, labels.comm)
    # A lone class is fitted as the first of two, and then no weight makes a difference.
    weights = labels.weights if len(classes) > 1 else None
    return replace(labels, y=positions, weights=weights, classes=classes)


def require_one_target(labels: Labels, name: str, who: str) -> None:
    if labels.has_many_targets:
        raise ValueError(f"{who} takes one target, but {name} has {labels.n_outputs} columns.")


def beside_target(
    predicted: Any, y: Any, weights: Any, targets: list[Any] | None = None
) -> tuple[HostArray, HostArray, HostArray | None]:
    """A regressor's predictions on the host, and the numbers and weights to score them by."""
    predicted = as_array(predicted)
    y = read_target(in_order_of(targets, y, "y"), len(predicted))
    if y.shape[1:] != ((len(targets),) if targets else ()):
        n_targets = wording.count(len(targets) if targets else 1, "target")
        raise ValueError(f"y has shape {y.shape}, but the model has {n_targets}.")
    numbers = as_numbers(Labels(y), "y").y
    return predicted, numbers, read_weights(weights, len(numbers))


def target_names(y: Any) -> list[Any] | None:
    """Those of a frame of several targets."""
    frame = nw.from_native(y, eager_only=True, pass_through=True)
    return [*frame.columns] if isinstance(frame, nw.DataFrame) and frame.shape[1] > 1 else None


def in_order_of(names: list[Any] | None, y: Any, name: str) -> Any:
    """Targets are matched by name, if both they and those of the fit have names."""
    if not (names and (own := target_names(y))) or own == names or names == [*range(len(names))]:
        return y
    if {*own} != {*names}:
        raise ValueError(f"{name} has the columns {own}, but the model's targets are {names}.")
    return as_array(y)[:, [*map(own.index, names)]]


def offset_in_order_of(names: list[Any] | None, offset: Any) -> Any:
    """Offsets need not be named as their targets are. If they are, they go by name."""
    is_named_alike = {*(target_names(offset) or ())} == {*(names or ())}
    return in_order_of(names, offset, "offset") if is_named_alike else offset


def read_target(y: Any, n_rows: int, name: str = "y") -> HostArray:
    """A vector, which may have fields, or a column for each of several targets."""
    values = as_array(densified(y))
    if values.ndim > 2:
        raise ValueError(
            f"{name} must have rows and at most columns, but has shape {values.shape}."
        )
    if not (values.dtype.names or (values.ndim == 2 and values.shape[1] > 1)):
        return read_vector(None if y is None else values, n_rows, name)
    if len(values) != n_rows:
        raise ValueError(f"{name} has {len(values)} rows, but its table has {n_rows}.")
    if values.ndim == 2 and values.shape[1] > MAX_TARGETS:
        raise ValueError(f"{name} has {values.shape[1]:,} columns. The limit is {MAX_TARGETS:,}.")
    return np.ascontiguousarray(values)


def read_targets(values: HostArray, name: str) -> HostArray:
    """Numbers, with NaN for a gap."""
    is_gap = _are_gaps(values.ravel()).reshape(values.shape)
    numbers = np.full(values.shape, np.nan)
    numbers[~is_gap] = read_numbers(values[~is_gap], name)
    return numbers


def read_indicators(values: HostArray, name: str) -> HostArray:
    advice = f"A {name} of several columns must hold labels of 0 and 1, or False and True"
    try:
        numbers = read_targets(values, name)
    except ValueError as error:
        raise ValueError(f"{advice}, but {error}") from error
    if len(others := numbers[(numbers != 0) & (numbers != 1) & ~np.isnan(numbers)]):
        raise ValueError(
            f"{advice}, but holds {others[0]:g}. Fit a column of more classes on its own, or use a "
            "regressor for quantities."
        )
    return numbers.astype(np.float32)


def read_groups(given: Any, n_rows: int, name: str = "groups") -> HostArray | None:
    if given is None:
        return None
    if (sizes := as_array(given)).ndim > 1 and sizes.shape[1:] != (1,):
        raise ValueError(f"{name} must have one label for each row, but has shape {sizes.shape}.")
    if sizes.size != n_rows and sizes.dtype.kind in "iu" and sizes.sum() == n_rows:
        raise ValueError(
            f"{name} holds the sizes of groups, but must hold a label for each row. Pass "
            f"np.repeat(np.arange(len({name})), {name})."
        )
    refuse_gaps(groups := read_vector(sizes, n_rows, name), name)
    return groups


def shape_offset(given: Any, n_rows: int, name: str = "offset") -> HostArray | None:
    """As (rows, columns). One number serves all rows."""
    if given is None:
        return None
    offset = as_array(given)
    if offset.ndim > 2 or (offset.ndim and len(offset) != n_rows):
        raise ValueError(f"{name} has shape {offset.shape}, but its table has {n_rows} rows.")
    return offset if offset.ndim == 2 else np.broadcast_to(offset, n_rows)[:, None]


def read_offset(offset: HostArray, n_outputs: int, name: str, *, may_share: bool) -> HostArray:
    """From `shape_offset`. One column `may_share` itself among the outputs, but for classes."""
    if offset.shape[1] != n_outputs and not (may_share and offset.shape[1] == 1):
        wanted = "one value" if n_outputs == 1 else f"{n_outputs} values, one for each raw score,"
        raise ValueError(f"{name} must have {wanted} in each row, but has {offset.shape[1]}.")
    return read_numbers(offset.ravel(), name).reshape(offset.shape)


def read_vector(y: Any, n_rows: int, name: str = "y") -> HostArray:
    if y is None:
        raise ValueError(f"This requires y to be passed, but the target {name} is None.")
    vector = as_array(y)
    if vector.ndim != 1 or vector.dtype.kind not in "biuf":  # it takes a tenth of a small setup
        vector = column_or_1d(vector, warn=True)
    if len(vector) != n_rows:
        raise ValueError(f"{name} has {len(vector)} rows, but its table has {n_rows}.")
    return np.ascontiguousarray(vector)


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
        if values.dtype.kind in "cmMV":
            raise TypeError(f"its type is {values.dtype}")
        numbers = values.astype(np.float64, order="C", copy=False)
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


def _are_gaps(values: HostArray) -> HostArray:
    if values.dtype.kind in "OUT":
        return np.fromiter(map(is_missing, values.tolist()), bool, len(values))
    return np.asarray(values != values)


def refuse_gaps(values: HostArray, name: str) -> None:
    if values.dtype.names:
        raise ValueError(
            f"{name} is a structured array. For events and times, use GPUBoostSurvival."
        )
    if values.dtype.kind not in "biu" and (count := np.count_nonzero(_are_gaps(values))):
        raise ValueError(
            f"{name} is missing (NaN, null or blank) in {count} of {len(values)} rows. Drop those "
            "rows, or fill them in."
        )
