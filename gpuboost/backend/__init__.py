"""The seam between the algorithms and a device. `gpuboost.cpu` and `gpuboost.cuda` implement it.

Array arithmetic is written once, against `Backend.xp`. The other members are the few operations
that deserve a hand-written kernel. Only those that return host arrays wait for the device.
"""

from gpuboost.backend.communicator import LOCAL, Communicator, collective_property
from gpuboost.backend.losses import (
    TOP_PLACES,
    Derivatives,
    KernelLoss,
    LossKind,
    Move,
    Queries,
    Update,
)
from gpuboost.backend.network import HIDDEN_UNITS, NetworkTask
from gpuboost.backend.protocol import Backend, Item, Result
from gpuboost.backend.recording import MOST_REPLAYS, Draws, Recording, Work
from gpuboost.backend.rows import (
    all_reduce,
    block_rows,
    ceil_div,
    for_blocks,
    has_infinity,
    row_blocks,
    sum_blocks,
    upload_draws,
)
from gpuboost.backend.survey import rounded_down
from gpuboost.backend.trees import (
    FEWEST_LEVEL_ROWS,
    HESSIAN_BITS,
    LEAST_SAMPLE_SHARE,
    LEVEL_PRIOR_ROWS,
    MOST_COUPLED,
    MOST_SCREENED_DEPTH,
    MOST_SLOPES,
    NODE,
    SHARINGS,
    Bins,
    CodeColumns,
    GrownTrees,
    Growth,
    Level,
    LibraryTree,
    Sample,
    Screen,
    SplitRule,
    TreeInputs,
    TreeSize,
    as_nodes,
    mixed_width,
    node_word,
)
