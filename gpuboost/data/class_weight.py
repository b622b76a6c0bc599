"""The `class_weight` parameter, as a factor on each row's weight."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuboost.backend.communicator import Communicator
from gpuboost.data.labels import Labels, Rows, read_classes, refuse_gaps, weigh_rows
from gpuboost.data.reading.columns import factorise
from gpuboost.data.reading.table import Table
from gpuboost.estimators import parameters
from gpuboost.model.arrays import HostArray


def class_factors(
    class_weight: Any, y: HostArray, weights: HostArray | None, comm: Communicator
) -> dict[Any, float]:
    """Factors by label, for the training rows. A label that has none keeps its weight."""
    if class_weight is None:
        return {}
    is_balanced = isinstance(class_weight, str) and class_weight == "balanced"
    if not is_balanced and not isinstance(class_weight, Mapping):
        parameters.refuse("class_weight", "None, 'balanced' or a dict by label", class_weight)
    classes, positions = read_classes(y, comm)
    labels = classes.tolist()
    if is_balanced:
        totals = Labels(positions, weights, classes, comm).by_class(weights)
        return dict(zip(labels, (totals.mean() / totals).tolist(), strict=True))

    factors = {
        label: parameters.number(f"class_weight[{label!r}]", factor, "[0, inf)")
        for label, factor in class_weight.items()
    }
    # As in scikit-learn, spare labels pass if none is lacking: a fold may miss a rare class.
    spare = [label for label in factors if label not in labels]
    lacking = [label for label in labels if label not in factors]
    if spare and lacking:
        raise ValueError(
            f"class_weight names {spare[0]!r}, which is not a label of y, and leaves out "
            f"{lacking[0]!r}, which is. Use the labels as y has them."
        )
    return factors


def weigh_classes(
    table: Table, y: HostArray, weights: HostArray | None, factors: dict[Any, float], name: str
) -> Rows:
    if not factors:
        return table, y, weights
    refuse_gaps(y, name)
    column = factorise(y)
    by_level = np.array([factors.get(label, 1.0) for label in column.levels])
    if not (largest := table.comm.all_reduce(by_level.max(initial=0), max)):
        raise ValueError(f"class_weight is zero for every label of {name}. Add rows of another.")
    by_row = (by_level / largest)[column.codes]
    return weigh_rows(table, y, by_row if weights is None else by_row * weights)
