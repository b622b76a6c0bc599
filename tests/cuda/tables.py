"""Small made-up tables for whole fits."""

import numpy as np
from sklearn.base import clone


def table(n_rows=600, n_columns=4, n_classes=0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + 0.2 * rng.normal(size=n_rows)
    X[rng.random(X.shape) < 0.03] = -np.nan  # the sign that 0/0 gives, which a radix sort sees
    return X, y.argsort().argsort() * n_classes // n_rows if n_classes else y


def fit_on_both(model, X, y):
    """Fits on the CPU and on CUDA: to 500 weighted rows, with the others for validation."""
    extras = {"sample_weight": np.arange(500) % 4, "eval_set": (X[500:], y[500:])}
    return [
        clone(model).set_params(device=device).fit(X[:500], y[:500], **extras)
        for device in ("cpu", "cuda")
    ]


MIXED = {
    "num_iterations": 12,
    "p_tree": 0.5,
    "p_linear": 0.2,
    "n_components": 30,
    "random_state": 0,
}
