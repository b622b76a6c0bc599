"""Shows mkdocstrings what only exists at run time: composed docstrings, and constructors."""

import inspect
import re
import textwrap
from typing import Any

import griffe


class RunTimeDocstrings(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        for name in pkg.exports:
            if pkg[name].is_class:
                _document_class(pkg[name].final_target)


def _document_class(source: griffe.Class) -> None:
    live = griffe.dynamic_import(source.path)
    if hasattr(live, "get_params"):
        text = re.sub(", default=.*", "", inspect.getdoc(live))  # the constructor shows them
        _set_docstring(source, f"{_constructor(live)}\n\n{text}")
        fit = source.all_members["fit"]
        _set_docstring(fit.final_target if fit.is_alias else fit, inspect.getdoc(live.fit))


def _constructor(live: type) -> str:
    """A call with all the defaults, as a block of code."""
    parameters = sorted(inspect.signature(live).parameters.values(), key=lambda each: each.name)
    defaults = ", ".join(f"{each.name}={each.default!r}" for each in parameters)
    call = textwrap.fill(f"{live.__name__}({defaults})", 80, subsequent_indent="    ")
    return f"```python\n{call}\n```"


def _set_docstring(source: griffe.Object, text: str) -> None:
    options = {"warn_unknown_params": False}  # it cannot see those of our dataclasses
    source.docstring = griffe.Docstring(text, parent=source, parser="numpy", parser_options=options)
