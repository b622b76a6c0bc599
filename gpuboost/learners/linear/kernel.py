"""Exact kernel ridge regression."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuboost.backend import Backend
from gpuboost.data.dataset import Dataset, FitSize
from gpuboost.data.scaling import ScaledColumns
from gpuboost.inference.scores import add_kernel, block_bytes
from gpuboost.learners.base import Learner, Proposal
from gpuboost.learners.linear.kernel_ridge import (
    KernelMatrix,
    fit_kernel_ridge,
    kernel_matrix,
    kernel_ridge_bytes,
)
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Kernel, KernelBasis

# The kernel matrix of this many rows takes 3.2 GB.
MAX_ROWS = 20_000


@dataclass(frozen=True)
class KernelLearner(Learner):
    """Ridge regression with the kernel exp(-γ‖z - z'‖²), and an intercept that is not penalised.

    All rounds of a fit share one kernel matrix, and their terms share one copy of the rows.
    """

    gamma: float | str
    alpha: float
    scale_features: bool

    def fit(self, data: Dataset, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        backend = data.backend
        inputs = data.scaled_columns(for_distances=True, rescale=self.scale_features)
        gamma = inputs.gamma(self.gamma)
        centres, on_host = data.keep(("centres", inputs.scaling), partial(_centres, data, inputs))
        basis = data.keep(
            (KernelBasis, inputs.scaling, gamma),
            lambda: KernelBasis(inputs.scaling, on_host, gamma),
        )
        kernel = data.keep((KernelMatrix, basis), lambda: kernel_matrix(backend, centres, gamma))

        scores = backend.xp.zeros((len(step.g), len(data.matrix)))
        coefficients, fitted = fit_kernel_ridge(backend, kernel, step, self.alpha)
        scores[:, data.training.rows] = fitted
        on_device = Kernel(KernelBasis(inputs.on_device, centres, gamma), coefficients)
        for rows in data.part_rows[1:]:
            add_kernel(backend, on_device, data.matrix[rows], scores[:, rows])
        return Proposal(scores, [coefficients], partial(Kernel, basis))

    def working_bytes(self, backend: Backend, size: FitSize) -> int:
        """This is asked before the first round, so too long a table is refused here."""
        n_rows = size.rows - size.validation_rows
        if n_rows > MAX_ROWS:
            raise ValueError(
                f"Exact kernel ridge takes at most {MAX_ROWS:,} rows, but was given {n_rows:,}, "
                f"whose kernel matrix would take {8 * n_rows**2 / 1e9:,.1f} GB. Random Fourier "
                "features approximate it at any size: use SnapBoostRegressor or "
                "SnapBoostClassifier, or RandomFourierRidgeRegressor for the learner alone."
            )
        centres, scores = 24 * n_rows * (size.columns + 1), 8 * size.outputs * size.rows
        validation = block_bytes(backend, size.validation_rows, size.columns)
        return kernel_ridge_bytes(n_rows, size.outputs) + centres + scores + validation


def _centres(data: Dataset, inputs: ScaledColumns) -> tuple[Array, HostArray]:
    """The scaled training rows, on the device and on the host."""
    z = data.backend.standardise(data.matrix[data.training.rows], inputs.on_device)
    centres = data.backend.xp.ascontiguousarray(z[:-1].T)
    return centres, data.backend.to_host([centres])[0]
