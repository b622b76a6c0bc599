"""Ridge regression on random Fourier features."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuboost.data.scaling import ScaledColumns
from gpuboost.data.view import DataView
from gpuboost.learners.base import Proposal, StatelessLearner
from gpuboost.learners.linear.ridge import Design, fit_ridge, ridge_scores
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import Array, HostArray
from gpuboost.model.terms import HiddenLayer

KERNELS = ("rbf", "laplacian")


@dataclass(frozen=True)
class FourierLearner(StatelessLearner):
    """Approximates kernel ridge for exp(-γ‖z - z'‖²) ("rbf") or exp(-γ‖z - z'‖₁) ("laplacian").

    Each round draws new features. Its outputs share them, and each has its own weights.
    """

    kernel: str
    gamma: float | str
    n_components: int
    alpha: float
    scale_features: bool

    def fit(self, data: DataView, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        backend, xp = data.backend, data.backend.xp
        inputs = data.scaled_columns(for_distances=True, rescale=self.scale_features)
        projection = self._draw_projection(inputs, rng)
        on_device = xp.asarray(projection)

        def features(rows: slice) -> Array:
            z = backend.standardise(data.matrix[rows], inputs.on_device)
            return backend.cosine(on_device @ z.astype(np.float32))

        design = Design(len(projection), max(projection.shape), np.float32, features)
        # The features' usual factor of √(2/D) is cheaper to put into the penalty.
        coefficients = fit_ridge(backend, design, step, self.alpha * self.n_components / 2)
        scores = ridge_scores(backend, design, coefficients, data.matrix.spans)
        return Proposal(scores, [coefficients], partial(HiddenLayer, inputs.scaling, projection))

    def _draw_projection(self, inputs: ScaledColumns, rng: np.random.Generator) -> HostArray:
        """Frequencies beside their phases, above a row of zeros for the intercept."""
        shape = self.n_components, len(inputs.scaling.columns)
        projection = np.zeros((shape[0] + 1, shape[1] + 1), np.float32)
        waves = draw_waves(self.kernel, inputs.gamma(self.gamma), shape, rng)
        projection[:-1, :-1], projection[:-1, -1] = waves
        return projection


def draw_waves(
    kernel: str, gamma: float, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[HostArray, HostArray]:
    """Frequencies of `shape`, (features, columns), from the kernel's spectrum, and their phases."""
    if kernel == "rbf":
        frequencies = np.sqrt(2 * gamma) * rng.standard_normal(shape)
    else:
        frequencies = gamma * rng.standard_cauchy(shape)
    return frequencies, rng.uniform(0, 2 * np.pi, shape[0])
