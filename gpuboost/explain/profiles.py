"""How the scores of some rows move as one column at a time runs over its values."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.quantiles import distinct_parts
from gpuboost.explain.columns import columns_in_use
from gpuboost.explain.smooth import SMOOTH_TERMS, as_smooth
from gpuboost.inference.scores import add_term
from gpuboost.model.arrays import HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.terms import Linear, Term

# It adds a term's scores to (K, values, rows), given a column's span and the parts with its values.
Adder = Callable[[slice, HostArray, HostArray], None]


class Profile(NamedTuple):
    column: int
    parts: HostArray  # as `distinct_parts` gives them
    shares: HostArray
    scores: HostArray  # (K, values, rows), less each row's mean


def profiles(
    backend: Backend, model: Ensemble, quantiles: HostArray, rows: HostArray
) -> Iterator[Profile]:
    """Of each column in use. Only the terms that read it are scored."""
    sources, spans = model.schema.sources, model.schema.spans
    values = np.ascontiguousarray(quantiles[0])
    grid = np.tile(rows, (len(values), 1, 1))
    readers: list[list[Adder]] = [[] for _ in spans]
    for term in model.merged_terms:
        add = _adder(backend, term, values, grid)
        for column in columns_in_use([term], sources):
            readers[column].append(add)
    for column, (span, adders) in enumerate(zip(spans, readers, strict=True)):
        if adders:
            parts, shares = distinct_parts(quantiles, span)
            scores = np.zeros((len(model.base_score), len(parts), len(rows)))
            grid[: len(parts), :, span] = values[parts, None, span]
            for add in adders:
                add(span, parts, scores)
            grid[: len(parts), :, span] = rows[:, span]
            scores = scores - scores[:, :1]  # so that no change is exactly zero
            yield Profile(column, parts, shares, scores - (shares @ scores)[:, None])


def _adder(backend: Backend, term: Term, values: HostArray, grid: HostArray) -> Adder:
    """`grid` (parts, rows, columns) holds the rows, and later their variants for each call.

    Terms that read every column must not do so for each, or the work would grow as their square.
    """
    if isinstance(term, Linear):
        z, columns = backend.standardise(values, term.scaling), term.scaling.columns

        def add_linear(span: slice, parts: HostArray, scores: HostArray) -> None:
            own = slice(*columns.searchsorted(np.array([span.start, span.stop], columns.dtype)))
            scores += (term.coefficients[:, own] @ z[own, parts])[:, :, None]

        return add_linear
    if isinstance(term, SMOOTH_TERMS):
        smooth = as_smooth(backend, term)
        new, old = smooth.features(values), smooth.features(grid[0])
        sums, columns = smooth.sums(old), smooth.columns

        def add_smooth(span: slice, parts: HostArray, scores: HostArray) -> None:
            own = slice(*columns.searchsorted(np.array([span.start, span.stop], columns.dtype)))
            rest, added = (
                sums - old[:, own] @ smooth.weights[own],
                new[parts, own] @ smooth.weights[own],
            )
            varied = added.astype(smooth.precision)[:, None] + rest.astype(smooth.precision)
            scores += smooth.finish(varied.reshape(-1, sums.shape[1])).T.reshape(scores.shape)

        return add_smooth

    def add(span: slice, parts: HostArray, scores: HostArray) -> None:
        varied = grid[: len(parts)].reshape(-1, grid.shape[2])
        add_term(backend, term, varied, scores.reshape(len(scores), -1))

    return add
