"""These tests can be collected on a GPU machine that has little but CuPy and pytest."""

import subprocess
import sys
from pathlib import Path

ABSENT = ["dask", "distributed", "treelite", "pandas", "polars", "pyarrow", "xgboost"]
COLLECT = f"""
import sys, pytest
sys.modules.update(dict.fromkeys({ABSENT}))
options = "--collect-only -q -pno:cacheprovider tests/cuda"
sys.exit(pytest.main(options.split()))
"""


def test_the_cuda_tests_are_collected_without_the_optional_packages():
    command, root = [sys.executable, "-c", COLLECT], Path(__file__).parents[2]
    result = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "test_kernels.py" in result.stdout
