"""`gpuboost fit`: a GPUBoost model from a file."""

import sys
from argparse import Namespace

import pyarrow as pa

from gpuboost.cli.casting import cast, keeps_apart, plain_types
from gpuboost.cli.messages import say
from gpuboost.cli.reading import open_table
from gpuboost.cli.report import report
from gpuboost.cli.target import read_target
from gpuboost.cli.writing import open_output
from gpuboost.data.wording import count
from gpuboost.estimators.gpuboost import GPUBoostClassifier, GPUBoostRegressor

ESTIMATORS = {"classification": GPUBoostClassifier, "regression": GPUBoostRegressor}


def run(options: Namespace) -> int:
    if options.output == "-":
        raise ValueError("Standard output takes the report. Give the model a file, with -o.")
    with open_output(options.output) as file:  # first, so that no long fit ends with nowhere to go
        X, column, name, categorical = _read(options)
        task, rows, y = read_target(column, name, options.task)
        if n_left_out := len(X) - len(rows):
            say(f"Left out {count(n_left_out, 'row')} in which {name!r} is missing or no value.")
            X = X.take(rows)
        if len(set(y.tolist())) < 2:
            raise ValueError(f"The target {name!r} needs at least two different values.")
        size = f"{count(len(X), 'row')} of {count(X.num_columns, 'column')}"
        say(f"Fitting {size}: {task}{'' if options.task else ' (--task changes that)'}.")
        model = ESTIMATORS[task](
            categorical_features=categorical or None,
            device=options.device,
            random_state=options.seed,
            time_limit=options.time_limit,
        )
        model.fit(X, y).save(file)
    # A name that the terminal cannot show must not fail a fit that is done.
    encoding = sys.stdout.encoding
    print(report(model, name).encode(encoding, "backslashreplace").decode(encoding))
    return 0


def _read(options: Namespace) -> tuple[pa.Table, pa.ChunkedArray, str, list[str]]:
    """The columns to learn from, the target and its name, and the names of categorical columns."""
    with open_table(options.table, options.encoding, [options.target]) as source:
        target = source.require(options.target)
        dropped = {target, *map(source.require, options.drop)}
        categorical = [*map(source.require, options.categorical)]
        if both := dropped.intersection(categorical):
            raise ValueError(f"--categorical names {min(both)!r}, which is the target or dropped.")
        names = [name for name in source.names if name not in dropped]
        table = pa.concat_tables(batch.select([*names, target]) for batch in source.batches())
    if source.separator:
        may_group = () if source.separator == "," else table.column_names
        types = plain_types([table], table.column_names, may_group=may_group, may_be_codes=True)
        table = cast(
            table, {name: kind for name, kind in types.items() if keeps_apart(table[name], kind)}
        )
    # A spreadsheet saves the empty columns beside a table, and the next file may not have them.
    names = [n for n in names if not n.startswith("Unnamed: ") or table[n].null_count < len(table)]
    if not names:
        raise ValueError(f"{source.label} has no column to learn from, beside the target.")
    return table.select(names), table[target], target, categorical
