"""From the `device` parameter to a backend."""

import re
import sys
import warnings
from numbers import Integral

from gpuboost.backend import Backend
from gpuboost.cpu import shapley, walks
from gpuboost.cpu.backend import CpuBackend
from gpuboost.cpu.few_rows import Scorer, few_row_scorer
from gpuboost.cpu.threads import thread_count
from gpuboost.model.ensemble import Ensemble

DEVICE_PATTERN = re.compile(r"cpu|auto|cuda(:[0-9]+)?")

_INSTALL_CUPY = (
    "In a clone of gpuboost, run: pip install '.[cuda13]' (or '.[cuda12]' for a driver before 580)"
)


class DeviceFallbackWarning(UserWarning):
    """CUDA was asked for and cannot be had, so the fit runs on the CPU."""


def check_device(device: object, n_jobs: object) -> None:
    if not isinstance(device, str) or not DEVICE_PATTERN.fullmatch(device):
        raise ValueError(f"device must be 'cpu', 'cuda', 'cuda:N' or 'auto', but is {device!r}.")
    is_count = isinstance(n_jobs, Integral) and not isinstance(n_jobs, bool) and n_jobs != 0
    if n_jobs is not None and not is_count:
        raise ValueError(
            f"n_jobs must be a number of threads, or -1 for all cores, but is {n_jobs!r}."
        )


def choose_backend(device: str, n_jobs: int | None = None, *, warn: bool = False) -> Backend:
    """The backend for `device`, or else the CPU's."""
    check_device(device, n_jobs)
    backend, problem = find_backend(device, n_jobs and int(n_jobs))
    if warn and problem:
        warn_of_fallback(device, problem)
    return backend


def choose_few_row_scorer(device: object, n_jobs: object, model: Ensemble) -> Scorer | None:
    """The CPU's short path to raw scores, if the model and both parameters allow it."""
    is_usual = device == "cpu" and (n_jobs is None or (type(n_jobs) is int and n_jobs != 0))
    return few_row_scorer(model) if is_usual else None


def find_backend(device: str, n_jobs: int | None) -> tuple[Backend, str | None]:
    """The backend for `device`, or else the CPU's and the reason."""
    if device == "cpu":
        return CpuBackend(n_jobs), None
    try:
        from gpuboost.cuda.backend import CudaBackend
        from gpuboost.cuda.device import UnusableDeviceError
    except (ImportError, OSError) as error:  # CuPy makes a cache folder when it is imported
        return CpuBackend(n_jobs), f"CuPy cannot be imported ({error}). {_INSTALL_CUPY}"
    try:
        _, _, index = device.partition(":")
        return CudaBackend(int(index) if index else None, thread_count(n_jobs)), None
    except UnusableDeviceError as error:
        return CpuBackend(n_jobs), str(error)


def warn_of_fallback(device: str, problem: str) -> None:
    """Only an explicit request for CUDA warns."""
    if device != "auto":
        message = (
            f"device={device!r} is not available, so training runs on the CPU. {problem}. "
            "To choose without this warning, pass device='cpu' or device='auto'."
        )
        warnings.warn(message, DeviceFallbackWarning, stacklevel=_callers_level())


def _callers_level() -> int:
    """The stack level of the user's own line, which lies deeper in some estimators than others."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("gpuboost."):
        frame, level = frame.f_back, level + 1
    return level


# Explanations run on the CPU whatever the device, so their kernels are no part of `Backend`.
MOST_SLOTS, add_tree_values = shapley.MOST_SLOTS, shapley.add_tree_values
mix_rows, project_rows = walks.mix_rows, walks.project_rows
Steps = walks.Steps
