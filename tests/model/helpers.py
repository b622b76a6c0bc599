"""A table with every kind of column, and ways to take a model file apart."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

import gpuboost

KEPT = Path(__file__).parent / "format_1"
QUICK = {"num_iterations": 6, "learning_rate": 0.3, "random_state": 0, "n_jobs": 1}


def plain_columns(n_rows, seed):
    rng = np.random.default_rng(seed)
    a, b, c = rng.standard_normal((3, n_rows)).round(3)
    columns = {
        "a": a,
        "b": b,
        "gappy": np.where(c > 1, None, c),
        "huge": 2**60 + rng.integers(100, size=n_rows),
        "digits": (c + 5).round(2).astype(str),
        "few": rng.choice(np.array(["x", "y", "é", None]), n_rows),
        "many": rng.choice([*"abcdefghijklmnop"], n_rows),
        "seconds": 1_700_000_000 + rng.integers(30_000_000, size=n_rows),
    }
    return {name: column.tolist() for name, column in columns.items()}


def as_frame(columns):
    frame = pd.DataFrame(columns)
    clock = pd.to_datetime(frame.pop("seconds"), unit="s")
    zoned = clock.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    return frame.assign(clock=clock, zoned=zoned, empty=None)


def table(n_rows=200, seed=0):
    X = as_frame(plain_columns(n_rows, seed))
    y = X.a * X.b + np.sin(2 * X.a) + (X.few == "x") + (X.many < "h") + X.zoned.dt.hour / 12
    return X, y.to_numpy()


def labels(y, names=("low", "middle", "top")):
    return np.array(names)[y.argsort().argsort() * len(names) // len(y)]


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def through_a_file(model, folder):
    model.save(folder / "model.zip")
    return gpuboost.load(folder / "model.zip")


def through_a_pickle(model, folder=None):
    return pickle.loads(pickle.dumps(model))


class Parts:
    """A file's document and arrays, to edit and to zip again."""

    def __init__(self, path):
        with zipfile.ZipFile(path) as archive:
            self.document = json.loads(archive.read("model.json"))
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            self.numbers = {name[:-4]: np.load(io.BytesIO(archive.read(name))) for name in names}
        self.model = self.document["model"]

    def array(self, reference):
        start, shape = reference["start"], reference["shape"]
        return self.numbers[reference["dtype"]][start : start + np.prod(shape)].reshape(shape)

    def first(self, table, kind):
        return next(record for record in self.model[table] if record["kind"] == kind)

    def write(self, path, replacements=(), method=zipfile.ZIP_STORED):
        members = {"model.json": json.dumps(self.document)}
        for dtype, numbers in self.numbers.items():
            np.save(npy := io.BytesIO(), numbers)
            members[f"{dtype}.npy"] = npy.getvalue()
        with zipfile.ZipFile(path, "w", method) as archive:
            for name, content in (members | dict(replacements)).items():
                archive.writestr(name, content)
        return path
