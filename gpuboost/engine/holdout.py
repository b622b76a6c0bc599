"""Which rows are held out: by `cv` and `groups`, or else by how the rows depend on each other."""

import math
from dataclasses import replace
from itertools import accumulate, islice, pairwise
from typing import Any

import numpy as np

from gpuboost.backend import Backend, Communicator
from gpuboost.data.bags import (
    FEWEST_FOLDS,
    MOST_FOLDS,
    Bag,
    Source,
    Split,
    draw_splits,
    forward_splits,
    split_into_bags,
    usable_splits,
    weigh_guides,
)
from gpuboost.data.dataset import Examples
from gpuboost.data.dependence.order import periods_of
from gpuboost.data.dependence.search import Dependence, derived_places, find_dependence, take_census
from gpuboost.data.encoding.categories import CrossFitted
from gpuboost.data.labels import Labels
from gpuboost.data.reading.records import read_records
from gpuboost.data.reading.table import as_array
from gpuboost.data.sparse import densified
from gpuboost.data.targets import read_target
from gpuboost.data.wording import column_labels, count
from gpuboost.engine.config import Bagging, TrainConfig
from gpuboost.engine.data import Holdout, TrainData
from gpuboost.engine.labelling import start_objective
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.schema import Schema

MAX_BAGS = 100

# Members, for tables of up to so many rows. The fewer the rows, the more a member errs by chance.
BAGS_BY_ROWS = ((500, 8), (2_500, 6), (5_000, 5), (10_000, 4), (50_000, 3), (math.inf, 2))

# In time order, so many guides at most are judged on later rows. Beside them, the members hold out
# smaller folds, so that the later rows have the larger say.
MOST_GUIDES, FOLDS_BESIDE_GUIDES = 3, 32

# The more rows each subject has, the likelier that new rows come from the same subjects, as with
# shops. So the weight of new subjects falls with that number, and is even at this one.
# It is lower if a column names the subjects, which is of no use for new ones.
EVEN_ROWS, EVEN_ROWS_IF_NAMED = 50, 20
MOST_WEIGHT, MOST_WEIGHT_IF_NAMED = 4, 1.25
WEIGHT_POWER, LEAST_WEIGHT = 2, 0.1

# From so many rows on, a fold holds so few subjects that a member can do without them. One of the
# two members then serves as the guide.
MANY_ROWS = 40_000

# A ranker holds out an eighth of its queries, but no more than it takes to judge a round.
ENOUGH_QUERIES = 1000
# With fewer in all, it has at least so many members, whose held-out queries then judge together.
FEW_QUERIES_MEMBERS = 4

# A warm start only corrects a model, and has to cost far less than a new one.
MOST_WARM_MEMBERS = 4

MANY_NEAR_COPIES = 0.1  # of the rows

MOST_NAMED_COLUMNS = 4


def count_members(n_rows: int) -> int:
    return next(n_members for most, n_members in BAGS_BY_ROWS if n_rows <= most)


def fill_bags(
    data: TrainData, config: TrainConfig, X: Any, given: Labels, positions: HostArray | None
) -> TrainData:
    """`X` and `given` are the user's, and `positions` are those of the data's rows in them."""
    backend, examples, seed = data.backend, data.examples, config.seed
    (n_bags, cv), groups = config.bagging or Bagging(), examples.labels.groups
    n_members = n_bags or count_members(backend.comm.sum(len(examples.labels)))
    if config.checkpoint and cv is None and not n_bags:
        n_bags = n_members = min(n_members, MOST_WARM_MEMBERS)
    if data.eval_set:
        if cv is not None or (groups is not None and not config.objective.is_ranking):
            raise ValueError(
                "eval_set already gives the validation rows. Drop it, or drop cv and groups."
            )
        return replace(data, bags=[Bag(share=1 / n_members)] * n_members)

    source, holdout = Source(examples, data.cross_fitted), Holdout()
    if cv is not None:
        splits = _read_splits(cv, X, given, positions, examples.labels)[-(n_bags or MAX_BAGS) :]
        if config.objective.is_ranking and groups is not None:
            _refuse_cut_queries(splits, groups)
        distinct = [(np.unique(training), held_out) for training, held_out in splits]
        bags = split_into_bags(source.grouped(None), distinct, seed)
        for place, (training, _) in enumerate(splits):
            if len(training) > len(distinct[place][0]):  # as in a bootstrap
                bags[place] = replace(bags[place], repeats=np.unique_counts(training).counts)
        holdout["is_forward"] = _go_forward(splits)
    elif groups is not None:
        n_groups, most_folds = backend.comm.sum(len(np.unique(groups[groups >= 0]))), MOST_FOLDS
        if config.objective.is_ranking:  # a query is one observation, however many rows it has
            most_folds = min(MOST_FOLDS, n_groups // ENOUGH_QUERIES)
            n_members = n_bags or max(n_members, FEW_QUERIES_MEMBERS * (n_groups < ENOUGH_QUERIES))
        elif n_groups < 2:
            raise ValueError("groups has only one label, so no group can be held out. Drop groups.")
        folds = FEWEST_FOLDS, most_folds
        splits = (
            draw_splits(examples.labels, n_members, groups, seed, *folds) if n_groups > 1 else []
        )
        bags = split_into_bags(source, splits, seed)
    else:
        found = find_dependence(backend, examples, data.schema)
        if found.groups is None:
            found = replace(found, groups=_near_copies_of(data.cross_fitted, backend.comm))
        data.record.findings = _describe(found, data.schema, backend.comm)
        if found.copies is not None:
            source, kept = source.merge(backend, found.copies)
            found = found.without_heaps(examples.labels.flat()).take(kept)
            data = replace(data, distinct=source.examples)
        bags, holdout = _hold_out_as_found(source, found, data.schema, n_bags, seed)
    if holdout.get("is_forward") and not config.checkpoint:
        bags = [_start_unaware(backend, bag, source.examples.labels, config) for bag in bags]
    return replace(data, bags=bags, holdout=holdout)


def _near_copies_of(columns: list[CrossFitted], comm: Communicator) -> HostArray | None:
    """Of the first column of text or vectors that has enough. Each worker finds only its own."""
    for levels in columns:
        if levels.kin is not None:
            kin = levels.kin[levels.codes]
            groups = np.where(kin < 0, len(levels.kin) + np.arange(len(kin)), kin)
            groups = groups * comm.size + comm.rank
            if comm.average(np.bincount(groups)[groups] > 1) >= MANY_NEAR_COPIES:
                return np.asarray(groups)
    return None


def _start_unaware(backend: Backend, bag: Bag, table: Labels, config: TrainConfig) -> Bag:
    """The model's base score has seen the later rows. A guide would only lose as it left it."""
    labels = bag.training_labels(table)
    if bag.share or not labels.has_every_outcome():
        return bag
    try:
        start = start_objective(backend, labels, config)
    except ValueError:  # the loss has no best constant for these rows, such as counts of zero
        return bag
    return replace(bag, base_score=start.base_score)


def _hold_out_as_found(
    source: Source, found: Dependence, schema: Schema, n_bags: int | None, seed: int
) -> tuple[list[Bag], Holdout]:
    """Copies stay on one side for every member.

    Later rows and new subjects are held out by guides, which have no share in the model. So the
    model has seen every period and subject, and both kinds of new rows have a say in its rounds.
    """
    labels, comm, holdout = source.examples.labels, source.examples.labels.comm, Holdout()
    by_size = count_members(comm.sum(len(labels.y)))
    copies = found.copies if found.groups is None or found.are_subjects else found.groups

    later, strangers, weight = [], [], 0.0
    if found.times is not None:
        later = forward_splits(labels, found.times, min(by_size, MOST_GUIDES))
    if found.groups is not None and found.are_subjects:
        strangers = draw_splits(labels, by_size, found.groups, seed)
        weight = _weight_of_new_subjects(found.groups, comm, is_named=found.is_named)
    fewest_folds = FOLDS_BESIDE_GUIDES if later else FEWEST_FOLDS
    splits = draw_splits(labels, n_bags or by_size, copies, seed, fewest_folds)
    source = source.grouped(found.groups if weight > 1 else copies)
    if strangers and splits and not n_bags and comm.is_local and len(labels.y) >= MANY_ROWS:
        strangers, splits = strangers[:1], [_without(splits[0], strangers[0][1])]
        bags = split_into_bags(source, strangers + splits, seed, later)
    else:
        bags = split_into_bags(source, splits, seed, later + strangers)
    if not (guides := later + strangers):
        return bags, holdout

    if strangers:
        bags = weigh_guides(
            bags, slice(len(later), len(guides)), LEAST_WEIGHT if later else weight, comm
        )
    elif found.may_be_axis:  # no tree continues a curve, and later rows would keep it from fitting
        bags = weigh_guides(bags, slice(len(later)), LEAST_WEIGHT, comm)
    ends = sorted({0, len(later), len(guides), len(guides) + len(splits)})
    holdout["is_forward"] = bool(later)
    holdout["unfamiliar"], holdout["familiar"] = ends[:2], ends[1:3]
    holdout["expected"] = ends[:2] if later or weight > 1 else ends[1:3]
    if later and found.times is not None and found.clock is not None:
        holdout["column"] = int(derived_places(schema)[found.clock])
        holdout["ranges"] = periods_of(found.times, comm)
    elif not later and found.identifier is not None:  # an unseen level has no code
        holdout["column"] = column = int(derived_places(schema)[found.identifier])
        holdout["ranges"] = [[0.0, float(schema.code_columns[column])]]
    return bags, holdout


def held_out_by(
    members: list[int] | None, held_out: list[Examples], scores: Array
) -> tuple[list[Examples], Array]:
    """Some members' part of all the held-out rows, and of their scores."""
    start, stop = members or (0, len(held_out))
    ends = [0, *accumulate(len(own.matrix) for own in held_out)]
    return held_out[start:stop], scores[:, ends[start] : ends[stop]]


def _without(split: Split, rows: HostArray) -> Split:
    """With these rows trained on, and not held out."""
    training, held_out = split
    is_moved = np.isin(held_out, rows)
    return np.sort(np.append(training, held_out[is_moved])), held_out[~is_moved]


def _weight_of_new_subjects(subjects: HostArray, comm: Communicator, *, is_named: bool) -> float:
    size = comm.sum(int((subjects >= 0).sum())) / max(1, take_census(subjects, comm).n_groups)
    even, most = (
        (EVEN_ROWS_IF_NAMED, MOST_WEIGHT_IF_NAMED) if is_named else (EVEN_ROWS, MOST_WEIGHT)
    )
    return float(np.clip((even / size) ** WEIGHT_POWER, LEAST_WEIGHT, most))


def _describe(found: Dependence, schema: Schema, comm: Communicator) -> list[str]:
    findings = []
    if found.copies is not None:
        n_distinct = count(take_census(found.copies, comm).n_groups, "distinct row")
        findings.append(f"copies of rows, which are merged into {n_distinct}")
    if found.groups is not None:
        kind = "subjects" if found.are_subjects else "sets of near-copies"
        if names := column_labels(schema.names, found.key):
            n_more = len(names) - MOST_NAMED_COLUMNS
            more = f" and {count(n_more, 'more column')}" if n_more > 0 else ""
            n_groups, named = take_census(found.groups, comm).n_groups, names[:MOST_NAMED_COLUMNS]
            kind = f"{n_groups:,} {kind} (the same {', '.join(named)}{more})"
        findings.append(f"{kind}, which are held out whole")
    if found.times is not None:
        names = [] if found.clock is None else column_labels(schema.names, [found.clock])
        sign = f"by {names[0]}" if names else "y depends on earlier rows"
        findings.append(f"rows in time order ({sign}), so later ones are held out")
    return findings


def _refuse_cut_queries(splits: list[Split], queries: HostArray) -> None:
    if any(np.isin(queries[held_out], queries[training]).any() for training, held_out in splits):
        raise ValueError(
            "cv gave a split with rows of one query on both sides. Use a splitter of groups, such "
            "as GroupKFold, or drop cv."
        )


def _go_forward(splits: list[Split]) -> bool:
    """Whether the held-out rows come last, or the training rows grow, as in a panel cut by date."""
    are_last = all(training.max() < held_out.min() for training, held_out in splits)
    grow = [np.isin(earlier[0], later[0]).all() for earlier, later in pairwise(splits)]
    return are_last or (bool(grow) and all(grow))


def _read_splits(
    cv: Any, X: Any, given: Labels, positions: HostArray | None, labels: Labels
) -> list[Split]:
    """`cv` also counts the rows that `labels` lacks, such as those of weight zero."""
    from sklearn.model_selection import check_cv  # slow to import, and seldom needed

    y = read_target(given.y, len(as_array(densified(given.y))))
    y = y[y.dtype.names[0]] if y.dtype.names else y  # by which a splitter may stratify
    groups = None if given.groups is None else as_array(given.groups).ravel()
    if isinstance(cv, str):
        raise ValueError(
            f"cv is the text {cv!r:.80}. A model file holds scikit-learn's splitters and lists of "
            "splits, but only the text of any other. Set cv again, or set it to None."
        )
    if groups is not None and np.isscalar(cv):
        raise ValueError(f"cv={cv!r} would ignore groups. Use n_bags, or a splitter of groups.")
    splitter = check_cv(cv, y, classifier=labels.flat().classes is not None)
    if isinstance(X, dict) and (records := read_records(X)):  # whose length is not its rows'
        X = replace(records, are_rows=True).as_given()
    given_splits = list(islice(splitter.split(X, y, groups), MAX_BAGS + 1))
    if not 0 < len(given_splits) <= MAX_BAGS:
        found = "more" if given_splits else "none. A generator is used up by one fit"
        raise ValueError(f"cv must give 1 to {MAX_BAGS} splits, but gave {found}.")
    places = np.full(len(y), -1)
    places[slice(None) if positions is None else positions] = np.arange(len(labels))
    if not (splits := usable_splits((_kept(places, *split) for split in given_splits), labels)):
        raise ValueError(
            "No split of cv holds out a row of positive weight, and of a class that it also trains "
            "on. If the rows are sorted by class, use a splitter that shuffles."
        )
    return splits


def _kept(places: HostArray, training: Any, held_out: Any) -> Split:
    try:
        training, held_out = places[training], places[held_out]
    except IndexError as error:
        raise ValueError(f"cv must give positions of rows of X ({error}).") from error
    training, held_out = training[training >= 0], held_out[held_out >= 0]
    if np.isin(held_out, training).any():
        raise ValueError("cv gave a split that trains on rows which it also holds out.")
    return training, held_out
