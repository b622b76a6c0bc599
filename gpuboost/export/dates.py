"""Microseconds since 1970 as the columns of `gpuboost.data.encoding.dates`."""

from datetime import UTC, datetime, timedelta, tzinfo
from itertools import pairwise

import numpy as np

from gpuboost.data.encoding.dates import CALENDAR_PARTS
from gpuboost.data.reading.columns import Dates, Levels
from gpuboost.data.reading.table import Table
from gpuboost.data.reading.text import parse
from gpuboost.export.graph import Graph, Value
from gpuboost.export.trees import step_function
from gpuboost.model.arrays import HostArray
from gpuboost.model.schema import DateEncoding

GAP = np.iinfo(np.int64).min  # NumPy's NaT
ELAPSED_UNIT = 2.0**45
DAY = 86_400_000_000
QUARTER = DAY // 96  # of an hour. Clocks are changed only on a whole one
DAYS_IN_4_YEARS, DAYS_IN_400_YEARS = 1461, 146_097
DAYS_SINCE_MARCH_OF_YEAR_0 = 719_468  # on 1 January 1970, which was a Thursday
THURSDAY = 3

# A year that starts in March has its leap day last, so one table serves for all.
_YEAR = np.arange("2003-03-01", "2004-03-01", dtype="M8[D]")

# In quarters. No zone changed before the first. From the second on, each follows a yearly rule,
# and so repeats with the calendar.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_CHANGE, _RULES_ONLY = (
    (datetime(year, 1, 1, tzinfo=UTC) - _EPOCH).days * 96 for year in (1840, 2100)
)
_CYCLE = DAYS_IN_400_YEARS * 96


def date_columns(encoding: DateEncoding, graph: Graph, instants: Value) -> Value:
    columns = [graph.op("Div", graph.cast(instants, np.float64), ELAPSED_UNIT)]
    if encoding.parts:
        clock = instants if encoding.zone is None else _clock(graph, instants, encoding.zone)
        parts = _calendar_parts(graph, clock)
        columns += [parts[name] for name in encoding.parts]
    return graph.op("Where", graph.op("Equal", instants, GAP), np.nan, graph.join(columns))


def read_instants(
    encoding: DateEncoding, table: Table, index: int, derived: HostArray
) -> HostArray:
    column = table.column(index)
    if isinstance(column, Levels):
        column, _ = parse(column, "dates", encoding.notation, None, table.label(index))
    if not isinstance(column, Dates):  # nothing but gaps
        return np.full(table.n_rows, GAP)
    return column.instants.astype(np.int64)


def _floor_divmod(graph: Graph, x: Value, divisor: int) -> tuple[Value, Value]:
    """ONNX's Div rounds towards zero, but its Mod has the divisor's sign."""
    rest = graph.op("Mod", x, divisor)
    return graph.op("Div", graph.op("Sub", x, rest), divisor), rest


def _calendar_parts(graph: Graph, clock: Value) -> dict[str, Value]:
    op, (days, time) = graph.op, _floor_divmod(graph, clock, DAY)
    # A century has a quarter of the days of 400 years, and a year a quarter of those of 4.
    day = op("Add", days, DAYS_SINCE_MARCH_OF_YEAR_0)
    for period in DAYS_IN_400_YEARS, DAYS_IN_4_YEARS:
        day = op("Div", op("Mod", op("Add", op("Mul", day, 4), 3), period), 4)
    return {
        "month": op("Gather", CALENDAR_PARTS["month"](_YEAR), day),
        "day": op("Gather", CALENDAR_PARTS["day"](_YEAR), day),
        "weekday": graph.cast(op("Mod", op("Add", days, THURSDAY), 7), np.float64),
        "time_of_day": op("Div", graph.cast(time, np.float64), float(DAY)),
    }


def _clock(graph: Graph, instants: Value, zone: tzinfo) -> Value:
    op, (ends, offsets) = graph.op, _offsets(zone)
    if not len(ends):
        return op("Add", instants, int(offsets[0]))
    quarters, _ = _floor_divmod(graph, instants, QUARTER)
    in_cycle = op("Add", op("Mod", op("Sub", quarters, _RULES_ONLY), _CYCLE), _RULES_ONLY)
    known = graph.cast(op("Min", quarters, in_cycle), np.float64)
    return op("Add", instants, graph.cast(step_function(graph, known, ends, offsets), np.int64))


def _offsets(zone: tzinfo) -> tuple[HostArray, HostArray]:
    """The last quarter before each change of the clocks, and the microseconds ahead of UTC.

    They are searched for, since no library of zones lists its changes in public.
    """

    def offset(quarter: int) -> float:
        ahead = (_EPOCH + timedelta(minutes=15 * quarter)).astimezone(zone).utcoffset()
        return (ahead or timedelta()) // timedelta(seconds=1) * 1e6

    # No offset has lasted less than three days, and none under a rule lasts less than four weeks.
    probes = [
        *range(_FIRST_CHANGE, _RULES_ONLY, 3 * 96),
        *range(_RULES_ONLY, _RULES_ONLY + _CYCLE + 28 * 96, 28 * 96),
    ]
    ends, offsets = [], [offset(_FIRST_CHANGE)]
    for before, probe in pairwise(probes):
        while offset(after := probe) != offsets[-1]:
            while after - before > 1:
                middle = (before + after) // 2
                before, after = (
                    (middle, after) if offset(middle) == offsets[-1] else (before, middle)
                )
            ends.append(before)
            offsets.append(offset(before := after))
    return np.array(ends, np.float64), np.array(offsets)
