"""Compile the scheduler, and CUDA source that runs on it, to cached shared libraries."""

import functools
import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

SANITIZER_VARIABLE = "GPUBOOST_TEST_SANITIZER"
SANITIZER = os.environ.get(SANITIZER_VARIABLE, "")

_HERE = Path(__file__).parent
_FLAGS = ["-std=c++20", "-shared", "-fPIC", "-pthread", "-ffp-contract=off", "-fno-strict-aliasing"]
_FLAGS += ["-fcf-protection=none"]  # Fibers jump between stacks, which a shadow stack forbids.
_FLAGS += [f"-D{SANITIZER.upper()}_SANITIZER"] if SANITIZER else []
_KERNEL_FLAGS = {
    "": ["-O2"],
    "address": ["-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    # Fibers that share an identity would mix up their call stacks, so none are kept.
    "thread": ["-O1", "-g1", "-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"],
}[SANITIZER]
_KERNEL = re.compile(r'extern "C" __global__ void\s+(?:__launch_bounds__\((.+?)\)\s+)?(\w+)\(')


class CompileError(Exception):
    """The compiler rejected the source."""


@functools.cache
def build_scheduler():
    return _compile((_HERE / "scheduler.cpp").read_text(), ["-O2"])


def build_kernels(source, definitions):
    """Build a library that exports `describe_<name>` for each kernel in `source`."""
    exports = [f"EXPORT_KERNEL({name}, {bound or 1024})" for bound, name in _KERNEL.findall(source)]
    # With internal linkage, the shared variables of inline functions can join the others' section.
    lines = ['#include "export.h"', '#include "intrinsics.h"', "namespace {", '#line 1 "source.cu"']
    unit = "\n".join([*lines, source, "}", *exports])
    return _compile(unit, [*_KERNEL_FLAGS, *definitions, str(build_scheduler())])


def run_compiler(*arguments, cwd=None):
    environment = os.environ | {"LD_PRELOAD": ""}  # g++ itself is not to run under a sanitizer.
    result = subprocess.run(
        ["g++", *arguments], cwd=cwd, env=environment, capture_output=True, text=True
    )
    if result.returncode:
        raise CompileError(result.stderr)
    return result.stdout.strip()


def _compile(unit, flags):
    headers = [path.read_text() for path in sorted(_HERE.glob("*.h"))]
    inputs = repr([unit, headers, _FLAGS, flags, run_compiler("--version")])
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuboost-emulation"
    library = cache / f"{hashlib.sha256(inputs.encode()).hexdigest()[:32]}.so"
    if library.exists():
        return library

    cache.mkdir(parents=True, exist_ok=True)
    # Built aside and renamed, so that a parallel run never loads half a file.
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        (Path(scratch) / "unit.cpp").write_text(unit)
        run_compiler(*_FLAGS, f"-I{_HERE}", "unit.cpp", *flags, "-o", "unit.so", cwd=scratch)
        (Path(scratch) / "unit.so").replace(library)
    return library
