"""`gpuboost check`: train on the best device at hand, and report the score and time.

On a GPU it also fits on the CPU, and exits with status 1 if the two disagree.
"""

import time
from argparse import Namespace

from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import gpuboost

# Rounding can flip a split, so whole fits agree only this closely in loss.
TOLERANCE = 0.01


def train(device: str, n_rows: int, n_rounds: int) -> tuple[str, float]:
    """The device that was used, and the loss on held-out rows."""
    X, y = make_classification(n_rows, 20, n_informative=10, random_state=0)
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    model = gpuboost.SnapBoostClassifier(device=device, random_state=0)
    # A small fit with every learner compiles the kernels, which is not what is being timed.
    model.set_params(num_iterations=2, selection_strategy="greedy").fit(X[:1000], y[:1000])
    device = model.device_
    model.set_params(num_iterations=n_rounds, selection_strategy="random", device=device)

    started = time.perf_counter()
    model.fit(X_train, y_train)
    seconds = time.perf_counter() - started
    loss = log_loss(y_test, model.predict_proba(X_test))
    print(
        f"device {device}: accuracy {model.score(X_test, y_test):.4f}, log loss {loss:.4f}, "
        f"fitted in {seconds:.2f} s"
    )
    return device, loss


def run(options: Namespace) -> int:
    if options.rows < 100 or options.rounds < 1:
        raise ValueError("The check takes at least 100 rows and one round.")

    print(
        f"gpuboost {gpuboost.__version__}: {options.rounds} rounds, {options.rows:,} made-up rows"
    )
    print("The first run compiles kernels, which takes some seconds.", flush=True)
    device, loss = train(options.device, options.rows, options.rounds)
    if device == "cpu":
        if options.device == "auto":
            print("No usable GPU was found. To see why, add --device cuda.")
        return 0

    _, reference = train("cpu", options.rows, options.rounds)
    agree = abs(loss - reference) <= TOLERANCE * reference
    print(f"GPU and CPU {'agree' if agree else 'DO NOT agree'} within {TOLERANCE:.0%} in loss.")
    return 0 if agree else 1
