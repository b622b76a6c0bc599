"""The command for a card runs, at toy size and under emulation. Its times mean nothing here."""

import os
import re
from pathlib import Path

import pytest

from benchmarks.gpu import __main__ as command
from benchmarks.gpu import race
from benchmarks.gpu.checks import KERNEL_TESTS
from benchmarks.gpu.tables import TINY, made_up
from tests.emulation import require_compiler


@pytest.fixture
def run(tmp_path, monkeypatch):
    require_compiler()
    monkeypatch.chdir(Path(__file__).parents[2])
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # as on a bare machine

    def run(*arguments):
        status = command.main(["--emulate", "--report", str(tmp_path / "report.md"), *arguments])
        report = (tmp_path / "report.md").read_text("utf-8")
        return status, dict(re.findall(r"## (\w+): (\w+)", report)), report

    return run


REPORTED = {
    "race": r"\| 300 \| CuPy \| 2 \| [\d.]+",
    "profile": r"build_histograms [\d.]+ \(4\)",
    "families": r"\| NewtonTreeClassifier \| 3 classes \|",
}


@pytest.mark.filterwarnings("default")  # as in a process of its own
@pytest.mark.parametrize("step", command.STEPS)
def test_every_step_passes_and_reports(run, step, capsys, monkeypatch):
    pytest.importorskip("pandas")
    monkeypatch.setattr(os, "environ", os.environ.copy())
    status = 0
    try:
        command.main(["--emulate", "--inside", step])
    except SystemExit as end:
        status = end.code
    assert not status
    assert re.search(REPORTED.get(step, r"\w"), capsys.readouterr().out)


def test_a_step_that_fails_or_hangs_does_not_stop_the_later_ones(run, monkeypatch):
    monkeypatch.setitem(command.STEPS, "race", (race.trees, 0.01))
    status, verdicts, report = run("--steps", "frame", "race", "profile", "--table", "absent")
    assert (status, verdicts) == (1, {"frame": "FAILED", "race": "STOPPED", "profile": "passed"})
    assert "Traceback" in report


def test_the_steps_limits_add_up_to_under_eight_minutes():
    checks, timings = (
        [limit for _, limit in s.values()] for s in (command.CHECKS, command.TIMINGS)
    )
    assert max(checks) + sum(timings) < 8 * 60


@pytest.mark.filterwarnings("ignore::UserWarning:xgboost")
def test_a_peer_that_fell_back_to_the_cpu_is_refused():
    if pytest.importorskip("xgboost").build_info()["USE_CUDA"]:
        pytest.skip("needs XGBoost's CPU build")
    with pytest.raises(RuntimeError, match="XGBoost ran on 'cpu'"):
        race.fit_xgboost(TINY._replace(is_emulated=False), 2, *made_up(100))


def test_the_tests_that_it_runs_on_a_card_exist():
    assert all((Path(__file__).parents[2] / path).is_file() for path in KERNEL_TESTS)
