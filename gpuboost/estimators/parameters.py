"""Checks of parameter values. Each returns a plain Python value, or names what is wrong."""

import math
from collections.abc import Mapping, Sequence, Set
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias

import numpy as np
from sklearn.utils import check_random_state

from gpuboost.data.class_weight import ClassWeight
from gpuboost.data.interactions import Allowed
from gpuboost.data.selectors import Constraints

MAX_DEPTH = 1000
MAX_COMPONENTS = 10_000
LOSS_METHODS = ("compute_loss", "compute_derivatives")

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


def is_loss(value: object) -> bool:
    return all(callable(getattr(value, method, None)) for method in LOSS_METHODS)


def refuse_objective(names: Sequence[str], value: object) -> NoReturn:
    options = f"one of {', '.join(map(repr, names))}, or a loss with the methods "
    refuse("objective", options + " and ".join(LOSS_METHODS), value)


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


def functions(name: str, value: Any) -> list[Any]:
    if value is not None and not (is_sequence(value) and all(map(callable, value))):
        refuse(name, "a list of functions", value)
    return [] if value is None else list(value)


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


def constraints(value: Any) -> Constraints:
    if value is None:
        return {}
    if not isinstance(value, Mapping) and not is_sequence(value):
        refuse("monotonic_cst", "a dict, or a sign for each of the columns", value)
    signs = value.values() if isinstance(value, Mapping) else value
    if not all(is_number(sign) and sign in (-1, 0, 1) for sign in signs):
        refuse("monotonic_cst", "made of -1, 0 and 1", value)
    return dict(value) if isinstance(value, Mapping) else list(value)


def interactions(value: Any) -> Allowed:
    if isinstance(value, str):
        return choice("interaction_cst", value, ("no_interactions", "pairwise"))
    if value is None:
        return None
    if not is_sequence(value) or not all(is_sequence(s) or isinstance(s, Set) for s in value):
        refuse("interaction_cst", "'no_interactions', 'pairwise' or lists of columns", value)
    return [[*columns] for columns in value]


def columns(name: str, value: Any) -> list[Any]:
    if value is not None and (np.ndim(value) == 0 or isinstance(value, Mapping)):
        refuse(name, "a list of column names or positions, or a mask", value)
    return [] if value is None else list(value)


def class_weight(value: Any) -> ClassWeight:
    if isinstance(value, Mapping):
        return {key: number(f"class_weight[{key!r}]", f, "[0, inf)") for key, f in value.items()}
    if value is not None and not (isinstance(value, str) and value == "balanced"):
        refuse("class_weight", "None, 'balanced' or a dict by label", value)
    return None if value is None else "balanced"
