"""Keeps scikit-learn's contract for a user's subclass whose `__init__` does not.

Such a constructor forwards `**kwargs`, and builds things from parameters that it never stores. So
its arguments are recorded, and it is run again when one of its own parameters changes.
"""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any, Self

from sklearn.base import clone

from gpuboost.estimators.predictor import Predictor


class Subclassable(Predictor):
    _is_constructing = False
    _is_stale = False
    # What to call a user's constructor with, and the inherited parameters to set after it.
    _arguments: dict[str, Any] | None = None
    _overrides: dict[str, Any]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__init__" in vars(cls):  # not yet so for our own, which `estimator` adds later
            cls.__init__ = _recording(cls.__init__)  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if self._arguments is None or self._is_constructing:
            return
        if name in self._arguments or name in self._own_parameters():
            self._arguments = self._arguments | {name: value}
            self._is_stale |= name in self._own_parameters()
        elif any(name == field.name for field in fields(self)):
            self._overrides = self._overrides | {name: value}

    def set_params(self, **params: Any) -> Self:
        """Set parameters. If one belongs to a subclass's constructor, that runs again."""
        super().set_params(**params)
        if any(name.split("__")[0] in self._own_parameters() for name in params):
            self._is_stale = True
        self._refresh()
        return self

    def __sklearn_clone__(self) -> Self:
        if self._arguments is None:
            twin: Self = super().__sklearn_clone__()
            return twin
        self._refresh()
        twin = self._construct(lambda value: clone(value, safe=False))
        if hasattr(self, "_metadata_request"):
            twin._metadata_request = clone(self._metadata_request, safe=False)
        return twin

    def _refresh(self) -> None:
        if self._is_stale:
            self.__dict__.update(vars(self._construct(lambda value: value)), _is_stale=False)

    def _construct(self, copy: Callable[[Any], Any]) -> Self:
        twin = type(self)(**{name: copy(value) for name, value in (self._arguments or {}).items()})
        for name, value in self._overrides.items():
            setattr(twin, name, copy(value))
        return twin

    @classmethod
    def _constructors(cls) -> list[Callable[..., None]]:
        """This class's `__init__`, and those that it reaches by forwarding `**kwargs`."""
        reached = []
        for init in (vars(base)["__init__"] for base in cls.__mro__ if "__init__" in vars(base)):
            reached.append(init)
            if not inspect.getfullargspec(inspect.unwrap(init)).varkw:
                break
        return reached

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return sorted({name for init in cls._constructors() for name in _named(init)})

    @classmethod
    def _own_parameters(cls) -> set[str]:
        users = [init for init in cls._constructors() if hasattr(init, "__wrapped__")]
        return {name for init in users for name in _named(init)}


def _named(init: Callable[..., None]) -> list[str]:
    signature = inspect.getfullargspec(inspect.unwrap(init))
    return [*signature.args[1:], *signature.kwonlyargs]


def _recording(init: Callable[..., None]) -> Callable[..., None]:
    @wraps(init)
    def record(self: Subclassable, *args: Any, **kwargs: Any) -> None:
        is_outermost = not self._is_constructing
        self._is_constructing = True
        init(self, *args, **kwargs)
        bound = inspect.signature(init).bind(self, *args, **kwargs)
        bound.apply_defaults()
        for name in _named(init):
            if name not in vars(self) and not hasattr(type(self), name):
                setattr(self, name, bound.arguments[name])
        if is_outermost:
            positional = inspect.getfullargspec(inspect.unwrap(init)).args[1:]
            if len(args) > len(positional):
                raise TypeError(
                    f"{type(self).__name__} got arguments through *args, which have no name to be "
                    "cloned by. Pass them by keyword."
                )
            self._arguments = dict(zip(positional, args, strict=False)) | kwargs
            self._overrides = {}
            self._is_constructing = False

    return record
