"""Reading a survival target: for each row, whether the event was seen, and a time."""

from dataclasses import replace

import numpy as np

from gpuboost.data.labels import Labels
from gpuboost.data.targets import read_numbers
from gpuboost.model.arrays import HostArray

LAYOUT = "a structured array or a table of two columns: the event (True or 1), and then the time"


def as_events(labels: Labels, name: str) -> Labels:
    """With the events as y. The other order is understood too, unless times are all 0 or 1."""
    y, comm = labels.y, labels.comm
    columns = [y[field] for field in y.dtype.names] if y.dtype.names else [*np.atleast_2d(y.T)]
    if len(columns) != 2:
        raise ValueError(f"{name} must be {LAYOUT}. It has {len(columns)}.")
    try:
        events, times = (read_numbers(own, name) for own in columns)
    except ValueError as error:
        advice = "If the times are durations, divide them by their unit, such as one day."
        raise ValueError(f"{error} {advice}") from error
    if not comm.all(_is_binary(events)):
        if not comm.all(_is_binary(times)):
            raise ValueError(
                f"{name} must be {LAYOUT}. Neither column holds only 0 and 1. If the event is one "
                "of several codes, compare the column with it."
            )
        events, times = times, events
    if (times < 0).any():
        raise ValueError(f"{name} holds the time {times.min():g}. Times must not be negative.")
    if not comm.any(events.any()):
        raise ValueError(
            f"{name} has no event: every row is censored. Check that True or 1 marks the event."
        )
    return replace(labels, y=events, times=times)


def _is_binary(values: HostArray) -> bool:
    return bool(((values == 0) | (values == 1)).all())
