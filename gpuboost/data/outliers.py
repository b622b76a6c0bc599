"""Finds the values of a target that cannot belong with the rest, such as a total or a code.

A heavy tail has large values too, but it leads up to them. So values are wild only if the gap below
them is far wider than those further down give reason to expect, and they outweigh all other rows.
"""

import itertools
import math
import re
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuboost.backend import Backend
from gpuboost.backend.communicator import Communicator
from gpuboost.data.dataset import Examples
from gpuboost.data.dependence.repeats import count_pairs, hash_column
from gpuboost.data.dependence.search import MOST_REPEATS, SHARED_TARGET
from gpuboost.data.labels import Labels
from gpuboost.data.reading.table import Table, as_array
from gpuboost.data.sparse import SparseMatrix
from gpuboost.data.stats import sample_rows, take_rows
from gpuboost.data.targets import weigh_rows
from gpuboost.model.arrays import Array, HostArray, namespace_of

# More wild rows than this are a group that a tree can learn, unless they hold a code for a gap.
MOST_WILD = 4
CODE = re.compile(r"-?9{3,}(\.9+)?")

# How many times further from the median than all others a wild value is at least: any value, one
# that looks like a code, and one that is the sum of the others.
LEAST_GAP, LEAST_CODE_GAP, LEAST_TOTAL_GAP = 10, 4, 2
# Below this total, one whole number may well be the sum of the others by chance.
SMALL_TOTAL = 10_000

# The values that a tail is judged by, and the chance that a Pareto tail raises an alarm.
FEWEST_TAIL_VALUES, MOST_TAIL_VALUES = 5, 150
FALSE_ALARMS = 3e-4
# The least estimate of one over a tail's index, which ties would bring to zero.
LIGHTEST_TAIL = 0.25

# X explains some rows if as many random ones would lie so close in a column with less chance.
COINCIDENCE = 0.05
# It explains a code if no more than this many times its rows lie in their range of a column.
CODE_REGION = 1.25

SAMPLE_ROWS = 4096
# The furthest rows are sought among so many at a time, which stay in the cache.
SEARCHED_ROWS = 2**15


class Outliers(NamedTuple):
    is_usual: HostArray  # for each row
    description: str


class _Row(NamedTuple):
    size: float  # the distance of its value from the median
    value: float
    worker: int
    place: int  # among that worker's rows


def without_outliers(
    backend: Backend,
    table: Table,
    examples: Examples,
    name: str,
    targets: list[Any] | None,
    known: Labels | None = None,
) -> tuple[Table, Labels, str] | None:
    """The rows that `find_outliers` leaves, and what it found, if anything.

    Of several `targets`, a wild value becomes a gap, and the rest of its row stays.
    """
    labels = replace(examples.labels, proxy=None)
    if not labels.has_many_targets:
        found = find_outliers(backend, table, examples, name, known)
        return found and (*weigh_rows(table, labels, found.is_usual), found.description)
    others = itertools.repeat(None) if known is None else (own for _, own in known.targets())
    pairs = zip(examples.labels.targets(), others, targets or (), strict=False)
    for k, ((rows, own), other, target) in enumerate(pairs if labels.classes is None else ()):
        if not _has_wild(own) and other is None:  # which spares a copy of the table
            continue
        part = Examples(take_rows(backend, examples.matrix, rows), own)
        if found := find_outliers(backend, table.take(rows), part, f"{name}[{target!r}]", other):
            y = labels.y.copy()
            y[rows[~found.is_usual], k] = np.nan
            return table, replace(labels, y=y), found.description
    return None


def find_outliers(
    backend: Backend, table: Table, examples: Examples, name: str, known: Labels | None = None
) -> Outliers | None:
    """If some rows are wild, warn, and say which.

    `examples` are the table's rows. Their values are also compared with any `known` ones.
    """
    if (labels := examples.labels).classes is not None:
        return None
    if labels.proxy is not None and not _has_wild(labels.flat()):  # an offset explains them
        return None
    comm, parts = labels.comm, [labels] if known is None else [labels, known]
    y = labels.y if known is None else np.append(labels.y, known.y)
    sample = np.concatenate(comm.gather(sample_rows(np, y, SAMPLE_ROWS, comm)))
    median = float(np.median(sample))
    if len(sample) <= FEWEST_TAIL_VALUES or not _may_be_wild(comm, y, sample, median):
        return None

    wild, usual_size = _find_wild(comm, y, parts, median)
    counts = comm.gather(len(labels.y))
    if not wild or any(row.place >= counts[row.worker] for row in wild):
        return None
    is_usual = np.abs(labels.y - median) <= usual_size
    rows, are_codes = np.flatnonzero(~is_usual), all(_is_code(row.value) for row in wild)
    n_wild = comm.sum(len(rows))
    matrix = examples.matrix
    if isinstance(matrix, SparseMatrix):
        # Only a column that all these rows have can set them apart.
        columns, n_stored = np.unique_counts(matrix[rows].indices)
        hashes = matrix.row_hashes().sum(axis=1, keepdims=True)
        matrix = matrix.columns(columns[n_stored == len(rows)]).toarray()
        examples = replace(examples, matrix=np.hstack([matrix, hashes]))
    n_records = _count_records(backend, examples, rows)
    if n_records > MOST_WILD and not are_codes:
        return None
    found = _describe(table, name, wild[0], n_wild)
    if n_records > 1 and _stand_apart(backend, matrix, rows, n_records, are_codes):
        if n_records <= MOST_WILD:
            warnings.warn(
                f"Kept {found}, since a column sets them apart. They outweigh all other rows, and "
                "are too few to learn safely. If they are totals or errors, drop them.",
                stacklevel=2,
            )
        return None

    warnings.warn(
        f"Left out {found}. The usual values lie within {usual_size:.4g} of the median, "
        f"{median:.6g}, so a total, a code for a gap or another unit would have decided the fit. "
        "If such values are real, fit the logarithm of y, or use a booster with "
        "objective='pseudo_huber' or 'absolute_error'.",
        stacklevel=2,
    )
    return Outliers(is_usual, found)


def _has_wild(labels: Labels) -> bool:
    sample = np.concatenate(labels.comm.gather(sample_rows(np, labels.y, SAMPLE_ROWS, labels.comm)))
    if len(sample) <= FEWEST_TAIL_VALUES:
        return False
    return bool(_find_wild(labels.comm, labels.y, [labels], float(np.median(sample)))[0])


def _is_code(value: float) -> bool:
    return bool(CODE.fullmatch(f"{value:.15g}"))


def _may_be_wild(comm: Communicator, y: HostArray, sample: HostArray, median: float) -> bool:
    """A test that spares most targets the search."""
    reach = LEAST_TOTAL_GAP * np.unique(np.abs(sample - median))[-MOST_WILD - 1 :][0]
    ends = y.min(initial=median), y.max(initial=median)
    return comm.any(any(abs(end - median) > reach or _is_code(end) for end in ends))


def _find_wild(
    comm: Communicator, y: HostArray, parts: list[Labels], median: float
) -> tuple[list[_Row], float]:
    """The wild rows, wildest first, and the largest size of the others."""

    def outweigh(rows: list[_Row], after: _Row) -> bool:
        weights = [part.row_weights for part in parts]
        sizes = np.abs(y - median)
        squares = np.square(sizes / rows[0].size) * np.concatenate(weights)
        beyond, within = comm.sum(np.bincount(sizes <= after.size, squares, 2))
        return bool(beyond > within)

    # Codes may fill many rows, so each counts once.
    codes: list[_Row] = []
    rows = furthest = _furthest(comm, y, median, [])
    while rows and _is_code(rows[0].value) and len(codes) < MOST_WILD:
        codes.append(rows[0])
        rows = _furthest(comm, y, median, [code.value for code in codes])
        if rows and codes[-1].size > LEAST_CODE_GAP * rows[0].size and outweigh(codes, rows[0]):
            return codes, rows[0].size

    rows, total = furthest, comm.sum(float(y.sum()))
    distinct = [*{row.value: row for row in rows}.values()]  # a wild row may have many copies
    for wild, tail in (
        (each[:count], each[count:])
        for each in (rows, distinct)
        for count in range(1, min(MOST_WILD, len(each) - FEWEST_TAIL_VALUES) + 1)
    ):
        gap = wild[-1].size / tail[0].size
        least = _widest_gap(tail)
        if len(wild) == 1 and math.isclose(2 * wild[0].value, total, rel_tol=1e-5):
            may_be_chance = total.is_integer() and abs(total) < SMALL_TOTAL
            least = LEAST_GAP if may_be_chance else LEAST_TOTAL_GAP
        if gap > least and outweigh(wild, tail[0]):
            return wild, tail[0].size
    return [], 0.0


def _furthest(comm: Communicator, y: HostArray, median: float, left_out: list[float]) -> list[_Row]:
    """All workers' rows that lie furthest off the median, in falling order, but for some values."""
    places, least = np.empty(0, np.intp), 0.0
    for first in range(0, len(y), SEARCHED_ROWS):
        sizes = (block := y[first : first + SEARCHED_ROWS]) - median
        found = np.flatnonzero(np.abs(sizes, out=sizes) > least)
        for value in left_out:
            found = found[block[found] != value]
        places = np.concatenate([places, first + found])
        if len(places) > MOST_TAIL_VALUES:
            kept = np.argpartition(-np.abs(y[places] - median), MOST_TAIL_VALUES - 1)
            places = places[kept[:MOST_TAIL_VALUES]]
            least = abs(y[places[-1]] - median)
    own = [_Row(float(abs(y[i] - median)), float(y[i]), comm.rank, int(i)) for i in places]
    return sorted(comm.sum(own), key=lambda row: (-row.size, row))[:MOST_TAIL_VALUES]


def _widest_gap(tail: list[_Row]) -> float:
    """How many times larger than the first of these the next value could be.

    In a Pareto tail, the logarithm of the i-th gap, times i, is exponential with one mean (Hill).
    So the first exceeds t times the sum of k others with the chance (1 + t)^-k.
    """
    # Rows near the median, as in a short table, would make any tail look heavy.
    tail = tail[: max(2 * FEWEST_TAIL_VALUES, len(tail) // 3)]
    logs = np.log([row.size for row in tail])
    total = max((logs - logs[-1]).sum(), LIGHTEST_TAIL * len(tail))
    with np.errstate(over="ignore"):
        return max(LEAST_GAP, float(np.exp(total * (FALSE_ALARMS ** (-1 / (len(tail) - 1)) - 1))))


def _count_records(backend: Backend, examples: Examples, rows: HostArray) -> int:
    """How many these rows and the other workers' are, if copies of one record count once.

    Copies, as a join makes them, share y and a column in which no rows of different y agree.
    """
    comm, y = backend.comm, examples.labels.y
    if not 1 < (count := comm.sum(len(rows))) <= MOST_WILD * MOST_REPEATS:
        return count

    def gather(places: HostArray) -> HostArray:
        own = np.column_stack([as_array(take_rows(backend, examples.matrix, places)), y[places]])
        return np.array([*map(hash_column, np.vstack(comm.gather(own)).T, itertools.count())])

    wild, sample = gather(rows), gather(sample_rows(np, np.arange(len(y)), SAMPLE_ROWS, comm))
    counts = [
        len(np.unique(own + wild[-1]))
        for own, column in zip(wild[:-1], sample, strict=False)
        if count_pairs(column + sample[-1]) >= SHARED_TARGET * count_pairs(column)
    ]
    return max(min(counts, default=count), math.ceil(count / MOST_REPEATS))


def _stand_apart(
    backend: Backend, matrix: Array, rows: HostArray, count: int, are_codes: bool
) -> bool:
    """Whether some column sets these rows, and the other workers', apart from the rest.

    They are copies of `count` records.
    Gaps often gather in one region too, so a value such as 999 must fill most of its own.
    """
    comm, xp = backend.comm, namespace_of(matrix, backend.xp)
    own, repeats = as_array(matrix[xp.asarray(rows)]), comm.sum(len(rows)) / count
    low = xp.asarray(comm.all_reduce(own.min(axis=0, initial=np.inf), np.minimum))
    high = xp.asarray(comm.all_reduce(own.max(axis=0, initial=-np.inf), np.maximum))
    between = comm.sum(as_array(((matrix >= low) & (matrix <= high)).sum(axis=0)))
    between = between[between > 0] / repeats  # none, if one of the rows has a gap
    if are_codes:
        return bool((between <= CODE_REGION * count).any())
    chances = len(between) * count * (repeats * between / comm.sum(len(matrix))) ** (count - 1)
    return bool(((between <= 2 * count) | (chances < COINCIDENCE)).any())


def _describe(table: Table, name: str, row: _Row, n_rows: int) -> str:
    comm, place = table.comm, row.place
    if row.worker == comm.rank and table.positions is not None:
        place = int(table.positions[place])
    where = f"row {comm.gather(place)[row.worker]} (counting from 0)"
    if not comm.is_local:
        where += f" of one of the {comm.size} workers"
    rows = "a wild row:" if n_rows == 1 else f"{n_rows:,} wild rows, as where"
    return f"{rows} {name} is {row.value:.12g} in {where}"
