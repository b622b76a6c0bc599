"""The GPU benchmark runs, at toy size. Its times mean nothing here."""

import re
import runpy
from pathlib import Path

import pytest

xgboost = pytest.importorskip("xgboost")

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "gpu.py"
TOY = ["--rows", "500", "--depths", "2", "--trees", "2"]


def test_it_prints_ratios_and_phases(gpu, capsys):
    runpy.run_path(SCRIPT)["main"]([*TOY, "--peer-device", "cpu"])
    trees, phases, fourier = capsys.readouterr().out.splitlines()
    assert re.match(r"500 rows, depth 2: [\d.]+× as fast as XGBoost on cpu", trees)
    assert all(phase in phases for phase in ("upload", "histograms", "losses", "other"))
    assert "bare matrix products" in fourier
    assert gpu.launches["build_histograms"]


@pytest.mark.skipif(xgboost.build_info()["USE_CUDA"], reason="needs XGBoost's CPU build")
@pytest.mark.filterwarnings("ignore::UserWarning:xgboost")
def test_it_refuses_a_peer_that_fell_back_to_the_cpu(gpu):
    with pytest.raises(SystemExit, match="XGBoost ran on 'cpu'"):
        runpy.run_path(SCRIPT)["main"](TOY)
