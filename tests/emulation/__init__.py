"""Tools that test the CUDA path on a machine without a GPU."""

from tests.emulation.build import CompileError
from tests.emulation.kernels import LaunchError, load_kernel, shared_atomics, thread_order
from tests.emulation.nvrtc import kernel_resources
from tests.emulation.requirements import require_compiler, require_nvrtc, require_real_cupy
from tests.emulation.sanitizers import run_pytest, run_python
from tests.emulation.standin import fake_cupy

__all__ = [
    "CompileError",
    "LaunchError",
    "fake_cupy",
    "kernel_resources",
    "load_kernel",
    "require_compiler",
    "require_nvrtc",
    "require_real_cupy",
    "run_pytest",
    "run_python",
    "shared_atomics",
    "thread_order",
]
