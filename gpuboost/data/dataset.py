"""The one table that all members of a fit share, and its bins."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise

import numpy as np

from gpuboost.backend import Backend, Bins, collective_property, row_blocks
from gpuboost.data.bins import Binning, as_bins, fit_binning
from gpuboost.data.downloads import Downloads
from gpuboost.data.interactions import Interactions
from gpuboost.data.labels import Labels
from gpuboost.data.pages import page_cuts
from gpuboost.data.reading.table import Table
from gpuboost.data.stats import column_stats
from gpuboost.model.arrays import Array, HostArray


@dataclass(frozen=True)
class Examples:
    """Derived columns, and their labels."""

    matrix: Array
    labels: Labels
    rows: HostArray | None = None  # where they stand in the table, if they are a part of it
    table: Table | None = None  # the same rows as the user gave them, if a scorer may need them


class Matrix:
    """The table's rows and then those of any `eval_set`, read as one array but never joined.

    The values of some columns may be replaced, for one member.
    """

    def __init__(
        self, backend: Backend, pieces: Sequence[Array], replaced: tuple[Array, Array] | None = None
    ) -> None:
        self._backend, self.pieces, self._replaced = backend, pieces, replaced
        self.spans = [slice(*ends) for ends in pairwise([0, *accumulate(map(len, pieces))])]
        self.shape = self.spans[-1].stop, pieces[0].shape[1]

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: slice | Array) -> Array:
        """A copy is made only where it must be. Row numbers must be the table's."""
        block = self.pieces[0][rows]
        if self._replaced is not None:
            block, (columns, values) = block.copy(), self._replaced
            block[:, columns] = values[rows]
        if not isinstance(rows, slice):
            return block
        start, stop, _ = rows.indices(len(self))
        blocks = [block] if len(block) else []
        for piece, span in zip(self.pieces[1:], self.spans[1:], strict=True):
            if start < span.stop and stop > span.start:
                blocks.append(piece[max(0, start - span.start) : stop - span.start])
        return self._backend.xp.concatenate(blocks) if len(blocks) > 1 else (*blocks, block)[0]

    def blocks(self, width: int) -> list[slice]:
        """`row_blocks` of each piece, so that none holds rows of two."""
        return [
            slice(span.start + block.start, span.start + block.stop)
            for span in self.spans
            for block in row_blocks(self._backend, span.stop - span.start, width)
        ]

    def bins(self, binning: Binning) -> Bins:
        backend, xp = self._backend, self._backend.xp
        own = [backend.bin(self[span], binning.columns, binning.edges) for span in self.spans]
        if len(own) == 1:
            return as_bins(backend, *own[0], binning)
        by_row, by_column = zip(*own, strict=True)
        return as_bins(backend, xp.concatenate(by_row), xp.concatenate(by_column, axis=1), binning)

    def codes(
        self, binning: Binning, derive: Callable[[Array], Array] | None = None, width: int = 1
    ) -> Array:
        """Shape (binned columns, rows): of its own columns, or of `width` made from each block."""
        codes = self._backend.xp.empty((len(binning.columns), len(self)), np.uint8)
        for rows in self.blocks(width):
            block = derive(self[rows]) if derive else self[rows]
            codes[:, rows] = self._backend.bin(block, binning.columns, binning.edges)[1][
                : len(codes)
            ]
        return codes


class Dataset:
    """Its bins follow from the columns alone, so they tell no member of another's labels."""

    def __init__(
        self,
        backend: Backend,
        examples: Sequence[Examples],
        directions: HostArray,
        max_bins: int,
        code_columns: Mapping[int, int] = {},
        interactions: Interactions | None = None,
        *,
        level_columns: Callable[[], Mapping[int, range]] = dict,
        is_forward: bool = False,
    ) -> None:
        """`examples` are the table, and then any `eval_set`."""
        self.backend, self.max_bins = backend, max_bins
        self.directions = directions  # the monotone constraint on each derived column
        self.interactions = interactions
        self.is_forward = is_forward  # whether the rows are in time order, and later ones judge
        self.code_columns = code_columns  # see `Schema.code_columns`
        self.level_columns = cache(level_columns)  # see `Schema.level_columns`; few fits ask
        self.matrix = Matrix(backend, [backend.to_device(own.matrix) for own in examples])
        self.labels = [own.labels for own in examples]
        self.flat_y = self.labels[0].flat().y
        self.labels_on_device = [own.map(backend.to_device) for own in self.labels]
        self.stats = column_stats(backend, self.matrix.pieces[0], max_bins)
        self.downloads = Downloads(backend)  # so that members can share a wait

    @collective_property
    def pages(self) -> dict[int, list[HostArray]]:
        return page_cuts(self.backend, self.matrix.pieces[0], self.code_columns)

    @collective_property
    def binning(self) -> Binning:
        return fit_binning(self.stats, self.pages)

    @collective_property
    def bins(self) -> Bins:
        """For trees that read every column of every row."""
        return self.matrix.bins(self.binning)

    @collective_property
    def codes(self) -> Array:
        """For trees that each lay out a sample."""
        return self.matrix.codes(self.binning)
