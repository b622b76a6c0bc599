"""A `cv` as a model file holds it: scikit-learn's splitters by name, and their settings."""

import ast
import inspect
from typing import Any

import numpy as np


def as_data(cv: Any) -> Any:
    """A user's own splitter, or a generator, leaves only its text, which a later fit refuses."""
    kind = type(cv)
    if kind.__module__.startswith("sklearn.model_selection.") and _splitter(kind.__name__) is kind:
        settings = vars(cv) | getattr(cv, "cvargs", {})
        names = inspect.signature(kind).parameters
        return {"splitter": kind.__name__, "settings": {name: settings[name] for name in names}}
    if isinstance(cv, list | tuple):
        return [tuple(map(np.asarray, split)) for split in cv]
    return cv if cv is None or isinstance(cv, int | np.integer | str) else repr(cv)


def from_data(data: Any) -> Any:
    if isinstance(data, dict):
        return _splitter(data["splitter"])(**data["settings"])
    return data


def from_format_1(text: Any) -> Any:
    """That format has a splitter's text, which is its call unless a setting was too long."""
    try:
        match ast.parse(text, mode="eval").body:
            case ast.Call(ast.Name(name), [], keywords):
                return _splitter(name)(
                    **{str(own.arg): ast.literal_eval(own.value) for own in keywords}
                )
    except (SyntaxError, ValueError, TypeError):
        pass
    return text


def _splitter(name: str) -> Any:
    from sklearn import model_selection  # slow to import, and seldom needed

    kind = getattr(model_selection, name, None)
    if not (isinstance(kind, type) and hasattr(kind, "get_n_splits")):
        raise ValueError(f"this version knows no splitter {name!r:.60}")
    return kind
