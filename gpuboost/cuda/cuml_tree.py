"""One tree from cuML's random forest."""

from gpuboost.arrays import Array
from gpuboost.backend import LibraryTree, SplitRule

# Treelite's code for `value <= threshold`.
LESS_OR_EQUAL = 3


def fit_cuml_tree(
    codes: Array, response: Array, weights: Array, rule: SplitRule, seed: int
) -> LibraryTree:
    """All three arrays are float32."""
    try:
        from cuml.ensemble import RandomForestRegressor
    except ImportError as error:
        raise ImportError(
            "tree_engine='library' on CUDA needs cuML. Run: pip install 'cuml-cu13>=26.8' "
            "(cuml-cu12 beside CUDA 12), or use tree_engine='builtin'."
        ) from error
    if rule.directions.any():
        raise ValueError("cuML trees cannot keep monotonic_cst. Use tree_engine='builtin'.")

    forest = RandomForestRegressor(
        n_estimators=1,
        bootstrap=False,
        max_depth=rule.max_depth,
        min_samples_leaf=rule.min_samples_leaf,
        max_features=rule.columns_per_split,
        n_bins=min(256, len(codes)),
        n_streams=1,
        random_state=seed,
    )
    forest.fit(codes, response, sample_weight=weights)
    model = forest.as_treelite()  # owns the memory of its fields, so they are copied
    tree = model.get_tree_accessor(0)
    left, right, column, threshold, value, count, comparison = (
        tree.get_field(name).copy()
        for name in (
            "cleft",
            "cright",
            "split_index",
            "threshold",
            "leaf_value",
            "data_count",
            "cmp",
        )
    )
    if (comparison[left >= 0] != LESS_OR_EQUAL).any():
        raise RuntimeError("This cuML's trees do not split by <=. Use tree_engine='builtin'.")
    return LibraryTree(left, right, column, threshold, value, count)
