"""Applies a model to a file a batch at a time, and writes a row for each of its rows."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from gpuboost.cli.casting import cast, plain_types
from gpuboost.cli.reading import open_table
from gpuboost.cli.source import MOST_ROWS, Batches, Source
from gpuboost.cli.writing import write_table
from gpuboost.model.arrays import HostArray
from gpuboost.model.schema import (
    CategoryEncoding,
    DateEncoding,
    Encoding,
    NumberEncoding,
    RankEncoding,
)

N_WITNESSES = 500
LONG_RUN_SECONDS = 3

Columns: TypeAlias = list[tuple[str, HostArray]]


def stream(
    model: Any, options: Namespace, work: Callable[[pa.Table], Columns], most_rows: int = MOST_ROWS
) -> None:
    if model.get_model().needs_offset:
        raise ValueError("This model was fitted with an offset, which only Python can pass.")
    wanted = [*map(str, model.get_model().schema.names or ())]
    with open_table(options.table, options.encoding, wanted) as source:
        kept = [*dict.fromkeys(map(source.require, options.keep))]
        write_table(options.output, _results(model, source, kept, work, most_rows))


def by_output(model: Any, name: str, values: HostArray) -> Columns:
    """A column, or one for each class, target or quantile."""
    if values.ndim == 1:
        return [(name, values)]
    record = model.get_record()
    classes = None if record.classes is None else record.classes.tolist()
    outputs = record.targets or classes or record.objective_parameters
    return [(f"{name}_{output}", own) for output, own in zip(outputs, values.T, strict=True)]


def _results(
    model: Any, source: Source, kept: list[str], work: Callable[[pa.Table], Columns], most_rows: int
) -> Batches:
    encodings = _match(model, source, kept)
    # Without names, only the columns of the fit may be there. With them, a message lists the rest.
    names = source.names if model.get_model().schema.names else [*encodings]
    types = _types(source, encodings)
    witnesses = _witnesses(source, encodings, types, most_rows)
    with tqdm(unit=" rows", delay=LONG_RUN_SECONDS, leave=False, disable=None) as bar:
        for batch in source.batches(most_rows):
            X = cast(pa.concat_tables([batch, *witnesses]).select(names), types)
            columns = [(name, batch[name]) for name in kept]
            columns += [(name, values[: len(batch)]) for name, values in work(X)]
            if twice := [name for name, n in Counter(name for name, _ in columns).items() if n > 1]:
                raise ValueError(f"The output would have two columns {twice[0]!r}. Rename one.")
            yield pa.table(dict(columns))
            bar.update(len(batch))


def _match(model: Any, source: Source, kept: Sequence[str]) -> dict[str, Encoding]:
    """The encoding of each column of the file that the model reads."""
    schema = model.get_model().schema
    if schema.names:
        found = [source.find(str(name)) for name in schema.names]
        return {name: own for name, own in zip(found, schema.encodings, strict=True) if name}
    names, n_needed = source.names, len(schema.encodings)
    if len(names) > n_needed:
        names = [name for name in names if name not in kept]
    if len(names) != n_needed:
        raise ValueError(
            f"The model was fitted without names, so it needs its {n_needed} columns in order, "
            f"but {source.label} has {len(names)}. Name any others with --keep."
        )
    return dict(zip(names, schema.encodings, strict=True))


def _types(source: Source, encodings: dict[str, Encoding]) -> dict[str, pa.DataType]:
    """What was text in the fit stays text, so that 7 is not taken for the code 007."""
    if source.separator is None:
        return {}
    names, may_group = [], set()
    for name, own in encodings.items():
        is_category = isinstance(own, CategoryEncoding | RankEncoding) and not own.from_text
        if is_category or isinstance(own, NumberEncoding):
            names.append(name)
        if isinstance(own, NumberEncoding) and (
            source.separator != "," or own.notation.convention == ","
        ):
            may_group.add(name)
    return plain_types(source.batches(), names, may_group=may_group, may_be_codes=False)


def _witnesses(
    source: Source, encodings: dict[str, Encoding], types: dict[str, pa.DataType], most_rows: int
) -> list[pa.Table]:
    """Rows from all over the file, which join each batch.

    The package reads 01/02/2024 and 1,234 by the values beside them, and one batch of a sorted file
    may hold none that tells.
    """
    sample: list[pa.Table] = []
    rng, keys, n_batches = np.random.default_rng(0), np.empty(0), 0
    spelled = {n for n, own in encodings.items() if isinstance(own, NumberEncoding | DateEncoding)}
    for batch in source.batches(most_rows):
        if not any("string" in str(batch[name].type) for name in spelled - types.keys()):
            break
        keys = np.concatenate([keys, rng.random(len(batch))])
        drawn = np.argsort(keys)[:N_WITNESSES]
        sample, keys = [pa.concat_tables([*sample, batch]).take(drawn)], keys[drawn]
        n_batches += 1
    return sample if n_batches > 1 else []
