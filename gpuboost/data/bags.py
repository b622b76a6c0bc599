"""The rows that each member of a model trains on, and those that it holds out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from gpuboost.arrays import HostArray
from gpuboost.backend import Backend
from gpuboost.data.categories import CrossFitted, TargetMeans
from gpuboost.data.dataset import Examples
from gpuboost.data.target import Target

# A member holds out an eighth of the rows, but no more than it takes to judge a round.
FEWEST_FOLDS = 8
MOST_FOLDS = 50
ENOUGH_HELD_OUT = 2000

# A class with fewer rows is never held out, since every member needs to see it.
FEWEST_CLASS_ROWS = 3

# The training rows and the held-out rows of a member.
Split: TypeAlias = tuple[HostArray, HostArray]


@dataclass(frozen=True)
class Bag:
    """A member's training examples, then any validation examples, and its share of the model."""

    examples: list[Examples]
    share: float = 1.0


def draw_splits(target: Target, n_splits: int, groups: HostArray | None, seed: int) -> list[Split]:
    """Hold out a different fold each time: of whole groups, or else with a like spread of y."""
    y, team = target.values, target.team
    rng, n_rows = team.own_rng(np.random.default_rng(seed)), team.sum(len(y))
    n_folds = max(n_splits, min(max(FEWEST_FOLDS, n_rows // ENOUGH_HELD_OUT), MOST_FOLDS))
    if groups is None:
        shuffled = rng.permutation(len(y))
        ranks = np.empty(len(y), np.intp)
        ranks[shuffled[np.argsort(y[shuffled], kind="stable")]] = np.arange(len(y))
        # Each run of neighbours in y is dealt out anew, so that no fold gets all the lowest.
        runs = np.tile(np.arange(n_folds), (len(y) // n_folds + 1, 1))
        folds = rng.permuted(runs, axis=1).ravel()[ranks]
    else:
        folds = rng.permutation(groups.max() + 1)[groups] % n_folds
    if target.classes is not None:
        folds[target.by_class()[y.astype(np.intp)] < FEWEST_CLASS_ROWS] = -1
    splits = ((np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(n_folds))
    return usable_splits(splits, target, n_splits)


def usable_splits(splits: Iterable[Split], target: Target, most: int | None = None) -> list[Split]:
    """The first splits with rows on both sides.

    A held-out row is dropped if its class is not trained on: its loss could only rise, and would
    end the fit.
    """
    usable: list[Split] = []
    for training, held_out in splits:
        if target.classes is not None:
            is_trained = replace(target, values=target.values[training]).by_class() > 0
            held_out = held_out[is_trained[target.values[held_out].astype(np.intp)]]
        if target.team.sum(np.array([len(training), len(held_out)])).all():
            usable.append((training, held_out))
        if len(usable) == most:
            break
    return usable


def split_into_bags(
    backend: Backend,
    examples: Examples,
    cross_fitted: list[CrossFitted],
    splits: list[Split],
    seed: int,
) -> list[Bag]:
    """A bag for each split.

    If some row is in no bag's training rows, as with one split or with splits in time, those bags
    only guide a last one, which trains on all rows and alone makes the model.
    """
    is_trained = np.zeros(len(examples.matrix), bool)
    for training, _ in splits:
        is_trained[training] = True
    parts = [
        _split(backend, examples, cross_fitted, split, seed + place)
        for place, split in enumerate(splits)
    ]
    if examples.target.team.all(is_trained.all()):
        return [Bag(own, 1 / len(parts)) for own in parts]
    return [*(Bag(own, 0.0) for own in parts), Bag([examples])]


def _split(
    backend: Backend, examples: Examples, cross_fitted: list[CrossFitted], split: Split, seed: int
) -> list[Examples]:
    matrix = examples.matrix
    xp = np if isinstance(matrix, np.ndarray) else backend.xp
    training, held_out = (
        Examples(matrix[xp.asarray(rows)], examples.target.take(rows), rows) for rows in split
    )
    if not cross_fitted:  # the means' unit takes a sort of y
        return [training, held_out]
    # Target means are made anew, so that none has seen a target of the held-out rows.
    means = replace(TargetMeans.of(examples.target, seed), target=training.target)
    for columns, codes, n_levels, _ in cross_fitted:
        own, others = codes[split[0]], codes[split[1]]
        training.matrix[:, columns] = means.of_other_folds(own, n_levels)
        held_out.matrix[:, columns] = means.of_all_rows(own, n_levels)[others]
    return [training, held_out]
