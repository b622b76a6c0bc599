"""The records that cross the seam while trees grow."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpuboost.model.arrays import Array, HostArray, Namespace
from gpuboost.model.terms import SET_BYTES

# A fixed-point Hessian is at most 2**32, which leaves a backend room to pack a count beside it.
HESSIAN_BITS = 32

# The widest leaf whose splits can be searched with a full Hessian. A wider one would not fit in
# a GPU thread's registers.
MOST_COUPLED = 4

# Levels are ordered by their values in a node, shrunk to the node's as if by so many more rows.
# Those with too few rows there stay in the middle.
LEVEL_PRIOR_ROWS = 10
FEWEST_LEVEL_ROWS = 3
# By chance, the best set of k levels gains about 2k/π times what one split does, give or take √k.
LEVEL_PENALTY = 1.0

# A screened tree's sample has at least this share of the rows. No weight then takes a derivative
# more than so many bits past the largest.
LEAST_SAMPLE_SHARE, WEIGHT_BITS = 1 / 8, 5
# Levels that can be grown on a sample. A GPU's block has a sum for each of their leaves.
MOST_SCREENED_DEPTH = 10

# Trees that could have this many times the leaves that they may keep are pruned as they grow.
MOST_OVERGROWTH = 4

# In an importance sample, what is cut off a chance above one is shared out again, this many times.
SHARINGS = 3

# The shared table's codes, a member's own, and those of its pairs.
MOST_TABLES = 3

# Of a linear leaf. cuda/kernels/leaves.cu has the same.
MOST_SLOPES = 6

# A node of a growing tree. Mirrored by `Node` in cuda/kernels/growth.cuh.
NODE = np.dtype(
    [
        ("gain", np.float64),  # positive if and only if the node is split
        ("lower", np.float64),  # the range that monotone constraints leave to its value
        ("upper", np.float64),
        ("count", np.int64),  # rows of all workers, by the histograms; zero marks an unused record
        ("start", np.int64),  # where this worker's rows of it stand in `Growth.rows`
        ("stop", np.int64),
        ("key", np.uint64),  # seeds its draw of columns; hashed from the parent's key
        ("tree", np.uint32),
        ("parent_slot", np.uint32),  # where the parent's histogram is, one level up
        ("child", np.uint32),  # the left one, with the right one after it; a leaf points to itself
        ("column", np.uint32),
        ("low", np.uint8),  # bins low..cut go left. Bin 0 holds the missing values,
        ("cut", np.uint8),  # so low = 1 sends those right.
        ("arrivals", np.uint32),  # a GPU counts here the columns that it has searched
        # If all bins are in low..cut, the split is on a set: a bit for each bin that goes right.
        ("rights", np.uint8, SET_BYTES),
    ],
    align=True,
)


def as_nodes(node_bytes: HostArray) -> HostArray:
    """Rows of `Growth.nodes` on the host, seen as records."""
    return np.frombuffer(node_bytes, NODE)


def node_word(field: str) -> int:
    """Where a field lies when rows of `Growth.nodes` are seen as words of its own type."""
    dtype, offset = NODE.fields[field][:2]  # type: ignore[index]
    return int(offset // dtype.itemsize)


class CodeColumns(NamedTuple):
    """Some columns of up to `MOST_TABLES` tables of bin codes, each (columns, rows)."""

    tables: tuple[Array, ...]
    places: Array  # uint32, counted through all the tables

    @property
    def padded_tables(self) -> tuple[Array, ...]:
        """Always `MOST_TABLES`, so that one compiled kernel serves any number."""
        return self.tables + self.tables[:1] * (MOST_TABLES - len(self.tables))


@dataclass(frozen=True, eq=False)
class Bins:
    """A table of one-byte bin codes, in the two layouts that growing reads.

    A backend may pad either with columns of zeros.
    """

    by_row: Array  # (rows, columns)
    by_column: Array  # (columns, rows)
    offsets: Array  # (columns + 1,) uint32: where each column's bins start in a histogram
    is_nominal: Array | None  # (columns,) whether its bins are levels, which have no order
    n_bins: int  # a histogram's room, which may be more than the columns take
    most_bins: int  # no column has more, that for gaps included
    serve_many_trees: bool = True  # if not, a replay fills its arrays anew

    @property
    def n_columns(self) -> int:
        return len(self.offsets) - 1


class Sample(NamedTuple):
    """Rows that were drawn by importance."""

    rows: Array  # uint32
    factors: Array  # on their derivatives, to keep sums unbiased
    curvature: Array  # (1,) Σh over all rows, drawn or not


def mixed_width(g: Array, slope: Array | None, mixing: Array | None) -> int:
    """How many gradients `Backend.mix_sample` gives for a row."""
    return len(g) * (1 if slope is None else 2) if mixing is None else len(mixing)


class TreeSize(NamedTuple):
    """Of a batch of trees."""

    n_trees: int
    n_rows: int  # of each
    n_columns: int
    n_bins: int
    n_derivatives: int  # of a row
    depth: int
    n_scores: int  # of the table that they will score
    is_handed_out: bool = False  # whether all rows take over from a sample, part of the way down
    is_pruned_early: bool = False  # as in `SplitRule`


class Screen(NamedTuple):
    """The first levels of each tree are searched on a sample that is drawn by gradient size."""

    depth: int
    share: float  # of the rows, at most; see `Backend.draw_sample`
    always: Array | None = None  # uint8: one for each row that is in every sample


@dataclass(frozen=True)
class SplitRule:
    """Which splits a tree may make."""

    max_depth: int
    min_samples_leaf: int
    columns_per_split: int
    directions: Array | None  # (columns,) int8 monotone constraints, for leaves of one value
    l2: Array = 0.0  # added to the Hessian's diagonal in a node; a number, or one for each entry
    noise: float = 0.0  # added to each column's best gain, in units of what a split gains by chance
    level_penalty: float = LEVEL_PENALTY  # taken off a set's gain for each level, in the same units
    root_share: float = 0.0  # the least share of the rows on each side of a root
    # Interaction constraints, as in `data.interactions`: (columns, words) uint32, and how many
    # distinct ones the columns along a path may have.
    marks: Array | None = None
    most_marks: int = 0
    max_leaves: int | None = None  # these two are kept by `Backend.prune`
    min_gain: float = 0.0

    @property
    def is_pruned(self) -> bool:
        return bool(self.max_leaves or self.min_gain)

    @property
    def is_pruned_early(self) -> bool:
        """After each level too. That changes no tree: more splits only push others further back."""
        return bool(self.max_leaves and 2**self.max_depth > MOST_OVERGROWTH * self.max_leaves)


@dataclass
class Growth:
    """The device's state while a batch of trees grows. V is the width of a leaf.

    A row's derivatives are V gradients and then W Hessians. W is 1 if the outputs share theirs, and
    V for a diagonal. A full matrix has its diagonal, then its lower triangle by rows, negated.
    """

    bins: Bins
    rule: SplitRule
    derivatives: Array  # (sets, rows, V + W) int64; tree t fits set t % sets
    penalties: Array  # (sets, 1 or V): `rule.l2` in fixed point
    spreads: Array  # (sets, 3): Σg², Σh and Σ|g| over a survey. A split gains Σg²/Σh by chance
    units: Array  # (2, sets): what a value and a gain in fixed point are worth
    n_trees: int
    rows: Array  # (2, drawn rows of all trees) uint32; see `rows_at`
    nodes: Array  # (capacity, NODE.itemsize) uint8, since CuPy has no record arrays
    values: Array  # (capacity, V) float64
    paths: Array | None  # (capacity, words): the `rule.marks` above each node that is not a root
    n_nodes: int  # records that have been handed out
    workspace: Any = None  # the backend's own
    leaves: Array | None = None  # `Backend.find_leaves`, if a step has come by them

    @property
    def is_coupled(self) -> bool:
        return bool(self.derivatives.shape[2] > 2 * self.values.shape[1])

    @property
    def slot_bytes(self) -> int:
        """The size of one node's histogram."""
        return int(8 * self.bins.n_bins * (self.derivatives.shape[2] + 1))

    @property
    def most_leaves(self) -> int:
        """That pruning may leave one tree."""
        room = min(2**self.rule.max_depth, self.n_nodes)
        return int(min(self.rule.max_leaves or room, room))

    @property
    def trees(self) -> "GrownTrees":
        """As far as they have grown."""
        used = self.nodes[: self.n_nodes], self.values[: self.n_nodes]
        return GrownTrees(self.bins, self.n_trees, *used, self.units[1], self.leaves)

    def rows_at(self, depth: int) -> Array:
        """The rows of the nodes at a depth. Partitioning writes them into the other buffer."""
        return self.rows[depth % 2]

    def reserve(self, xp: Namespace, n_more: int) -> None:
        """Make room for so many more records."""

        def extended(table: Array) -> Array:
            longer = xp.zeros((2 * self.n_nodes + n_more, table.shape[1]), table.dtype)
            longer[: self.n_nodes] = table[: self.n_nodes]
            return longer

        if self.n_nodes + n_more > len(self.nodes):
            self.nodes, self.values = extended(self.nodes), extended(self.values)
            self.paths = None if self.paths is None else extended(self.paths)


class TreeInputs(NamedTuple):
    """What trees are grown from. `grow` has the shapes. Counts are over all workers."""

    g: Array
    h: Array
    rows: Array | None
    largest: Array  # of `Backend.largest_magnitudes`
    n_drawn: int  # rows of a tree
    survey: slice  # this worker's rows for `Growth.spreads`
    n_surveyed: int
    first_row: int  # how many the workers before this one have
    seed: Array  # (1,) int64
    screen: Screen | None

    @property
    def bits(self) -> tuple[int, int]:
        """Of the largest g and h: the most that leave a tree's sum within int64."""
        most, spare = 62 - self.n_drawn.bit_length(), WEIGHT_BITS * bool(self.screen)
        return most - spare, min(most, HESSIAN_BITS) - spare


@dataclass(frozen=True)
class Level:
    """Nodes of one depth that are handled together. A node's slot is its flat index in `ids`.

    `ids[0]` are the nodes whose histograms are built. Where their parents have histograms of the
    same rows, they are the smaller siblings, and those of the larger, `ids[1]`, are subtracted.
    """

    depth: int
    ids: Array  # (1 or 2, nodes) uint32
    parent_histograms: Array | None


@dataclass(frozen=True)
class GrownTrees:
    """Trees still on the device. `read_trees` makes a term of the host copy of `arrays`.

    With a full Hessian, `values` heed only its diagonal, and are there to be replaced.
    """

    bins: Bins
    n_trees: int
    records: Array
    values: Array  # (records, V)
    gain_units: Array  # (sets,)
    leaves: Array | None = None  # as in `Growth`

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.records, self.values, self.gain_units


@dataclass(frozen=True)
class LibraryTree:
    """A tree that scikit-learn or cuML fitted to bin codes. Node 0 is the root."""

    left: HostArray  # -1 at a leaf
    right: HostArray
    column: HostArray
    threshold: HostArray  # codes up to it go left
    value: HostArray
    count: HostArray
