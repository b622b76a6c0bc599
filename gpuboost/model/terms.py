"""The functions of the derived columns that a model adds up.

Each kind of term has a `merge`, which turns a weighted sum of such terms into one term, so that
prediction makes a single pass for each kind. In the shapes, K is the number of raw scores.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from gpuboost.model.arrays import HostArray

TREE_NODE = np.dtype(
    [
        ("threshold", np.float64),  # values above it go right; infinite at a leaf
        ("gain", np.float64),  # zero at a leaf
        ("cover", np.int64),  # training rows
        ("column", np.uint32),
        ("child", np.uint32),  # the left one, with the right one after it; a leaf points to itself
        ("missing_right", np.uint8),
        ("has_set", np.bool_),
    ],
    align=True,
)

# A set has a bit for each of 256 bins, the lowest first. Bin 0 holds the gaps, bin 1 the values up
# to the node's threshold, and the next bins one whole number each. The last holds all the rest.
SET_BYTES = 32

# A network's inputs approach this many deviations, and never pass them.
SQUASH = 3.0
NO_SETS = np.empty((0, SET_BYTES), np.uint8)


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees in one node table. Tree t adds its leaf to the scores from `outputs[t]` on.

    A leaf is its values, plus its slopes times the tree's `slope_columns`, which have no gaps.
    A node that `has_set` sends the bins of its set to the right.
    """

    nodes: HostArray  # (nodes,) of TREE_NODE
    values: HostArray  # (nodes, leaf width)
    roots: HostArray  # (trees,) uint32
    outputs: HostArray  # (trees,) uint32
    slopes: HostArray  # (nodes, leaf width, M)
    slope_columns: HostArray  # (trees, M) uint32
    sets: HostArray  # (nodes that have one, SET_BYTES) uint8

    @classmethod
    def flat(
        cls,
        nodes: HostArray,
        values: HostArray,
        roots: HostArray,
        outputs: HostArray,
        sets: HostArray = NO_SETS,
    ) -> Self:
        """Trees whose leaves have no slopes."""
        no_slopes = np.empty((*values.shape, 0)), np.empty((len(roots), 0), np.uint32)
        return cls(nodes, values, roots, outputs, *no_slopes, sets)

    @property
    def merge_key(self) -> object:
        return Trees, self.slopes.shape[1:]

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
        slopes = (self.slopes * node_weights[:, None, None]).compress(is_kept, axis=0)
        kept = weights != 0
        roots, sets = places[self.roots[kept]], self.sets[is_kept[self.nodes["has_set"]]]
        return type(self)(
            nodes, values, roots, self.outputs[kept], slopes, self.slope_columns[kept], sets
        )

    @classmethod
    def merge(cls, terms: Sequence[Self], steps: Sequence[float]) -> Self:
        sizes = [len(term.nodes) for term in terms]
        starts = np.cumsum([0, *sizes[:-1]], dtype=np.uint32)
        # As bytes: NumPy takes far longer to match the fields of each array.
        nodes = np.frombuffer(bytearray().join(term.nodes.tobytes() for term in terms), TREE_NODE)
        nodes["child"] += np.repeat(starts, sizes)
        node_steps, roots = np.repeat(steps, sizes)[:, None], [term.roots for term in terms]
        return cls(
            nodes,
            np.concatenate([term.values for term in terms]) * node_steps,
            np.concatenate(roots) + starts.repeat([*map(len, roots)]),
            np.concatenate([term.outputs for term in terms]),
            np.concatenate([term.slopes for term in terms]) * node_steps[:, :, None],
            np.concatenate([term.slope_columns for term in terms]),
            np.concatenate([term.sets for term in terms]),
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

    def take(self, columns: HostArray) -> Self:
        """The scaling of some of its columns, given that its own are in rising order."""
        return self[self.columns.searchsorted(columns)]

    def __getitem__(self, places: HostArray) -> Self:
        return type(self)(*(array[places] for array in vars(self).values()))

    @classmethod
    def join(cls, scalings: Iterable[Self]) -> Self:
        by_field = zip(*(vars(each).values() for each in scalings), strict=True)
        return cls(*map(np.concatenate, by_field))


@dataclass(frozen=True, eq=False)
class Pairs:
    """Columns that each combine two of `scaling.columns`, by each of `data.pairs.OPERATIONS`."""

    scaling: Scaling


@dataclass(frozen=True, eq=False)
class WidenedTrees:
    """Trees that read the table with more columns after its own: pairs, or the z of a scaling."""

    extra: Pairs | Scaling
    trees: Trees

    @property
    def merge_key(self) -> object:
        return self.extra, self.trees.merge_key

    @classmethod
    def merge(cls, terms: Sequence[Self], steps: Sequence[float]) -> Self:
        return cls(terms[0].extra, Trees.merge([term.trees for term in terms], steps))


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
    activation: str = "cos"  # or a key of `gpuboost.inference.activations.ACTIVATIONS`

    @property
    def merge_key(self) -> object:
        return HiddenLayer, self.scaling, self.activation

    @classmethod
    def merge(cls, terms: Sequence[Self], steps: Sequence[float]) -> Self:
        weighted = [step * term.coefficients for term, step in zip(terms, steps, strict=True)]
        # In C order, as a loaded model has them: the layout decides how a product rounds.
        projection = np.ascontiguousarray(np.vstack([term.projection for term in terms]))
        coefficients = np.ascontiguousarray(np.hstack(weighted))
        return replace(terms[0], projection=projection, coefficients=coefficients)


@dataclass(frozen=True, eq=False)
class MLP:
    """A network on the squashed z, as `gpuboost.inference.mlp.forward` runs it."""

    scaling: Scaling
    layers: tuple[HostArray, ...]  # each (units, inputs + 1); the last has K units

    @property
    def merge_key(self) -> object:
        return self

    @classmethod
    def merge(cls, terms: Sequence[Self], steps: Sequence[float]) -> Self:
        *hidden, output = terms[0].layers
        return replace(terms[0], layers=(*hidden, sum(steps) * output))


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
class GaussianProcess:
    """Its mean. With u = stretches × log(1 + bends × clip(z, *fences)) for the first d of z,

        f = slopes @ z + warped_slopes @ u + Σ coefficient / (1 + ‖u - centre‖²) + Σ effect.

    Each of the last columns has an effect, which steps to the next as z passes one of its edges.
    Each score is factor × f + intercept, or the same of exp(f), with f held within its `limits`.
    """

    scaling: Scaling
    bends: HostArray  # (d,)
    fences: HostArray  # (2, d)
    stretches: HostArray  # (d,)
    centres: HostArray  # (centres, d)
    slopes: HostArray  # (K, columns + 1)
    warped_slopes: HostArray  # (K, d)
    coefficients: HostArray  # (K, centres)
    edges: tuple[HostArray, ...]  # for each of those columns, rising
    effects: tuple[HostArray, ...]  # for each, (K, edges + 1)
    limits: HostArray  # (2,)
    is_exponential: bool = False
    factor: float = 1.0
    intercept: float = 0.0

    @property
    def merge_key(self) -> object:
        return self

    @classmethod
    def merge(cls, terms: Sequence[Self], steps: Sequence[float]) -> Self:
        term, step = terms[0], float(sum(steps))
        return replace(term, factor=step * term.factor, intercept=step * term.intercept)


@dataclass(frozen=True, eq=False)
class Opaque:
    """A weighted sum of a user's own fitted regressors, which run on the host."""

    fillers: HostArray | None  # (columns,) what stands in for a gap, if they take none
    regressors: tuple[Any, ...]
    coefficients: HostArray  # (regressors,)
    outputs: HostArray  # (regressors,) the score that each adds to
    hidden: tuple[int, ...]  # the columns that they do not get, such as levels' codes

    @property
    def merge_key(self) -> object:
        return Opaque, id(self.fillers), self.hidden

    @classmethod
    def merge(cls, terms: Sequence[Self], steps: Sequence[float]) -> Self:
        weighted = [step * term.coefficients for term, step in zip(terms, steps, strict=True)]
        return cls(
            terms[0].fillers,
            tuple(regressor for term in terms for regressor in term.regressors),
            np.concatenate(weighted),
            np.concatenate([term.outputs for term in terms]),
            terms[0].hidden,
        )


@dataclass(frozen=True, eq=False)
class Sum:
    """Weighted terms that make up one round. A part may also belong to an earlier round."""

    parts: tuple["Term", ...]
    weights: tuple[float, ...]


SimpleTerm: TypeAlias = (
    Trees | WidenedTrees | Linear | HiddenLayer | MLP | Kernel | GaussianProcess | Opaque
)
Term: TypeAlias = SimpleTerm | Sum


def simple_terms(term: Term, weight: float = 1.0) -> Iterator[tuple[SimpleTerm, float]]:
    """The weighted terms without sums that add up to `weight * term`."""
    if isinstance(term, Sum):
        for part, own in zip(term.parts, term.weights, strict=True):
            yield from simple_terms(part, weight * own)
    else:
        yield term, weight
