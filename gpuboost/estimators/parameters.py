"""Checks of parameter values. Each returns a plain Python value, or names what is wrong."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias

import numpy as np
from sklearn.utils import check_random_state

from gpuboost.data.reading.table import Table
from gpuboost.model.arrays import HostArray

MAX_DEPTH = 1000
MAX_COMPONENTS = 10_000

# What a seed is drawn from. None stands for NumPy's global state.
SeedSource: TypeAlias = np.random.RandomState | np.random.Generator | None
Seed: TypeAlias = int | SeedSource


def refuse(name: str, wanted: str, value: object) -> NoReturn:
    raise ValueError(f"{name} must be {wanted}, but is {value!r}.")


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def is_sequence(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def integer(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if not is_integer(value) or not least <= value <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        refuse(name, f"an integer {span}", value)
    return int(value)


def number(name: str, value: Any, interval: str) -> float:
    """`interval` is written as in mathematics: "(0, 1]"."""
    low, high = map(float, interval[1:-1].split(","))
    ends = [end for end, bracket in ((low, interval[0]), (high, interval[-1])) if bracket in "[]"]
    if not is_number(value) or not (low < value < high or value in ends):
        refuse(name, f"a number in {interval}", value)
    return float(value)


def positive(name: str, value: Any) -> float:
    return number(name, value, "(0, inf)")


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        refuse(name, "True or False", value)
    return bool(value)


def choice(name: str, value: Any, options: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in options:
        refuse(name, f"one of {', '.join(map(repr, options))}", value)
    return str(value)


def items(name: str, value: Any) -> list[Any]:
    if not is_sequence(value) or not len(value):
        refuse(name, "a list or tuple that is not empty", value)
    return list(value)


def jobs(name: str, value: Any) -> int:
    if not is_integer(value) or value == 0:
        refuse(name, "a number of threads, or -1 for all cores", value)
    return int(value)


def seed(random_state: Any) -> int:
    """A generator gives its next number, so that as in scikit-learn two fits with it differ."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    if isinstance(random_state, SeedSource):
        return int(check_random_state(random_state).randint(2**31 - 1))
    if not is_integer(random_state) or random_state < 0:
        wanted = "an integer of at least 0, a NumPy RandomState or Generator, or None"
        refuse("random_state", wanted, random_state)
    return int(random_state)


def gamma(name: str, value: Any) -> float | str:
    if isinstance(value, str) and value == "scale":
        return value
    if not is_number(value) or value <= 0:
        refuse(name, "a positive number or 'scale'", value)
    return float(value)


def max_features(value: Any) -> int | float | str | None:
    if value is None:
        return None
    if isinstance(value, str):
        return choice("max_features", value, ("sqrt", "log2"))
    if is_integer(value):
        return integer("max_features", value, 1)
    return number("max_features", value, "(0, 1]")


def max_depth(name: str, value: Any) -> int:
    """None is as deep as a tree may be."""
    return MAX_DEPTH if value is None else integer(name, value, 1, MAX_DEPTH)


def constraints(value: Any, table: Table) -> HostArray:
    """`monotonic_cst` as a sign for each column of the table."""
    if value is None:
        return np.zeros(table.n_columns, np.int8)
    signs = value
    if isinstance(value, Mapping):
        names = table.names or range(table.n_columns)
        if unknown := [name for name in value if name not in names]:
            raise ValueError(f"monotonic_cst names {unknown[0]!r}, which is not a column of X.")
        signs = [value.get(name, 0) for name in names]
    if not is_sequence(signs) or len(signs) != table.n_columns:
        refuse("monotonic_cst", f"a dict, or a sign for each of {table.n_columns} columns", value)
    if not all(is_number(sign) and sign in (-1, 0, 1) for sign in signs):
        refuse("monotonic_cst", "made of -1, 0 and 1", value)
    return np.array(signs, np.int8)


def columns(name: str, value: Any, table: Table) -> frozenset[int]:
    """The positions of the columns that a list gives by name, by position or as a mask."""
    if value is None:
        return frozenset()
    if np.ndim(value) == 0 or isinstance(value, Mapping):
        refuse(name, "a list of column names or positions, or a mask", value)
    entries = list(value)
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        if len(entries) != table.n_columns:
            refuse(name, f"a mask with an entry for each of {table.n_columns} columns", value)
        return frozenset(np.flatnonzero(entries).tolist())
    # Where names are integers too, a name wins.
    places: dict[Any, int] = {place: place for place in range(table.n_columns)}
    places |= {label: place for place, label in enumerate(table.names or ())}
    if unknown := [entry for entry in entries if entry not in places]:
        raise ValueError(f"{name} names {unknown[0]!r}, which is not a column of X.")
    return frozenset(places[entry] for entry in entries)
