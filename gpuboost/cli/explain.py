"""`gpuboost explain`: Shapley values for each row of a file."""

from argparse import Namespace
from functools import partial
from typing import Any

import pyarrow as pa

from gpuboost.cli.predict import predictions
from gpuboost.cli.source import MOST_CELLS
from gpuboost.cli.streaming import Columns, by_output, stream
from gpuboost.estimators.saving import load

MOST_ROWS = 4096  # so that progress shows


def run(options: Namespace) -> int:
    model = load(options.model).set_params(device="cpu")
    if not hasattr(model, "explain"):
        raise ValueError(f"A {type(model).__name__} has no explanations. Only boosters do.")
    n_values = model.n_features_in_ * len(model.get_model().base_score)
    stream(model, options, partial(_explanations, model), min(MOST_ROWS, MOST_CELLS // n_values))
    return 0


def _explanations(model: Any, X: pa.Table) -> Columns:
    explanation = model.explain(X)
    columns = predictions(model, X) + by_output(model, "base_value", explanation.base_values)
    for j, name in enumerate(explanation.feature_names):
        columns += by_output(model, f"shap_{name}", explanation.values[:, j])
    return columns
