"""A fitted booster in a few lines of text."""

from collections.abc import Sequence

import numpy as np

from gpuboost.data.wording import column_labels, count, largest, number, shorten
from gpuboost.estimators.rounds import families, judged_part, loss_curves, loss_name
from gpuboost.model.arrays import HostArray
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.record import FitRecord

N_COLUMNS = 5


def summarise(name: str, model: Ensemble, record: FitRecord, importances: HostArray) -> str:
    lines = [
        f"{name}: {', '.join(_facts(model, record))}, fitted on {record.device}",
        *(f"Found {each}." for each in record.findings),
        *(f"Left out {each}." for each in record.left_out),
        *_losses(record),
        *_families(model, record),
        *_columns(model, importances),
    ]
    return "\n".join(lines)


def _facts(model: Ensemble, record: FitRecord) -> list[str]:
    facts = [count(len(model.terms), "round"), count(len(model.schema.encodings), "column")]
    if record.targets:
        facts.append(count(len(record.targets), "target" if record.classes is None else "label"))
    elif record.classes is not None:
        facts.append(f"{len(record.classes):,} classes")
    elif model.link == "sorted":
        facts.append(count(len(model.base_score), "quantile"))
    return [*facts, count(record.n_members, "member")] if record.n_members else facts


def _losses(record: FitRecord) -> list[str]:
    lines = []
    for part, curve in loss_curves(record).items():
        start = "" if np.isnan(curve[0]) else f"from {number(curve[0])} to "
        line = f"{part.title()} {loss_name(record)}: {start}{number(curve[-1])}"
        if part == "validation" and (best := record.best_round + 1) < len(curve) - 1:
            line += f", best {number(curve[best])} in round {best:,}"
        lines.append(line)
    return lines


def _families(model: Ensemble, record: FitRecord) -> list[str]:
    rows = [
        (shorten(f.name), count(len(f.rounds), "round"), number(f.gains.sum()), f"{f.share:.0%}")
        for f in families(model, record)
    ]
    return [f"Gain on the {judged_part(record)} rows, by family:", *_table(rows)]


def _columns(model: Ensemble, shares: HostArray) -> list[str]:
    if not (columns := [i for i in largest(shares, N_COLUMNS) if shares[i]]):
        return ["No column is used."]
    labels = column_labels(model.schema.names, columns)
    rows = [(label, f"{shares[i]:.1%}") for label, i in zip(labels, columns, strict=True)]
    return ["Most important columns:", *_table(rows)]


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Names to the left, and figures to the right."""
    first, *widths = (max(map(len, cells)) for cells in zip(*rows, strict=True))
    return [
        "  ".join(["", name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
    ]
