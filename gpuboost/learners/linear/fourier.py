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

    Each round draws new features. Its outputs share them, and each has its own weights. Under
    interaction constraints, each feature reads one allowed set of columns.
    """

    kernel: str
    gamma: float | str
    n_components: int
    alpha: float
    scale_features: bool

    def fit(self, data: DataView, step: NewtonStep, rng: np.random.Generator) -> Proposal:
        backend, xp = data.backend, data.backend.xp
        inputs = data.scaled_columns(for_distances=True, rescale=self.scale_features)
        projection = self._draw_projection(data, inputs, rng)
        on_device = xp.asarray(projection)

        def features(rows: slice) -> Array:
            z = backend.standardise(data.matrix[rows], inputs.on_device)
            return backend.cosine(on_device @ z.astype(np.float32))

        design = Design(len(projection), max(projection.shape), np.float32, features)
        # The features' usual factor of √(2/D) is cheaper to put into the penalty.
        coefficients = fit_ridge(backend, design, step, self.alpha * self.n_components / 2)
        scores = ridge_scores(backend, design, coefficients, data.matrix.spans)
        return Proposal(scores, [coefficients], partial(HiddenLayer, inputs.scaling, projection))

    def _draw_projection(
        self, data: DataView, inputs: ScaledColumns, rng: np.random.Generator
    ) -> HostArray:
        """Frequencies beside their phases, above a row of zeros for the intercept."""
        shape = self.n_components, len(inputs.scaling.columns)
        projection = np.zeros((shape[0] + 1, shape[1] + 1), np.float32)
        gamma: float | HostArray = inputs.gamma(self.gamma)
        if data.interactions:
            sets = data.interactions.draw_sets(inputs.scaling.columns, self.n_components, rng)
            gamma = sets * gammas_of_sets(data, inputs, sets, self.gamma)[:, None]
        projection[:-1, :-1], projection[:-1, -1] = draw_waves(self.kernel, gamma, shape, rng)
        return projection


def gammas_of_sets(
    data: DataView, inputs: ScaledColumns, sets: HostArray, given: float | str
) -> HostArray:
    """`inputs.gamma` for kernels that each read only a set of its columns, from `draw_sets`."""
    if not isinstance(given, str):
        return np.full(len(sets), given)
    deviations = data.scaled_columns(for_distances=True, rescale=True).scaling.scale
    totals = sets @ np.square(deviations / inputs.scaling.scale)
    return 1 / np.where(totals > 0, totals, 1)


def draw_waves(
    kernel: str, gamma: float | HostArray, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[HostArray, HostArray]:
    """Frequencies of `shape`, (features, columns), from the kernel's spectrum, and their phases."""
    if kernel == "rbf":
        frequencies = np.sqrt(2 * gamma) * rng.standard_normal(shape)
    else:
        frequencies = gamma * rng.standard_cauchy(shape)
    return frequencies, rng.uniform(0, 2 * np.pi, shape[0])
