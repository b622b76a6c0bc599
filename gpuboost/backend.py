"""The seam between the algorithms and a device. `gpuboost.cpu` and `gpuboost.cuda` implement it.

Array arithmetic is written once, against `Backend.xp`. The other members are the few operations
that deserve a hand-written kernel. None of the kernels waits for the device.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from gpuboost.arrays import Array, HostArray, Namespace
from gpuboost.model.terms import Scaling, Trees
from gpuboost.team import Team

Item = TypeVar("Item")
Result = TypeVar("Result")

# A fixed-point Hessian is at most 2**32, which leaves a backend room to pack a count beside it.
HESSIAN_BITS = 32

# Keeps the scale of vanishing derivatives within float64.
LARGEST_SHIFT = 1000

# The widest leaf whose splits can be searched with a full Hessian. A wider one would not fit in
# a GPU thread's registers.
MOST_COUPLED = 4

# Shorter blocks of rows would spend their time on calls.
FEWEST_BLOCK_ROWS = 1024

# A node of a growing tree. Mirrored by `Node` in cuda/kernels/common.cuh.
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


@dataclass(frozen=True, eq=False)
class Bins:
    """A table of one-byte bin codes, in the two layouts that growing reads.

    A backend may pad both with columns of zeros.
    """

    by_row: Array  # (rows, columns)
    by_column: Array  # (columns, rows)
    offsets: Array  # (columns + 1,) uint32: where each column starts in a histogram
    sizes: HostArray  # (columns,) bins in each column, the missing bin included

    @cached_property
    def n_bins(self) -> int:
        return int(self.sizes.sum())


@dataclass(frozen=True)
class SplitRule:
    """Which splits a tree may make."""

    max_depth: int
    min_samples_leaf: int
    columns_per_split: int
    directions: Array  # (columns,) int8 monotone constraints, for leaves of one value
    l2: Array = 0.0  # added to the Hessian's diagonal in a node; a number, or one for each entry
    noise: float = 0.0  # added to each column's best gain, in units of what a split gains by chance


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
    noises: Array  # (sets,): `rule.noise` in fixed point
    n_trees: int
    rows: Array  # (2, drawn rows of all trees) uint32; see `rows_at`
    nodes: Array  # (capacity, NODE.itemsize) uint8, since CuPy has no record arrays
    values: Array  # (capacity, V) float64, as ratios of the fixed-point sums
    n_nodes: int  # records that have been handed out

    @property
    def is_coupled(self) -> bool:
        return bool(self.derivatives.shape[2] > 2 * self.values.shape[1])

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


@dataclass(frozen=True)
class Level:
    """Nodes of one depth that are handled together. A node's slot is its flat index in `ids`.

    `ids[0]` are the nodes whose histograms are built: the roots, or the smaller of each pair of
    siblings. Below the roots, `ids[1]` are the larger siblings, whose histograms are subtracted.
    """

    depth: int
    ids: Array  # (1 or 2, nodes) uint32
    parent_histograms: Array | None


@dataclass(frozen=True)
class LibraryTree:
    """A tree that scikit-learn or cuML fitted to bin codes. Node 0 is the root."""

    left: HostArray  # -1 at a leaf
    right: HostArray
    column: HostArray
    threshold: HostArray  # codes up to it go left
    value: HostArray
    count: HostArray


class Backend(Protocol):
    """A device. Use it inside `with`, which holds its threads or its card."""

    name: str
    xp: Namespace
    team: Team  # the workers that hold the other rows of a fit
    block_cells: int  # how many array elements to work on at a time
    histogram_bytes: int  # the most that the histograms of one `Level` should take
    dense_depth: int  # above this depth, carrying unsplit nodes along beats finding out which

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...

    def require_memory(self, n_bytes: int) -> None:
        """Raise MemoryError if the work ahead, by this estimate, cannot fit."""

    def adopt(self, array: Any) -> Array:
        """An array of `xp` from a DLPack array on a GPU, with no copy if possible."""

    def to_device(self, array: Array) -> Array:
        """`xp.asarray`, for an array that may be as large as the table."""

    def to_host(self, arrays: Sequence[Array]) -> list[HostArray]:
        """Fetch several arrays with one wait. The results may share memory with them."""

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        n_threads: int | None = None,
    ) -> Iterable[Result]:
        """Results in order, computed side by side where that pays.

        With `n_threads`, `function` gets that many threads of its own and may itself call `map`.
        """

    def bin(self, matrix: Array, columns: HostArray, edges: HostArray) -> tuple[Array, Array]:
        """For each value of these columns, count the column's 256 `edges` that are below it.

        Returns the codes by row and by column.
        """

    def lay_out(self, codes: Array) -> tuple[Array, Array]:
        """Codes of shape (columns, rows) by row and by column, as `bin` would return them."""

    def standardise(self, matrix: Array, scaling: Scaling) -> Array:
        """The z of `Scaling`, as float64 of shape (d + 1, rows). `scaling` is on the device."""

    def add_trees(self, matrix: Array, trees: Trees, scores: Array) -> None:
        """Add the trees' predictions to `scores`, of shape (K, rows)."""

    def logistic_losses(self, y: Array, f: Array, update: Array, step: float) -> Array:
        """Each row's log loss at `f + step * update`, for float32 y of 0 or 1."""

    def logistic_terms(self, y: Array, f: Array, floor: float, g: Array, h: Array) -> None:
        """Write that loss's derivatives at `f`, with h raised to at least `floor * abs(g)`."""

    def softmax_losses(self, y: Array, f: Array) -> Array:
        """Each row's log loss, for float32 class numbers and contiguous scores of (K, rows)."""

    def softmax_terms(self, y: Array, f: Array, floor: float) -> Array:
        """That loss's g and diagonal h, as (2, K, rows), with h raised in the same way."""

    def cosine(self, x: Array) -> Array:
        """Replace a contiguous float32 array with its cosines, and return it."""

    def gate(self, x: Array) -> Array:
        """A network's units, x(1 + x/√(1 + x²))/2, above a row of ones. x becomes their slopes.

        `x` is a contiguous float32 matrix.
        """

    def adam_step(
        self, parameters: Array, gradient: Array, moments: Array, factors: tuple[float, ...]
    ) -> None:
        """Update float32 parameters, and the (2, parameters) sums of gradients and of squares.

        The `factors` are on the two old sums, on the old parameters, and on sum / √squares.
        """

    def largest_magnitudes(self, g: Array, h: Array) -> Array:
        """For each i, the largest of `abs(g[i])` and of `h[i]`, as shape (len(g), 2)."""

    def to_fixed_point(self, g: Array, h: Array, scales: Array) -> Array:
        """`Growth.derivatives` from the arrays that `grow` takes and their (sets, 2) factors.

        A Hessian is at least one unit.
        """

    def grow_subtrees(self, growth: Growth, level: Level) -> Array:
        """Grow to the end the siblings that are best left to one thread each, if there are any.

        Returns the other columns of `level.ids`, which take the next three steps together.
        """

    def build_histograms(self, growth: Growth, level: Level) -> Array:
        """Sum the rows of `level.ids[0]` by bin, into (slots, all bins, V + W + 1) int64.

        The last channel counts rows. Slots that `split` will not read may be left unset.
        """

    def split(self, growth: Growth, level: Level, histograms: Array, first_child: int) -> Array:
        """Complete the histograms by subtraction, and give each node its best split, if any.

        The children of slot s are the records `first_child + 2s` and the next. Returns their ids
        as shape (2, slots), the smaller child first.
        """

    def partition(self, growth: Growth, level: Level) -> None:
        """Hand the rows of each split node to its children, in any order."""

    def find_leaves(self, bins: Bins, records: Array, n_trees: int) -> Array:
        """The record of each tree's leaf for every row of the bins: (trees, rows) uint32."""

    def leaf_scores(self, leaves: Array, values: Array, z: Array) -> Array:
        """Shape (trees, V, rows), from `values` of (records, V, M + 1) and `z` of (M, rows).

        A leaf's output has a slope for each row of `z`, and then a constant.
        """

    def leaf_products(self, leaves: Array, n_records: int, a: Array, b: Array) -> Array:
        """Σabᵀ over each leaf's rows, as (records, A, B), for (A, rows), (B, rows) and one tree."""

    def fit_library_tree(
        self, codes: Array, response: Array, weights: Array, rule: SplitRule, seed: int
    ) -> LibraryTree:
        """Fit one weighted least-squares tree with the device's usual library."""


def fixed_point_factors(xp: Namespace, largest: Array, bits: Array) -> Array:
    """The powers of two that bring the `largest` magnitudes just within so many bits."""
    _, exponents = xp.frexp(largest)
    return xp.ldexp(np.float64(1), xp.minimum(bits - exponents, LARGEST_SHIFT))


def across_workers(
    backend: Backend, arrays: Sequence[Array], combine: np.ufunc = np.add
) -> Sequence[Array]:
    """Each array combined with the other workers', in one exchange. Alone, nothing is fetched."""
    if backend.team.is_alone:
        return arrays
    own = [np.array(array) for array in backend.to_host(arrays)]  # copies: callers reuse theirs
    totals = backend.team.all_reduce(own, lambda first, second: [*map(combine, first, second)])
    return [backend.to_device(np.asarray(total)) for total in totals]


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def block_rows(backend: Backend, width: int) -> int:
    return max(FEWEST_BLOCK_ROWS, backend.block_cells // width)


def row_blocks(backend: Backend, n_rows: int, width: int) -> list[slice]:
    """Cut rows of `width` elements into even blocks, which do not depend on the thread count."""
    n_blocks = max(1, ceil_div(n_rows, block_rows(backend, width)))
    return [slice(n_rows * i // n_blocks, n_rows * (i + 1) // n_blocks) for i in range(n_blocks)]


def for_blocks(backend: Backend, n_rows: int, width: int, work: Callable[[slice], None]) -> None:
    for _ in backend.map(work, row_blocks(backend, n_rows, width)):
        pass


def sum_blocks(backend: Backend, n_rows: int, width: int, part: Callable[[slice], Array]) -> Array:
    return reduce(add, backend.map(part, row_blocks(backend, n_rows, width)))
