"""From the same bins and gradients, a team grows exactly the trees of one machine."""

from dataclasses import replace

import numpy as np
import pytest

from gpuboost.backend import CodeColumns
from gpuboost.cpu.backend import CpuBackend
from gpuboost.dask.worker import connect
from gpuboost.data.bins import as_bins
from gpuboost.learners.tree.grower import grow, tree_scores
from gpuboost.learners.tree.reading import read_trees
from tests.dask.threads import fit_apart, on_workers, stretches
from tests.learners.growing import PROBLEMS, SCREENED, Problem, assert_identical, grow_problem
from tests.learners.test_screening import scale_down, table, trees

SPREAD = {name: each for name, each in PROBLEMS.items() if not each.drawn} | {
    **SCREENED,
    "surveyed screen": replace(SCREENED["handed out"], rows=40_001),
    "sampled noise": Problem(rows=40_001, columns=3, noise=2.0),
}
CUTS = {"1": [], "2": [0.5], "3": [0, 0.3], "4": [0.02, 0.6, 0.6]}


def grow_apart(new_backend, problem, alone, cuts):
    _, g, h, _ = problem.arrays()
    shares = stretches(problem.rows, *(int(cut * problem.rows) for cut in cuts))
    directions = problem.directions[alone.binning.columns]

    def work(comm):
        rows = shares[comm.rank]
        with connect(new_backend(comm.rank), comm) as backend:
            xp = backend.xp
            columns = CodeColumns(
                (xp.asarray(alone.codes.T.copy()),), xp.arange(len(directions), dtype="u4")
            )
            numbers = xp.arange(len(alone.codes), dtype=np.uint32)[rows]
            bins = as_bins(backend, *backend.lay_out(columns, numbers), alone.binning)
            rule, seed = problem.rule(xp, directions), xp.full(1, problem.seed, np.int64)
            own = (xp.asarray(each[..., rows].copy()) for each in (g, h))
            grown = grow(backend, bins, rule, *own, None, seed, screen=problem.screen)
            scores, *arrays = backend.to_host([tree_scores(backend, grown), *grown.arrays])
        return scores, read_trees(alone.binning, [arrays])[0]

    scores, terms = zip(*on_workers(len(shares), work), strict=True)
    return [replace(alone, term=term, scores=np.concatenate(scores, axis=2)) for term in terms]


@pytest.mark.parametrize("cuts", CUTS.values(), ids=CUTS)
@pytest.mark.parametrize("problem", SPREAD.values(), ids=SPREAD)
def test_every_worker_grows_the_trees_of_one_machine(problem, cuts):
    alone = grow_problem(CpuBackend(1), problem)
    for grown in grow_apart(lambda rank: CpuBackend(1 + rank % 2), problem, alone, cuts):
        assert_identical(grown, alone)


def test_workers_with_unequal_memory_take_the_same_batches():
    def new_backend(rank):
        backend = CpuBackend(1)
        backend.histogram_bytes = 100_000 * 8**rank
        return backend

    problem = Problem(trees=3, depth=6)
    alone = grow_problem(CpuBackend(1), problem)
    for grown in grow_apart(new_backend, problem, alone, CUTS["3"]):
        assert_identical(grown, alone)


def test_a_screened_fit_is_that_of_one_machine(monkeypatch):
    scale_down(monkeypatch)
    X, y = table(1600, 3)
    X, model = X.round(1), trees(rounds=26)
    X[::150, 1] = np.nan  # rows that are always drawn
    apart = fit_apart(model, X, y, [0, 700])
    np.testing.assert_allclose(apart.predict(X), model.fit(X, y).predict(X), atol=1e-6)
