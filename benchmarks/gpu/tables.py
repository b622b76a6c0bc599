"""The sizes of a run, the tables that it makes, and the tables that it prints."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

N_COLUMNS = 28


class Sizes(NamedTuple):
    race_rows: tuple[int, ...]
    depths: tuple[int, ...]
    trees: int
    default_rows: int
    default_rounds: int
    check_rows: int
    check_rounds: int
    is_emulated: bool
    table: Path | None = None


FULL = Sizes((100_000, 1_000_000, 10_000_000), (6, 10), 100, 100_000, 3000, 5000, 50, False)
TINY = Sizes((300,), (2,), 2, 300, 2, 200, 2, True)


def made_up(n_rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Two noisy classes that depend on sums, waves and products of float32 columns."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, N_COLUMNS), np.float32)
    signal = X[:, :8].sum(axis=1) / 2 + np.sin(2 * X[:, 8:14]).sum(axis=1)
    signal += (X[:, 14:18] * X[:, :4]).sum(axis=1)
    return X, (signal > rng.logistic(size=n_rows)).astype(np.int32)


def messy_frame(n_rows: int) -> tuple[Any, np.ndarray]:
    """Such a table with text, dates and gaps, all of which tell something of the class."""
    import pandas as pd

    X, y = made_up(n_rows)
    frame = pd.DataFrame(X[:, 3:14]).add_prefix("x").mask(X[:, 17:] > 1.5)
    frame["shop"] = [f"shop {level}" for level in (8 * X[:, 0]).astype(int)]
    frame["size"] = np.array(["small", None, "large"])[np.digitize(X[:, 1], [-0.3, 0.3])]
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta((90 * X[:, 2]).round(), "D")
    return frame, np.array(["no", "yes"])[y]


def print_heading(*names: str) -> None:
    print_row(*names)
    print("|" + "---|" * len(names))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")
