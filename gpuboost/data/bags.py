"""The rows that each member of a model trains on, and those that it holds out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from gpuboost.backend import Backend, Communicator, collective_property
from gpuboost.data.dataset import Examples
from gpuboost.data.dependence.repeats import scramble
from gpuboost.data.encoding.categories import N_FOLDS, CrossFitted, TargetMeans
from gpuboost.data.labels import Labels
from gpuboost.data.sketch import in_order
from gpuboost.data.stats import take_rows
from gpuboost.model.arrays import HostArray

# A member holds out an eighth of the rows, but no more than it takes to judge a round.
FEWEST_FOLDS = 8
MOST_FOLDS = 50
ENOUGH_HELD_OUT = 2000

# A class with fewer rows is never held out, since every member needs to see it.
FEWEST_CLASS_ROWS = 3

# Beyond so many rows, chance alone spreads y evenly over the folds, but for its rarer classes.
MOST_DEALT_ROWS, FEWEST_DRAWN_ROWS = 200_000, 5000

# So many of a member's rows nearly always show that it has every class.
GLANCED_ROWS = 4096

# In time order, each guide is judged on this share of the rows, which follow those it trains on.
# A small table gives more, for up to so many rows, since intervals rest on them.
WINDOW, WIDEST_WINDOW, WINDOW_ROWS = 0.1, 0.2, 70

# The training rows and the held-out rows of a member.
Split: TypeAlias = tuple[HostArray, HostArray]


class OwnMeans(NamedTuple):
    """Target means that have seen only a member's training rows."""

    columns: HostArray  # the derived columns that they stand in for
    values: HostArray  # (rows of the table, columns)


@dataclass(frozen=True)
class Bag:
    """A member's rows in the shared table, and its share of the model."""

    training: HostArray | None = None  # uint32; None is all
    held_out: HostArray | None = None
    share: float = 1.0
    means: OwnMeans | None = None
    repeats: HostArray | None = None  # of each training row, if a split lists some more than once
    held_out_weight: float | None = None  # against the other members' held-out rows
    base_score: HostArray | None = None  # a guide may start from another than the model's

    def training_labels(self, table: Labels) -> Labels:
        if self.training is None:
            return table
        labels = table[self.training]
        return (labels if self.repeats is None else labels.reweighted(self.repeats)).normalised()

    def held_out_labels(self, table: Labels) -> Labels:
        labels = table[self.held_out].normalised()
        return labels if self.held_out_weight is None else labels.reweighted(self.held_out_weight)


def training_mask(training: HostArray, held_out: HostArray | None, n_rows: int) -> HostArray:
    """Whether each row is among the distinct `training` ones, which are usually all the others."""
    if held_out is not None:
        mask = np.ones(n_rows, bool)
        mask[held_out] = False
        if np.count_nonzero(mask) == len(training):
            return mask
    mask = np.zeros(n_rows, bool)
    mask[training] = True
    return mask


def draw_splits(
    labels: Labels,
    n_splits: int,
    groups: HostArray | None,
    seed: int,
    fewest_folds: int = FEWEST_FOLDS,
    most_folds: int = MOST_FOLDS,
) -> list[Split]:
    """Hold out a different fold each time, with a like spread of y, and of whole `groups`.

    Rows of the group -1 are never held out.
    """
    labels = labels.flat()
    y, comm = labels.y, labels.comm
    rng = comm.own_rng(np.random.default_rng(seed))
    n_rows = comm.sum(len(y) if groups is None else int((groups >= 0).sum()))
    n_folds = max(n_splits, fewest_folds, min(n_rows // ENOUGH_HELD_OUT, most_folds))
    class_rows = np.empty(0) if labels.classes is None else labels.by_class()
    if groups is None and len(y) > MOST_DEALT_ROWS:
        folds = rng.integers(n_folds, size=len(y), dtype=np.int16)
        rare = _rows_of(class_rows < FEWEST_DRAWN_ROWS, y)
        folds[rare] = _deal(y[rare], n_folds, rng)
    elif groups is None:
        folds = _deal(y, n_folds, rng)
    elif comm.is_local:
        _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        folds = np.where(groups < 0, -1, _deal(np.bincount(codes, y) / sizes, n_folds, rng)[codes])
    else:  # a group may lie with several workers
        folds = np.where(groups < 0, -1, _hash_folds(groups, n_folds, seed))
    folds[_rows_of(class_rows < FEWEST_CLASS_ROWS, y)] = -1
    numbers = np.arange(len(y), dtype=np.uint32)
    splits = ((numbers[folds != k], np.flatnonzero(folds == k)) for k in range(n_folds))
    usable = usable_splits(splits, labels, n_splits)
    if groups is None:
        return usable
    # Group by group, since intervals cut a lone member's held-out rows in half.
    return [(training, rows[groups[rows].argsort(kind="stable")]) for training, rows in usable]


def forward_splits(labels: Labels, times: HostArray, n_splits: int) -> list[Split]:
    """Hold out each of the last windows of time, and train on the rows before it."""
    (ordered,) = in_order(labels.comm, [times[times == times]])
    window = np.clip(WINDOW_ROWS / len(ordered), WINDOW, WIDEST_WINDOW)
    ends = np.quantile(ordered, 1 - window * np.arange(n_splits + 1)[::-1], method="lower")
    splits = (
        (np.flatnonzero(~(times > start)), np.flatnonzero((times > start) & (times <= end)))
        for start, end in pairwise(ends)
    )
    return usable_splits(splits, labels)


def _rows_of(is_chosen: HostArray, y: HostArray) -> HostArray:
    """Those of the chosen classes."""
    return np.flatnonzero(is_chosen[y.astype(np.intp)] if is_chosen.any() else [])


def _deal(y: HostArray, n_folds: int, rng: np.random.Generator) -> HostArray:
    shuffled = rng.permutation(len(y))
    ranks = np.empty(len(y), np.intp)
    ranks[shuffled[np.argsort(y[shuffled], kind="stable")]] = np.arange(len(y))
    # Each run of neighbours in y is dealt out anew, so that no fold gets all the lowest.
    runs = np.tile(np.arange(n_folds), (len(y) // n_folds + 1, 1))
    folds: HostArray = rng.permuted(runs, axis=1).ravel()[ranks]
    return folds


def _hash_folds(groups: HostArray, n_folds: int, seed: int) -> HostArray:
    salt = np.random.default_rng(seed).integers(2**63, dtype=np.uint64)
    return (scramble(groups.astype(np.uint64) ^ salt) % np.uint64(n_folds)).astype(np.intp)


def usable_splits(splits: Iterable[Split], labels: Labels, most: int | None = None) -> list[Split]:
    """The first splits with rows on both sides.

    A held-out row is dropped if its class is not trained on: its loss could only rise, and would
    end the fit.
    """
    usable: list[Split] = []
    for training, held_out in splits:
        if labels.classes is not None and not labels.has_many_targets:
            glanced = training[:: 1 + len(training) // GLANCED_ROWS]
            is_trained = replace(labels, y=labels.y[glanced]).by_class() > 0
            if not is_trained.all():
                is_trained = replace(labels, y=labels.y[training]).by_class() > 0
            held_out = held_out[is_trained[labels.y[held_out].astype(np.intp)]]
        if labels.comm.sum(np.array([len(training), len(held_out)])).all():
            usable.append((training.astype(np.uint32, copy=False), held_out.astype(np.uint32)))
        if len(usable) == most:
            break
    return usable


@dataclass(frozen=True)
class Source:
    """The rows that bags are filled from, and what it takes to make their target means anew."""

    examples: Examples
    cross_fitted: list[CrossFitted]
    repeats: float = 1.0  # how many of the table's rows one of these stands for, on average

    def grouped(self, groups: HostArray | None) -> Self:
        labels = replace(self.examples.labels, groups=groups)
        return replace(self, examples=replace(self.examples, labels=labels))

    def merge(self, backend: Backend, copies: HostArray) -> tuple[Self, HostArray]:
        """One row for each set of copies, with their weight; and which rows those are.

        A leaf's fewest rows and its prior then count distinct rows, as if there were no copies.
        """
        _, firsts, codes = np.unique(copies, return_index=True, return_inverse=True)
        labels, kept = self.examples.labels, np.sort(firsts)
        weights = np.bincount(codes, labels.weights).astype(np.float64)[codes]
        examples = Examples(
            take_rows(backend, self.examples.matrix, kept),
            replace(labels, weights=weights)[kept].normalised(),
            table=self.examples.table and self.examples.table.take(kept),
        )
        cross_fitted = [each._replace(codes=each.codes[kept]) for each in self.cross_fitted]
        repeats = labels.comm.sum(len(copies)) / labels.comm.sum(len(kept))
        return replace(self, examples=examples, cross_fitted=cross_fitted, repeats=repeats), kept


@dataclass(frozen=True)
class _GroupedMeans(TargetMeans):
    """The rows of a group do not see each other's y through a mean."""

    @property
    def has_groups(self) -> bool:
        return self.labels.groups is not None

    @collective_property
    def _folds(self) -> HostArray:
        if (groups := self.labels.groups) is None:
            return super()._folds
        return _hash_folds(
            np.where(groups < 0, ~np.arange(len(groups)), groups), N_FOLDS, self.seed
        )


def split_into_bags(
    source: Source, splits: list[Split], seed: int, guides: Sequence[Split] = ()
) -> list[Bag]:
    """A bag for each of the `guides`, which have no share in the model, and for each split.

    If some row is in no split's training rows, as with one split or with splits in time, those bags
    too only guide a last one, which trains on all rows and alone makes the model.
    """
    is_trained = np.zeros(len(source.examples.matrix), bool)
    for split in splits:
        is_trained |= training_mask(*split, len(is_trained))
    bags = [
        Bag(*split, share=0.0, means=_own_means(source, split[0], seed + place))
        for place, split in enumerate([*guides, *splits])
    ]
    labels = source.examples.labels
    if labels.comm.all(is_trained.all()):
        return bags[: len(guides)] + [
            replace(bag, share=1 / len(splits)) for bag in bags[len(guides) :]
        ]
    # The table's own means do not know of groups.
    return [
        *bags,
        Bag(means=None if labels.groups is None else _own_means(source, slice(None), seed)),
    ]


def weigh_guides(bags: list[Bag], guides: slice, weight: float, comm: Communicator) -> list[Bag]:
    """Make the rows that these bags hold out count `weight` times as much as all the others'."""
    sizes = comm.sum(np.array([len(bag.held_out) for bag in bags if bag.held_out is not None]))
    factors = np.ones(len(sizes))
    factors[guides] = weight * (sizes.sum() / sizes[guides].sum() - 1)
    factors *= sizes.sum() / (factors @ sizes)
    weighed = [replace(bag, held_out_weight=f) for bag, f in zip(bags, factors, strict=False)]
    return weighed + bags[len(weighed) :]


def _own_means(source: Source, training: HostArray | slice, seed: int) -> OwnMeans | None:
    """They count every copy of a row, to be shrunk as far as those that prediction uses."""
    if not source.cross_fitted:
        return None
    labels = source.examples.labels[training].normalised()
    if labels.weights is not None:
        labels = replace(labels, weights=labels.weights * source.repeats)
    means, blocks = replace(_GroupedMeans.of(source.examples.labels, seed), labels=labels), []
    for levels in source.cross_fitted:
        own = levels._replace(codes=levels.codes[training])
        blocks.append(means.of_all_rows(own)[levels.codes])
        blocks[-1][training] = means.of_other_folds(own)
    columns = np.r_[tuple(each.columns for each in source.cross_fitted)]
    return OwnMeans(columns, np.hstack(blocks, dtype=source.examples.matrix.dtype))
