"""How kernels and their helpers are compiled, and kept for later runs."""

import gc
import hashlib
import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import numba
from numba.core import codegen, compiler, event

Function = TypeVar("Function", bound=Callable[..., Any])

_njit: Any = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)
QUIET_SECONDS = 3.0

# Numba would keep a cached kernel until its own file changes, whatever happens to its helpers.
_PACKAGE = Path(__file__).parents[1]
_SOURCES = sorted([*_PACKAGE.glob("cpu/*.py"), *_PACKAGE.glob("backend/*.py")])
_FINGERPRINT = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()


class CompileListener(event.Listener):  # type: ignore[misc]
    """Warns once of a long wait. Numba reports each kernel and helper, under one lock.

    It also pauses the garbage collector, which would walk the compiler's objects again and again.
    """

    def __init__(self) -> None:
        self.is_cached, self._was_collecting = True, False
        self._depth, self._seconds, self._since, self._has_warned = 0, 0.0, 0.0, False
        event.register("numba:compile", self)

    def on_start(self, compiling: Any) -> None:
        self._record(compiling, 1)

    def on_end(self, compiling: Any) -> None:
        self._record(compiling, -1)

    def _record(self, compiling: Any, change: int) -> None:
        module = getattr(compiling.data["dispatcher"].py_func, "__module__", None) or ""
        if not module.startswith("gpuboost."):
            return
        now = time.monotonic()
        self._seconds += now - self._since if self._depth else 0
        self._depth, self._since = self._depth + change, now
        if change > 0 and self._depth == 1:
            self._was_collecting = gc.isenabled()
            gc.disable()
        elif not self._depth and self._was_collecting:
            gc.enable()
        if self._seconds >= QUIET_SECONDS and not self._has_warned:
            self._has_warned = True
            logging.getLogger("gpuboost").warning(
                "gpuboost is compiling its kernels for this processor. %s",
                "They are kept for later runs."
                if self.is_cached
                else "To keep them for later runs, set NUMBA_CACHE_DIR to a writable folder.",
            )


_listener = CompileListener()


class _HelperLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A helper's code, which only ever runs as a part of the kernels that link it in.

    Numba would optimise it and make machine code of it, again for each level of callers.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Self:
        """Numba asks for it only to `set_env` in the machine code."""
        return self

    def set_env(self, name: str, environment: object) -> None:
        pass


class _HelperCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use. There is no fastmath, so that floats round as they do on the GPU."""
    compiled = _njit(nogil=True, **options)(function)
    try:
        compiled.enable_caching()
        compiled._cache._cache_file._source_stamp = _FINGERPRINT
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        _listener.is_cached = False
    return cast(Function, compiled)


def fused_kernel(function: Function) -> Function:
    """A kernel that need not round as the GPU does, and so may fuse multiplies with additions."""
    return kernel(function, fastmath={"contract"})


def summing_kernel(function: Function) -> Function:
    """A kernel that may reorder its sums, so that they vectorise."""
    return kernel(function, fastmath={"reassoc"})


def helper(function: Function, **options: Any) -> Function:
    """Compile a function that only kernels call, and so needs no wrapper for Python."""
    options |= {"no_cpython_wrapper": True, "pipeline_class": _HelperCompiler}
    return cast(Function, _njit(**options)(function))


def fused_helper(function: Function) -> Function:
    return helper(function, fastmath={"contract"})


def leaf_helper(function: Function) -> Function:
    """One that allocates nothing, and is too large to repeat in its callers."""
    return helper(function, _nrt=False, forceinline=False)


def summing_helper(function: Function) -> Function:
    return helper(function, _nrt=False, fastmath={"reassoc"})


def lean_helper(function: Function) -> Function:
    """A helper that allocates nothing, and so need not count references to its arrays."""
    return helper(function, _nrt=False, forceinline=True)


def fused_lean_helper(function: Function) -> Function:
    return helper(function, _nrt=False, forceinline=True, fastmath={"contract"})


def inlined(function: Function) -> Function:
    """A helper that becomes part of its caller, whose loop could not otherwise vectorise."""
    return cast(Function, _njit(inline="always")(function))
