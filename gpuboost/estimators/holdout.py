"""Which rows are held out: by `cv` and `groups`, or else by how the rows depend on each other."""

import math
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any, TypedDict

import numpy as np

from gpuboost.arrays import HostArray
from gpuboost.backend import Backend
from gpuboost.data.bags import (
    FEWEST_FOLDS,
    Bag,
    Source,
    Split,
    draw_splits,
    forward_splits,
    split_into_bags,
    usable_splits,
)
from gpuboost.data.columns import factorise
from gpuboost.data.dependence import Dependence, derived_places, find_dependence, take_census
from gpuboost.data.order import periods_of
from gpuboost.data.table import Table, as_array
from gpuboost.data.target import Target, read_vector, refuse_gaps
from gpuboost.estimators.base import Given
from gpuboost.estimators.wording import column_labels, count
from gpuboost.model.schema import Schema
from gpuboost.team import Team

MAX_BAGS = 100

# Members, for tables of up to so many rows. The fewer the rows, the more a member errs by chance.
BAGS_BY_ROWS = ((1_000, 8), (2_500, 6), (5_000, 4), (10_000, 3), (math.inf, 2))

# In time order, so many guides at most are judged on later rows. Beside them, the members hold out
# smaller folds, so that the later rows have the larger say.
MOST_GUIDES, FOLDS_BESIDE_GUIDES = 3, 32

MOST_NAMED_COLUMNS = 4


class Holdout(TypedDict, total=False):
    """What the rest of the fit, and its summary, need to know of the held-out rows."""

    findings: list[str]
    is_forward: bool  # whether some come after the rows that their member trains on
    n_guides: int  # the first members, which are judged on later rows where the others are not
    clock: int  # the derived column that holds the time
    periods: list[list[float]]  # the first and last time of each stretch that was trained on


def count_members(n_rows: int) -> int:
    return next(n_members for most, n_members in BAGS_BY_ROWS if n_rows <= most)


def hold_out_as_found(
    backend: Backend, source: Source, schema: Schema, n_bags: int | None, seed: int
) -> tuple[list[Bag], Holdout]:
    found, team = find_dependence(backend, source.examples, schema), backend.team
    holdout = Holdout(findings=_describe(found, schema, team))
    if found.copies is not None:
        source, kept = source.merge(backend, found.copies)
        found = found.take(kept)
    groups = found.copies if found.groups is None else found.groups
    source = replace(source, groups=groups)
    target = source.examples.target
    by_size = count_members(team.sum(len(target.values)))

    guides = []
    if found.times is not None:
        guides = forward_splits(target, found.times, min(by_size, MOST_GUIDES))
        holdout.update({"is_forward": bool(guides), "n_guides": len(guides)})
    if found.times is not None and found.clock is not None:
        clock = int(derived_places(schema)[found.clock])
        holdout.update({"clock": clock, "periods": periods_of(found.times, team)})
    fewest_folds = FOLDS_BESIDE_GUIDES if guides else FEWEST_FOLDS
    splits = draw_splits(
        target,
        n_bags or by_size,
        groups,
        seed,
        fewest_folds=fewest_folds,
        with_known=found.are_subjects,
    )
    return split_into_bags(backend, source, splits, seed, guides), holdout


def hold_out_as_told(
    backend: Backend,
    source: Source,
    cv: Any,
    given: Given,
    table: Table,
    n_bags: int | None,
    seed: int,
) -> tuple[list[Bag], Holdout]:
    """`table` and `source` lack the rows of weight zero, which `cv` and `groups` still count."""
    y, groups, target = as_array(given.y).ravel(), None, source.examples.target
    positions = np.arange(len(y)) if table.positions is None else table.positions
    if given.groups is not None:
        groups = read_vector(given.groups, len(y), "groups")
        refuse_gaps(groups, "groups")
    if cv is None:
        source = replace(source, groups=_group_codes(groups, positions))
        splits = draw_splits(target, n_bags or count_members(table.n_rows), source.groups, seed)
        return split_into_bags(backend, source, splits, seed), Holdout()
    splits = _read_splits(cv, given.X, y, groups, positions, target)[-(n_bags or MAX_BAGS) :]
    return split_into_bags(backend, source, splits, seed), Holdout(is_forward=_go_forward(splits))


def _describe(found: Dependence, schema: Schema, team: Team) -> list[str]:
    findings = []
    if found.copies is not None:
        n_distinct = count(take_census(found.copies, team).n_groups, "distinct row")
        findings.append(f"copies of rows, which are merged into {n_distinct}")
    if found.groups is not None:
        kind = "subjects" if found.are_subjects else "sets of near-copies"
        if names := column_labels(schema.names, found.key):
            n_more = len(names) - MOST_NAMED_COLUMNS
            more = f" and {count(n_more, 'more column')}" if n_more > 0 else ""
            n_groups, named = take_census(found.groups, team).n_groups, names[:MOST_NAMED_COLUMNS]
            kind = f"{n_groups:,} {kind} (the same {', '.join(named)}{more})"
        findings.append(f"{kind}, which are held out whole")
    if found.times is not None:
        names = [] if found.clock is None else column_labels(schema.names, [found.clock])
        sign = f"by {names[0]}" if names else "y depends on earlier rows"
        findings.append(f"rows in time order ({sign}), so later ones are held out")
    return findings


def _go_forward(splits: list[Split]) -> bool:
    """Whether the held-out rows come last, or the training rows grow, as in a panel cut by date."""
    are_last = all(training.max() < held_out.min() for training, held_out in splits)
    grow = [np.isin(earlier[0], later[0]).all() for earlier, later in pairwise(splits)]
    return are_last or (bool(grow) and all(grow))


def _read_splits(
    cv: Any, X: Any, y: HostArray, groups: HostArray | None, positions: HostArray, target: Target
) -> list[Split]:
    from sklearn.model_selection import check_cv  # slow to import, and seldom needed

    if groups is not None and np.isscalar(cv):
        raise ValueError(f"cv={cv!r} would ignore groups. Use n_bags, or a splitter of groups.")
    splitter = check_cv(cv, y, classifier=target.classes is not None)
    given_splits = list(islice(splitter.split(X, y, groups), MAX_BAGS + 1))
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
    return splits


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
