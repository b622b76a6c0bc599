"""Which device runs, and what happens when the one asked for cannot be had."""

import sys

import numpy as np
import pytest

from gpuboost import DeviceFallbackWarning, SnapBoostRegressor
from gpuboost.cli.main import main
from tests.cuda.tables import MIXED, table
from tests.emulation import fake_cupy

X, Y = table()


def assert_falls_back(device, cause):
    with pytest.warns(DeviceFallbackWarning, match=cause) as caught:
        model = SnapBoostRegressor(**MIXED, device=device).fit(X, Y)
    assert [warning.filename for warning in caught] == [__file__]
    assert model.device_ == "cpu"
    np.testing.assert_array_equal(
        model.predict(X), SnapBoostRegressor(**MIXED).fit(X, Y).predict(X)
    )


def test_without_cupy(monkeypatch):
    with fake_cupy(), monkeypatch.context() as patch:
        patch.setitem(sys.modules, "cupy", None)
        assert_falls_back("cuda", r"CuPy cannot be imported.*pip install")


def test_without_a_gpu():
    with fake_cupy(cards=0):
        assert_falls_back("cuda", r"no GPU.*nvidia-smi")
        assert SnapBoostRegressor(**MIXED, device="auto").fit(X, Y).device_ == "cpu"


def test_without_that_card(emulated):
    assert_falls_back("cuda:2", "2 GPU")


def test_auto_takes_the_gpu(gpu):
    assert SnapBoostRegressor(**MIXED, device="auto").fit(X, Y).device_ == "cuda"
    assert gpu.launches


def test_a_numbered_card_takes_arrays_from_another(emulated):
    on_first = emulated.cupy.asarray(X)
    model = SnapBoostRegressor(**MIXED, device="cuda:1").fit(on_first, Y)
    assert model.device_ == "cuda:1"
    assert model.predict(on_first).device.id == 1
    assert emulated.cupy.cuda.Device().id == 0


def test_a_failure_in_the_middle_is_an_error_and_not_a_fallback(emulated, monkeypatch):
    def fail(*_):
        raise RuntimeError("an illegal address")

    monkeypatch.setattr(type(emulated.backend()), "partition", fail)
    model = SnapBoostRegressor(**MIXED, device="cuda")
    with pytest.raises(RuntimeError, match="illegal address"):
        model.fit(X, Y)
    assert not hasattr(model, "device_")


SMALL = ["check", "--rows", "1200", "--rounds", "3"]


def test_the_command_reports_the_cpu(capsys):
    with fake_cupy(cards=0):
        assert main(SMALL) == 0
    assert "device cpu: accuracy 0." in capsys.readouterr().out


def test_the_command_compares_the_gpu_with_the_cpu(gpu, capsys, monkeypatch):
    assert main(SMALL) == 0
    assert "device cuda: accuracy 0." in capsys.readouterr().out
    monkeypatch.setattr(type(gpu.backend()), "add_trees", lambda *_: None)
    assert main(SMALL) == 1
    assert "DO NOT agree" in capsys.readouterr().out
