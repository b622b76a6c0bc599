"""The functions of the derived columns that a model adds up.

Each kind of term has a `merge`, which turns a weighted sum of such terms into one term, so that
prediction makes a single pass for each kind. In the shapes, K is the number of raw scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from gpuboost.arrays import HostArray

# Mirrored by `TreeNode` in cuda/kernels/common.cuh.
TREE_NODE = np.dtype(
    [
        ("threshold", np.float64),  # values above it go right; infinite at a leaf
        ("gain", np.float64),  # zero at a leaf
        ("cover", np.int64),  # training rows
        ("column", np.uint32),
        ("child", np.uint32),  # the left one, with the right one after it; a leaf points to itself
        ("missing_right", np.uint8),
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees in one node table. Tree t adds its leaf to the scores from `outputs[t]` on."""

    nodes: HostArray  # (nodes,) of TREE_NODE
    values: HostArray  # (nodes, leaf width)
    roots: HostArray  # (trees,) uint32
    outputs: HostArray  # (trees,) uint32

    @property
    def merge_key(self) -> object:
        return Trees, self.values.shape[1]

    @classmethod
    def merge(cls, terms: Sequence[Self], steps: Sequence[float]) -> Self:
        sizes = [len(term.nodes) for term in terms]
        starts = np.cumsum([0, *sizes[:-1]], dtype=np.uint32)
        nodes = np.concatenate([term.nodes for term in terms], dtype=TREE_NODE)
        nodes["child"] += np.repeat(starts, sizes)
        return cls(
            nodes,
            np.concatenate([term.values for term in terms]) * np.repeat(steps, sizes)[:, None],
            np.concatenate([term.roots + start for term, start in zip(terms, starts, strict=True)]),
            np.concatenate([term.outputs for term in terms]),
        )


@dataclass(frozen=True, eq=False)
class Scaling:
    """The input of a smooth term: z = (clip(x[columns], low, high) - centre) / scale, then a 1.

    A missing value becomes 0. The trailing 1 carries the term's intercept or phases.
    """

    columns: HostArray  # (d,) uint32
    low: HostArray
    high: HostArray
    centre: HostArray
    scale: HostArray


@dataclass(frozen=True, eq=False)
class Linear:
    """`coefficients @ z`."""

    scaling: Scaling
    coefficients: HostArray  # (K, d + 1)

    @property
    def merge_key(self) -> object:
        return Linear, self.scaling

    @classmethod
    def merge(cls, terms: Sequence[Self], steps: Sequence[float]) -> Self:
        coefficients = np.tensordot(steps, [term.coefficients for term in terms], axes=1)
        return replace(terms[0], coefficients=coefficients)


@dataclass(frozen=True, eq=False)
class HiddenLayer:
    """`coefficients @ cos(projection @ z)`. A unit whose projection is zero is the intercept."""

    scaling: Scaling
    projection: HostArray  # (units, d + 1)
    coefficients: HostArray  # (K, units)

    @property
    def merge_key(self) -> object:
        return HiddenLayer, self.scaling

    @classmethod
    def merge(cls, terms: Sequence[Self], steps: Sequence[float]) -> Self:
        weighted = [step * term.coefficients for term, step in zip(terms, steps, strict=True)]
        projection = np.vstack([term.projection for term in terms])
        return cls(terms[0].scaling, projection, np.hstack(weighted))


Term: TypeAlias = Trees | Linear | HiddenLayer
