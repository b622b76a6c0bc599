"""Each job on the device."""

import numpy as np
import pytest
from sklearn.base import clone

from tests.cuda.counting import LastRound
from tests.jobs.tables import JOBS, job
from tests.jobs.test_ranking import check_kernel


def test_the_ranking_kernel_agrees_with_all_pairs(gpu, either_order):
    check_kernel(gpu.backend(), 0)


@pytest.mark.parametrize("name", JOBS)
def test_a_fit_matches_the_cpu(gpu, name):
    own = job(name, 200)
    cpu = own.fit(num_iterations=3)
    own.model = clone(cpu)
    cuda = own.fit(device="cuda")
    assert cuda.device_ == "cuda"
    for key, values in cpu.history_.items():
        assert cuda.history_[key] == pytest.approx(values, rel=0.02)
    found = own.raw(cuda)
    np.testing.assert_allclose(found, own.raw(cuda.set_params(device="cpu")), rtol=1e-6, atol=1e-6)
    if name == "survival":
        curves = cuda.set_params(device="cuda").predict_survival_function(own.X, [0.5, 1])
        np.testing.assert_allclose(
            curves, cpu.predict_survival_function(own.X, [0.5, 1]), atol=0.02
        )


@pytest.mark.parametrize("name", ["stacking", "labels", "ranking", "survival", "auc"])
def test_no_rows_go_to_the_host_in_a_round(emulated, name):
    costs = []
    for n_rows in 200, 800:
        own = job(name, n_rows)
        own.by_row["callbacks"] = [counters := LastRound(emulated.machine)]
        own.fit(device="cuda", num_iterations=3, learners=["shallow_trees"])
        costs.append((counters.waits, counters.bytes_downloaded, counters.bytes_uploaded))
    assert costs[0] == costs[1]
    assert costs[0][0] == 1
