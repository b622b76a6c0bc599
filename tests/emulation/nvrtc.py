"""Compile CUDA source for a real architecture, which takes no GPU, and read what it would use."""

import re
from typing import NamedTuple

from tests.emulation.build import CompileError


class Resources(NamedTuple):
    registers: int
    stack_bytes: int
    spill_bytes: int
    static_shared_bytes: int


def kernel_resources(source, architecture, options=()):
    """Map the name of each kernel to its `Resources` on an architecture such as "sm_90"."""
    # The last two are what CuPy adds to the options of a `RawModule`.
    log = _compile(
        source, [*options, f"-arch={architecture}", "-Xptxas=-v", "-ftz=true", "-std=c++17"]
    )
    _, *parts = re.split(r"Compiling entry function '(\w+)'", log)
    return {
        name: Resources(
            registers=int(re.search(r"Used (\d+) registers", report)[1]),
            stack_bytes=_bytes("stack frame", report),
            spill_bytes=_bytes("spill", report),
            static_shared_bytes=_bytes("smem", report),
        )
        for name, report in zip(parts[::2], parts[1::2], strict=True)
    }


def _bytes(label, report):
    return sum(map(int, re.findall(rf"(\d+) bytes {label}", report)))


def _compile(source, options):
    from cuda.bindings import nvrtc  # Absent where NVIDIA ships no wheels.

    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"source.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise CompileError(log.decode())
    return log.decode()
