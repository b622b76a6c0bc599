"""A sorted sample of each derived column, from which bins and scalings are fitted."""

from dataclasses import dataclass

import numpy as np

from gpuboost.arrays import Array, HostArray
from gpuboost.backend import Backend

SAMPLE_ROWS = 200_000


@dataclass(frozen=True)
class ColumnSample:
    values: HostArray  # in order, without the missing ones
    has_missing: bool

    @property
    def has_spread(self) -> bool:
        return bool(len(self.values) and self.values[0] != self.values[-1])

    @property
    def varies(self) -> bool:
        return self.has_spread or (self.has_missing and len(self.values) > 0)


def sample_rows(backend: Backend, arrays: list[Array], most: int) -> list[HostArray]:
    """The same rows of each array, on the host."""
    n_rows = len(arrays[0])
    if n_rows > most:
        # At random, since a stride could fall in step with the table's order. The seed is fixed,
        # so that bins depend on the table alone.
        rows = np.random.default_rng(0).choice(n_rows, most, replace=False, shuffle=False)
        on_device = backend.xp.asarray(np.sort(rows))
        arrays = [array[on_device] for array in arrays]
    return backend.to_host(arrays)


def sample_columns(backend: Backend, matrix: Array) -> list[ColumnSample]:
    samples = _sort_columns(backend, matrix, SAMPLE_ROWS)

    # What is rare enough to be missed is still too much to lose with the whole column.
    if len(matrix) > SAMPLE_ROWS:
        for index in [index for index, sample in enumerate(samples) if not sample.has_spread]:
            (whole,) = _sort_columns(backend, matrix[:, index : index + 1], len(matrix))
            if whole.varies:
                samples[index] = whole
    return samples


def _sort_columns(backend: Backend, matrix: Array, most_rows: int) -> list[ColumnSample]:
    (host,) = sample_rows(backend, [matrix], most_rows)

    def sort(column: HostArray) -> ColumnSample:
        ordered = np.sort(column)
        n_present = int(ordered.searchsorted(ordered.dtype.type(np.nan)))
        return ColumnSample(ordered[:n_present], n_present < len(ordered))

    return list(backend.map(sort, list(host.T)))
