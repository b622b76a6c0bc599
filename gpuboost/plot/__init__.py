"""Pictures of a fitted booster. matplotlib is imported when the first one is drawn."""

from gpuboost.plot.calibration import plot_calibration
from gpuboost.plot.columns import plot_contributions, plot_importance
from gpuboost.plot.rounds import plot_families, plot_learning_curve

__all__ = [
    "plot_calibration",
    "plot_contributions",
    "plot_families",
    "plot_importance",
    "plot_learning_curve",
]
