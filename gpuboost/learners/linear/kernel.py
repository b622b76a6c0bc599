"""Exact kernel ridge regression."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpuboost.data.scaling import scaling_on_device
from gpuboost.data.view import DataView
from gpuboost.inference.scores import add_kernel
from gpuboost.learners.base import Fitter, Learner, Proposal
from gpuboost.learners.linear.fourier import gammas_of_sets
from gpuboost.learners.linear.kernel_ridge import fit_kernel_ridge, kernel_matrix
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import Kernel, KernelBasis, Scaling

# The kernel matrix of this many rows takes 3.2 GB.
MAX_ROWS = 20_000


@dataclass(frozen=True)
class KernelLearner(Learner):
    """Ridge regression with the kernel exp(-γ‖z - z'‖²), and an intercept that is not penalised.

    All rounds of a fit share one kernel matrix, and their terms share one copy of the rows. Under
    interaction constraints, each round makes the matrix of one allowed set of columns.
    """

    needs_all_columns = True
    gamma: float | str
    alpha: float
    scale_features: bool

    def start(self, data: DataView) -> Fitter:
        if (n_rows := data.n_trained) > MAX_ROWS:
            raise ValueError(
                f"Exact kernel ridge takes at most {MAX_ROWS:,} rows, but was given {n_rows:,}, "
                f"whose kernel matrix would take {8 * n_rows**2 / 1e9:,.1f} GB. Random Fourier "
                "features approximate it at any size: use SnapBoostRegressor or "
                "SnapBoostClassifier, or RandomFourierRidgeRegressor for the learner alone."
            )
        if data.interactions:
            return partial(self._fit_one_set, data, {})
        gamma = data.scaled_columns(for_distances=True, rescale=self.scale_features).gamma(
            self.gamma
        )
        return partial(self._fit, data, data.shared(_whole_kernel, self.scale_features, gamma))

    def _fit_one_set(
        self,
        data: DataView,
        bases: dict[bytes, KernelBasis],
        step: NewtonStep,
        rng: np.random.Generator,
    ) -> Proposal:
        """Rounds of one set share its basis, so that their terms merge."""
        assert data.interactions
        inputs = data.scaled_columns(for_distances=True, rescale=self.scale_features)
        (is_read,) = sets = data.interactions.draw_sets(inputs.scaling.columns, 1, rng)
        if (key := is_read.tobytes()) not in bases:
            scaling = inputs.scaling.take(inputs.scaling.columns[is_read])
            centres = _centres(data, self.scale_features).compress(is_read, axis=1)
            gamma = gammas_of_sets(data, inputs, sets, self.gamma).item()
            bases[key] = KernelBasis(scaling, centres, gamma)
        on_device = scaling_on_device(data.backend, bases[key].scaling)
        return self._fit(data, _Kernel(data, bases[key], on_device), step, rng)

    def _fit(
        self, data: DataView, kernel: "_Kernel", step: NewtonStep, rng: np.random.Generator
    ) -> Proposal:
        backend, xp = data.backend, data.backend.xp
        if data.trained is not None:
            g, h = (own[:, data.trained] for own in step.masked(xp))
            step = replace(step, g=g, h=h, rows=None)
        coefficients, fitted = fit_kernel_ridge(backend, kernel.matrix, step, self.alpha)
        scores = xp.empty((len(step.g), len(data.matrix)))
        scores[:, data.training_rows] = fitted
        for rows in kernel.other_rows:
            own = xp.zeros((len(scores), len(block := data.matrix[rows])))
            add_kernel(backend, Kernel(kernel.on_device, coefficients), block, own)
            scores[:, rows] = own
        return Proposal(scores, [coefficients], partial(Kernel, kernel.basis))


class _Kernel:
    """The kernel of a member's training rows, with each other and as a basis for other rows."""

    def __init__(self, data: DataView, basis: KernelBasis, on_device: Scaling) -> None:
        data.backend.require_memory(8 * data.n_trained**2)
        centres = data.backend.xp.asarray(basis.centres)
        self.basis, self.on_device = basis, KernelBasis(on_device, centres, basis.gamma)
        self.matrix = kernel_matrix(data.backend, centres, basis.gamma)
        self.other_rows: list[slice | Array] = [*data.matrix.spans[1:]]
        if data.trained is not None:
            self.other_rows.append(data.backend.xp.flatnonzero(data.training.labels.weights == 0))


def _whole_kernel(data: DataView, rescale: bool, gamma: float) -> _Kernel:
    inputs = data.scaled_columns(for_distances=True, rescale=rescale)
    centres = data.shared(_centres, rescale)  # one copy serves every gamma
    return _Kernel(data, KernelBasis(inputs.scaling, centres, gamma), inputs.on_device)


def _centres(data: DataView, rescale: bool) -> HostArray:
    """The scaled training rows."""
    scaling = data.scaled_columns(for_distances=True, rescale=rescale).on_device
    z = data.backend.standardise(data.matrix[data.training_rows], scaling)
    return data.backend.to_host([data.backend.xp.ascontiguousarray(z[:-1].T)])[0]
