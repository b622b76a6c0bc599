"""A stand-in for cuML's random forest, for use inside `fake_cupy`.

scikit-learn grows the tree. The checks, the conversion of parameters and the form of the Treelite
model are those of cuML 26.10, except that host arrays are refused and not uploaded.
"""

import sys
import warnings
from types import ModuleType

import numpy as np
import treelite
from sklearn.tree import DecisionTreeRegressor
from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

from tests.emulation.standin import cuda, machine
from tests.emulation.standin.array import device_memory


def install(monkeypatch):
    """Make `from cuml.ensemble import RandomForestRegressor` give the stand-in."""

    def load(name):
        if name != "RandomForestRegressor":
            raise AttributeError(name)
        cuda.set_allocator(object())  # Importing cuML hands CuPy's allocations to RMM.
        return RandomForestRegressor

    for name in ("cuml", "cuml.ensemble"):
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
    sys.modules["cuml.ensemble"].__getattr__ = load


class RandomForestRegressor:
    def __init__(
        self,
        *,
        n_estimators=100,
        bootstrap=True,
        max_depth=None,
        max_features=1.0,
        n_bins=128,
        min_samples_leaf=1,
        max_batch_size=4096,
        random_state=None,
        n_streams=4,
    ):
        if n_estimators != 1 or bootstrap:
            raise NotImplementedError("the stand-in grows one tree, from all rows")
        _check_integer("max_depth", max_depth, 1, 2**31 - 1)
        _check_integer("n_bins", n_bins, 1, 1024)
        _check_integer("min_samples_leaf", min_samples_leaf, 1, 2**31 - 1)
        _check_integer("max_batch_size", max_batch_size, 1, 2**31 - 1)
        _check_integer("random_state", random_state, 0, 2**32 - 1)
        _check_integer("n_streams", n_streams, 1, 2**31 - 1)
        self.max_features, self.n_bins = max_features, n_bins
        self.tree = DecisionTreeRegressor(
            max_depth=max_depth, min_samples_leaf=min_samples_leaf, random_state=random_state
        )

    def fit(self, X, y, sample_weight=None):
        X, y, weights = map(device_memory, (X, y, sample_weight))
        machine.current().waits += 1
        if X.dtype != np.float32 or y.dtype != np.float32:
            raise NotImplementedError("the stand-in fits in float32")
        if not all(np.isfinite(array).all() for array in (X, y, weights)):
            raise ValueError("Input contains NaN or infinity")
        if self.n_bins > len(X):
            warnings.warn("n_bins is greater than the number of samples", stacklevel=2)
        self.tree.set_params(max_features=_columns_per_split(self.max_features, X.shape[1]))
        self.tree.fit(X, y, weights)
        self._serialised = _export(self.tree.tree_, X).serialize_bytes()
        return self

    def as_treelite(self):
        return treelite.Model.deserialize_bytes(self._serialised)


def _check_integer(name, value, lowest, highest):
    """cuML refuses a NumPy integer for some of these, and takes it as a share for others."""
    if type(value) is not int or not lowest <= value <= highest:
        raise ValueError(f"{name} must be an int from {lowest} to {highest}, not {value!r}")


def _columns_per_split(max_features, n_columns):
    share = np.float32(max_features / n_columns if type(max_features) is int else max_features)
    if not 0 < share <= 1:
        raise ValueError(f"max_features is a share of {share}, outside (0, 1]")
    return max(1, int(share * np.float32(n_columns)))


def _export(tree, X):
    """Float32, numbered level by level, with thresholds from the data and values only at leaves."""
    builder = ModelBuilder(
        threshold_type="float32",
        leaf_output_type="float32",
        metadata=Metadata(X.shape[1], "kRegressor", True, 1, [1], (1, 1)),
        tree_annotation=TreeAnnotation(1, [0], [0]),
        postprocessor=PostProcessorFunc("identity"),
        base_scores=[0.0],
    )
    builder.start_tree()
    queue = [0]
    for key, node in enumerate(queue):
        builder.start_node(key)
        if tree.children_left[node] < 0:
            builder.leaf(float(tree.value[node, 0, 0]))
        else:
            column = X[:, tree.feature[node]]
            builder.numerical_test(
                int(tree.feature[node]),
                float(column[column <= tree.threshold[node]].max()),
                default_left=True,
                opname="<=",
                left_child_key=len(queue),
                right_child_key=len(queue) + 1,
            )
            queue += tree.children_left[node], tree.children_right[node]
        builder.data_count(int(tree.n_node_samples[node]))
        builder.end_node()
    builder.end_tree()
    return builder.commit()
