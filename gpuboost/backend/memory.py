"""Refusing work that the machine cannot hold, before the system has to kill the process."""

import math
import os
from pathlib import Path

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def _machine_bytes() -> float:
    if not hasattr(os, "sysconf"):  # Windows refuses by itself an allocation that it cannot keep
        return math.inf
    limit = CONTAINER_LIMIT.read_text().strip() if os.access(CONTAINER_LIMIT, os.R_OK) else ""
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(installed, int(limit)) if limit.isdigit() else installed


MACHINE_BYTES = _machine_bytes()


def require_host_memory(least_bytes: int) -> None:
    if least_bytes > MACHINE_BYTES:
        raise MemoryError(
            f"This needs at least {least_bytes / 2**30:,.1f} GiB, and the machine has "
            f"{MACHINE_BYTES / 2**30:,.1f} GiB. Memory grows with rows times classes, so if y is a "
            "quantity, use a regressor. Otherwise pass fewer rows."
        )
