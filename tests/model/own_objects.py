"""Classes such as a user writes. The pickles in format_1 name them, so they must stay here."""

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from gpuboost import HistogramTreeRegressor, HNBMRegressor


class Slope(RegressorMixin, BaseEstimator):
    """A line through the origin on the first column. It takes no gaps."""

    def fit(self, X, y, sample_weight):
        x = X[:, 0]
        self.slope_ = float((sample_weight * x) @ y / ((sample_weight * x) @ x))
        return self

    def predict(self, X):
        return self.slope_ * X[:, 0]


class SquaredLoss:
    def compute_loss(self, y, f):
        return (y - f) ** 2

    def compute_derivatives(self, y, f):
        return 2 * (f - y), np.full(len(y), 2.0)


class SlopesAndTrees(HNBMRegressor):
    def __init__(self, depth=2, **kwargs):
        super().__init__(**kwargs)
        self.base_learners_ = [Slope(), HistogramTreeRegressor(depth)]
