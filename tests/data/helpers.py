"""Tables of one column, "value", in each container, and a model that fits them quickly."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gpuboost.data.encoding.matrix import encode, fit_schema
from gpuboost.data.labels import Labels
from gpuboost.data.reading.table import read_table
from tests.estimators.helpers import regressor

# Twenty-four values, ten times over, and a target that jumps half way through them.
K = np.arange(240) % 24
JUMP = 10.0 * (K >= 12)


def in_pandas(values, dtype=None):
    return pd.DataFrame({"value": pd.Series(values, dtype=dtype)})


def in_polars(values, dtype=None):
    return pl.DataFrame({"value": pl.Series(values, dtype=dtype)})


def in_arrow(values):
    return pa.table({"value": values})


FRAMES = {"pandas": in_pandas, "polars": in_polars, "arrow": in_arrow}
CONTAINERS = FRAMES | {
    "objects": lambda values: in_pandas(values, object),
    "arrow-backed": lambda values: in_arrow(values).to_pandas(types_mapper=pd.ArrowDtype),
    "rows": lambda values: [[value] for value in values],
}
CATEGORICALS = {
    "pandas categorical": lambda values: in_pandas(values, object).astype("category"),
    "arrow dictionary": lambda values: in_arrow(pa.array(values).dictionary_encode()),
}

every_frame = pytest.mark.parametrize("table", FRAMES.values(), ids=FRAMES)
every_container = pytest.mark.parametrize("table", CONTAINERS.values(), ids=CONTAINERS)
every_categorical = pytest.mark.parametrize("categorical", CATEGORICALS.values(), ids=CATEGORICALS)


def cases(name, **values):
    return pytest.mark.parametrize(name, values.values(), ids=values)


def column(value_of):
    return [value_of(k) for k in K.tolist()]


def with_gaps(values, gap=None):
    """The gaps are in rows of the low side of the jump, so they have to be learned."""
    return [gap if k == 3 else value for k, value in zip(K, values, strict=True)]


def fit(X, y=JUMP, **parameters):
    quick = {"p_tree": 1, "num_iterations": 10, "learning_rate": 0.6}
    return regressor(**quick | parameters).fit(X, y)


def derived(X, fitted_on=None, kept=None):
    """The numeric columns that the learners see."""
    training = read_table(X if fitted_on is None else fitted_on, None)
    y = np.resize(JUMP, training.n_rows)
    if kept is not None:
        training, y = training.take(np.flatnonzero(kept)), y[kept]
    schema, _ = fit_schema(training, Labels(y), np.zeros(training.n_columns), 0)
    return encode(read_table(X, None), schema, "")


def about(expected):
    return pytest.approx(expected, abs=0.1)
