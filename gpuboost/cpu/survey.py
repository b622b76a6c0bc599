"""`gpuboost.backend.survey.SurveyKernels` on the CPU. NumPy sorts, far quicker than Numba does."""

from collections.abc import Callable

import numpy as np

from gpuboost.backend import ceil_div
from gpuboost.backend.survey import CLEAR_JUMP, JUMP_ROWS, ColumnCuts
from gpuboost.cpu.compiling import helper, kernel
from gpuboost.cpu.jit import read_only
from gpuboost.cpu.shares import share
from gpuboost.cpu.threads import Threads
from gpuboost.model.arrays import HostArray

# Columns are sorted so many cells at a time. Up to the larger number, they are also no fewer than
# share a cache line.
SORTED_CELLS, MOST_SORTED_CELLS, LINE_COLUMNS = 2**17, 2**21, 8
TILE_ROWS = 40  # not a power of two, whose rows would meet in the cache

# As in cuda/kernels/binning.cu and jumps.cu.
ROW_PARTS, DOUBT = 2**16, 1e-3


class CpuSurvey:
    _threads: Threads

    def cut_columns(self, matrix: HostArray, columns: HostArray, max_bins: int) -> ColumnCuts:
        found = np.zeros((len(columns), max_bins + 1, 2))

        def cut(batch: slice, values: HostArray) -> None:
            values.sort()
            cut_in_order(values, found[batch])

        self._in_batches(matrix, columns, matrix.dtype, cut)
        return ColumnCuts.read(found, len(matrix))

    def column_reach(self, matrix: HostArray, rows: HostArray) -> HostArray:
        work = len(rows) * matrix.shape[1]
        reach: HostArray = np.maximum.reduce(
            self._threads.run(column_reach, work, read_only(matrix), rows)
        )
        return reach

    def screen_jumps(
        self, matrix: HostArray, columns: HostArray, cuts: HostArray, y: HostArray
    ) -> HostArray:
        found, row_bits = np.zeros(len(columns), np.uint32), 2 ** len(y).bit_length() - 1

        def screen(batch: slice, values: HostArray) -> None:
            # A row's number replaces its value's last bits, as `argsort` takes three times as long.
            keys = values.view(np.int64) & ~row_bits
            keys |= np.arange(len(y))
            keys.view(np.float64).sort()
            keys &= row_bits
            screen_jumps(values, keys, cuts[batch], y, found[batch])

        self._in_batches(matrix, columns, np.dtype(np.float64), screen)
        return found

    def pair_columns(
        self,
        matrix: HostArray,
        columns: HostArray,
        z: HostArray,
        places: HostArray | None,
        n_made: int,
    ) -> HostArray:
        made = np.empty((len(matrix), n_made))
        places = np.arange(n_made, dtype=np.uint32) if places is None else places
        self._threads.run(pair_columns, made.size, read_only(matrix), columns, z, places, made)
        return made

    def _in_batches(
        self,
        matrix: HostArray,
        columns: HostArray,
        dtype: np.dtype[np.generic],
        work: Callable[[slice, HostArray], None],
    ) -> None:
        """Hand some of the columns at a time to `work`, as a copy of shape (columns, rows)."""
        matrix, n_rows = read_only(matrix), len(matrix)
        cells = min(max(LINE_COLUMNS * n_rows, SORTED_CELLS), MOST_SORTED_CELLS)
        most = ceil_div(cells, max(1, n_rows))

        def do_share(worker: int, n_workers: int) -> None:
            start, stop = (len(columns) * i // n_workers for i in (worker, worker + 1))
            size = max(1, ceil_div(stop - start, max(1, ceil_div(stop - start, most))))
            room = np.empty((size, n_rows), dtype)
            for first in range(start, stop, size):
                batch = slice(first, min(first + size, stop))
                gather_columns(matrix, columns[batch], values := room[: batch.stop - first])
                work(batch, values)

        self._threads.run(do_share, 4 * len(columns) * n_rows)


@kernel
def gather_columns(matrix: HostArray, columns: HostArray, values: HostArray) -> None:
    for first in range(0, len(matrix), TILE_ROWS):
        tile = matrix[first : first + TILE_ROWS]
        for j in range(len(columns)):
            column, out = columns[j], values[j, first:]
            for i in range(len(tile)):
                out[i] = tile[i, column]


@kernel
def column_reach(matrix: HostArray, rows: HostArray, worker: int, n_workers: int) -> HostArray:
    reach = np.full((2, matrix.shape[1]), -np.inf)
    below, above = reach[0], reach[1]
    begin, end = share(len(rows), worker, n_workers)
    for i in range(begin, end):
        row = rows[i]
        for j in range(len(below)):
            x = np.float64(matrix[row, j])
            below[j] = -x if -x > below[j] else below[j]
            above[j] = x if x > above[j] else above[j]
    return reach


@helper
def find_runs(ordered: HostArray, n_present: int, stops: HostArray) -> int:
    """Lists where each run of equal values stops, and returns how many there are."""
    n_runs, later = np.uint64(0), ordered[1:]
    for i in range(n_present - 1):
        stops[n_runs] = i + 1
        n_runs += np.uint64(later[i] != ordered[i])
    stops[n_runs] = n_present
    return np.int64(n_runs) + (n_present > 0)  # type: ignore[return-value]


@helper
def bin_size(bounds: HostArray, n_bins: int) -> int:
    """A bin's worth of rows, in ROW_PARTS, once each run that is longer has a bin to itself."""
    stops, n_long, rest = bounds[1:], 0, np.int64(bounds[-1])
    while True:
        found, their_rows, longest = 0, 0, rest // (n_bins - n_long)
        for run in range(len(stops)):
            length = stops[run] - bounds[run]
            found += length > longest
            their_rows += length * (length > longest)
        if found == n_long:
            return rest * ROW_PARTS // (n_bins - n_long)  # type: ignore[return-value]
        n_long, rest = found, bounds[-1] - their_rows


@kernel
def cut_in_order(values: HostArray, found: HostArray) -> None:
    """Fill what `ColumnCuts.read` reads, from sorted columns with their gaps last."""
    n_bins, bounds = found.shape[1] - 1, np.zeros(values.shape[1] + 2, np.int32)
    stops = bounds[1:]
    for j in range(len(values)):
        ordered, sides, n_present = values[j], found[j, 2:], values.shape[1]
        while n_present and ordered[n_present - 1] != ordered[n_present - 1]:
            n_present -= 1
        if not n_present:
            continue
        n_runs = find_runs(ordered, n_present, stops)
        n_cuts = min(n_runs, n_bins) - 1
        found[j, 0, 0], found[j, 0, 1] = n_present, n_cuts
        found[j, 1, 0], found[j, 1, 1] = ordered[0], ordered[n_present - 1]
        size = bin_size(bounds[: n_runs + 1], n_bins) if n_runs > n_bins else ROW_PARTS
        run, last, filled = np.uint64(0), np.uint64(max(n_runs - 1, 0)), ROW_PARTS // 2
        for cut in range(n_cuts):
            while filled < size * (cut + 1) and run < last:
                filled += min((stops[run] - bounds[run]) * ROW_PARTS, size)
                run += np.uint64(1)
            sides[cut, 0], sides[cut, 1] = ordered[bounds[run] - 1], ordered[bounds[run]]


@helper
def may_last(x: HostArray, y: HostArray, place: int) -> bool:
    """It may, if that depends on the order of equal values."""
    start, stop = max(place - JUMP_ROWS, 0), min(place + JUMP_ROWS, len(x))
    if (start and x[start - 1] == x[start]) or (stop < len(x) and x[stop - 1] == x[stop]):
        return True
    difference, low, high = 0.0, np.inf, -np.inf
    for i in range(start, stop):
        difference += y[i] / (place - start if i < place else place - stop)
        low, high = min(low, y[i]), max(high, y[i])
    return abs(difference) >= (1 - DOUBT) * (high - low) / 2


@helper
def score_places(x: HostArray, sums: HostArray, bounds: HostArray, gains: HostArray) -> None:
    """Each place between two values, as a split of the two bins around the nearest cut."""
    first, n_cuts = 1, len(bounds) - 2
    for cut in range(n_cuts):
        start, stop = bounds[cut], bounds[cut + 2]
        end = len(x) if cut == n_cuts - 1 else min((bounds[cut + 1] + stop) // 2 + 1, len(x))
        before, through = sums[start], sums[stop]
        for place in range(np.uint64(first), np.uint64(end)):
            n_left, n_right = np.float64(place) - start, stop - np.float64(place)
            contrast = (sums[place] - before) * n_right - (through - sums[place]) * n_left
            gain = contrast * contrast / max(n_left * n_right * (stop - start), 1.0)
            gains[place] = gain * (x[place] != x[place - np.uint64(1)])
        first = max(first, end)


@kernel
def screen_jumps(
    values: HostArray, orders: HostArray, cuts: HostArray, targets: HostArray, found: HostArray
) -> None:
    n_rows = len(targets)
    x, y, gains, sums = np.empty(n_rows), np.empty(n_rows), np.zeros(n_rows), np.zeros(n_rows + 1)
    bounds, throughs = np.zeros(cuts.shape[1] + 2, np.int64), sums[1:]
    for j in range(len(values)):
        column, order, own = values[j], orders[j], cuts[j]
        n_present = n_cuts = n_rises = n_falls = 0
        for i in range(n_rows):
            n_present += abs(column[i]) < np.inf
        total, previous = 0.0, -np.inf
        for i in range(n_present):
            row = np.uint64(order[i])
            x[i], y[i] = column[row], targets[row]
            total += targets[row]
            throughs[i] = total
            n_rises += column[row] > previous
            n_falls += column[row] < previous
            previous = column[row]
        if n_falls:  # values that differ in their last bits alone are out of order
            found[j] = 1
            continue
        n_below = np.uint64(0)
        while n_cuts < len(own) and own[n_cuts] < np.inf:
            while n_below < np.uint64(n_present) and x[n_below] <= own[n_cuts]:
                n_below += np.uint64(1)
            n_cuts += 1
            bounds[n_cuts] = n_below
        if not 1 < n_cuts < n_rises - 1:
            continue
        bounds[n_cuts + 1] = n_present
        score_places(x[:n_present], sums, bounds[: n_cuts + 2], gains)
        total = 0.0
        for i in range(n_present):
            total += gains[i]
        least = (1 - DOUBT) * CLEAR_JUMP * total / (n_rises - 1)
        for i in range(n_present):
            if gains[i] > least and may_last(x[:n_present], y, i):
                found[j] = 1
                break


@kernel
def pair_columns(
    matrix: HostArray,
    columns: HostArray,
    z: HostArray,
    places: HostArray,
    made: HostArray,
    worker: int,
    n_workers: int,
) -> None:
    begin, end = share(len(matrix), worker, n_workers)
    n, results = len(columns), np.empty((len(places), TILE_ROWS))
    n_pairs = n * (n - 1) // 2
    recipes = np.empty((len(places), 3), np.uint32)  # an operation, and its two operands
    for k in range(len(places)):
        operation, pair = places[k] // n_pairs, places[k] % n_pairs
        i, j = 0, pair + 1
        while j >= n:
            i, j = i + 1, j - (n - i - 2)
        skipped = n * (operation > 2)
        recipes[k, 0], recipes[k, 1], recipes[k, 2] = operation, skipped + i, skipped + j
    operands = np.ones((2 * n, TILE_ROWS))  # x, and then z
    for first in range(begin, end, TILE_ROWS):
        tile, out = matrix[first : min(first + TILE_ROWS, end)], made[first:]
        for j in range(n):
            for i in range(len(tile)):
                operands[j, i], operands[n + j, i] = tile[i, columns[j]], z[j, first + i]
        for k in range(len(recipes)):
            operation, a, b = recipes[k, 0], recipes[k, 1], recipes[k, 2]
            if operation == 1:
                for i in range(len(tile)):
                    results[k, i] = finite(operands[a, i] * operands[b, i])
            elif operation == 2:
                for i in range(len(tile)):
                    results[k, i] = finite(operands[a, i] / operands[b, i])
            else:
                sign = 1.0 if operation == 3 else -1.0
                for i in range(len(tile)):
                    results[k, i] = finite(operands[a, i] + sign * operands[b, i])
        for i in range(len(tile)):
            for k in range(len(recipes)):
                out[i, k] = results[k, i]


@helper
def finite(x: float) -> float:
    """Turns infinity into NaN."""
    return x + 0 * x
