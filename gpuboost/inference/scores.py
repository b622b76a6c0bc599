"""Raw scores of a fitted model, on any backend."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuboost.backend import Backend, for_blocks, row_blocks
from gpuboost.data.pairs import pair_columns
from gpuboost.data.sparse import SparseMatrix
from gpuboost.inference.activations import ACTIVATIONS, gaussian
from gpuboost.inference.gaussian_process import process_scores
from gpuboost.inference.mlp import forward, squash
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.caching import weak_cache
from gpuboost.model.columns import narrowed, narrowing, tree_columns
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.terms import (
    MLP,
    GaussianProcess,
    HiddenLayer,
    Kernel,
    Linear,
    Opaque,
    Pairs,
    Scaling,
    Term,
    Trees,
    WidenedTrees,
)

# Hidden units or kernel centres taken at a time, so that a large model needs no larger blocks.
UNITS_PER_PASS = 256
# Rows of a sparse table are made dense in so many blocks of cells at once, for threads to share.
SPARSE_BLOCKS = 8


def raw_scores(backend: Backend, model: Ensemble, matrix: Array) -> Array:
    """Scores of shape (K, rows) for the derived columns in `matrix`, both on the device."""
    scores = constant_scores(backend, model.base_score, len(matrix))
    for term in model.merged_terms:
        add_term(backend, term, matrix, scores)
    return scores


def by_row(scores: Array) -> Array:
    """Scores of shape (K, rows) as users get them: (rows,) or (rows, K)."""
    return scores[0] if len(scores) == 1 else scores.T


def constant_scores(backend: Backend, constants: HostArray, n_rows: int) -> Array:
    scores = backend.xp.empty((len(constants), n_rows))
    scores[...] = constants[0] if len(constants) == 1 else backend.to_device(constants[:, None])
    return scores


def add_term(backend: Backend, term: Term, matrix: Array, scores: Array) -> None:
    match term:
        case _ if isinstance(matrix, SparseMatrix):
            _add_from_sparse(backend, term, matrix, scores)
        case Trees():
            backend.add_trees(matrix, term, scores)
        case WidenedTrees():
            _add_widened_trees(backend, term, matrix, scores)
        case MLP():
            _add_mlp(backend, backend.resident(term), matrix, scores)
        case Linear():
            _add_linear(backend, backend.resident(term), matrix, scores)
        case HiddenLayer():
            _add_hidden_layer(backend, backend.resident(term), matrix, scores)
        case Kernel():
            add_kernel(backend, backend.resident(term), matrix, scores)
        case GaussianProcess():
            _add_process(backend, backend.resident(term), matrix, scores)
        case Opaque():
            (on_host,) = backend.to_host([matrix])
            scores += backend.to_device(opaque_scores(term, on_host, len(scores)))


def _add_from_sparse(backend: Backend, term: Term, matrix: SparseMatrix, scores: Array) -> None:
    """Only the columns that the term reads are made dense, a block of rows at a time."""
    columns, narrow = (None, term) if isinstance(term, Opaque) else narrowed(term, matrix.shape[1])
    matrix = matrix if columns is None else matrix.columns(columns)
    size = max(1, SPARSE_BLOCKS * backend.block_cells // matrix.shape[1])
    for first in range(0, len(matrix), size):
        rows = slice(first, first + size)
        own = backend.xp.ascontiguousarray(scores[:, rows])
        add_term(backend, narrow, matrix[rows].on_device(backend), own)
        scores[:, rows] = own


def add_kernel(backend: Backend, on_device: Kernel, matrix: Array, scores: Array) -> None:
    basis, coefficients = on_device.basis, on_device.coefficients[:, :-1]

    def add(rows: slice) -> None:
        z, block = backend.standardise(matrix[rows], basis.scaling)[:-1].T, scores[:, rows]
        block += on_device.coefficients[:, -1:]
        for first in range(0, len(basis.centres), UNITS_PER_PASS):
            units = slice(first, first + UNITS_PER_PASS)
            block += coefficients[:, units] @ gaussian(
                backend.xp, basis.centres[units], z, basis.gamma
            )

    for_blocks(backend, len(matrix), max(UNITS_PER_PASS, basis.centres.shape[1] + 1), add)


def opaque_scores(term: Opaque, matrix: HostArray, n_outputs: int) -> HostArray:
    matrix = opaque_input(matrix, term.fillers, term.hidden)
    scores = np.zeros((n_outputs, len(matrix)))
    for regressor, weight, k in zip(term.regressors, term.coefficients, term.outputs, strict=True):
        scores[k] += weight * np.reshape(regressor.predict(matrix), len(matrix))
    return scores


def opaque_input(
    matrix: HostArray, fillers: HostArray | None, hidden: tuple[int, ...]
) -> HostArray:
    """A float64 copy, so that a user's regressor cannot write to the table."""
    copied = matrix.astype(np.float64)
    if fillers is not None:
        np.copyto(copied, fillers, where=np.isnan(copied))
    return np.delete(copied, hidden, axis=1) if hidden else copied


@dataclass(frozen=True, eq=False)
class _Inputs:
    """The columns that widened trees read."""

    own: HostArray
    scaling: Scaling
    pairs: HostArray | None  # places among all pairs of the scaling's columns, or None for its z


@weak_cache
def _with_inputs(term: WidenedTrees, width: int) -> tuple[_Inputs, Trees]:
    """Its inputs, and trees of those alone."""
    columns, extra = np.union1d(tree_columns(term.trees), np.uint32(0)), term.extra
    own, places = columns[columns < width], columns[columns >= width] - np.uint32(width)
    trees = narrowing(columns, 1 + columns[-1])(term.trees)
    if isinstance(extra, Pairs):
        return _Inputs(own, extra.scaling, places), trees
    return _Inputs(own, extra.take(extra.columns[places]), None), trees


def _add_widened_trees(backend: Backend, term: WidenedTrees, matrix: Array, scores: Array) -> None:
    inputs, trees = _with_inputs(term, matrix.shape[1])
    xp, inputs, n_own = backend.xp, backend.resident(inputs), len(inputs.own)
    width = n_own + len(inputs.scaling.columns if inputs.pairs is None else inputs.pairs)
    # One block after another, since the trees' kernel has threads of its own.
    for rows in row_blocks(backend, len(matrix), width):
        block = matrix[rows]
        wide, own = xp.empty((len(block), width)), xp.zeros((len(scores), len(block)))
        wide[:, :n_own] = block.take(inputs.own, axis=1)
        if width > n_own:
            wide[:, n_own:] = (
                backend.standardise(block, inputs.scaling)[:-1].T
                if inputs.pairs is None
                else pair_columns(backend, block, inputs.scaling, inputs.pairs)
            )
        backend.add_trees(wide, trees, own)
        scores[:, rows] += own


def _add_mlp(backend: Backend, term: MLP, matrix: Array, scores: Array) -> None:
    xp, scaling, layers = backend.xp, term.scaling, term.layers

    def add(rows: slice) -> None:
        z, block = backend.standardise(matrix[rows], scaling), scores[:, rows]
        block += forward(backend, layers, squash(xp, z))

    for_blocks(backend, len(matrix), max(UNITS_PER_PASS, len(scaling.columns)), add)


def _add_process(backend: Backend, term: GaussianProcess, matrix: Array, scores: Array) -> None:
    def add(rows: slice) -> None:
        z, block = backend.standardise(matrix[rows], term.scaling), scores[:, rows]
        block += process_scores(backend.xp, term, z)

    for_blocks(backend, len(matrix), max(UNITS_PER_PASS, len(term.scaling.columns)), add)


def _add_linear(backend: Backend, term: Linear, matrix: Array, scores: Array) -> None:
    scaling, coefficients = term.scaling, term.coefficients

    def add(rows: slice) -> None:
        block = scores[:, rows]
        block += coefficients @ backend.standardise(matrix[rows], scaling)

    for_blocks(backend, len(matrix), coefficients.shape[1], add)


def _add_hidden_layer(backend: Backend, term: HiddenLayer, matrix: Array, scores: Array) -> None:
    xp, name = backend.xp, term.activation
    activate = backend.cosine if name == "cos" else partial(ACTIVATIONS[name], xp)
    scaling, coefficients = term.scaling, term.coefficients
    projection = xp.asarray(term.projection, np.float64)

    def add(rows: slice) -> None:
        z, block = backend.standardise(matrix[rows], scaling), scores[:, rows]
        for first in range(0, len(projection), UNITS_PER_PASS):
            units = slice(first, first + UNITS_PER_PASS)
            # The products are float64: in float32, a row's score would depend on its neighbours.
            block += coefficients[:, units] @ activate((projection[units] @ z).astype(np.float32))

    for_blocks(backend, len(matrix), max(UNITS_PER_PASS, projection.shape[1]), add)
