"""How the rows of a table depend on each other: as copies, by subject, or through time.

Every worker looks at the same sample, and so all find the same. Only then are other rows read.
"""

import math
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import NamedTuple, Self

import numpy as np

from gpuboost.backend import Backend
from gpuboost.backend.communicator import Communicator
from gpuboost.data.dataset import Examples
from gpuboost.data.dependence import near_copies, order, repeats
from gpuboost.data.dependence.near_copies import NearCopies
from gpuboost.data.dependence.repeats import Agreement, count_pairs, hash_column, sizes_of
from gpuboost.data.labels import Labels
from gpuboost.data.sparse import SparseMatrix
from gpuboost.data.stats import sample_places, take_rows
from gpuboost.model.arrays import HostArray
from gpuboost.model.schema import CategoryEncoding, DateEncoding, NumberEncoding, Schema

FEWEST_ROWS = 60

# A sample of c√n rows holds about c²/2 pairs of copies, if each row has one.
FEWEST_SAMPLED, SAMPLED_PER_ROOT = 8192, 32

# Rows are turned into columns so many at a time, which stay in the cache.
TURNED_ROWS = 1024

# Fewer copies than this share of the rows cannot mislead a fit. Rows that agree on no more than
# most of their columns count only if most rows do.
FEW, MOST = 0.03, 0.7

# With more rows than this for each distinct one, new rows will be among them too.
MOST_REPEATS = 24
# With fewer groups for each class, the groups are what is to be learned.
GROUPS_PER_CLASS = 4

# The rows of a group are copies if this share of their pairs have the same y, or for near-copies
# if y differs within groups by less than this share of its variance.
SHARED_TARGET, JITTER_SHARE = 0.99, 0.05


class GroupCounts(NamedTuple):
    """Over all workers. On a large table, these are estimates."""

    n_groups: int
    repeated_share: float  # of the rows, those that are not alone in their group


@dataclass(frozen=True)
class Dependence:
    """Arrays have an entry for each of this worker's rows. Columns are places in the input."""

    copies: HostArray | None = None  # a label that exact copies share
    groups: HostArray | None = None  # one for rows that belong together; -1 where that is unknown
    key: tuple[int, ...] = ()  # the columns that a group agrees on, if it agrees exactly
    are_subjects: bool = False  # whether y varies in a group, so that its rows are no copies
    identifier: int | None = None  # a category with a level for each subject
    is_named: bool = False  # whether there is such a category, or a column that numbers them
    times: HostArray | None = None  # later rows have higher ones
    clock: int | None = None  # the column that they come from, if any
    may_be_axis: bool = False  # whether that may as well be the x of a curve

    def take(self, rows: HostArray) -> Self:
        arrays = self.copies, self.groups, self.times
        copies, groups, times = (None if each is None else each[rows] for each in arrays)
        return replace(self, copies=copies, groups=groups, times=times)

    def without_heaps(self, labels: Labels) -> Self:
        """Rows with far more copies than is usual for their class get the label -1.

        New rows will be among those too, and one of them would outweigh all that is held out.
        """
        assert self.copies is not None
        _, firsts, codes, sizes = np.unique(self.copies, True, True, True)
        kinds = np.zeros(len(sizes)) if labels.classes is None else labels.y[firsts]
        is_heap = np.zeros(len(sizes), bool)
        for own in (kinds == kind for kind in np.unique(kinds[sizes > MOST_REPEATS])):
            is_heap[own] = sizes[own] > MOST_REPEATS * np.median(sizes[own])
        copies, groups = (
            None if each is None else np.where(is_heap[codes], -1, each)
            for each in (self.copies, self.groups)
        )
        return replace(self, copies=copies, groups=groups)


@np.errstate(over="ignore", invalid="ignore")  # values near the largest float count as far apart
def find_dependence(backend: Backend, examples: Examples, schema: Schema) -> Dependence:
    if len(examples.labels.columns()) > 1:
        return _find_by_flat_labels(backend, examples, schema)
    if isinstance(examples.matrix, SparseMatrix):
        return _find_in_sparse(backend, examples, schema)
    rows = _Rows(backend, examples, schema)
    sample = rows.draw()
    if len(sample.y) < FEWEST_ROWS:
        return Dependence()
    agreement = Agreement(sample.values, sample.share)
    everything = agreement.varied(np.arange(len(sample.values)))
    if (copies := _find_copies(rows, agreement, everything)) is not None:
        sample = sample.first_of(agreement.groups(everything))
        agreement = Agreement(sample.values, sample.share)
    found, sampled = (
        _find_near_copies(rows, sample)
        or _find_subjects(rows, agreement)
        or (Dependence(), np.arange(len(sample.y)))
    )
    one_of_each = sample.first_of(sampled)
    found = _find_time(rows, sample if found.are_subjects else one_of_each, one_of_each, found)
    return replace(found, copies=copies)


def _find_by_flat_labels(backend: Backend, examples: Examples, schema: Schema) -> Dependence:
    """Copies must also agree in all their labels, and rows sorted by one are in no time order."""
    flat, columns, comm = examples.labels.flat(), examples.labels.columns(), backend.comm
    plain = Labels(flat.y, classes=flat.classes, comm=comm)
    found = find_dependence(backend, replace(examples, labels=plain), schema)
    if found.copies is not None:
        hashes = sum(map(hash_column, columns, count()), found.copies.astype(np.uint64))
        found = replace(found, copies=(hashes >> np.uint64(1)).astype(np.int64))
    if found.times is not None and found.clock is None:
        is_sorted = any(len(own) and np.ptp(own) and order.is_sorted(own, 0) for own in columns)
        return replace(found, times=None) if comm.all(is_sorted) else found
    return found


def _find_in_sparse(backend: Backend, examples: Examples, schema: Schema) -> Dependence:
    """Among the columns that most rows have, and two that stand for all of each row."""
    matrix = examples.matrix
    columns = np.flatnonzero(np.diff(matrix.by_column.indptr) > len(matrix) / 2)
    dense = np.hstack([matrix.columns(columns).toarray(), matrix.row_hashes()])
    names = *(schema.names[j] if schema.names else j for j in columns.tolist()), "", ""
    plain = Schema(names, (NumberEncoding(),) * len(names))
    found = find_dependence(backend, replace(examples, matrix=dense), plain)
    places = dict(enumerate(columns.tolist()))
    key = tuple(places[j] for j in found.key if j in places)
    return replace(found, key=key, clock=None if found.clock is None else places.get(found.clock))


def take_census(groups: HostArray, comm: Communicator) -> GroupCounts:
    """From a sample of whole groups, wherever their rows lie."""
    stride = 1 + comm.sum(len(groups)) // (4 * FEWEST_SAMPLED)
    sizes = sizes_of(np.concatenate(comm.gather(groups[(groups % stride == 0) & (groups >= 0)])))
    return GroupCounts(stride * len(sizes), float(sizes[sizes > 1].sum() / max(1, sizes.sum())))


def derived_places(schema: Schema) -> HostArray:
    """For each input column, the derived one that tells its values apart, and has seen no y."""
    is_category = [isinstance(encoding, CategoryEncoding) for encoding in schema.encodings]
    return np.where(is_category, [span.stop - 1 for span in schema.spans], schema.first_columns)


@dataclass(frozen=True)
class _Sample:
    """Some of all workers' rows, in their order."""

    values: HostArray  # (input columns and then y, rows)
    share: float  # of the table

    @property
    def columns(self) -> HostArray:
        return self.values[:-1]

    @property
    def y(self) -> HostArray:
        y: HostArray = self.values[-1]
        return y

    def without_appended(self) -> Self:
        return replace(self, values=self.values[:, : order.before_appended(self.y)])

    def first_of(self, groups: HostArray) -> Self:
        firsts = np.sort(repeats.firsts_of(groups))
        if len(firsts) == len(groups):
            return self
        return replace(self, values=self.values.take(firsts, axis=1))


class _Rows:
    """This worker's rows, with one value for each input column, and then y."""

    def __init__(self, backend: Backend, examples: Examples, schema: Schema) -> None:
        self._backend, self._examples, self._places = backend, examples, derived_places(schema)
        self.comm, self.n_own = backend.comm, len(examples.matrix)
        self.names = schema.names or range(len(self._places))
        n_classes = 0 if (classes := examples.labels.classes) is None else len(classes)
        self.fewest_groups = max(repeats.FEWEST_GROUPS, GROUPS_PER_CLASS * n_classes)
        self.is_coded = np.isin(self._places, [*schema.code_columns])
        self.is_date, self.is_category = (
            np.array([isinstance(encoding, kind) for encoding in schema.encodings])
            for kind in (DateEncoding, CategoryEncoding)
        )

    def draw(self) -> _Sample:
        n_rows = self.comm.sum(self.n_own)
        size = min(n_rows, max(FEWEST_SAMPLED, SAMPLED_PER_ROOT * math.isqrt(n_rows)))
        drawn = sample_places(self.n_own, size, self.comm)
        drawn = np.arange(self.n_own) if drawn is None else drawn
        (rows,) = self._backend.to_host([take_rows(self._backend, self._examples.matrix, drawn)])
        own = np.empty((len(self._places) + 1, len(drawn)))
        for first in range(0, len(drawn), TURNED_ROWS):
            block = slice(first, first + TURNED_ROWS)
            own[:-1, block] = rows[block].T[self._places]
        own[-1] = self._examples.labels.y[drawn]
        parts = self.comm.gather(own)
        return _Sample(np.hstack(parts) if len(parts) > 1 else own, size / n_rows)

    def column(self, index: int) -> HostArray:
        if index == len(self._places):
            return np.asarray(self._examples.labels.y)
        return self._backend.to_host([self._examples.matrix[:, int(self._places[index])]])[0]

    def labels(self, key: HostArray) -> HostArray:
        """The same for rows that agree on the key, on any worker, and never negative."""
        hashes: HostArray = np.zeros(self.n_own, np.uint64)
        for index in key.tolist():
            hashes += hash_column(self.column(index), index)
        return (hashes >> np.uint64(1)).astype(np.int64)


def _has_few_distinct(rows: _Rows, groups: HostArray) -> bool:
    return len(sizes_of(groups)) < max(rows.fewest_groups, len(groups) / MOST_REPEATS)


def _are_common_cases(agreement: Agreement, everything: HostArray) -> bool:
    """Whether rows come in heaps that agree on X and not on y, as independent cases do."""
    n_pairs = count_pairs(groups := agreement.groups(everything))
    on_x = count_pairs(agreement.groups(everything[:-1]))
    return MOST_REPEATS * len(groups) < n_pairs < SHARED_TARGET * on_x


def _find_copies(rows: _Rows, agreement: Agreement, everything: HostArray) -> HostArray | None:
    if (
        _has_few_distinct(rows, agreement.groups(everything))
        or not agreement.is_beyond_chance(everything)
        or agreement.are_bound(everything).mean() <= MOST
        or _are_common_cases(agreement, everything)
    ):
        return None
    labels = rows.labels(everything)
    return labels if take_census(labels, rows.comm).repeated_share >= FEW else None


def _find_near_copies(rows: _Rows, sample: _Sample) -> tuple[Dependence, HostArray] | None:
    """What was found, and the groups of the sample."""

    def is_fine(values: HostArray) -> bool:
        return len(sizes_of(values[np.isfinite(values)])) > len(values) / 2

    numbers = np.flatnonzero(~rows.is_category & ~rows.is_date)
    fine = (j for j in numbers if is_fine(sample.columns[j]))
    continuous = np.fromiter(islice(fine, near_copies.MOST_COLUMNS), np.intp)
    if not (near := NearCopies.find(sample.columns.T, continuous, sample.share)):
        return None
    anchors = sample.columns[near.columns].T
    own = np.column_stack([*map(rows.column, near.columns)])
    sampled, labels = near.groups(anchors, own)
    sizes = np.bincount(sampled)
    if len(sizes) < max(rows.fewest_groups, len(sampled) ** 0.5):
        return None
    ranks = repeats.ranks_of(sample.y)
    within = np.square(ranks - (np.bincount(sampled, ranks) / sizes)[sampled]).sum()
    are_subjects = within > JITTER_SHARE * ranks.var() * (len(ranks) - len(sizes))
    return Dependence(groups=labels, are_subjects=bool(are_subjects)), sampled


def _find_subjects(rows: _Rows, agreement: Agreement) -> tuple[Dependence, HostArray] | None:
    """What was found, and the groups of the sample."""
    # Rows of one date share a period, which is no subject.
    columns = agreement.varied(np.flatnonzero(~rows.is_date))
    key = agreement.find_key(columns)
    if (
        len(key) < 2
        or _has_few_distinct(rows, agreement.groups(np.arange(len(rows.is_date))))
        or not (agreement.has_many_groups(key) and agreement.is_beyond_chance(key))
    ):
        return None
    sampled, labels = agreement.groups(key), rows.labels(key)
    n_alike = count_pairs(agreement.groups(np.append(key, -1)))
    are_subjects = n_alike < SHARED_TARGET * count_pairs(sampled)
    if are_subjects and agreement.is_crossing(key):  # new rows will fall in the same cells
        return None
    is_whole = not are_subjects and len(key) > MOST * len(columns)
    n_groups, repeated_share = take_census(labels, rows.comm)
    if n_groups < rows.fewest_groups or repeated_share < (FEW if is_whole else MOST):
        return None
    found = Dependence(groups=labels, key=(*key.tolist(),), are_subjects=are_subjects)
    names = [j for j in found.key if agreement.determines(j, key)]
    identifier = next((j for j in names if rows.is_coded[j]), None)
    is_named = identifier is not None or any(agreement.is_serial_number(j) for j in names)
    return replace(found, identifier=identifier, is_named=is_named), sampled


def _find_time(rows: _Rows, sample: _Sample, one_of_each: _Sample, found: Dependence) -> Dependence:
    """`one_of_each` has a row of each group, since those of one group may be neighbours."""
    restarts = rows.comm.size - 1
    if len(sample.y) < FEWEST_ROWS:
        return found

    def n_distinct(index: int) -> int:
        return len(sizes_of(sample.columns[index]))

    def timed_by(clock: int | None) -> Dependence:
        if clock is None:  # a worker's partitions may come from all over the table
            return replace(found, times=np.arange(rows.n_own) / max(1, rows.n_own))
        return replace(found, times=rows.column(clock), clock=clock)

    setbacks = order.MOST_DATE_SETBACKS if found.groups is None else order.MOST_SETBACKS
    for index in np.flatnonzero(rows.is_date).tolist():
        is_monotone = order.is_monotone(sample.columns[index], setbacks, restarts)
        if is_monotone and n_distinct(index) >= order.FEWEST_TIMES:
            return timed_by(index)
    if order.is_sorted(sample.y, restarts):
        return found
    sample, one_of_each = sample.without_appended(), one_of_each.without_appended()
    if len(sample.y) < FEWEST_ROWS or order.is_sorted(sample.y, restarts):
        return found

    keys = [j for j, each in enumerate(sample.columns) if order.is_sorted(each, restarts)]
    keys.sort(key=n_distinct, reverse=True)
    scales = [
        j
        for j in keys
        if not rows.is_category[j]
        and j not in found.key
        and n_distinct(j) >= order.FEWEST_TIMES
        and order.is_monotone(sample.columns[j], restarts=restarts)
    ]
    counters = [
        j
        for j in scales
        if order.is_named_as_time(rows.names[j]) or order.ticks_evenly(rows.column(j), rows.comm)
    ]
    periods = [j for j in counters if n_distinct(j) <= len(sample.y) / 2]
    others = np.setdiff1d(np.arange(len(sample.columns)), counters)
    if periods and order.is_serial(sample.columns[others], sample.y, None):
        return timed_by(periods[0])
    # A counter may just number the rows after they were sorted by another column.
    columns, y = one_of_each.columns, one_of_each.y
    sorted_by = next((columns[j] for j in keys if j not in counters), None)
    if len(y) >= FEWEST_ROWS and order.is_serial(columns[others], y, sorted_by):
        clock = next(iter(counters + scales), None)
        is_unnamed = clock is not None and not order.is_named_as_time(rows.names[clock])
        return replace(timed_by(clock), may_be_axis=is_unnamed and order.is_curve(y))
    return found
