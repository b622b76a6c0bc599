import io
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from gpuboost import SnapBoostRegressor
from gpuboost.cli.main import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out))

    @property
    def error(self):
        """The one line."""
        *notes, last = self.err.splitlines()
        assert self.status
        assert all(line.startswith("gpuboost: ") for line in notes)
        assert last.startswith("gpuboost: error: ")
        return last


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main([*map(str, arguments)])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def shops():
    rng, n = np.random.default_rng(0), 120
    table = pd.DataFrame(
        {
            "size": rng.uniform(1, 90, n).round(2),
            "code": rng.choice(["007", "07", "7"], n),
            "city": rng.choice(["Köln", "Rome, IT", "#1"], n),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n), "D"),
            "open": rng.random(n) < 0.5,
        }
    )
    table["y"] = table["size"] + 40 * (table["code"] == "007") + table["day"].dt.day
    table.loc[3, "size"] = np.nan
    return table.round({"y": 2})


@pytest.fixture(scope="session")
def model(shops):
    regressor = SnapBoostRegressor(num_iterations=20, p_tree=1.0, random_state=0)
    return regressor.fit(shops.drop(columns="y"), shops["y"])


@pytest.fixture
def files(run, shops, model):
    """model.zip, which was fitted in Python, and shops.csv."""
    model.save("model.zip")
    shops.to_csv("shops.csv", index=False)
