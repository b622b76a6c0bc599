"""These tests can be collected on a GPU machine that has little but CuPy and pytest."""

import subprocess
import sys
from pathlib import Path

import pytest

ABSENT = ["dask", "distributed", "treelite", "polars", "xgboost"]
COLLECT = """
import sys, pytest
sys.modules.update(dict.fromkeys(sys.argv[1:]))
options = "--collect-only -q -pno:cacheprovider tests/cuda"
sys.exit(pytest.main(options.split()))
"""


@pytest.mark.parametrize("also", [[], ["pandas", "pyarrow"]])
def test_the_cuda_tests_are_collected_without_the_optional_packages(also):
    command, root = [sys.executable, "-c", COLLECT, *ABSENT, *also], Path(__file__).parents[2]
    result = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "test_kernels.py" in result.stdout
