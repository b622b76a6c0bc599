"""How a reader refuses a file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

Kind = TypeVar("Kind")


class ModelFileError(ValueError):
    """A file is no model, is damaged, or needs a later gpuboost or a package that is missing."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def typed(value: object, kind: type[Kind]) -> Kind:
    """The exact type, since a bool would pass for an int."""
    if type(value) is kind:
        return value
    raise ValueError(f"found {value!r:.60} where a value of type {kind.__name__} belongs")


def entry(table: Sequence[Kind], index: object) -> Kind:
    if not 0 <= (place := typed(index, int)) < len(table):
        raise ValueError(f"it refers to entry {place} of a table of {len(table)}")
    return table[place]


def one_of(name: Any, known: Any, what: str) -> str:
    if typed(name, str) not in known:
        raise ValueError(f"this version knows no {what} {name!r:.60}")
    return str(name)


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Gives one error for the many that zipfile, zlib, json and NumPy raise on damaged input."""
    try:
        yield
    except MemoryError:
        raise
    except ModelFileError as error:
        raise ModelFileError(f"{source} cannot be loaded: {error}.") from None
    except ImportError as error:
        raise ModelFileError(
            f"{source} holds labels, names or a time zone from {error.name}. Install that package."
        ) from error
    except Exception as error:
        problem = f"it lacks {error}" if type(error) is KeyError else str(error) or "it ends early"
        raise ModelFileError(
            f"{source} is damaged, or is not a gpuboost model file: {problem:.300}."
        ) from error
