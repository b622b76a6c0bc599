"""Class weights, as a factor on each row's weight."""

from typing import Any, Literal, TypeAlias

import numpy as np

from gpuboost.data.labels import Labels
from gpuboost.data.reading.columns import factorise
from gpuboost.data.reading.table import Table
from gpuboost.data.targets import as_classes, refuse_gaps, weigh_rows

ClassWeight: TypeAlias = Literal["balanced"] | dict[Any, float] | None


def class_factors(class_weight: ClassWeight, labels: Labels) -> dict[Any, float]:
    """Factors by class, for the training rows. A class that has none keeps its weight."""
    if class_weight is None:
        return {}
    if labels.has_many_targets:
        raise ValueError(
            "class_weight cannot weigh a row by several labels. Drop it, or pass sample_weight."
        )
    labels = as_classes(labels, "y")
    assert labels.classes is not None
    classes = labels.classes.tolist()
    if class_weight == "balanced":
        totals = labels.by_class(labels.weights)
        return dict(zip(classes, (totals.mean() / totals).tolist(), strict=True))

    # As in scikit-learn, spare labels pass if none is lacking: a fold may miss a rare class.
    spare = [label for label in class_weight if label not in classes]
    lacking = [label for label in classes if label not in class_weight]
    if spare and lacking:
        raise ValueError(
            f"class_weight names {spare[0]!r}, which is not a label of y, and leaves out "
            f"{lacking[0]!r}, which is. Use the labels as y has them."
        )
    return class_weight


def weigh_classes(
    table: Table, labels: Labels, factors: dict[Any, float], name: str
) -> tuple[Table, Labels]:
    if not factors:
        return table, labels
    refuse_gaps(labels.y, name)
    column = factorise(labels.y)
    by_level = np.array([factors.get(label, 1.0) for label in column.levels])
    if not (largest := table.comm.all_reduce(by_level.max(initial=0), max)):
        raise ValueError(f"class_weight is zero for every label of {name}. Add rows of another.")
    return weigh_rows(table, labels, (by_level / largest)[column.codes])
