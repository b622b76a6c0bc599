"""A table as a learner gets it."""

import numpy as np

from gpuboost.data.bags import Bag
from gpuboost.data.dataset import Dataset, Examples
from gpuboost.data.labels import Labels
from gpuboost.data.view import DataView


def view_of(backend, X, y=None, directions=None, max_bins=255, code_columns=None):
    labels = Labels(np.zeros(len(X)) if y is None else y, comm=backend.comm)
    directions = np.zeros(X.shape[1], np.int8) if directions is None else directions
    dataset = Dataset(backend, [Examples(X, labels)], directions, max_bins, code_columns or {})
    return DataView(dataset, Bag())
