"""Copies, subjects and time order are found in a table that is on the device."""

import importlib

import numpy as np
import pytest

from gpuboost import GPUBoostRegressor

pytest.importorskip("pandas")
pytest.importorskip("distributed")
on_cpu = importlib.import_module("tests.data.test_dependence")

TABLES = {
    "copies": lambda: on_cpu.copied(np.arange(300) % 150),
    "subjects": lambda: on_cpu.patients(60, 5),
    "time": lambda: on_cpu.series(400, step=np.arange(400)),
}


@pytest.mark.parametrize("name", TABLES)
def test_the_device_finds_what_the_cpu_does(gpu, name):
    frame, y = TABLES[name]()
    X, settings = frame.to_numpy(), on_cpu.ONE_ROUND | {"learners": ["shallow_trees"]}
    cpu = GPUBoostRegressor(**settings).fit(X, y)
    cuda = GPUBoostRegressor(**settings, device="cuda").fit(gpu.cupy.asarray(X), y)
    assert on_cpu.findings(cuda) == on_cpu.findings(cpu) != []
    on_device = cuda.predict_interval(X)
    np.testing.assert_allclose(on_device, cuda.set_params(device="cpu").predict_interval(X), 1e-5)
