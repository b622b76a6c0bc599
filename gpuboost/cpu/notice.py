"""Telling the user that kernels are being compiled, once that has taken a while."""

import logging
import time
from typing import Any

from numba.core import event

QUIET_SECONDS = 3.0


class CompilingNotice(event.Listener):  # type: ignore[misc]
    """Numba compiles under one lock, and reports each kernel and each helper within it."""

    def __init__(self) -> None:
        self.is_cached = True
        self._depth, self._seconds, self._since, self._has_spoken = 0, 0.0, 0.0, False
        event.register("numba:compile", self)

    def on_start(self, happening: Any) -> None:
        self._record(happening, 1)

    def on_end(self, happening: Any) -> None:
        self._record(happening, -1)

    def _record(self, happening: Any, change: int) -> None:
        module = getattr(happening.data["dispatcher"].py_func, "__module__", None) or ""
        if self._has_spoken or not module.startswith("gpuboost."):
            return
        now = time.monotonic()
        self._seconds += now - self._since if self._depth else 0
        self._depth, self._since = self._depth + change, now
        if self._seconds >= QUIET_SECONDS:
            self._has_spoken = True
            logging.getLogger("gpuboost").warning(
                "gpuboost is compiling its kernels for this processor. %s",
                "They are kept for later runs."
                if self.is_cached
                else "To keep them for later runs, set NUMBA_CACHE_DIR to a writable folder.",
            )
