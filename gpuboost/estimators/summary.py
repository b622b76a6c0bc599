"""A fitted booster in a few lines of text."""

from collections.abc import Sequence

import numpy as np

from gpuboost.data.wording import column_labels, count, largest, number, shorten
from gpuboost.estimators.fitted import FittedBooster
from gpuboost.estimators.rounds import families, judged_part, loss_curves, loss_name

N_COLUMNS = 5


def summarise(model: FittedBooster) -> str:
    findings = [f"Found {each}." for each in model._progress.get("holdout", {}).get("findings", [])]
    findings += [f"Left out {each}." for each in model._progress.get("left_out", [])]
    return "\n".join(
        [_heading(model), *findings, *_losses(model), *_families(model), *_columns(model)]
    )


def _heading(model: FittedBooster) -> str:
    facts = [count(model.n_iter_, "round"), count(model.n_features_in_, "column")]
    if hasattr(model, "classes_"):
        facts.append(f"{len(model.classes_):,} classes")
    elif model._model.link == "sorted":
        facts.append(count(len(model._model.base_score), "quantile"))
    if hasattr(model, "n_bags_"):
        facts.append(count(model.n_bags_, "member"))
    return f"{type(model).__name__}: {', '.join(facts)}, fitted on {model.device_}"


def _losses(model: FittedBooster) -> list[str]:
    lines = []
    for part, curve in loss_curves(model).items():
        start = "" if np.isnan(curve[0]) else f"from {number(curve[0])} to "
        line = f"{part.title()} {loss_name(model)}: {start}{number(curve[-1])}"
        if part == "validation" and (best := model.best_iteration_ + 1) < model.n_iter_:
            line += f", best {number(curve[best])} in round {best:,}"
        lines.append(line)
    return lines


def _families(model: FittedBooster) -> list[str]:
    rows = [
        (shorten(f.name), count(len(f.rounds), "round"), number(f.gains.sum()), f"{f.share:.0%}")
        for f in families(model)
    ]
    return [f"Gain on the {judged_part(model)} rows, by family:", *_table(rows)]


def _columns(model: FittedBooster) -> list[str]:
    shares = model.feature_importances_
    if not (columns := [i for i in largest(shares, N_COLUMNS) if shares[i]]):
        return ["No column is used."]
    labels = column_labels(model._model.schema.names, columns)
    rows = [(label, f"{shares[i]:.1%}") for label, i in zip(labels, columns, strict=True)]
    return ["Most important columns:", *_table(rows)]


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Names to the left, and figures to the right."""
    first, *widths = (max(map(len, cells)) for cells in zip(*rows, strict=True))
    return [
        "  ".join(["", name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
    ]
