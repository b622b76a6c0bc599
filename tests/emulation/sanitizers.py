"""Run Python in a subprocess whose kernels are built with a sanitizer."""

import os
import subprocess
import sys
from pathlib import Path

from tests.emulation.build import SANITIZER_VARIABLE, run_compiler

_RUNTIMES = {"address": "libasan.so", "thread": "libtsan.so"}
_OPTIONS = {
    # Python leaks by design, and the stacks that catch use after return know nothing of fibers.
    "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0",
    # Other libraries are not instrumented, so their calls to memcpy would look like races.
    "TSAN_OPTIONS": "halt_on_error=1:ignore_interceptors_accesses=1",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # they are slow to import under a sanitizer
}


def run_python(sanitizer, *arguments):
    """Run `python *arguments` under "address" or "thread". All output is in the result's stdout."""
    # The runtime must be the first library in the process, and it looks for libstdc++ at once.
    libraries = (_RUNTIMES[sanitizer], "libstdc++.so")
    preload = " ".join(run_compiler(f"-print-file-name={name}") for name in libraries)
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | _OPTIONS | {SANITIZER_VARIABLE: sanitizer, "LD_PRELOAD": preload},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def run_pytest(sanitizer, *arguments):
    # A sanitizer ends the process, and captured output would be lost with it.
    return run_python(sanitizer, "-m", "pytest", "--capture=no", "-pno:cacheprovider", *arguments)
