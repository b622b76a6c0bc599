"""Columns on which sets of rows agree far more often than chance allows."""

from itertools import combinations

import numpy as np

from gpuboost.model.arrays import HostArray

# Rows must agree on a key so many times more often than chance has them do, and more if it
# has just two columns, of which one often narrows down the other.
LEAST_EXCESS, PAIR_EXCESS = 2, 10
# Fewer groups, or far fewer than each has rows, are levels of a category that new rows have too.
FEWEST_GROUPS, MOST_ROWS_PER_GROUP_COUNT = 20, 4

# A column is part of a key if rows that agree on the rest of it tend to agree on this column too
# (by this Cohen's kappa), or so many times more often than any two rows do.
LEAST_KAPPA, LEAST_LIFT = 0.35, 1.7
# It is no further evidence if the others leave less than this share of its ranks' variance.
LEAST_NOVELTY = 0.15

# Columns cross if no two groups agree on them all, where chance would have so many pairs do.
CROSSING_PAIRS = 10

SERIAL_SPACING = 10

N_PROBES, MOST_COLUMNS, MOST_NUDGED, MOST_CROSSED = 128, 48, 4, 8
# Where two rows agree no more than once in 2 to this power, only likely rows are compared.
RARE_BITS = 8


def scramble(bits: HostArray) -> HostArray:
    """A hash of 64-bit integers."""
    mixed: HostArray = bits ^ (bits >> np.uint64(32))
    for factor in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        mixed *= np.uint64(factor)
        mixed ^= mixed >> np.uint64(32)
    return mixed


def hash_column(values: HostArray, place: int) -> HostArray:
    """The sum of these over some columns is a hash of the row, which every worker agrees on."""
    canonical = np.add(values, 0.0, dtype=np.float64)
    canonical[canonical != canonical] = np.nan
    return scramble(scramble(canonical.view(np.uint64)) + np.uint64(place + 1))


def sizes_of(groups: HostArray) -> HostArray:
    """In the order of their labels. Gaps are one group."""
    bounds = _run_bounds(np.sort(groups))
    sizes: HostArray = bounds[1:] - bounds[:-1]
    return sizes


def ranks_of(values: HostArray) -> HostArray:
    """From one on. Equal values share their mean rank."""
    order, ranks = values.argsort(), np.empty(len(values))
    bounds = _run_bounds(values[order])
    ranks[order] = ((bounds[:-1] + bounds[1:] + 1) / 2).repeat(bounds[1:] - bounds[:-1])
    return ranks


def firsts_of(groups: HostArray) -> HostArray:
    """The first row of each group, in the order of their labels."""
    order = groups.argsort()
    return np.minimum.reduceat(order, _run_bounds(groups[order])[:-1])


def _run_bounds(ordered: HostArray) -> HostArray:
    is_bound = np.ones(len(ordered) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_bound[1:-1])
    if len(ordered) and ordered[-1] != ordered[-1]:
        is_bound[1:-1] &= ordered[:-1] == ordered[:-1]
    return is_bound.nonzero()[0]


def count_pairs(groups: HostArray) -> int:
    """The ordered pairs of rows that are in one group."""
    sizes = sizes_of(groups)
    return int(sizes @ (sizes - 1))


class Agreement:
    """How often the rows of a sample agree. `columns` is (columns, rows).

    A key is an array of columns, and a group is the rows that agree on all of them.
    """

    def __init__(self, columns: HostArray, sampled_share: float) -> None:
        self._columns, self._sampled_share = columns, sampled_share
        self._hashes = np.array([hash_column(each, place) for place, each in enumerate(columns)])
        self._n_rows = n_rows = columns.shape[1]
        self._n_pairs = n_rows * (n_rows - 1)
        self._chances = np.array([*map(count_pairs, self._hashes)]) / self._n_pairs

    def groups(self, key: HostArray) -> HostArray:
        groups = np.zeros(self._n_rows, np.uint64)
        for column in key.tolist():
            groups += self._hashes[column]
        return groups

    def varied(self, among: HostArray) -> HostArray:
        varied: HostArray = among[self._chances[among] < 1]
        return varied

    def is_beyond_chance(self, key: HostArray) -> bool:
        """Chance is what independent columns would give, or what near misses do, if more."""
        sizes = sizes_of(groups := self.groups(key))
        if min(len(sizes), sizes[sizes > 1].sum()) < FEWEST_GROUPS:
            return False
        novel = self._novel(key, groups)
        by_chance = [self._chances[novel].prod() * self._n_pairs]
        by_chance += [self._near_misses(novel, column) for column in novel[:MOST_NUDGED]]
        excess = LEAST_EXCESS if len(key) > 2 else PAIR_EXCESS
        return bool(count_pairs(groups) >= excess * max(by_chance))

    def determines(self, column: int, key: HostArray) -> bool:
        return count_pairs(self._hashes[column]) == count_pairs(self.groups(key))

    def is_crossing(self, key: HostArray) -> bool:
        """Whether the groups are the cells of two or three columns, as routes between towns are.

        Subjects would now and then share a cell.
        """
        firsts = firsts_of(self.groups(key))
        hashes, n_pairs = self._hashes[key][:, firsts], len(firsts) * (len(firsts) - 1)
        chances = np.array([*map(count_pairs, hashes)]) / n_pairs
        coarse = np.flatnonzero(chances * n_pairs > 2 * CROSSING_PAIRS)
        finest = coarse[chances[coarse].argsort(kind="stable")[:MOST_CROSSED]]
        return any(
            chances[[*own]].prod() * n_pairs > 2 * CROSSING_PAIRS
            and not count_pairs(hashes[[*own]].sum(axis=0))
            for size in (2, 3)
            for own in combinations(finest, size)
        )

    def is_serial_number(self, column: int) -> bool:
        """Whether it holds whole numbers that lie too close together to be measurements."""
        values = np.unique(self._columns[column][np.isfinite(self._columns[column])])
        most_span = SERIAL_SPACING * len(values) / self._sampled_share
        return bool(len(values) and (values == values.round()).all() and np.ptp(values) < most_span)

    def has_many_groups(self, key: HostArray) -> bool:
        """Large groups count by their pairs, so that a heap of zeros or gaps is no subject."""
        chance = count_pairs(self.groups(key)) / self._n_pairs
        size = chance * self._n_rows / self._sampled_share
        return bool(chance * max(FEWEST_GROUPS, size / MOST_ROWS_PER_GROUP_COUNT) <= 1)

    def are_bound(self, key: HostArray) -> HostArray:
        """For each column of the key, whether agreement on the others carries over to it."""
        groups, chances = self.groups(key), self._chances[key]
        on_the_rest = np.array([count_pairs(groups - self._hashes[j]) for j in key])
        given_the_rest = count_pairs(groups) / np.maximum(on_the_rest, 1)
        least = np.minimum(_likely(chances, LEAST_KAPPA), LEAST_LIFT * chances)
        are_bound: HostArray = given_the_rest > least
        return are_bound

    def find_key(self, among: HostArray) -> HostArray:
        """The columns that are most likely to be fixed for a subject. There may be none."""
        key = self._shared_by_closest_rows(self.varied(among))
        while len(key) > 1 and not (are_bound := self.are_bound(key)).all():
            key = key[are_bound]
        return np.sort(key)

    def _shared_by_closest_rows(self, columns: HostArray) -> HostArray:
        """Pairs some rows with those that share most with them, counting rare agreements more."""
        columns = columns[self._chances[columns] > 0]
        columns = columns[np.argsort(self._chances[columns], kind="stable")[:MOST_COLUMNS]]
        hashes, chances = self._hashes[columns].astype(np.uint32), self._chances[columns]
        probes = np.random.default_rng(0).permutation(self._n_rows)[:N_PROBES]
        surprise = np.zeros((len(probes), self._n_rows), np.uint16)
        for column, bits in zip(hashes, np.ceil(-np.log2(chances)).astype(np.uint8), strict=True):
            if bits < RARE_BITS:
                surprise += (column[probes, None] == column) * bits
                continue
            is_probed = np.zeros(2**16, bool)
            is_probed[(short := column.astype(np.uint16))[probes]] = True
            rows = np.flatnonzero(is_probed.take(short))
            probe, place = np.divmod(
                np.flatnonzero(column[probes, None] == column[rows]), len(rows)
            )
            surprise[probe, rows[place]] += bits
        surprise[np.arange(len(probes)), probes] = 0
        # The other probes may have no repeat, or none that was sampled.
        n_closest = round(len(probes) * max(0.1, self._sampled_share / 2))
        closest = np.argsort(surprise.max(axis=1), kind="stable")[-n_closest:]
        agree = hashes[:, probes[closest]] == hashes[:, surprise[closest].argmax(axis=1)]
        shared: HostArray = columns[agree.mean(axis=1) > _likely(chances, 0.5)]
        return shared

    def _novel(self, key: HostArray, groups: HostArray) -> HostArray:
        """Without the columns that follow from others, as an area does from a diameter."""
        firsts = firsts_of(groups)
        key = key[np.argsort(self._chances[key], kind="stable")][: min(MOST_COLUMNS, len(firsts))]
        values = (self._columns[j, firsts] for j in key)
        ranks = np.array([ranks_of(np.where(own == own, own, -np.inf)) for own in values])
        # In the order of the first column, any smooth function of it takes small steps.
        steps = np.diff(ranks[1:, ranks[0].argsort(kind="stable")])
        left = np.square(np.linalg.qr(steps.T).R.diagonal()) / (2 * steps.shape[1])
        is_novel = left > LEAST_NOVELTY * ranks[1:].var(axis=1)
        # Codes that tell the same rows apart are names for one thing.
        are_codes = (self._columns[key] == self._columns[key].round()).all(axis=1)
        is_alias = are_codes[0] & are_codes[1:] & (self._chances[key[1:]] == self._chances[key[0]])
        novel: HostArray = key[np.append(True, is_novel & ~is_alias)]
        return novel

    def _near_misses(self, key: HostArray, column: int) -> int:
        """The pairs that agree on the key, except that one row has the column's next value."""
        values, places = np.unique(self._columns[column], return_inverse=True)
        groups = self.groups(key)
        nudged = groups - self._hashes[column] + hash_column(np.roll(values, -1), column)[places]
        return (count_pairs(np.append(groups, nudged)) - 2 * count_pairs(groups)) // 2


def _likely(chances: HostArray, kappa: float) -> HostArray:
    """The share of agreements that has this kappa."""
    shares: HostArray = chances + kappa * (1 - chances)
    return shares
