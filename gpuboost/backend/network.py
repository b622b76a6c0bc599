"""The records that cross the seam while a network trains."""

from typing import NamedTuple

from gpuboost.backend.losses import KernelLoss
from gpuboost.model.arrays import Array

# cuda/kernels/mlp.cu has the same.
HIDDEN_UNITS = 64  # in each of two layers
LEVELLING_STEPS, GAIN, DAMPING = 3, 2.32, 0.8  # see `neural.training`


class NetworkTask(NamedTuple):
    """What a network learns. Its outputs count in `unit`s, from the base score."""

    inputs: Array  # (rows, inputs + 1) float32
    loss: KernelLoss
    unit: Array  # (1,)
    gradient_unit: Array  # (1,)
    jitter: float  # times the previous batch, which is added to the inputs as noise
    output_penalty: float
    batch_rows: int
