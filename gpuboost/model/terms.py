"""The functions of the derived columns that a model adds up.

Each kind of term has a `merge`, which turns a weighted sum of such terms into one term, so that
prediction makes a single pass for each kind. In the shapes, K is the number of raw scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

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

    def weighted(self, weights: HostArray) -> Self:
        """Each tree times its weight, and without the trees whose weight is zero."""
        node_weights, level = np.zeros(len(self.nodes)), self.roots[weights != 0]
        node_weights[self.roots], children = weights, self.nodes["child"].copy()
        while len(parents := level[children[level] != level]):
            level = np.concatenate([children[parents], children[parents] + 1])
            node_weights[level] = node_weights[np.concatenate([parents, parents])]
        is_kept = node_weights != 0
        places = (is_kept.cumsum() - 1).astype(np.uint32)
        nodes = self.nodes.compress(is_kept)
        nodes["child"] = places[nodes["child"]]
        values = (self.values * node_weights[:, None]).compress(is_kept, axis=0)
        return type(self)(
            nodes, values, places[self.roots[weights != 0]], self.outputs[weights != 0]
        )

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
    """`coefficients @ activation(projection @ z)`. A unit with only a bias is the intercept."""

    scaling: Scaling
    projection: HostArray  # (units, d + 1)
    coefficients: HostArray  # (K, units)
    activation: str = "cos"  # a key of `gpuboost.activations.ACTIVATIONS`

    @property
    def merge_key(self) -> object:
        return HiddenLayer, self.scaling, self.activation

    @classmethod
    def merge(cls, terms: Sequence[Self], steps: Sequence[float]) -> Self:
        weighted = [step * term.coefficients for term, step in zip(terms, steps, strict=True)]
        projection = np.vstack([term.projection for term in terms])
        return replace(terms[0], projection=projection, coefficients=np.hstack(weighted))


@dataclass(frozen=True, eq=False)
class KernelBasis:
    """The functions exp(-γ‖z - c‖²) for each training row c. All rounds of a fit share them."""

    scaling: Scaling
    centres: HostArray  # (rows, d)
    gamma: float


@dataclass(frozen=True, eq=False)
class Kernel:
    """A weighted sum of the basis, and an intercept."""

    basis: KernelBasis
    coefficients: HostArray  # (K, rows + 1), the intercept last

    @property
    def merge_key(self) -> object:
        return Kernel, self.basis

    @classmethod
    def merge(cls, terms: Sequence[Self], steps: Sequence[float]) -> Self:
        coefficients = np.tensordot(steps, [term.coefficients for term in terms], axes=1)
        return replace(terms[0], coefficients=coefficients)


@dataclass(frozen=True, eq=False)
class Opaque:
    """A weighted sum of a user's own fitted regressors, which run on the host."""

    fillers: HostArray | None  # (columns,) what stands in for a gap, if they take none
    regressors: tuple[Any, ...]
    coefficients: HostArray  # (regressors,)
    outputs: HostArray  # (regressors,) the score that each adds to

    @property
    def merge_key(self) -> object:
        return Opaque, id(self.fillers)

    @classmethod
    def merge(cls, terms: Sequence[Self], steps: Sequence[float]) -> Self:
        weighted = [step * term.coefficients for term, step in zip(terms, steps, strict=True)]
        return cls(
            terms[0].fillers,
            tuple(regressor for term in terms for regressor in term.regressors),
            np.concatenate(weighted),
            np.concatenate([term.outputs for term in terms]),
        )


@dataclass(frozen=True, eq=False)
class Sum:
    """Terms that one round fitted together."""

    parts: tuple["Term", ...]


Term: TypeAlias = Trees | Linear | HiddenLayer | Kernel | Opaque | Sum


def simple_terms(term: Term) -> list[Trees | Linear | HiddenLayer | Kernel | Opaque]:
    if isinstance(term, Sum):
        return [simple for part in term.parts for simple in simple_terms(part)]
    return [term]
