"""Skip a test whose tools are missing, except in CI, where a skip would go unnoticed."""

import importlib
import os
import shutil
import sys

import pytest


def require_compiler():
    if sys.platform != "linux" or not shutil.which("g++"):
        _missing("emulating kernels needs g++ on Linux")


def require_nvrtc():
    try:
        importlib.import_module("cuda.bindings.nvrtc").nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        _missing(f"needs NVRTC: {error}")


def require_real_cupy():
    """Return the real package. Call this outside `fake_cupy`."""
    try:
        return importlib.import_module("cupy")
    except ImportError as error:
        return _missing(f"needs CuPy: {error}")


def _missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
