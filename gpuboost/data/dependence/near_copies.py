"""Rows that differ only by a little noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from gpuboost.model.arrays import HostArray

N_PROBES, MOST_COLUMNS = 128, 12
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
        """`columns` are those of `sample` that hold continuous numbers."""
        if len(columns := columns[:MOST_COLUMNS]) < 2:
            return None
        low, centre, high = np.nanquantile(sample[:, columns], [0.05, 0.5, 0.95], axis=0)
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


def _standardise(rows: HostArray, centre: HostArray, scale: HostArray) -> HostArray:
    points: HostArray = np.nan_to_num((rows - centre) / scale).clip(-100, 100)
    return points


def _radius_of_gap(points: HostArray, sampled_share: float) -> float | None:
    probes = np.random.default_rng(0).permutation(len(points))[:N_PROBES]
    squares = np.square(points).sum(axis=1)
    squared = squares[probes, None] + (squares - 2 * points[probes] @ points.T)
    squared[np.arange(len(probes)), probes] = np.inf
    neighbours = np.argpartition(squared, n_near := min(MOST_COPIES, len(points) // 4))[:, :n_near]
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
