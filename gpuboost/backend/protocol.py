"""What the algorithms ask of a device."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, Self, TypeVar

from gpuboost.backend.communicator import Communicator
from gpuboost.backend.losses import Derivatives, KernelLoss, Move, Queries
from gpuboost.backend.network import NetworkTask
from gpuboost.backend.recording import Draws, Recording, Work
from gpuboost.backend.survey import SurveyKernels
from gpuboost.backend.trees import (
    CodeColumns,
    GrownTrees,
    Growth,
    Level,
    LibraryTree,
    Sample,
    SplitRule,
    TreeInputs,
    TreeSize,
)
from gpuboost.model.arrays import Array, HostArray, Namespace
from gpuboost.model.terms import Scaling, Trees

Item = TypeVar("Item")
Result = TypeVar("Result")


class Backend(SurveyKernels, Protocol):
    """A device. Use it inside `with`, which holds its threads or its card.

    The methods from `empty` to `solve_leaves` are the steps, which can be recorded.
    """

    name: str
    xp: Namespace
    comm: Communicator  # the workers that hold the other rows of a fit
    block_cells: int  # how many array elements to work on at a time
    histogram_bytes: int  # the most that the histograms of one `Level` should take
    dense_depth: int  # above this depth, carrying unsplit nodes along beats finding out which
    is_recording: bool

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

    def vet(self, matrix: Array, *along: Array) -> tuple[Array, bool, *tuple[HostArray, ...]]:
        """A contiguous float matrix as `to_device` leaves it, and whether it has infinity.

        Any arrays `along` are fetched in the same wait.
        """

    def resident(self, part: Item) -> Item:
        """A smooth term or a scaling with its arrays on the device, which stay while it lives."""

    def to_host(self, arrays: Sequence[Array]) -> list[HostArray]:
        """Fetch several arrays with one wait. The results may share memory with them."""

    def to_host_later(self, arrays: Sequence[Array]) -> list[HostArray]:
        """The same, for arrays that are there after `wait`. Copy what is to be kept for long."""

    def wait(self) -> None:
        """Until the device has done all that it was sent."""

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

    def standardise(self, matrix: Array, scaling: Scaling) -> Array:
        """The z of `Scaling`, as float64 of shape (d + 1, rows). `scaling` is on the device."""

    def add_trees(self, matrix: Array, trees: Trees, scores: Array) -> None:
        """Add the trees' predictions to `scores`, of shape (K, rows)."""

    def cosine(self, x: Array) -> Array:
        """Replace a contiguous float32 array with its cosines, and return it."""

    def gate(self, x: Array) -> Array:
        """A network's units, x(1 + x/√(1 + x²))/2, above a row of ones. x becomes their slopes.

        `x` is a contiguous float32 matrix.
        """

    def rank_queries(self, queries: Queries, f: Array, g: Array | None, h: Array | None) -> Array:
        """Each query's weight times its NDCG, for the scores `f` of (rows,).

        Any `g` and `h` get LambdaMART's weighted derivatives, in the rows of the queries: those of
        each pair's logistic loss, times what swapping the two would do to the NDCG.
        """

    def record(self, work: Work, draws: Draws) -> Recording:
        """Call `work` for arrays like the `draws`, and keep its steps without running them."""

    def can_record(self, size: TreeSize) -> bool:
        """Whether such trees grow with no decision of the host's."""

    def empty(self, shape: tuple[int, ...], dtype: Any = float) -> Array:
        """`xp.empty`, for an array that recorded work needs no longer than one replay."""

    def end_round(
        self, parts: list[KernelLoss], move: Move, derivatives: Derivatives | None
    ) -> Array:
        """Move the scores, and return this worker's share of each part's mean loss after that.

        The same pass writes any `derivatives` there, for the first part.
        """

    def network_gradient(self, task: NetworkTask, parameters: Array, batch: Array) -> Array:
        """`neural.training.Training.gradient` as (parts, parameters), whose sum it is.

        `batch` is int64: the first row and the stride, and the same of the previous batch. Row
        numbers wrap around.
        """

    def descend(
        self, parameters: Array, gradient: Array, moments: Array, factors: Array, n_inputs: int
    ) -> None:
        """`Training.descend`, from a `gradient` in parts. `n_inputs` counts the constant one.

        `moments` holds the sums of gradients and of their squares. Muon needs no squares, and uses
        their place and the gradient's as room. The five `factors` are on the two old sums, on the
        old parameters, on Adam's step and on Muon's. All is float32.
        """

    def largest_magnitudes(self, g: Array, h: Array) -> Array:
        """For each i, the largest of `abs(g[i])` and of `h[i]`, as shape (len(g), 2)."""

    def importance_sample(self, g: Array, h: Array, n_drawn: int, offset: Array) -> Sample:
        """A row's chance is its share of all abs(g) plus twice its share of all h.

        Rows, at least one, are drawn at even steps through the chances, from an `offset` between 0
        and 1.
        """

    def mix_sample(
        self, sample: Sample, g: Array, h: Array, slope: Array | None, mixing: Array | None
    ) -> Derivatives:
        """The sample's gradients and mean Hessian, times its factors, as one set for `grow`.

        With a `slope` for each row, its products with the gradients come before them. `mixing` is
        a matrix by which all those are multiplied.
        """

    def leaf_penalty(self, curvature: Array, factor: float, least: Array, share: float) -> Array:
        """`factor * curvature`, or `least` if more. The first call sets that to a `share` of it."""

    def take_rows(self, table: Array, places: Array) -> Array:
        """`table[places]`, of a float64 matrix."""

    def lay_out(self, columns: CodeColumns, rows: Array | None) -> tuple[Array, Array]:
        """The codes of some columns in some rows or all, as `bin` returns them."""

    def init_growth(self, growth: Growth, inputs: TreeInputs) -> Array:
        """Fill the arrays of a new `growth`, and return the roots' `Level.ids`.

        A Hessian is at least one unit of the fixed point. Screened roots get no rows yet.
        """

    def draw_sample(self, growth: Growth, inputs: TreeInputs) -> None:
        """Give each root its sample, with derivatives that are divided by the rows' chances.

        Two thirds of the chances follow abs(g), and one follows h. They add up to three quarters of
        (Σ|g|)²/Σg², which doubles a sum's noise at most, but to a share of the rows between
        `LEAST_SAMPLE_SHARE` and the screen's. A hash of the row's number decides.
        """

    def sum_leaves(self, growth: Growth, inputs: TreeInputs) -> Array:
        """The g, h and count of all rows in each leaf of the screened levels, as int64.

        Workers can add them together. The layout is the backend's own.
        """

    def settle(self, growth: Growth, inputs: TreeInputs, sums: Array) -> None:
        """Give every node the count and the value of all its rows, from `sum_leaves`."""

    def hand_out(self, growth: Growth, inputs: TreeInputs, own_sums: Array) -> Array:
        """Give the leaves all their rows, with plain derivatives. Returns their `Level.ids`."""

    def grow_subtrees(self, growth: Growth, level: Level) -> Array:
        """Grow to the end any siblings for which the backend has a quicker way.

        Returns the other columns of `level.ids`, which take the next three steps together.
        """

    def build_histograms(self, growth: Growth, level: Level) -> Array:
        """Sum the rows of `level.ids[0]` by bin, into int64 slots that workers can add together.

        Each has V + W + 1 channels for each bin, of which the last counts rows, in the backend's
        own layout. Slots that `split` will not read may be left unset.
        """

    def split(self, growth: Growth, level: Level, histograms: Array, first_child: int) -> Array:
        """Complete the histograms by subtraction, and give each node its best split, if any.

        The children of slot s are the records `first_child + 2s` and the next. Returns their ids
        as shape (2, slots), the smaller child first. The histograms are then the backend's own.
        """

    def partition(self, growth: Growth, level: Level) -> None:
        """Hand the rows of each split node to its children, in any order."""

    def prune(self, growth: Growth) -> None:
        """Keep the splits that best-first growth would make, up to the rule's `max_leaves`.

        It makes none that gains only `min_gain` or less. The records that it drops count no rows.
        """

    def find_leaves(self, trees: GrownTrees, columns: CodeColumns | None = None) -> Array:
        """The record of each tree's leaf, (trees, rows) uint32.

        The rows are those of the trees' bins, or else all rows of the `columns` laid out there.
        """

    def leaf_scores(self, leaves: Array, values: Array, z: Array) -> Array:
        """Shape (trees, V, rows), from `values` of (records, V, M + 1) and `z` of (M, rows).

        A leaf's output has a slope for each row of `z`, and then a constant.
        """

    def leaf_moments(self, leaves: Array, n_records: int, g: Array, h: Array, z: Array) -> Array:
        """Σazᵀ over each leaf's rows, as (records, M + 1 + 2K, M + 1), for one tree.

        A row's z is M inputs and then 1. Its a is z times its largest h, then g, and then h. Of the
        last, only the constant counts. `leaves` and `z`, (M, rows), may have more rows than `g`.
        """

    def solve_leaves(
        self, moments: Array, penalty: Array, slope_factor: float, factors: Array | None = None
    ) -> Array:
        """Ridge fits from `leaf_moments`: slopes and then a constant, as (records, K, M + 1).

        The inputs are centred in each leaf, so that the penalty does not depend on where it lies.
        That on slopes is `slope_factor` times the constant's. The outputs share one Gram matrix.
        Each output is multiplied by its entry of any `factors`.
        """

    def leaf_products(self, leaves: Array, n_records: int, a: Array, b: Array) -> Array:
        """Σabᵀ over each leaf's rows, as (records, A, B), for (A, rows), (B, rows) and one tree."""

    def fit_library_tree(
        self, codes: Array, response: Array, weights: Array, rule: SplitRule, seed: int
    ) -> LibraryTree:
        """Fit one weighted least-squares tree with the device's usual library."""
