"""Rows that differ only by a little noise."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from gpuboost.model.arrays import HostArray

N_PROBES, PROBES_PER_PASS, MOST_COLUMNS = 128, 16, 12
# More rows than this around one point are a cluster, which new rows will fall in too.
MOST_COPIES = 64
# So many of the probes must have a near-copy, or this share of them if all rows were sampled.
FEWEST_FOUND, LEAST_SHARE = 12, 0.2

# Even along a line, a ball that is wider by this factor holds as many times more rows. Around
# near-copies there is a gap, in which it gains next to none.
WIDENING, MOST_GROWTH = 1.5, 1.15


@dataclass(frozen=True)
class NearCopies:
    """Rows are near-copies if they lie within `radius` of each other, once `scale` divides them."""

    columns: HostArray
    centre: HostArray
    scale: HostArray
    radius: float

    @classmethod
    def find(cls, sample: HostArray, columns: HostArray, sampled_share: float) -> Self | None:
        """`columns` are up to `MOST_COLUMNS` of `sample` that hold continuous numbers."""
        if len(columns) < 2:
            return None
        low, centre, high = np.transpose([_quantiles(sample[:, j]) for j in columns])
        points = _standardise(sample[:, columns], centre, high - low)
        radius = _radius_of_gap(points, sampled_share)
        return None if radius is None else cls(columns, centre, high - low, radius)

    def groups(self, sample: HostArray, rows: HostArray) -> tuple[HostArray, HostArray]:
        """Each sampled row's group, and that which each of `rows` is near, or else -1.

        Both hold only the `columns`. Workers with the same sample number the groups alike.
        """
        tree = KDTree(_standardise(sample, self.centre, self.scale))
        reach = {"distance_upper_bound": self.radius}
        near = tree.query(tree.data, MOST_COPIES, **reach)[1]
        first, place = np.nonzero(near < tree.n)
        links = coo_array((np.ones(len(first)), (first, near[first, place])), (tree.n, tree.n))
        labels = connected_components(links, directed=False)[1]
        nearest = tree.query(_standardise(rows, self.centre, self.scale), **reach)[1]
        return labels, np.append(labels, -1)[nearest]


def _quantiles(values: HostArray) -> HostArray:
    """At 5%, 50% and 95%. NumPy's own function takes longer than a sort."""
    ordered = np.sort(values)[: np.count_nonzero(values == values)]
    places = np.array([0.05, 0.5, 0.95]) * (len(ordered) - 1)
    below, share = places.astype(np.intp), places % 1
    quantiles: HostArray = ordered[below] + share * (ordered[below + 1] - ordered[below])
    return quantiles


def _standardise(rows: HostArray, centre: HostArray, scale: HostArray) -> HostArray:
    points: HostArray = ((rows - centre) / scale).clip(-100, 100)
    points[points != points] = 0
    return points


def _neighbours(points: HostArray, probes: HostArray, count: int) -> HostArray:
    """Shape (probes, count): each one's nearest other points, in any order."""
    # Their product is the squared distance, less the probe's own square.
    others = np.vstack([points.T, np.einsum("ij,ij->i", points, points)])
    own = np.column_stack([-2 * points[probes], np.ones(len(probes))])
    stride, found = max(1, math.isqrt(len(points) // count) // 2), []
    for first in range(0, len(probes), PROBES_PER_PASS):
        some = slice(first, first + PROBES_PER_PASS)
        for probe, squared in zip(probes[some], own[some] @ others, strict=True):
            squared[probe] = np.inf
            # Enough of a few points lie within this, so no others need be ranked.
            near = (squared <= np.partition(squared[::stride], count)[count]).nonzero()[0]
            found.append(near[squared[near].argpartition(count)[:count]])
    return np.array(found)


def _radius_of_gap(points: HostArray, sampled_share: float) -> float | None:
    probes = np.random.default_rng(0).permutation(len(points))[:N_PROBES]
    neighbours = _neighbours(points, probes, min(MOST_COPIES, len(points) // 4))
    nearest = np.sort(np.linalg.norm(points[neighbours] - points[probes, None], axis=2))
    nearest[nearest == 0] = np.inf  # exact agreement, which `repeats` judges

    distances = np.sort(nearest, axis=None)
    n_found = max(FEWEST_FOUND, round(LEAST_SHARE * sampled_share * len(probes)))
    narrowest = np.sort(nearest.min(axis=1))[n_found - 1]
    widest = np.sort(nearest[:, -1])[len(probes) // 20] / WIDENING  # or balls would be full
    radii = distances[(distances >= narrowest) & (distances < widest)]
    inner, outer = distances.searchsorted([radii, WIDENING * radii], side="right")
    growth = (outer + 1) / inner
    if growth.min(initial=np.inf) > MOST_GROWTH:
        return None
    return float(radii[growth.argmin()] * WIDENING**0.5)
