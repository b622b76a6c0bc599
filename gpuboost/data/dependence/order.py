"""Whether rows are in time order, as against shuffled, or sorted by something else."""

import re

import numpy as np

from gpuboost.backend.communicator import Communicator
from gpuboost.data.dependence.repeats import ranks_of
from gpuboost.data.sketch import in_order
from gpuboost.model.arrays import HostArray

# The share of a column's steps that may go against its direction. Dates get more, since they may
# start again for each series of a panel.
MOST_SETBACKS, MOST_DATE_SETBACKS = 0.01, 0.1
FEWEST_TIMES, LEAST_EVEN_SHARE = 8, 0.55
# The median change from one count to the next, over its root. For Poisson counts it is about one.
MOST_DISPERSION = 0.6

_TIME_NAME = re.compile(
    r"t|time|year|month|week|day|period|.*(\b|_)(date|datetime|timestamp)", re.I
)

# An autocorrelation counts if it is above this, and so many standard errors from zero.
LEAST_CORRELATION, STANDARD_ERRORS = 0.1, 5
# What follows from a column that the table is sorted by changes steadily over so many rows.
STEADY_ROWS, MOST_STEADY_SHARE = 12, 0.01
MOST_REGRESSORS = 32

# A run of one y near the end of the table may have been appended, if it has so many rows.
APPENDED_ROWS = 8
# Above this correlation of neighbours, y is mostly a curve along the rows.
CURVE_CORRELATION = 0.75

# A gap in time is long if it exceeds this share of the whole, and so many usual steps.
GAP_SHARE, GAP_STEPS = 0.03, 4


def is_monotone(values: HostArray, most_setbacks: float = MOST_SETBACKS, restarts: int = 0) -> bool:
    values = _present(values)
    rises, falls = values[1:] > values[:-1], values[1:] < values[:-1]
    fewer, more = sorted(map(np.count_nonzero, (rises, falls)))
    return bool(more > fewer and fewer <= restarts + most_setbacks * more)


def is_sorted(values: HostArray, restarts: int) -> bool:
    """Whether it is monotone, or has each of its repeated values in one run."""
    values = _present(values)
    n_runs = 1 + np.count_nonzero(values[1:] != values[:-1])
    is_blocked = 1 < n_runs <= len(values) / 2 and n_runs <= (1 + restarts) * len(np.unique(values))
    return bool(is_blocked) or is_monotone(values, restarts=restarts)


def is_named_as_time(name: object) -> bool:
    return bool(_TIME_NAME.fullmatch(str(name).strip()))


def ticks_evenly(values: HostArray, comm: Communicator) -> bool:
    """Whether a column counts rows, or periods of about as many rows each, though some be left out.

    The repeats of a measurement vary as Poisson counts do.
    """
    times, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    steps, is_even = np.diff(times), False
    if len(times) >= FEWEST_TIMES:
        if counts.max() == 1:  # but a grid of fractions is an experiment's
            is_steady = (times == times.round()).all()
        else:
            changes = np.abs(np.diff(counts)) / np.sqrt(counts[1:])
            is_steady = np.median(counts) > 1 and np.median(changes) < MOST_DISPERSION
        is_even = is_steady and (steps < 1.15 * np.quantile(steps, 0.1)).mean() > LEAST_EVEN_SHARE
    return comm.sum(len(values) * (1 if is_even else -1)) > 0


def is_serial(columns: HostArray, y: HostArray, sorted_by: HostArray | None) -> bool:
    """Whether y, or what a linear fit to `columns` leaves of it, depends on earlier rows.

    What the values that the rows are `sorted_by` can explain does not count.
    """
    for values in y, _residuals(columns[: min(MOST_REGRESSORS, len(y) // 4)], y):
        ranks = ranks_of(values) - (len(y) + 1) / 2
        if not ranks.any():
            continue
        ranks /= ranks.std()
        correlation, error = _highest(ranks) if sorted_by is None else _local(ranks, sorted_by)
        if correlation > max(LEAST_CORRELATION, STANDARD_ERRORS * error):
            return True
    return False


def before_appended(y: HostArray) -> int:
    """The number of rows before the blocks of one class each, as an oversampler adds them."""
    starts, end, seen = np.flatnonzero(y[1:] != y[:-1]) + 1, len(y), set[float]()
    for start in map(int, starts[::-1]):
        if y[start] in seen or end - start < APPENDED_ROWS:
            break
        end, seen = start, seen | {y[start]}
    return end


def is_curve(y: HostArray) -> bool:
    ranks = ranks_of(y) - (len(y) + 1) / 2
    return bool(ranks[1:] @ ranks[:-1] > CURVE_CORRELATION * (ranks @ ranks))


def periods_of(times: HostArray, comm: Communicator) -> list[list[float]]:
    """The first and last time of each stretch that has no long gap."""
    ordered = np.unique(next(in_order(comm, [times[np.isfinite(times)]])))
    steps = np.diff(ordered)
    longest = max(GAP_SHARE * steps.sum(), GAP_STEPS * np.median(steps))
    periods = np.split(ordered, 1 + np.flatnonzero(steps > longest))
    return [[float(each[0]), float(each[-1])] for each in periods]


def _present(values: HostArray) -> HostArray:
    is_present = values == values
    return values if is_present.all() else values[is_present]


def _residuals(columns: HostArray, y: HostArray) -> HostArray:
    both = np.vstack([columns, y])
    both[~np.isfinite(both)] = 0
    both /= np.maximum(both.max(axis=1), -both.min(axis=1)).clip(1e-300)[:, None]
    both -= both.mean(axis=1, keepdims=True)
    products = both @ both.T
    slopes = np.linalg.lstsq(products[:-1, :-1], products[:-1, -1])[0]
    # Rounding errors, which are all that an exact fit leaves, follow the order of the rows.
    residuals: HostArray = (both[-1] - slopes @ both[:-1]).round(6)
    return residuals


def _highest(series: HostArray) -> tuple[float, float]:
    """The highest autocorrelation and its error. A panel's is at the number of its series."""
    size = 2 ** (2 * len(series) - 1).bit_length()
    products = np.fft.irfft(np.abs(np.fft.rfft(series, size)) ** 2)
    # The few rows of a rare class can fall at one lag from each other by chance.
    error = max(len(series) ** -0.5, np.square(series).max() / len(series))
    return float(products[1 : len(series) // 4].max() / products[0]), error


def _local(series: HostArray, sorted_by: HostArray) -> tuple[float, float]:
    """The correlation of neighbours less that of rows further apart, and its error.

    It comes from second differences, to which a trend adds nothing, within any runs of one value.
    """
    lag = int(np.clip(MOST_STEADY_SHARE * len(series), 3, STEADY_ROWS))
    middles = np.arange(lag, len(series) - lag)
    if (sorted_by[1:] == sorted_by[:-1]).mean() > 0.5:
        middles = middles[sorted_by[middles - lag] == sorted_by[middles + lag]]
    if not len(middles):
        return 0.0, 0.0
    near, far = (series[middles - k] - 2 * series[middles] + series[middles + k] for k in (1, lag))
    gains = (far**2 - near**2) / 6
    return float(gains.mean()), 1.5 * max(gains.std(), 1) / len(gains) ** 0.5
