"""`gpuboost predict`: a prediction, and any probabilities, for each row of a file."""

from argparse import Namespace
from functools import partial
from typing import Any

import pyarrow as pa

from gpuboost.cli.source import MOST_CELLS, MOST_ROWS
from gpuboost.cli.streaming import Columns, by_output, stream
from gpuboost.estimators.saving import load


def run(options: Namespace) -> int:
    model = load(options.model).set_params(device=options.device)
    most_rows = min(MOST_ROWS, MOST_CELLS // len(model.get_model().base_score))
    stream(model, options, partial(predictions, model), most_rows)
    return 0


def predictions(model: Any, X: pa.Table) -> Columns:
    if not hasattr(model, "predict_proba"):
        return by_output(model, "prediction", model.predict(X))
    shares = model.predict_proba(X)
    # Reading and scoring the rows twice would double the time, so only what is unclear does.
    n_likeliest = (shares == shares.max(axis=1, keepdims=True)).sum()
    is_clear = n_likeliest == len(X) and not model.get_record().targets
    labels = model.classes_[shares.argmax(axis=1)] if is_clear else model.predict(X)
    return by_output(model, "prediction", labels) + by_output(model, "probability", shares)
