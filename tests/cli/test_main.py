"""How a command starts and ends."""

import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import gpuboost
from gpuboost.cli import predict, source


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (None, 1)]
)
def test_a_run_that_ends_halfway_leaves_the_old_output(run, files, monkeypatch, number, status):
    calls, predictions = [], predict.predictions

    def fail_later(model, X):
        calls.append(len(X))
        if len(calls) == 2:
            if number is None:
                raise RuntimeError("two\nlines")
            signal.raise_signal(number)
        return predictions(model, X)

    monkeypatch.setattr(source, "MOST_CELLS", 6 * 50)
    monkeypatch.setattr(predict, "predictions", fail_later)
    Path("out.csv").write_text("old")
    result = run("predict", "model.zip", "shops.csv", "-o", "out.csv")
    assert result.status == status
    assert result.err.count("\n") <= 1
    assert Path("out.csv").read_text() == "old"
    assert len([*Path().iterdir()]) == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("predict model.zip shops.csv -o ./shops.csv", "would overwrite the table"),
        ("export model.zip -o model.zip", "would overwrite the model"),
        ("predict model.zip lost.csv", "lost.csv: No such file"),
        ("predict shops.csv model.zip", "shops.csv"),
        ("predict model.zip shops.csv -o .", "Is a directory"),
        ("predict model.zip shops.csv --encoding klingon", "unknown encoding"),
        ("check --rows 5", "at least 100 rows"),
        ("", "required: COMMAND"),
    ],
)
def test_a_mistake_is_one_line(run, files, arguments, cause):
    assert cause in run(*arguments.split()).error


def test_without_the_extra(run, files, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("gpuboost.cli.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install '.[cli]'" in run("predict", "model.zip", "shops.csv").error
    assert "--keep" in run("predict", "--help").out


@pytest.mark.parametrize(
    ("given", "passed"),
    [([], ["check"]), (["--rows", "9"], ["check", "--rows", "9"]), (["fit"], ["fit"])],
)
def test_the_module_checks_unless_a_command_is_named(monkeypatch, given, passed):
    monkeypatch.setattr("gpuboost.cli.main.main", lambda arguments: arguments)
    monkeypatch.setattr(sys, "argv", ["gpuboost", *given])
    with pytest.raises(SystemExit) as stop:
        runpy.run_module("gpuboost", run_name="__main__")
    assert stop.value.code == passed


def test_a_closed_pipe_ends_it_quietly_and_pandas_is_not_needed(files):
    Path("pandas.py").write_text("raise ModuleNotFoundError(name='pandas')")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "gpuboost", "predict", "model.zip", "shops.csv", "--device", "cpu"],
        env=os.environ | {"PYTHONPATH": str(Path(gpuboost.__file__).parents[1])},
        stdout=writer,
        stderr=subprocess.PIPE,
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
