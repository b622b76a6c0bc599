"""The steps of a DeepGBoost layer that are of use on their own."""

from typing import Any

import numpy as np
from scipy import special
from scipy.optimize import nnls

from gpuboost.model.arrays import HostArray

__all__ = ["bootstrap_sampler", "sigmoid", "softmax", "weight_solver"]

SOLVERS = ("nnls", "uniform")
SMALLEST_WEIGHT = 1e-6


def bootstrap_sampler(
    n_samples: int,
    n_layers: int,
    layer_idx: int,
    subsample_min_frac: float = 0.3,
    rng: np.random.Generator | None = None,
) -> HostArray:
    """Row numbers drawn with replacement: a share of the rows in layer 0, rising to all of them."""
    if not 0 <= layer_idx < n_layers:
        raise ValueError(f"layer_idx must be from 0 to n_layers - 1, but is {layer_idx!r}.")
    if not 0 < subsample_min_frac <= 1:
        raise ValueError(f"subsample_min_frac must be in (0, 1], but is {subsample_min_frac!r}.")
    size = n_samples
    if n_layers > 1:
        fewest = max(1, int(subsample_min_frac * n_samples))
        size = fewest + (n_samples - fewest) * layer_idx // (n_layers - 1)
    return np.random.default_rng(rng).integers(n_samples, size=size)


def weight_solver(
    tree_pred: Any, y_real: Any, method: str = "nnls", sample_weight: Any = None
) -> HostArray:
    """Weights that sum to one, for mixing the columns of `tree_pred` into an estimate of `y_real`.

    "nnls" takes them in proportion to the non-negative least-squares fit, and "uniform" equal.
    """
    if method not in SOLVERS:
        raise ValueError(f"method must be 'nnls' or 'uniform', but is {method!r}.")
    shape = np.shape(tree_pred)
    if len(shape) != 2 or 0 in shape:  # SciPy's solver corrupts memory if it gets no columns
        raise ValueError(f"tree_pred must be (rows, trees), not empty, but has shape {shape}.")
    for name, given in ("y_real", y_real), ("sample_weight", sample_weight):
        if given is not None and np.shape(given) not in (shape[:1], (shape[0], 1)):
            raise ValueError(
                f"{name} must have a value for each of the {shape[0]} rows of tree_pred, but has "
                f"shape {np.shape(given)}."
            )
    system = np.column_stack([tree_pred, y_real]).astype(np.float64)
    weights: HostArray = np.zeros(shape[1])
    if sample_weight is not None:
        system *= np.sqrt(np.asarray(sample_weight).clip(SMALLEST_WEIGHT)).reshape(-1, 1)
    if method == "nnls" and system.any():
        system /= np.abs(system).max()  # the solver's tolerance is absolute
        weights, _ = nnls(system[:, :-1], system[:, -1], maxiter=100 * len(weights))
    return weights / weights.sum() if weights.any() else np.full_like(weights, 1 / len(weights))


def sigmoid(x: Any) -> HostArray:
    """1 / (1 + exp(-x)), without overflow."""
    shares: HostArray = special.expit(np.asarray(x, np.float64))
    return shares


def softmax(x: Any, axis: int = -1) -> HostArray:
    """exp(x) over its sum along `axis`, without overflow."""
    largest = np.finfo(np.float64).max / 2  # so that differences are finite
    shares: HostArray = special.softmax(np.asarray(x, np.float64).clip(-largest, largest), axis)
    return shares
