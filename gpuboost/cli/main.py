"""Runs a command, and turns whatever ends it into one line and an exit status."""

import os
import re
import signal
import sys
import warnings
from argparse import Namespace
from functools import cache
from importlib import import_module
from pathlib import Path

from gpuboost.cli.arguments import make_parser
from gpuboost.cli.messages import say

EXTRAS = {"duckdb": "cli", "pyarrow": "cli", "onnx": "onnx"}
# As a shell reports a program that SIGINT, SIGPIPE or SIGTERM ended.
INTERRUPTED, PIPE_CLOSED, TERMINATED = 130, 141, 143
# The package's errors speak of the arguments of `fit`.
ARGUMENT_NAMES = {r"^X ": "The table ", r" New in X:": " New in the table:", r"^y ": "The target "}


def main(arguments: list[str] | None = None) -> int:
    options = make_parser().parse_args(arguments)
    # As an exception, so that unfinished files are removed.
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))
    try:
        return _run(options)
    except KeyboardInterrupt:
        say("interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        say(f"error: {_describe(error)}")
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)


def _run(options: Namespace) -> int:
    _refuse_overwriting(options)
    warn_once = cache(say)  # and not for each batch
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: warn_once(f"warning: {message}")
        # Only now, since help and `check` must work without the extra.
        status: int = import_module(f"gpuboost.cli.{options.command}").run(options)
    sys.stdout.flush()
    return status


def _refuse_overwriting(options: Namespace) -> None:
    paths = {
        key: Path(name)
        for key in ("output", "model", "table")
        if (name := getattr(options, key, "-")) != "-"
    }
    output = paths.pop("output", None)
    for key, path in paths.items():
        if output and output.is_file() and output.samefile(path):
            raise ValueError(f"The output would overwrite the {key} {path}. Give it another name.")


def _describe(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name in EXTRAS:
        extra = EXTRAS[error.name]
        return f"This needs {error.name}. In a clone of gpuboost, run: pip install '.[{extra}]'"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if not isinstance(error, ValueError | TypeError | OSError | ImportError):
        return f"{type(error).__name__}: {error}"
    message = str(error)
    for name, words in ARGUMENT_NAMES.items():
        message = re.sub(name, words, message)
    return message
