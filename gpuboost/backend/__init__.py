"""The seam between the algorithms and a device. `gpuboost.cpu` and `gpuboost.cuda` implement it.

Array arithmetic is written once, against `Backend.xp`. The other members are the few operations
that deserve a hand-written kernel. Only those that return host arrays wait for the device.
"""

from gpuboost.backend.communicator import LOCAL, Communicator, collective_property
from gpuboost.backend.fused import (
    RECORDING_SHARE,
    FusedKernels,
    KernelLoss,
    LossKind,
    NetworkTask,
    RoundEnd,
    Update,
)
from gpuboost.backend.protocol import Backend, Item, Result
from gpuboost.backend.rows import (
    all_reduce,
    block_rows,
    ceil_div,
    for_blocks,
    row_blocks,
    sum_blocks,
)
from gpuboost.backend.trees import (
    FEWEST_LEVEL_ROWS,
    HESSIAN_BITS,
    LEVEL_PRIOR_ROWS,
    MOST_COUPLED,
    NODE,
    SHARINGS,
    Bins,
    CodeColumns,
    GrownTrees,
    Growth,
    Level,
    LibraryTree,
    SplitRule,
    TreeInputs,
    as_nodes,
    node_word,
)
