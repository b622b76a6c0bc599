"""One tree from cuML's random forest."""

from typing import Any

import cupy
import numpy as np

from gpuboost.backend import LibraryTree, SplitRule
from gpuboost.model.arrays import Array

# cuML splits only at quantiles of a sample of the rows. The most that it allows miss few codes.
QUANTILES = 1024
# Its workspace holds histograms for this many nodes. The default would take about a gigabyte.
BATCH_NODES = 256

# Treelite's code for `value <= threshold`.
LESS_OR_EQUAL = 3


def fit_cuml_tree(
    codes: Array, response: Array, weights: Array, rule: SplitRule, seed: int
) -> LibraryTree:
    if rule.directions is not None:
        raise ValueError("cuML trees cannot keep monotonic_cst. Use tree_engine='builtin'.")
    n_rows, n_columns = codes.shape
    forest = _import_forest()(
        n_estimators=1,
        bootstrap=False,
        max_depth=rule.max_depth,
        min_samples_leaf=rule.min_samples_leaf,
        # A count becomes a float32 share and is rounded back down, which can lose a column.
        max_features=min((rule.columns_per_split + 0.5) / n_columns, 1.0),
        n_bins=min(QUANTILES, n_rows),
        max_batch_size=BATCH_NODES,
        n_streams=1,
        random_state=seed,
    )
    forest.fit(codes.astype(np.float32, order="F"), response.astype(np.float32), weights)
    return _read_treelite(forest.as_treelite())


def _import_forest() -> Any:
    allocator = cupy.cuda.get_allocator()
    try:
        from cuml.ensemble import RandomForestRegressor
    except ImportError as error:
        raise ImportError(
            f"tree_engine='library' on CUDA needs cuML ({error}). Run: pip install "
            "'cuml-cu13>=26.8' (cuml-cu12 beside CUDA 12), or use tree_engine='builtin'."
        ) from error
    finally:
        # The import takes CuPy off its pool for good. Freeing any array would then be a wait.
        if cupy.cuda.get_allocator() is not allocator:
            cupy.cuda.set_allocator(allocator)
    return RandomForestRegressor


def _read_treelite(model: Any) -> LibraryTree:
    field = model.get_tree_accessor(0).get_field
    # `model` owns the memory of its fields, and `astype` copies them.
    left, right, column, count = (
        field(name).astype(np.int64) for name in ("cleft", "cright", "split_index", "data_count")
    )
    threshold, value = (field(name).astype(np.float64) for name in ("threshold", "leaf_value"))
    splits = np.flatnonzero(left >= 0)
    if (field("cmp")[splits] != LESS_OR_EQUAL).any():
        raise RuntimeError("This cuML's trees do not split by <=. Use tree_engine='builtin'.")

    # Only leaves come with a value, and gains need one for every node. Children follow parents.
    total = value * count
    for node in splits[::-1]:
        total[node] = total[left[node]] + total[right[node]]
    value[splits] = total[splits] / count[splits]
    return LibraryTree(left, right, column, threshold, value, count)
