"""Categories as numeric columns: indicators for few levels, and target means."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from gpuboost.backend.communicator import Communicator, collective_property
from gpuboost.data.encoding.ridge import fit_ridge
from gpuboost.data.encoding.spellings import (
    KnownLevels,
    code_by_spelling,
    level_key,
    lookalikes,
    other_keys,
)
from gpuboost.data.labels import Labels
from gpuboost.data.reading.columns import Levels
from gpuboost.data.reading.numerals import read_numeral
from gpuboost.data.reading.text import GAP_WORDS
from gpuboost.data.scaling import fences
from gpuboost.data.sketch import in_order, merge_counts
from gpuboost.model.arrays import HostArray
from gpuboost.model.schema import MOST_INDICATORS, CategoryEncoding, RankEncoding

N_FOLDS = 5
PRIOR_ROWS = 10  # a level's mean is shrunk as if it had this many more rows at the overall mean
GAP_WEIGHT = 1e-100  # not zero, since a member may have no value of a target

# In a column with more levels than this, such as an identifier, those of one row count as unseen.
MANY_LEVELS = 10_000
# So do the rarest levels, until no more means than this are left: one for each level and class.
MOST_MEANS = 2**22

# Fewer rows than this may all have a new level by chance.
SAMPLED_ROWS = 20

_NUMBER = re.compile(r"(?:^-)?\d+(?:[.,]\d+)*")
_SERIAL = re.compile(r"[a-f]*\d[\da-f]*")


class CrossFitted(NamedTuple):
    """Derived columns that hold target means, and the training rows' levels.

    Levels with `features` are each worker's own, and their means are a ridge fit to those.
    """

    codes: HostArray
    n_levels: int  # with the one that stands for all unseen levels
    features: Any = None  # (levels, features)
    columns: slice = slice(0)
    table: HostArray | None = None  # the means of all rows, by level
    kin: HostArray | None = None  # by level; see `find_kin`


@dataclass(frozen=True)
class TargetMeans:
    """Smoothed means of the training target by level, as differences from its overall mean."""

    labels: Labels
    seed: int
    units: list[float]  # of each target

    @classmethod
    def of(cls, labels: Labels, seed: int) -> Self:
        """In units of the target's spread, since pairs subtract means from other columns."""
        if labels.classes is not None:
            return cls(labels, seed, [1.0] * labels.n_outputs)
        # A power of two near the standard deviation, whatever the outliers.
        ranges = (_fences(labels.comm, y) for y in _target_columns(labels))
        units = [math.ldexp(1, math.frexp(high / 10 - low / 10)[1]) for low, high in ranges]
        return cls(labels, seed, units)

    @property
    def has_groups(self) -> bool:
        """Whether its folds keep to some."""
        return False

    @property
    def is_multiclass(self) -> bool:
        return self.labels.n_outputs > 1 and not self.labels.has_many_targets

    @collective_property
    def _targets(self) -> list[tuple[HostArray, HostArray | None]]:
        """Each one's values, less their mean, and their weights. A gap has none."""
        labels, targets = self.labels, []
        for y, unit in zip(_target_columns(labels), self.units, strict=True):
            y, weights = y.astype(np.float64), labels.weights
            if labels.classes is None:  # one wild value would otherwise decide every mean
                y = y.clip(*_fences(labels.comm, y)) / unit
            if labels.has_many_targets:
                y, weights = (
                    np.nan_to_num(y),
                    labels.reweighted(np.where(np.isnan(y), GAP_WEIGHT, 1)).weights,
                )
            targets.append((y - labels.comm.average(y, weights), weights))
        return targets

    @collective_property
    def _folds(self) -> HostArray:
        before, _ = self.labels.comm.locate(n_rows := len(self.labels.y))
        return (before + np.random.default_rng(self.seed).permutation(n_rows)) % N_FOLDS

    def of_all_rows(self, levels: CrossFitted) -> HostArray:
        """Shape (levels, outputs)."""
        return self._smooth(levels, *self._sums(levels, levels.codes, levels.n_levels))

    def coefficients(self, levels: CrossFitted) -> HostArray:
        """From the features to those."""
        sums = self._sums(levels, levels.codes, levels.n_levels)
        return fit_ridge(self.labels.comm, levels.features, *sums)

    def of_other_folds(self, levels: CrossFitted) -> HostArray:
        """Shape (rows, outputs). No row sees its own target, which a learner would exploit."""
        n_levels, folds = levels.n_levels, self._folds
        if levels.kin is not None and not self.has_groups:
            kin, rng = levels.kin[levels.codes], np.random.default_rng(self.seed)
            folds = np.where(kin < 0, folds, rng.integers(N_FOLDS, size=n_levels)[kin])
        cells = levels.codes * N_FOLDS + folds

        def of_others(by_cell: HostArray) -> HostArray:
            """Shape (levels, folds × outputs)."""
            by_fold = by_cell.reshape(n_levels, N_FOLDS, by_cell.shape[1])
            others = by_fold.sum(axis=1, keepdims=True) - by_fold
            return np.reshape(np.broadcast_to(others, shape), (n_levels, N_FOLDS * shape[2]))

        shape = n_levels, N_FOLDS, self.labels.n_outputs
        sums = map(of_others, self._sums(levels, cells, N_FOLDS * n_levels))
        means: HostArray = self._smooth(levels, *sums).reshape(-1, shape[2])[cells]
        return means

    def _sums(
        self, levels: CrossFitted, groups: HostArray, n_groups: int
    ) -> tuple[HostArray, HostArray]:
        y, w, k = self.labels.y, self.labels.weights, self.labels.n_outputs

        def totals(cells: HostArray, amounts: HostArray | None, width: int) -> HostArray:
            own = np.bincount(cells, amounts, n_groups * width)
            own = self.labels.comm.sum(own) if levels.features is None else own
            return own.reshape(n_groups, width)

        if not self.is_multiclass:
            sums = [totals(groups, y if w is None else w * y, 1) for y, w in self._targets]
            return np.hstack(sums), np.hstack([totals(groups, w, 1) for _, w in self._targets])
        weights, shares = totals(groups, w, 1), self.labels.by_class(w)
        by_class = totals(groups * k + y.astype(np.intp), w, k)
        return by_class - weights * (shares / shares.sum()), weights

    def _smooth(self, levels: CrossFitted, sums: HostArray, weights: HostArray) -> HostArray:
        if levels.features is None:
            return np.asarray(sums / (weights + PRIOR_ROWS))
        return np.asarray(
            levels.features @ fit_ridge(self.labels.comm, levels.features, sums, weights)
        )


def _target_columns(labels: Labels) -> list[HostArray]:
    y = labels.y if labels.proxy is None else labels.proxy
    return [*y.T] if y.ndim == 2 else [y]


def _fences(comm: Communicator, y: HostArray) -> tuple[float, float]:
    (ordered,) = in_order(comm, [y[~np.isnan(y)]])
    return fences(ordered) if len(ordered) else (0.0, 0.0)


def fit_categories(column: Levels, means: TargetMeans) -> tuple[CategoryEncoding, HostArray]:
    """The encoding, and the training rows' derived columns."""
    keys, comm = [level_key(level) for level in column.levels], means.labels.comm
    (counts, aliases), has_text = _count_levels(keys, column.codes, comm), comm.any(column.has_text)
    keys = [key and aliases.get(key, key) for key in keys]
    levels = _common_levels(counts, means.labels.n_outputs)
    n_levels = len(levels)
    codes = np.array([levels.get(key, n_levels) for key in keys], np.intp)[column.codes]

    # An unseen level is missing from the indicators, and gets the mean of any levels that were too
    # rare to keep, or else the overall mean.
    table = means.of_all_rows(CrossFitted(codes, n_levels + 1))
    if n_levels > MOST_INDICATORS:
        derived = means.of_other_folds(CrossFitted(codes, n_levels + 1))
        if has_text and may_be_amounts([*filter(None, levels)]):  # then their values are a column
            table = np.hstack([table, _amounts([*levels, None])])
            derived = np.hstack([derived, _amounts(keys)[column.codes]])
        derived = np.hstack([derived, _code_column(codes, n_levels)])
    else:
        indicators = np.vstack([np.eye(n_levels), np.full(n_levels, np.nan)])
        has_rare_levels = n_levels < len(counts) or counts.total() < comm.sum(len(codes))
        if has_rare_levels:  # they are one more level, which the last must differ from
            table = np.eye(n_levels + 1)
        elif n_levels <= 2:
            table = indicators[:, -1:]
        else:
            # The mean only puts the levels in order, so that one split can take several. It stands
            # first to win ties with the indicators, since it knows where an unseen level belongs.
            has_one_mean = means.labels.n_outputs == 1
            table = np.hstack([table, indicators]) if has_one_mean else indicators
        derived = np.hstack([table, _code_column(np.arange(n_levels + 1), n_levels)]).take(codes, 0)
    kept = tuple(sorted(alias for alias, key in aliases.items() if key in levels))
    return CategoryEncoding(levels, table, has_text, is_coded=True, aliases=kept), derived


def fit_ordered(
    column: Levels, order: Sequence[Any], means: TargetMeans, is_constrained: bool
) -> tuple[KnownLevels, HostArray]:
    """Ranks. Many levels also get target means, since the target need not follow the order."""
    keys, comm = [level_key(level) for level in column.levels], means.labels.comm
    ranks = _ranks(order)
    n_ranks, has_text = len(ranks), comm.any(column.has_text)
    codes = np.array([ranks.get(key, n_ranks) for key in keys], np.intp)[column.codes]
    own_ranks = _code_column(codes, n_ranks)
    if is_constrained or not MOST_INDICATORS < n_ranks <= MOST_MEANS // means.labels.n_outputs:
        return RankEncoding(ranks, has_text), own_ranks

    # The gap is one more level. A level that no row has lies between its neighbours.
    mean_table, places = means.of_all_rows(CrossFitted(codes, n_ranks + 2)), np.arange(n_ranks)
    seen = np.flatnonzero(comm.sum(np.bincount(codes, minlength=n_ranks))[:n_ranks])
    for output in mean_table.T:
        output[:n_ranks] = np.interp(places, seen, output[seen])
    table = np.column_stack([mean_table, [*places, np.nan, n_ranks // 2]])
    derived = np.hstack([means.of_other_folds(CrossFitted(codes, n_ranks + 2)), own_ranks])
    return CategoryEncoding(ranks | {None: n_ranks}, table, has_text), derived


def add_levels(
    column: Levels, encoding: KnownLevels, label: str, comm: Communicator
) -> KnownLevels:
    """With codes for the levels that are new, and that occur more than once."""
    n_known, keys = len(encoding.levels), [level_key(level) for level in column.levels]
    is_new = level_codes(column, encoding, label) == n_known
    counts, _ = _count_levels(keys, column.codes[is_new], comm)
    if isinstance(encoding, RankEncoding):
        del counts[None]  # a gap has no rank
    new = _common_levels(Counter({key: n for key, n in counts.items() if n > 1}), 1)
    return replace(encoding, levels=encoding.levels | {key: n_known + i for key, i in new.items()})


def add_ranks(encoding: RankEncoding, order: Sequence[Any]) -> RankEncoding:
    """With the levels that an ordered type now has after all those that it had."""
    ranks = _ranks(order)
    return replace(encoding, levels=ranks) if encoding.levels.items() <= ranks.items() else encoding


def _ranks(order: Sequence[Any]) -> dict[str | None, int]:
    return {key: rank for rank, key in enumerate(dict.fromkeys(map(level_key, order)))}


def encode_levels(column: Levels, encoding: KnownLevels, label: str) -> HostArray:
    codes = level_codes(column, encoding, label)
    _warn_if_all_are_new(column, codes, encoding, label)
    if isinstance(encoding, RankEncoding):
        return _code_column(codes, len(encoding.levels))
    derived = encoding.table[np.minimum(codes, encoding.n_tabled)]
    if encoding.n_tabled > MOST_INDICATORS and np.isnan(encoding.table[-1, -1]):
        # That last column holds amounts, and an unseen level has one too.
        keys = [level_key(level) for level in column.levels]
        if not encoding.is_coded:  # format 1 knew only digits
            keys = [key if key and key.isdecimal() else None for key in keys]
        derived[:, -1:] = _amounts(keys)[column.codes]
    if not encoding.is_coded:
        return derived
    return np.hstack([derived, _code_column(codes, len(encoding.levels))])


def _code_column(codes: HostArray, n_levels: int) -> HostArray:
    """Shape (rows, 1), with a gap for an unseen level."""
    return np.where(codes < n_levels, codes, np.nan)[:, None]


def level_codes(column: Levels, encoding: KnownLevels, label: str) -> HostArray:
    """Each row's place among the encoding's levels, or the next if it is none of them."""
    unseen = len(encoding.levels)
    rows = [encoding.levels.get(level_key(level), unseen) for level in column.levels]
    has_changed_type = column.has_text != encoding.from_text
    for place in [place for place, row in enumerate(rows) if row == unseen]:
        level = column.levels[place]
        if known := [key for key in other_keys(level) if key in encoding.levels]:
            if level is None and _may_be_a_name(known[0], encoding):
                warnings.warn(
                    f"{label} has gaps, but in fit it had none, and had the level {known[0]!r}, "
                    "which pandas reads as a gap. They count as an unseen level. If they stand "
                    "for that one, fill them with it, or read with keep_default_na=False.",
                    stacklevel=2,
                )
            else:
                rows[place] = encoding.levels[known[0]]
        elif (code := code_by_spelling(level, encoding)) != unseen:
            rows[place] = code
        # 7 and "7" are one level. But here a level that fails to match may be "007" read as 7.
        elif has_changed_type and level is not None and level_key(level) not in GAP_WORDS:
            held = "text" if encoding.from_text else "categories that were not text"
            raise ValueError(
                f"{label} held {held} in fit, but now holds {level!r}. Give it the type that it "
                "had in fit."
            )
    codes: HostArray = np.array(rows, np.intp)[column.codes]
    return codes


def _warn_if_all_are_new(
    column: Levels, codes: HostArray, encoding: KnownLevels, label: str
) -> None:
    """No error, since a new shop or season is all new too. Identifiers are meant to be."""
    is_new = codes == len(encoding.levels)
    if not is_new.any() or not (is_new | (codes == encoding.levels.get(None, -1))).all():
        return
    keys = (level_key(column.levels[code]) for code in np.unique(column.codes[is_new]).tolist())
    new = [key for key in keys if key and key not in GAP_WORDS]
    known, n_rows = [*filter(None, islice(encoding.levels, 100))], is_new.sum()
    if not (new and known) or (n_rows < SAMPLED_ROWS and len(new) < 3):
        return
    is_serial = _SERIAL.sub("0", new[0]) in {_SERIAL.sub("0", key) for key in known}
    if len(known) <= MOST_INDICATORS or not (is_serial or len(new) > n_rows / 2):
        warnings.warn(
            f"{label} holds only levels that fit did not see, such as {new[0]!r}, so it adds "
            f"nothing to these predictions. If they are the old ones, such as {known[0]!r}, write "
            "them as in fit.",
            stacklevel=2,
        )


def _may_be_a_name(gap_word: str | None, encoding: KnownLevels) -> bool:
    """None is an ordinary answer, and NA among capitals may be North America or Namibia."""
    if gap_word == "NA":
        return all(key and key.isupper() for key in islice(encoding.levels, MOST_INDICATORS))
    return gap_word == "None"


def _count_levels(
    keys: list[str | None], codes: HostArray, comm: Communicator
) -> tuple[Counter[str | None], dict[str, str | None]]:
    """The rows of each level, and the `lookalikes` that were counted as another."""
    counts: Counter[str | None] = Counter()
    for key, count in zip(keys, np.bincount(codes, minlength=len(keys)).tolist(), strict=True):
        counts[key] += count
    counts = merge_counts(comm, +counts)
    for alias, key in (aliases := lookalikes(counts)).items():
        counts[key] += counts.pop(alias)
    return counts, aliases


def _common_levels(counts: Counter[str | None], n_outputs: int) -> dict[str | None, int]:
    """A code for each level that is worth a mean of its own, from the commonest down."""
    most, too_few = MOST_MEANS // n_outputs, int(len(counts) > MANY_LEVELS)
    if len(counts) > most:
        too_few = max(too_few, sorted(counts.values())[-most - 1])
    common = [key for key, count in counts.items() if count > too_few]
    # Two levels stay in sorted order, so that their one indicator is of the same level in any fit.
    common.sort(key=lambda key: (-counts[key] if len(common) > 2 else 0, key or ""))
    return {key: code for code, key in enumerate(common)}


def may_be_amounts(keys: list[str]) -> bool:
    """Whether most hold a number, and are written alike."""
    sample = keys[:: len(keys) // 500 + 1]
    shapes = Counter(_NUMBER.sub("0", key) for key in sample if not math.isnan(_amount(key)))
    return sum(count for _, count in shapes.most_common(3)) > len(sample) / 2


def _amount(key: str | None) -> float:
    """The first number of 21C, ~450, 20-29 or RM 4.50. That of Store 12 is a mere name."""
    match = _NUMBER.search(key or "")
    if not match or len(match[0]) >= 20:
        return math.nan
    if match[0].isdecimal():
        is_name = any(map(str.isalpha, match.string[: match.start()]))
        return math.nan if is_name else float(match[0])
    point, comma, _ = read_numeral(match[0]) or (math.nan, None, "")
    return float((comma or 0) if point is None else point)


def _amounts(keys: list[str | None]) -> HostArray:
    return np.array([*map(_amount, keys)], np.float64)[:, None]
