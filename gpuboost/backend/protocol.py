"""What the algorithms ask of a device."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, Self, TypeVar

from gpuboost.backend.communicator import Communicator
from gpuboost.backend.fused import FusedKernels
from gpuboost.backend.survey import SurveyKernels
from gpuboost.backend.trees import (
    CodeColumns,
    GrownTrees,
    Growth,
    Level,
    LibraryTree,
    SplitRule,
    TreeInputs,
)
from gpuboost.model.arrays import Array, HostArray, Namespace
from gpuboost.model.terms import Scaling, Trees

Item = TypeVar("Item")
Result = TypeVar("Result")


class Backend(SurveyKernels, Protocol):
    """A device. Use it inside `with`, which holds its threads or its card."""

    name: str
    xp: Namespace
    comm: Communicator  # the workers that hold the other rows of a fit
    block_cells: int  # how many array elements to work on at a time
    histogram_bytes: int  # the most that the histograms of one `Level` should take
    dense_depth: int  # above this depth, carrying unsplit nodes along beats finding out which
    fused: FusedKernels | None  # a GPU's, where a launch costs more than its arithmetic

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...

    def require_memory(self, n_bytes: int) -> None:
        """Raise MemoryError if the work ahead, which takes at least so much more, cannot fit."""

    def adopt(self, array: Any) -> Array:
        """The caller's NumPy or DLPack array as one of `xp`, with no copy if possible."""

    def to_device(self, array: Array) -> Array:
        """`xp.asarray`, for an array that may be as large as the table.

        A float32 matrix becomes float64 if the device would misread it.
        """

    def is_finite(self, array: Array) -> bool:
        """Whether all of a float array is."""

    def resident(self, part: Item) -> Item:
        """A smooth term or a scaling with its arrays on the device, which stay while it lives."""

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

    def map_on_host(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterable[Result]:
        """The same for work on NumPy arrays, which the host's threads share."""

    def bin(self, matrix: Array, columns: HostArray, edges: HostArray) -> tuple[Array, Array]:
        """For each value of these columns, count the column's 256 `edges` that are below it.

        Returns the codes by row and by column.
        """

    def lay_out(self, columns: list[CodeColumns], rows: Array) -> tuple[Array, Array]:
        """The codes of some columns in some rows, by row and by column, as `bin` returns them."""

    def standardise(self, matrix: Array, scaling: Scaling) -> Array:
        """The z of `Scaling`, as float64 of shape (d + 1, rows). `scaling` is on the device."""

    def add_trees(self, matrix: Array, trees: Trees, scores: Array) -> None:
        """Add the trees' predictions to `scores`, of shape (K, rows)."""

    def logistic_losses(self, y: Array, f: Array, update: Array, step: float) -> Array:
        """Each row's log loss at `f + step * update`, for float32 y of 0 or 1."""

    def logistic_derivatives(self, y: Array, f: Array, floor: float, g: Array, h: Array) -> None:
        """Write that loss's derivatives at `f`, with h raised to at least `floor * abs(g)`."""

    def softmax_losses(self, y: Array, f: Array) -> Array:
        """Each row's log loss, for float32 class numbers and contiguous scores of (K, rows)."""

    def softmax_derivatives(self, y: Array, f: Array, floor: float) -> Array:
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

        The `factors` are on the two old sums, on the old parameters, and on sum / √squares. The
        gradient may be the parts from `FusedKernels.network_gradient`.
        """

    def largest_magnitudes(self, g: Array, h: Array) -> Array:
        """For each i, the largest of `abs(g[i])` and of `h[i]`, as shape (len(g), 2)."""

    def importance_sample(
        self, g: Array, h: Array, n_drawn: int, offset: float
    ) -> tuple[Array, Array]:
        """Rows, at least one, and the factors on their derivatives that keep sums unbiased.

        A row's chance is its share of all abs(g) plus twice its share of all h. They are drawn at
        even steps through the chances, from an `offset` between 0 and 1.
        """

    def init_growth(self, growth: Growth, inputs: TreeInputs) -> Array:
        """Fill the arrays of a new `growth`, and return the roots' `Level.ids`.

        A Hessian is at least one unit of the fixed point.
        """

    def grow_subtrees(self, growth: Growth, level: Level) -> Array:
        """Grow to the end any siblings for which the backend has a quicker way.

        Returns the other columns of `level.ids`, which take the next three steps together.
        """

    def build_histograms(self, growth: Growth, level: Level) -> Array:
        """Sum the rows of `level.ids[0]` by bin, into (slots, all bins, V + W + 1) int64.

        The last channel counts rows. Slots that `split` will not read may be left unset.
        """

    def split(self, growth: Growth, level: Level, histograms: Array, first_child: int) -> Array:
        """Complete the histograms by subtraction, and give each node its best split, if any.

        The children of slot s are the records `first_child + 2s` and the next. Returns their ids
        as shape (2, slots), the smaller child first. The histograms are then the backend's own.
        """

    def partition(self, growth: Growth, level: Level) -> None:
        """Hand the rows of each split node to its children, in any order."""

    def find_leaves(self, trees: GrownTrees, columns: list[CodeColumns] | None = None) -> Array:
        """The record of each tree's leaf, (trees, rows) uint32.

        The rows are those of the trees' bins, or else all rows of the `columns` laid out there.
        """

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
