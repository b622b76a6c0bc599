"""Compiles the CPU's usual kernels into Numba's cache, so that test workers can share them."""

import gc
from unittest.mock import patch

import numpy as np

import gpuboost
from gpuboost.cpu.backend import CpuBackend

if __name__ == "__main__":
    gc.disable()  # it takes a good part of the compiler's time
    X, y = np.random.default_rng(0).random((300, 3)), np.arange(300)
    for table in X, X.astype(np.float32):
        for n_classes in 2, 3:
            for model in (
                gpuboost.GPUBoostClassifier(num_iterations=42, n_bags=2),
                gpuboost.SnapBoostClassifier(num_iterations=1, selection_strategy="greedy"),
            ):
                model.fit(table, y % n_classes).predict(table)
    with patch.object(CpuBackend, "grow_subtrees", lambda self, growth, level: level.ids):
        gpuboost.HistogramTreeRegressor().fit(X, y)  # a level at a time, as on a large table
