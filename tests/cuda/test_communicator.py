"""Workers that each have a GPU: as threads, and as the processes of a real cluster."""

from contextlib import ExitStack

import dask.array as da
import numpy as np
import pytest

from gpuboost import (
    DeviceFallbackWarning,
    GPUBoostClassifier,
    GPUBoostRegressor,
    SnapBoostClassifier,
    SnapBoostRegressor,
)
from gpuboost.cpu.backend import CpuBackend
from gpuboost.dask import fit, predict
from gpuboost.engine import selection
from gpuboost.learners.neural import mlp
from tests.cuda.tables import MIXED, table
from tests.dask.clusters import cluster_of
from tests.dask.test_trees import CUTS, SPREAD, grow_apart
from tests.dask.threads import fit_apart
from tests.emulation import fake_cupy, require_compiler
from tests.learners.growing import assert_identical, grow_problem

SMALL = {name: each for name, each in SPREAD.items() if each.rows < 10_000}
BRIEF = {"num_iterations": 8, "n_bags": 2, "random_state": 0, "early_stopping_rounds": None}


def assert_same_losses(found, expected):
    for loss in "training_loss", "validation_loss":
        assert found.history_[loss] == pytest.approx(expected.history_[loss], rel=0.01)


@pytest.mark.parametrize("problem", SMALL.values(), ids=SMALL)
def test_gpus_grow_the_trees_of_one_cpu(gpu, problem):
    alone = grow_problem(CpuBackend(1), problem)
    for grown in grow_apart(lambda _: gpu.backend(), problem, alone, CUTS["4"]):
        assert_identical(grown, alone)


@pytest.mark.parametrize("on_gpu", [False, True], ids=["rows on the host", "rows on the GPU"])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (SnapBoostRegressor(**MIXED, subsample=0.7, line_search=True), 0),
        (SnapBoostRegressor(**MIXED, objective="absolute_error"), 0),
        (SnapBoostClassifier(**MIXED), 3),
        (GPUBoostRegressor(**BRIEF), 0),
        (GPUBoostClassifier(**BRIEF), 5),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_fit_matches_that_of_cpus_when_a_worker_has_no_rows(
    gpu, monkeypatch, model, n_classes, on_gpu
):
    monkeypatch.setattr(selection, "OPENING_ROUNDS", 0)
    monkeypatch.setattr(selection, "BLEND_ROUND", 7)
    monkeypatch.setattr(mlp, "MOST_STEPS", 20)
    X, y = table(300, n_classes=n_classes)

    def fitted(device, X):
        rest = 1 + np.arange(250) % 3, (X[250:], y[250:]), [20 * on_gpu, 50]
        return fit_apart(model.set_params(device=device), X[:250], y[:250], [0, 100], *rest)

    found = fitted("cuda", gpu.cupy.asarray(X) if on_gpu else X)
    assert found.device_ == "cuda"
    assert_same_losses(found, fitted("cpu", X))


def plug_in(dask_worker, cards):
    """dask-cuda shows each worker a card of its own, as number 0."""
    getattr(dask_worker, "plugged", ExitStack()).close()
    dask_worker.plugged = ExitStack()
    dask_worker.machine = dask_worker.plugged.enter_context(fake_cupy(cards=cards))


def test_each_worker_of_a_cluster_uses_its_own_gpu_or_none_does():
    require_compiler()
    X, y = table()
    spread, model = da.from_array(X, (300, 4)), SnapBoostRegressor(**MIXED, device="cuda")
    with cluster_of(2) as client, client.as_current():
        client.run(plug_in, cards=1)
        assert fit(model, spread, y).device_ == "cuda"
        on_gpus = client.compute(predict(model, spread)).result()
        for launches in client.run(lambda dask_worker: dask_worker.machine.launches).values():
            assert launches["build_histograms"]

        client.run(plug_in, cards=0, workers=[max(client.nthreads())])
        with pytest.warns(DeviceFallbackWarning, match="On a worker, CUDA finds no GPU") as caught:
            assert fit(model, spread, y).device_ == "cpu"
    assert [warning.filename for warning in caught] == [__file__]
    np.testing.assert_allclose(on_gpus, model.predict(X), atol=1e-3)
