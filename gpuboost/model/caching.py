"""Results that are kept for as long as the object that they were made from."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

Result = TypeVar("Result")


def weak_cache(function: Callable[..., Result]) -> Callable[..., Result]:
    """By the first argument alone. Unlike an attribute, this leaves it and its pickle unchanged."""
    results: WeakKeyDictionary[Any, Result] = WeakKeyDictionary()

    def cached(owner: Any, *arguments: Any) -> Result:
        if (result := results.get(owner)) is None:
            result = results[owner] = function(owner, *arguments)
        return result

    return cached
