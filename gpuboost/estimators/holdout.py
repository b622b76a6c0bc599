"""The `cv` and `groups` arguments, as splits of the rows that are trained on."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from gpuboost.arrays import HostArray
from gpuboost.data.bags import Split, draw_splits
from gpuboost.data.columns import factorise
from gpuboost.data.table import Table, as_array
from gpuboost.data.target import Target, read_vector, refuse_gaps
from gpuboost.estimators.base import Given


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

    if groups is not None and np.isscalar(cv):
        raise ValueError(f"cv={cv!r} would ignore groups. Use n_bags, or a splitter of groups.")
    places = np.full(len(y), -1)
    places[positions] = np.arange(len(positions))
    splitter = check_cv(cv, y, classifier=target.classes is not None)
    splits = [_kept(places, *split) for split in splitter.split(given.X, y, groups)]
    if not (splits := [split for split in splits if all(map(len, split))]):
        raise ValueError("cv gave no split with rows of positive weight on both of its sides.")
    return splits[-most:]


def _group_codes(groups: HostArray | None, positions: HostArray) -> HostArray | None:
    if groups is None:
        return None
    column = factorise(groups[positions])
    if len(column.levels) < 2:
        raise ValueError("groups has only one label, so no group can be held out. Drop groups.")
    return column.codes


def _kept(places: HostArray, training: Any, held_out: Any) -> Split:
    training, held_out = places[training], places[held_out]
    training, held_out = training[training >= 0], held_out[held_out >= 0]
    if np.isin(held_out, training).any():
        raise ValueError("cv gave a split that trains on rows which it also holds out.")
    return training, held_out
