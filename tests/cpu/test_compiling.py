"""A first run, with nowhere to keep its kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gpuboost

PROGRAM = """
import numpy as np
from gpuboost.cpu import backend, compiling
compiling.QUIET_SECONDS = {quiet}
print(backend.CpuBackend().cosine(np.zeros(1, np.float32)), backend.__file__)
"""


@pytest.fixture
def package(tmp_path):
    """A copy with no compiled kernels, and which does not wait for scikit-learn to be imported."""
    copy = tmp_path / "gpuboost"
    shutil.copytree(gpuboost.__path__[0], copy, ignore=shutil.ignore_patterns("*.nb?"))
    (copy / "__init__.py").write_text("")
    return copy


@pytest.mark.parametrize(("quiet", "n_notices"), [(0, 1), (1000, 0)])
def test_it_works_and_says_once_that_it_is_compiling(tmp_path, package, quiet, n_notices):
    shutil.rmtree(package / "cpu" / "__pycache__", ignore_errors=True)
    # Files in the folders' places, since permissions would not stop root.
    for blocked in tmp_path / "home", package / "cpu" / "__pycache__":
        blocked.touch()
    unset = "NUMBA_CACHE_DIR", "XDG_CACHE_HOME"
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM.format(quiet=quiet)],
        cwd=tmp_path,
        env=environment | {"HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
        check=True,
    )
    result, path = done.stdout.split(maxsplit=1)
    assert result == "[1.]"
    assert Path(path.strip()).is_relative_to(package)
    assert done.stderr.count("set NUMBA_CACHE_DIR") == n_notices


def test_an_edit_to_a_helper_in_another_file_reaches_a_cached_kernel(tmp_path, package):
    imports = "from gpuboost.cpu.compiling import helper, kernel\n"
    (package / "cpu" / "outer.py").write_text(
        f"{imports}from gpuboost.cpu.inner import inner\n@kernel\ndef outer(): return inner()\n"
    )
    program = "from gpuboost.cpu.outer import outer; print(outer())"
    for answer in "1", "22":
        source = f"{imports}@helper\ndef inner(): return {answer}\n"
        (package / "cpu" / "inner.py").write_text(source)
        printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
        assert printed.strip() == answer
