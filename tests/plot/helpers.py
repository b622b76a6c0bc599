"""A small model of every family, and ways to read a plot."""

from functools import cache

from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import gpuboost as gb
from tests.estimators.helpers import MIXED, QUICK, problem, regressor

FEW = QUICK | {"num_iterations": 12}
OWN_POOL = [Ridge(), DecisionTreeRegressor(max_depth=2), gb.HistogramTreeRegressor(max_depth=2)]

# Each booster with its task, and the families that it should report.
BOOSTERS = {
    "GPUBoost": (
        gb.GPUBoostRegressor(
            **QUICK | {"num_iterations": 45}, n_bags=2, early_stopping_rounds=None
        ),
        "regression",
        {
            "shallow_trees",
            "deep_trees",
            "pair_trees",
            "linear_leaves",
            "gaussian_process",
            "network",
        },
    ),
    "SnapBoost": (regressor(**MIXED), "regression", {"trees", "Fourier ridge", "linear ridge"}),
    "HNBM": (
        gb.HNBMClassifier(**FEW | {"num_iterations": 20}, base_learners=OWN_POOL, verbose=False),
        "multiclass",
        {"Ridge", "DecisionTreeRegressor", "trees"},
    ),
    "NNBoost": (gb.NNBoostClassifier(**FEW, max_iter=5), "binary", {"networks"}),
    "kernel": (
        gb.SnapBoostKernelRidgeRegressor(**FEW, p_tree=0.5),
        "regression",
        {"trees", "kernel ridge"},
    ),
    "DeepGBoost": (
        gb.DeepGBoostRegressor(n_layers=1, n_trees=3, linear_projection=True, random_state=0),
        "regression",
        {"tree layers"},
    ),
    "NewtonTree": (gb.NewtonTreeClassifier(**FEW), "multiclass", {"trees"}),
}


@cache
def fitted(name):
    model, task, _ = BOOSTERS[name]
    return model.fit(*problem(task, rows=150))


def row_labels(ax):
    return [label.get_text().replace(r"\$", "$") for label in ax.get_yticklabels()]


def bar_widths(ax):
    return [bar.get_width() for bar in ax.patches]


def assert_legible(ax):
    """The plot draws without a warning, and no text leaves the figure."""
    figure = ax.figure
    figure.draw_without_rendering()
    for text in [ax.title, ax.xaxis.label, *ax.get_yticklabels(), *ax.texts]:
        box = text.get_window_extent()
        assert figure.bbox.x0 <= box.x0 <= box.x1 <= figure.bbox.x1, text
    assert ax.bbox.width > 4 * figure.dpi
