"""Leaf penalties for a robust loss, whose 1/h is a row's residual."""

from gpuboost.backend import all_reduce
from gpuboost.data.view import DataView
from gpuboost.learners.step import NewtonStep
from gpuboost.model.arrays import Array


def robust_curvature(data: DataView, step: NewtonStep) -> Array:
    """That of one usual row. The mean h would hide those far off."""
    h, weights = step.h, data.training.labels.weights
    squares = h**-2 if weights is None else weights * (weights / (h + (weights == 0))) ** 2
    (total,) = all_reduce(data.backend, [squares.sum()])
    return (total / (len(h) * data.training.size)) ** -0.5
