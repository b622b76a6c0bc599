"""A small table for each job, with what its `fit` and its predictions take beside X."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy.special import expit

import gpuboost as gb


def frame(n_rows=500, seed=0):
    """With a score that its columns explain."""
    pd, rng = (
        pytest.importorskip("pandas"),
        np.random.default_rng(seed),
    )  # a GPU machine may lack it
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=[*"abc"])
    shop = rng.integers(20, size=n_rows)
    X["shop"] = [f"shop {i}" for i in shop]
    return X, (X["a"] + np.sin(2 * X["b"]) + (shop % 2 - 0.5)).to_numpy(), rng


def events(score, rng):
    times, limits = rng.exponential(np.exp(-score)), rng.exponential(2, len(score))
    y = np.empty(len(score), [("status", bool), ("days", float)])
    y["status"], y["days"] = times <= limits, np.minimum(times, limits)
    return y


def with_gaps(y, rng, share=0.2):
    return np.where(rng.random(y.shape) < share, np.nan, y)


@dataclass
class Job:
    model: object
    X: object
    y: object
    by_row: dict = field(default_factory=dict)

    def fit(self, **parameters):
        return self.model.set_params(**parameters).fit(self.X, self.y, **self.by_row)

    @property
    def offset(self):
        return {name: own for name, own in self.by_row.items() if name == "offset"}

    def raw(self, model):
        scores = getattr(model, "decision_function", model.predict)(self.X, **self.offset)
        return np.log(scores) if model.get_model().link == "log" else scores


def job(name, n_rows=500, seed=0):
    X, score, rng = frame(n_rows, seed)
    offset, noise = rng.normal(size=n_rows), rng.normal(size=(n_rows, 3))
    many = np.column_stack([score, X["c"], score * X["c"]]) + 0.3 * noise
    short = {"num_iterations": 20, "n_bags": 2, "random_state": 0}
    match name:
        case "exposure":
            model = gb.GPUBoostRegressor(objective="poisson", **short)
            return Job(model, X, rng.poisson(np.exp(score / 2 + offset)), {"offset": offset})
        case "stacking":
            y = rng.random(n_rows) < expit(score + offset)
            return Job(gb.GPUBoostClassifier(**short), X, y, {"offset": offset})
        case "stacked classes":
            y, model = (many + noise[::-1]).argmax(axis=1), gb.SnapBoostClassifier(num_iterations=9)
            return Job(model.set_params(random_state=0), X, y, {"offset": noise[::-1]})
        case "targets":
            return Job(gb.GPUBoostRegressor(**short), X, with_gaps(many * [1, 1e4, 1e-3], rng))
        case "robust targets":
            model = gb.GPUBoostRegressor(objective="pseudo_huber", **short)
            return Job(model, X, with_gaps(many * [1, 1e4, 1e-3], rng))
        case "counts":
            y, model = rng.poisson(np.exp(many / 3)), gb.SnapBoostRegressor(num_iterations=9)
            return Job(model.set_params(objective="poisson", random_state=0), X, with_gaps(y, rng))
        case "labels":
            return Job(gb.GPUBoostClassifier(**short), X, with_gaps(many > 0, rng))
        case "ranking":
            y, groups = (score + noise[:, 0]).clip(0, 3).round(), rng.integers(25, size=n_rows)
            return Job(gb.GPUBoostRanker(**short), X, y, {"groups": groups})
        case "survival":
            return Job(gb.GPUBoostSurvival(**short), X, events(score, rng))
        case "auc":
            return Job(gb.GPUBoostClassifier(scoring="roc_auc", **short), X, many[:, 0] > 0)
        case "scorer":
            return Job(gb.GPUBoostRegressor(scoring="r2", **short), X, many[:, 0])
    raise KeyError(name)


JOBS = [
    *("exposure", "stacking", "stacked classes", "targets", "robust targets", "counts", "labels"),
    *("ranking", "survival", "auc", "scorer"),
]
