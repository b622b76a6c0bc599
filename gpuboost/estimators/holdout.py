"""The `cv` and `groups` arguments, as splits of the rows that are trained on."""

from itertools import islice
from typing import Any

import numpy as np

from gpuboost.arrays import HostArray
from gpuboost.data.bags import Split, draw_splits, usable_splits
from gpuboost.data.columns import factorise
from gpuboost.data.table import Table, as_array
from gpuboost.data.target import Target, read_vector, refuse_gaps
from gpuboost.estimators.base import Given

MAX_BAGS = 100


def choose_splits(
    cv: Any, most: int, given: Given, table: Table, target: Target, seed: int
) -> list[Split]:
    """`table` and `target` lack the rows of weight zero, which `cv` and `groups` still count."""
    y, groups = as_array(given.y).ravel(), None
    positions = np.arange(len(y)) if table.positions is None else table.positions
    if given.groups is not None:
        groups = read_vector(given.groups, len(y), "groups")
        refuse_gaps(groups, "groups")
    if cv is None:
        return draw_splits(target, most, _group_codes(groups, positions), seed)

    from sklearn.model_selection import check_cv  # slow to import, and seldom needed

    if groups is not None and np.isscalar(cv):
        raise ValueError(f"cv={cv!r} would ignore groups. Use n_bags, or a splitter of groups.")
    splitter = check_cv(cv, y, classifier=target.classes is not None)
    given_splits = list(islice(splitter.split(given.X, y, groups), MAX_BAGS + 1))
    if not 0 < len(given_splits) <= MAX_BAGS:
        found = "more" if given_splits else "none. A generator is used up by one fit"
        raise ValueError(f"cv must give 1 to {MAX_BAGS} splits, but gave {found}.")
    places = np.full(len(y), -1)
    places[positions] = np.arange(len(positions))
    if not (splits := usable_splits((_kept(places, *split) for split in given_splits), target)):
        raise ValueError(
            "No split of cv holds out a row of positive weight, and of a class that it also trains "
            "on. If the rows are sorted by class, use a splitter that shuffles."
        )
    return splits[-most:]


def _group_codes(groups: HostArray | None, positions: HostArray) -> HostArray | None:
    if groups is None:
        return None
    column = factorise(groups[positions])
    if len(column.levels) < 2:
        raise ValueError("groups has only one label, so no group can be held out. Drop groups.")
    return column.codes


def _kept(places: HostArray, training: Any, held_out: Any) -> Split:
    try:
        training, held_out = places[training], places[held_out]
    except IndexError as error:
        raise ValueError(f"cv must give positions of rows of X ({error}).") from error
    training, held_out = training[training >= 0], held_out[held_out >= 0]
    if np.isin(held_out, training).any():
        raise ValueError("cv gave a split that trains on rows which it also holds out.")
    return training, held_out
