"""Made-up values for a column of vectors or of text, whose derived columns would give a row away.

The rows are grouped by their fit of the target. A group's stand-in has its mean fit, and takes its
components in turn from the members, since a mean would lack their spread and their few values.
"""

import numpy as np

from gpuboost.data.encoding.vectors import MOST_COMPONENTS
from gpuboost.model.arrays import HostArray
from gpuboost.model.schema import TextEncoding, VectorEncoding

FEWEST_MEMBERS = 4
COPY_DISTANCE = 0.1  # as a share of the vectors' spread
PLAIN_BITS = 8  # a vector that tells no more, such as one of zeros, is nobody's own
COMMON_SHARE = 1 / 32


def stand_ins(
    block: HostArray, encoding: TextEncoding | VectorEncoding, count: int
) -> tuple[HostArray, HostArray]:
    """So many values and their shares. Those left over repeat the last, in no rows."""
    is_gap = np.isnan(block[:, 0])
    rows = block[~is_gap].astype(np.float64)
    found = [(block[is_gap][0], is_gap.sum())] if is_gap.any() else []
    if len(rows):
        found += _of_present(rows, encoding, count - len(found))
    values, sizes = map(np.array, zip(*found, strict=True))
    shares = np.pad(sizes / len(block), (0, count - len(sizes)))
    return values.take(np.arange(count), axis=0, mode="clip"), shares


def nearest_stand_ins(
    values: HostArray, rows: HostArray, encoding: TextEncoding | VectorEncoding
) -> HostArray:
    """For each row, one with the same components, or else the nearest fit."""
    n_components = _n_components(encoding)
    gaps = np.nan_to_num(rows[:, None] - values)
    distances = np.square(_fits(gaps, n_components)).sum(axis=2)
    if n_components:
        distances[~gaps[..., :n_components].any(axis=2)] = -1
    distances[np.isnan(rows[:, :1]) != np.isnan(values[:, 0])] = np.inf
    return np.asarray(distances.argmin(axis=1))


def _n_components(encoding: TextEncoding | VectorEncoding) -> int:
    return 0 if isinstance(encoding, TextEncoding) else min(len(encoding.centre), MOST_COMPONENTS)


def _fits(rows: HostArray, n_components: int) -> HostArray:
    """A text's come after its length."""
    return rows[..., min(n_components or 1, rows.shape[-1] - 1) :]


def _is_one_hot(encoding: TextEncoding | VectorEncoding) -> bool:
    """By the mean and the variance of such vectors."""
    if isinstance(encoding, TextEncoding) or (encoding.centre < 0).any():
        return False
    centre = encoding.centre
    return bool(np.isclose(centre.sum(), 1) and np.isclose(encoding.scale**2, 1 - centre @ centre))


def _of_present(
    rows: HostArray, encoding: TextEncoding | VectorEncoding, count: int
) -> list[tuple[HostArray, int]]:
    """At most so many values, and the rows that each stands for."""
    n_components = _n_components(encoding)
    # The fits of one vector differ between folds, so only its components tell a copy.
    entries = rows[:, :n_components] if n_components else rows
    firsts, places, sizes = np.unique(
        _first_copies(entries), return_index=True, return_inverse=True, return_counts=True
    )[1:]
    members = np.array([np.bincount(places, column) for column in rows.T]).T / sizes[:, None]
    members[:, :n_components] = rows[firsts, :n_components]
    if _is_one_hot(encoding):  # a category's levels, between which a model may give any score
        fits = _fits(members, n_components)
        groups = _groups(fits, sizes, count, fewest=1)
        return [(members[_most_typical(own, fits, sizes)], sizes[own].sum()) for own in groups]
    is_kept = (_bits(entries)[firsts] <= PLAIN_BITS) & (n_components > 0)
    if len(members) > count or not is_kept.all():
        is_kept &= sizes >= max(FEWEST_MEMBERS, COMMON_SHARE * len(rows))
    found = [*zip(members[is_kept], sizes[is_kept], strict=True)]
    members, sizes = members[~is_kept], sizes[~is_kept]
    if len(members) < FEWEST_MEMBERS:
        return [*found, (rows.mean(axis=0), sizes.sum())] if len(members) else found
    rng, components = np.random.default_rng(0), np.arange(n_components)
    for group in _groups(_fits(members, n_components), sizes, count - len(found), FEWEST_MEMBERS):
        value = np.average(members[group], axis=0, weights=sizes[group])
        value[components] = members[np.resize(rng.permutation(group), n_components), components]
        found.append((value, sizes[group].sum()))
    return found


def _most_typical(group: HostArray, fits: HostArray, sizes: HostArray) -> int:
    mean = np.average(fits[group], axis=0, weights=sizes[group])
    return int(group[np.square(fits[group] - mean).sum(axis=1).argmin()])


def _first_copies(entries: HostArray) -> HostArray:
    """For each row, the first that is all but equal to it."""
    points = entries - entries.mean(axis=0)
    points = (points / (np.abs(points).max() or 1)).astype(np.float32)
    lengths = np.square(points).sum(axis=1)
    # The median is deaf to outliers, and the other term outweighs the rounding.
    reach = COPY_DISTANCE**2 * np.median(lengths) + 1e-5 * lengths
    is_near = (-2 * points) @ points.T + lengths <= (reach - lengths)[:, None]
    return np.asarray(is_near.argmax(axis=1))


def _bits(entries: HostArray) -> HostArray:
    """How unlikely each row would be, if its entries were independent."""
    found = (np.unique(own, return_inverse=True, return_counts=True) for own in entries.T)
    return np.asarray(sum(np.log2(len(entries) / counts[places]) for _, places, counts in found))


def _groups(fits: HostArray, sizes: HostArray, count: int, fewest: int) -> list[HostArray]:
    """The group that varies most is cut at the mean of its widest fit, until there are enough."""

    def spread(group: HostArray) -> float:
        can_split = len(group) >= 2 * fewest
        return float(fits[group].var(axis=0).sum() * sizes[group].sum()) if can_split else -1

    groups = [np.arange(len(fits))]
    spreads = [spread(groups[0])]
    while len(groups) < count and max(spreads) >= 0:
        place = int(np.argmax(spreads))
        group = groups[place]
        keys = fits[group, fits[group].var(axis=0).argmax()]
        cut = np.clip((keys < keys.mean()).sum(), fewest, len(group) - fewest)
        groups[place : place + 1] = halves = np.split(group[keys.argsort(kind="stable")], [cut])
        spreads[place : place + 1] = map(spread, halves)
    return groups
